"""Waiting for computation without blocking the next change of a control."""

import atexit
import contextlib
import functools
import gc
import time
import uuid
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import streamlit as st

from core.compute.cpu import keep_freed_memory
from core.compute.job import Work
from core.compute.scheduler import scheduler
from core.data.pictures import Picture
from core.defenses import reload_edited_plugins
from core.models.classifier import Classifier
from core.pipeline.scene import Scene
from core.pipeline.setup import Setup

from .text import plain
from .visitor import host

_identities: dict[object, object] = {}
_QUIET_SECONDS = 0.4  # Before the bar appears, and between updates, which cost the browser time.


def _visitor() -> str:
    # Touching the session state also stops a run that a newer one has replaced.
    return str(st.session_state.setdefault("_visitor", uuid.uuid4().hex))


@contextlib.contextmanager
def page_run() -> Iterator[None]:
    """Holds the progress bar's place. A run that reaches its end wants no more work."""
    st.session_state["_bar"] = st.container(key="progress").empty()
    host().configure(scheduler)
    keep_freed_memory()
    reload_edited_plugins()
    scheduler.make_room()
    yield
    scheduler.release(_visitor())
    _freeze_start_up_objects()


@functools.cache
def _freeze_start_up_objects() -> None:
    """The libraries' objects never die, and collecting among them stalls a rerun."""
    gc.freeze()
    # Triton, which torchvision imports, reports as a leak whatever is not collected at exit.
    atexit.register(gc.unfreeze)


def computed[T](key: Hashable, work: Work[T], *, remember: bool = True) -> T:
    """The result for `key`, with a progress bar if it is slow. `work` must not call `st`."""
    due, shown = time.monotonic() + _QUIET_SECONDS, False

    def report(done: float, message: str) -> None:
        nonlocal due, shown
        bar = st.session_state["_bar"]
        if time.monotonic() > due:
            bar.progress(min(1.0, float(done)), plain(message))
            due, shown = time.monotonic() + _QUIET_SECONDS, True

    try:
        return scheduler.result(_visitor(), key, work, report, remember)
    finally:
        if shown:
            st.session_state["_bar"].empty()


def prefetch(scenes: Sequence[Scene]) -> None:
    """Have these ready, unless the machine has something else to do."""
    guesses: dict[Hashable, Work[object]] = {scene.key: scene.compute for scene in scenes}
    if scenes:  # If all came from the cache, the classifier's slow first pass is still to come.
        guesses["first pass", scenes[0].classifier.key] = lambda _: _warm_up(scenes[0])
    scheduler.prefetch(guesses)


def _warm_up(scene: Scene) -> object:
    return scene.classifier.probabilities(scene.batch().clean.pixels.repeat(2, 1, 1, 1))


def page_setup(classifier: Classifier, picture: Picture | None = None, **options: Any) -> Setup:
    """The Setup of a page, which shows one draw. Without `picture`, it is for the gallery."""
    store = host().store(for_uploads=picture is not None and not picture.gallery_file)
    setup = Setup(model=classifier, draws=1, store=store, identities=_identities, **options)
    host().check_options(setup)
    return setup


def let_browser_paint() -> None:
    """What has been sent so far appears sooner if the browser is not also handed the rest."""
    time.sleep(0.08)
