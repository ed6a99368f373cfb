"""Pictures, and the classifier's answers under them."""

import contextlib
from html import escape

import streamlit as st
from torch import Tensor

from core.data.classes import Classes
from core.data.images import to_png
from core.digest import digest
from core.evaluation.scene import VIEW_TITLES, Scene
from core.evaluation.trial import View

from .. import palette
from ..text import judged, mark, plain


def show_image(image: Tensor, alt: str) -> None:
    """Always as PNG: Streamlit's default, JPEG, would lose most of an attack."""
    # The browser would blur an image this small; the style sheet shows its pixels instead.
    is_small = max(image.shape[1:]) < 100
    with st.container(key=f"pixels-{digest(alt)}") if is_small else contextlib.nullcontext():
        st.image(to_png(image), width="stretch", output_format="PNG", alt=alt)


def captioned(image: Tensor, title: str, note: str = "", alt: str = "") -> None:
    with st.container(gap="xsmall"):
        show_image(image, alt or title)
        st.markdown(f":small[**{plain(title)}**]" + f"  \n:small[{plain(note)}]" * bool(note))


def image_panel(scene: Scene, name: str, file: str = "", answers: int = 5) -> None:
    """One of a scene's views with the classifier's answers, and with `file`, its download."""
    title, view, classes = VIEW_TITLES[name], scene.view(name), scene.classifier.classes
    verdict = f"{mark(scene.is_right(name))} <i>{judged(scene.is_right(name))}</i>"
    colour = palette.CLEAN if "clean" in name else palette.ATTACKED
    with st.container(
        gap="xsmall", key=f"panel-{title.lower().replace(' ', '-').replace(',', '')}"
    ):
        st.html(f'<div class="panel-title"><b>{title}</b><span>{verdict}</span></div>')
        show_image(view.image, f"{title}: classified as {classes.name(view.prediction)}")
        st.html(_top_answers(view, classes, scene.label, colour, answers))
        if file:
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


def _top_answers(view: View, classes: Classes, label: int, colour: str, count: int) -> str:
    probabilities, indices = view.probabilities.topk(min(count, len(classes)))
    rows = []
    for probability, index in zip(probabilities.tolist(), indices.tolist(), strict=True):
        name = escape(classes.name(index))
        name = f"<b>✓ {name}</b>" if index == label else name
        rows.append(
            "<li "
            f'style="--share:{probability:.1%}"><span>{name}</span><span>{probability:.1%}</span></li>'
        )
    return f'<ol class="top-five" style="--colour:{colour}">{"".join(rows)}</ol>'
