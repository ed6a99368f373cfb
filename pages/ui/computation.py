"""Waiting for computation without blocking the next change of a control."""

import atexit
import contextlib
import functools
import gc
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import replace

import streamlit as st

from core.compute.progress import Progress
from core.compute.scheduler import Memoizer, workers
from core.pipeline.outcome import classify
from core.pipeline.scene import Scene
from core.studies.jobs import jobs

from .text import plain

_QUIET_SECONDS = 0.4  # Before the bar appears, and between updates, which cost the browser time.


def _visitor() -> str:
    # Touching the session state also stops a run that a newer one has replaced.
    return str(st.session_state.setdefault("_visitor", uuid.uuid4().hex))


@contextlib.contextmanager
def page_run() -> Iterator[None]:
    """Holds the progress bar's place. A run that reaches its end wants no more work."""
    st.session_state["_bar"] = st.container(key="progress").empty()
    workers.make_room()
    yield
    workers.release(_visitor())
    _freeze_start_up_objects()


@functools.cache
def _freeze_start_up_objects() -> None:
    """The libraries' objects never die, and collecting among them stalls a rerun."""
    gc.freeze()
    # Triton, which torchvision imports, reports as a leak whatever is not collected at exit.
    atexit.register(gc.unfreeze)


def computed[T](key: Hashable, compute: Callable[[Progress], T], *, remember: bool = True) -> T:
    """The result for `key`, with a progress bar if it is slow. `compute` must not call `st`."""
    due, shown = time.monotonic() + _QUIET_SECONDS, False

    def report(done: float, message: str) -> None:
        nonlocal due, shown
        bar = st.session_state["_bar"]
        if time.monotonic() > due:
            bar.progress(min(1.0, float(done)), plain(message))
            due, shown = time.monotonic() + _QUIET_SECONDS, True

    try:
        return workers.result(_visitor(), key, compute, report, remember)
    finally:
        if shown:
            st.session_state["_bar"].empty()


def compute_ahead(scenes: Sequence[Scene]) -> None:
    """Have these ready, unless the machine has something else to do."""

    def plan(memoize: Memoizer) -> None:
        for scene in scenes:
            replace(scene, memoize=memoize).view("defended_attacked")
        if scenes:  # If all came from the cache, the classifier's slow first pass is still to come.
            classifier, images = (
                scenes[0].classifier,
                replace(scenes[0], memoize=memoize).clean.batch.images,
            )
            memoize(
                ("first pass", classifier.key),
                lambda _: classify(classifier, images.repeat(2, 1, 1, 1)),
            )

    if not jobs.are_busy:
        workers.when_idle(plan)


def let_browser_paint() -> None:
    """What has been sent so far appears sooner if the browser is not also handed the rest."""
    time.sleep(0.08)
