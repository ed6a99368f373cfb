"""Pictures, and the classifier's predictions under them."""

import contextlib
from string.templatelib import Template

import streamlit as st
from torch import Tensor

from core.data.classes import Classes
from core.data.images import to_png
from core.pipeline.outcome import VIEW_TITLES, ClassifiedImage
from core.pipeline.scene import Scene
from core.storage.digest import digest

from .. import palette
from ..text import judged, mark, markdown, show_html


def show_image(image: Tensor, alt: str) -> None:
    """Always as PNG: Streamlit's default, JPEG, would lose most of an attack."""
    # The browser would blur an image this small; the style sheet shows its pixels instead.
    is_small = max(image.shape[1:]) < 100
    with st.container(key=f"pixels-{digest(alt)}") if is_small else contextlib.nullcontext():
        st.image(to_png(image), width="stretch", output_format="PNG", alt=alt)


def captioned(image: Tensor, title: str, note: str = "", alt: str = "") -> None:
    with st.container(gap="xsmall"):
        show_image(image, alt or title)
        below = t"  \n:small[{note}]" if note else None
        st.markdown(markdown(t":small[**{title}**]{below}"))


def image_panel(scene: Scene, name: str, file: str = "", top: int = 5) -> None:
    """One of a scene's views with the classifier's predictions, and with `file`, its download."""
    title, view, classes = VIEW_TITLES[name], scene.view(name), scene.classifier.classes
    verdict = t"{mark(scene.is_right(name))} <i>{judged(scene.is_right(name))}</i>"
    colour = palette.CLEAN if "clean" in name else palette.ATTACKED
    with st.container(
        gap="xsmall", key=f"panel-{title.lower().replace(' ', '-').replace(',', '')}"
    ):
        show_html(t'<div class="panel-title"><b>{title}</b><span>{verdict}</span></div>')
        show_image(view.image, f"{title}: classified as {classes.name(view.prediction)}")
        show_html(
            _top_predictions(
                view,
                classes,
                scene.label,
                colour,
                min(top, len(scene.classifier.restricted_to) or top),
            )
        )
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


def _top_predictions(
    view: ClassifiedImage, classes: Classes, label: int, colour: str, count: int
) -> Template:
    probabilities, indices = view.probabilities.topk(min(count, len(classes)))
    rows = []
    for probability, index in zip(probabilities.tolist(), indices.tolist(), strict=True):
        name = t"<b>✓ {classes.name(index)}</b>" if index == label else classes.name(index)
        share = f"{probability:.1%}"
        rows.append(t'<li style="--share:{share}"><span>{name}</span><span>{share}</span></li>')
    return t'<ol class="top-five" style="--colour:{colour}">{rows}</ol>'
