"""A lesson's pictures: one row for a single photo, or a row for each kind of picture."""

from collections.abc import Sequence

import streamlit as st

from core.pipeline.outcome import VIEW_TITLES
from core.pipeline.scene import Scene
from core.teaching.lessons import PICTURES

from .playground.closeups import noise_pictures
from .playground.panels import image_panel, show_image
from .text import mark, show_html

_NOISES = ("noise", "surviving_noise")


def lesson_pictures(scenes: Sequence[Scene], names: Sequence[str]) -> None:
    if len(scenes) == 1:
        for column, name in zip(st.columns(max(4, len(names))), names, strict=False):
            with column:
                _single(scenes[0], name)
        return
    for name in names:
        is_view = name in VIEW_TITLES
        count = (
            f": {sum(s.is_right(name) for s in scenes)} of {len(scenes)} right" if is_view else ""
        )
        st.markdown(f"**{PICTURES[name]}**{count}")
        for column, scene in zip(
            st.columns(max(7, len(scenes)), gap="xsmall"), scenes, strict=False
        ):
            with column, st.container(gap="xsmall"):
                _small(scene, name)


def _single(scene: Scene, name: str) -> None:
    if name in VIEW_TITLES:
        image_panel(scene, name, top=3)
    else:
        _, note, image = noise_pictures(scene)[_NOISES.index(name)]
        with st.container(gap="xsmall"):
            show_html(t'<div class="panel-title"><b>{PICTURES[name]}</b></div>')
            show_image(image, PICTURES[name])
            st.caption(f"{note.partition('. ')[0]}.")


def _small(scene: Scene, name: str) -> None:
    alt = f"{PICTURES[name]}: {scene.picture.name}"
    if name not in VIEW_TITLES:
        show_image(noise_pictures(scene)[_NOISES.index(name)][2], alt)
        return
    show_image(scene.view(name).image, alt)
    show_html(t'<p class="small">{mark(scene.is_right(name))} {scene.class_name(name)}</p>')
