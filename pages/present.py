"""The story in five steps, with large pictures and no jargon."""

import streamlit as st

from core.teaching.presentation import METHODS, Presentation
from pages.ui import router
from pages.ui.computation import computed, page_setup, prefetch
from pages.ui.controls import LINKED, linked_model
from pages.ui.playground.picker import picture_picker
from pages.ui.slides import SLIDES
from pages.ui.text import show_html


def render() -> None:
    classifier = linked_model()
    step = navigation()
    slide, choices = st.container(key="slide"), st.container(gap="xsmall")
    with choices:
        picture = picture_picker(classifier.classes, with_camera=True)
        row = st.container(horizontal=True, vertical_alignment="center")
        row.caption("Way of cleaning", width="content")
        method = row.segmented_control(
            "Way of cleaning",
            list(METHODS),
            default=next(iter(METHODS)),
            required=True,
            label_visibility="collapsed",
            key="cleaning",
            **LINKED,
        )
    presentation = Presentation.of(computed, page_setup(classifier, picture), picture, method)
    with slide:
        list(SLIDES.values())[step - 1](presentation)
    prefetch(presentation.scenes())


def go_to(step: int) -> None:
    st.query_params["step"] = str(step)


def navigation() -> int:
    numbers = {str(number): number for number in range(1, len(SLIDES) + 1)}
    step = numbers.get(st.query_params.get("step", ""), st.session_state.get("_step", 1))
    st.session_state["_step"] = step
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        items = [
            t'<li aria-current="{"step" if number == step else "false"}">{number}. {title}</li>'
            for number, title in enumerate(SLIDES, start=1)
        ]
        show_html(t'<ol class="steps">{items}</ol>')
        st.button("Back", disabled=step == 1, shortcut="PageUp", on_click=go_to, args=(step - 1,))
        st.button(
            "Next",
            type="primary",
            disabled=step == len(SLIDES),
            shortcut="PageDown",
            on_click=go_to,
            args=(step + 1,),
        )
    return step


if __name__ == "__main__":
    router.run()
