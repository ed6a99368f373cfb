"""The classifier's side: where it looks, and its decision regions."""

import functools

import streamlit as st
import torch
from torch import Tensor

from core.compute.progress import Progress
from core.inside.decisions import attention, decision_plane
from core.pipeline.outcome import VIEW_TITLES
from core.pipeline.scene import Scene

from .. import palette
from ..charts import Figure, as_text, figure, line, show_chart
from ..computation import computed
from ..controls import LINKED
from ..playground.panels import captioned, show_image
from ..text import mark


def spotlight(image: Tensor, weights: Tensor) -> Tensor:
    """The image dimmed to grey, and lit in yellow in proportion to `weights`, from 0 to 1."""
    grey = image.mean(0, keepdim=True)
    lit = (0.55 + 0.6 * grey) * torch.tensor([1, 0.9, 0.3]).view(3, 1, 1)
    return (0.45 * grey).expand_as(lit).lerp(lit, weights).clamp(0, 1)


def attention_maps(scene: Scene) -> None:
    st.markdown("The bright parts are the evidence for the classifier’s top answer (Grad-CAM).")
    views = {title: scene.view(name) for name, title in VIEW_TITLES.items()}
    maps = computed(
        ("attention", scene.key),
        lambda _: [attention(scene.classifier, view.image) for view in views.values()],
    )
    for column, (title, view), weights in zip(st.columns(4), views.items(), maps, strict=True):
        sign = mark(view.prediction == scene.label)
        with column:
            answer = f"{sign} {scene.classifier.classes.name(view.prediction)}"
            captioned(spotlight(view.image, weights), title, answer, alt=f"Evidence in: {title}")
            show_image(view.image, title)


def regions(scene: Scene) -> None:
    if scene.is_unchanged:
        st.markdown(
            "The plane runs along the attack, and this one changed nothing. Choose another."
        )
        return
    st.markdown(
        "Each square is an image near the photo, and shows the classifier’s answer to it. To the "
        "right lies the attack; up and down lies random noise of the same size."
    )
    fine = st.toggle("Finer grid (takes about four times as long)", key="fine", **LINKED)
    along, across = (
        torch.linspace(-1, 3, 17 if fine else 9),
        torch.linspace(-4, 4, 9 if fine else 5),
    )
    sides = {"With no defense": scene.undefended, "With the defense": scene}
    for column, (title, side) in zip(st.columns(2), sides.items(), strict=True):
        key = ("plane", side.key, scene.setup.attack_digest(scene.case), fine)
        predictions = computed(key, functools.partial(_plane, scene, side, along, across))
        with column:
            show_chart(_chart(title, scene, predictions, along, across), title)


def _plane(scene: Scene, side: Scene, along: Tensor, across: Tensor, progress: Progress) -> Tensor:
    clean, attacked = scene.clean_and_attacked()
    draw = scene.setup.draw_numbers(scene.case)[0]
    return decision_plane(
        scene.classifier, side.defense(progress), clean, attacked, along, across, draw, progress
    )


def _chart(title: str, scene: Scene, predictions: Tensor, along: Tensor, across: Tensor) -> Figure:
    classes, fooled = scene.classifier.classes, scene.view("attacked").prediction
    kinds = torch.where(predictions == scene.label, 0, torch.where(predictions == fooled, 1, 2))
    colours = (palette.CLEAN, palette.ATTACKED, palette.NEUTRAL)
    cells = {
        "type": "heatmap",
        **{"x": along.tolist(), "y": across.tolist(), "z": kinds.tolist(), "zmin": 0, "zmax": 2},
        "text": [["✓✗?"[kind] for kind in row] for row in kinds.tolist()],
        "hovertext": [
            [as_text(classes.name(each)) for each in row] for row in predictions.tolist()
        ],
        "colorscale": [[index / 2, colour] for index, colour in enumerate(colours)],
        **{"texttemplate": "%{text}", "textfont": {"color": "#fff", "size": 14}},
        **{"hoverinfo": "text", "showscale": False, "xgap": 1, "ygap": 1},
    }
    rings = line("", [0, 1], [0, 0], "#fff", symbol="circle-open", mode="markers", hoverinfo="skip")
    rings["marker"] |= {"size": 26, "line": {"width": 2}}
    other = f"✗ {classes.name(fooled)}    " if fooled != scene.label else ""
    return figure(
        title,
        [cells, rings],
        "Along the attack (times its size)",
        "Random direction (times the attack’s size)",
        subtitle=f"✓ {classes.name(scene.label)}    {other}? another class",
        share=False,
        height=430,
        tickvals=[-1, 0, 1, 2, 3],
        ticktext=["−1", "0<br>the photo", "1<br>attacked", "2", "3"],
    )
