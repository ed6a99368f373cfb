"""Pictures, and the classifier's answers under them."""

import contextlib
from html import escape

import streamlit as st
from torch import Tensor

from core.data.images import to_png
from core.digest import digest
from core.evaluation.trial import View
from core.models.classes import Classes


def show_image(image: Tensor, alt: str) -> None:
    """Always as PNG: Streamlit's default, JPEG, would lose most of an attack."""
    # The browser would blur an image this small; the style sheet shows its pixels instead.
    is_small = max(image.shape[1:]) < 100
    with st.container(key=f"pixels-{digest(alt)}") if is_small else contextlib.nullcontext():
        st.image(to_png(image), width="stretch", output_format="PNG", alt=alt)


def image_panel(
    title: str, view: View, classes: Classes, label: int, colour: str, file: str
) -> None:
    mark = "✓ right" if view.prediction == label else "✗ wrong"
    with st.container(
        gap="xsmall", key=f"panel-{title.lower().replace(' ', '-').replace(',', '')}"
    ):
        st.html(f'<div class="panel-title"><b>{title}</b><span>{mark}</span></div>')
        show_image(view.image, f"{title}: classified as {classes.name(view.prediction)}")
        st.html(_top_five(view, classes, label, colour))
        st.download_button(
            "Download PNG",
            lambda: to_png(view.image),
            file,
            "image/png",
            key=f"download-{title}",
            on_click="ignore",
            type="tertiary",
            icon=":material/download:",
        )


def _top_five(view: View, classes: Classes, label: int, colour: str) -> str:
    probabilities, indices = view.probabilities.topk(min(5, len(classes)))
    rows = []
    for probability, index in zip(probabilities.tolist(), indices.tolist(), strict=True):
        name = escape(classes.name(index))
        name = f"<b>✓ {name}</b>" if index == label else name
        rows.append(
            "<li "
            f'style="--share:{probability:.1%}"><span>{name}</span><span>{probability:.1%}</span></li>'
        )
    return f'<ol class="top-five" style="--colour:{colour}">{"".join(rows)}</ol>'
