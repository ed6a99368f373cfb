"""Short lessons: a question, a prediction, live controls, and a takeaway from what was computed."""

from string import Template

import streamlit as st

from core.data.pixels import is_photo_sized
from core.models.classifier import Classifier
from core.pipeline.scene import Scene
from core.teaching.glossary import glossary, with_definitions
from core.teaching.lessons import Choices, Lesson, lessons
from core.teaching.placeholders import facts
from pages.ui import palette, router
from pages.ui.computation import computed, page_setup, prefetch
from pages.ui.controls import LINKED, linked_model
from pages.ui.lesson_pictures import lesson_pictures
from pages.ui.text import banner, plain

_GLOSSARY = "glossary"


def render() -> None:
    found, problems = lessons()
    titles = {slug: f"{n}. {each.title}" for n, (slug, each) in enumerate(found.items(), start=1)}
    titles[_GLOSSARY] = "Glossary"
    slug = contents(titles, problems)
    if slug == _GLOSSARY:
        st.header("Glossary", anchor=False)
        st.markdown("\n\n".join(f"**{term}**: {text}" for term, text in glossary().items()))
        return
    teach(found[slug], linked_model())
    following = list(titles)[list(titles).index(slug) + 1]
    st.button(plain(f"Next: {titles[following]}"), on_click=open_lesson, args=(following,))


def open_lesson(slug: str) -> None:
    st.query_params["lesson"] = slug


def contents(titles: dict[str, str], problems: list[str]) -> str:
    wanted = st.query_params.get("lesson", st.session_state.get("_lesson"))
    current = st.session_state["_lesson"] = wanted if wanted in titles else next(iter(titles))
    if st.query_params.get("lesson") != current:
        open_lesson(current)
    with st.sidebar, st.container(key="contents"):
        for slug, title in titles.items():
            st.button(
                plain(title),
                type="primary" if slug == current else "tertiary",
                width="stretch",
                key=f"open.{slug}",
                on_click=open_lesson,
                args=(slug,),
            )
        for problem in problems:
            st.error(plain(f"Left out {problem}"))
    return current


def teach(lesson: Lesson, classifier: Classifier) -> None:
    st.header(plain(lesson.title), anchor=False)
    st.markdown(lesson.text[""].replace("$$", r"\$"))
    if not is_photo_sized(classifier.framing.shape):
        st.caption(
            plain(
                f"The lessons are written for photos. With {classifier.name}, they may "
                "turn out otherwise."
            )
        )
    setup = page_setup(classifier)
    opening = lesson.scenes(computed, setup, lesson.start)
    if lesson.question and not prediction(lesson, opening):
        lesson_pictures([scene.untouched for scene in opening], ["clean"])
        prefetch(opening)
        return
    scenes = lesson.scenes(computed, setup, controls(lesson))
    values = {name: plain(value) for name, value in facts(scenes).items()}
    takeaway = Template(lesson.text[f"if {lesson.outcome(scenes)}"]).safe_substitute(values)
    with st.container(border=True, key="takeaway"):
        st.markdown(takeaway)
    lesson_pictures(scenes, lesson.show)


def prediction(lesson: Lesson, opening: list[Scene]) -> bool:
    """Whether the learner has made theirs. It is judged at the controls' starting values."""
    asking, judging = st.columns([3, 2], vertical_alignment="center")
    guess = asking.radio(
        f"**Predict.** {lesson.question}",
        list(lesson.answers),
        index=None,
        format_func=lesson.answers.__getitem__,
        key=f"{lesson.slug}.guess",
        persist_state="session",
        **LINKED,
    )
    if guess is None:
        return False
    outcome = lesson.outcome(opening)
    with judging:
        headline = "✓ As you predicted" if guess == outcome else "✗ Not this time"
        banner(headline, f"{lesson.answers[outcome]}.", palette.NEUTRAL)
    return True


def controls(lesson: Lesson) -> Choices:
    choices = {}
    with st.container(horizontal=True, gap="large"):
        for name, control in lesson.controls.items():
            choices[name] = st.segmented_control(
                control.label,
                list(control.options),
                default=control.start,
                required=True,
                wrap=True,
                help=with_definitions(control.help, control.label) or None,
                key=f"{'lessons' if control.carries_over else lesson.slug}.{name}",
                persist_state="session",
                **LINKED,
            )
    return choices


if __name__ == "__main__":
    router.run()
