"""A moved slider's result, drawn before the rest of the page is run again.

Sending every control anew takes longer than most results do. The whole page still follows, so
nothing here decides what stays on screen.
"""

import contextlib
from collections.abc import Callable

import streamlit as st

from core.compute.scheduler import scheduler
from core.pipeline.scene import Scene

from ..computation import let_browser_paint
from ..control_updates import may_have_crossed
from ..controls import as_sliders_stand
from ..visitor import host

_KEY = "_early_redraw"
_DRAWING, _READY, _MOVED = "drawing", "ready", "moved"


def begin_page() -> None:
    st.session_state[_KEY] = _DRAWING


def on_slide() -> None:
    if st.session_state[_KEY] != _DRAWING and not may_have_crossed():
        st.session_state[_KEY] = _MOVED
        st.rerun(_KEY)


@st.fragment(key=_KEY)
def redrawn_early(draw: Callable[[Scene], None], scene: Scene, is_last: bool = False) -> None:
    """Draw a scene that has been computed. A widget in `draw` could not interrupt a run."""
    if st.session_state[_KEY] != _MOVED:
        draw(scene)
        st.session_state[_KEY] = _READY if is_last else _DRAWING
        return
    scheduler.make_room()
    with contextlib.suppress(Exception):  # The whole page meets it again, and shows it.
        first, *rest = scene.case.defense
        moved = scene.varied(defense=(as_sliders_stand(first), *rest))
        host().check_case(moved.case, scene.setup.shape)
        draw(moved)
        if not is_last:
            return
        let_browser_paint()
    st.rerun()
