"""The playground as a careful person would write it in plain Streamlit. See page.py.

With `?bare=1` it only shows pictures that it has already computed: the floor for any page.
"""

import warnings

import streamlit as st
import timm
import torch

from benchmarks.peers import MEAN, STD, dense_d3, tensorly_fit
from benchmarks.timing import attacked
from core import build_defense, load_image
from core.data.images import to_png
from core.data.pictures import OPENING_PHOTO, gallery_pictures


@st.cache_resource
def prepared():
    picture = gallery_pictures("")[OPENING_PHOTO]
    clean = load_image(picture.content)[None]
    both = torch.cat([clean, attacked("pgd", clean, torch.tensor([picture.label]))])
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    return both, network, build_defense("d3:sparsity=7").dictionaries


def panels(name, value):
    both, network, dictionaries = prepared()
    if name == "d3":
        defended = dense_d3(both, dictionaries[:value], "numpy")[0]
    else:
        defended = torch.stack([tensorly_fit(each, name, value, "pytorch") for each in both])
    with torch.inference_mode():
        answers = network((defended - MEAN) / STD).argmax(1).tolist()
    return list(map(to_png, (*both, *defended))), ["", "", *answers]


warnings.filterwarnings("ignore", module="tensorly")
name = st.query_params["defense"]
key, most, start = ("d3.sparsity", 10, 4) if name == "d3" else (f"{name}.rank", 224, 60)
value = st.sidebar.slider("Setting", 1, most, start, key=key)
pictures, answers = (st.cache_resource(panels) if "bare" in st.query_params else panels)(
    name, value
)
titles = ("clean", "attacked", "clean-defended", "attacked-defended")
for column, title, picture, answer in zip(st.columns(4), titles, pictures, answers, strict=True):
    column.container(key=f"panel-{title}").image(picture, str(answer), output_format="PNG")
