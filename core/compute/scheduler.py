"""Threads for work that someone is waiting for.

Work is keyed, so two requests for the same thing share one computation, and it is dropped as soon
as nobody wants it any more. Background work, and work done ahead, give way to it.
"""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from ..errors import InputError
from ..hosting import limits as hosting
from ..storage.lru import LRUCache
from .cpu import release_cores
from .progress import WAITING, Progress

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 5  # A closed tab stops asking without saying so.
_RIGHT_OF_WAY_SECONDS = 0.5


class CancelledError(BaseException):
    """Raised from a progress callback. Like KeyboardInterrupt, libraries must not swallow it."""


class Memoizer(Protocol):
    """Gives the result that `key` stands for, by `compute` if need be."""

    def __call__[T](self, key: Hashable, compute: Callable[[Progress], T]) -> T: ...


@dataclass
class _Task:
    future: Future[Any] = field(init=False)
    status: tuple[float, str] = (0, WAITING)
    asked_at: dict[Hashable, float] = field(default_factory=dict)
    is_ahead: bool = False  # Nobody has asked for it yet.


class Workers:
    def __init__(self, threads: int | None = None, remembered: int = 300) -> None:
        self.results = LRUCache[Any](remembered)
        self._threads = threads
        self._tasks: dict[Hashable, _Task] = {}
        self._lock = threading.Lock()
        self._last_busy = 0.0
        self._ahead = ThreadPoolExecutor(1, "defenselab-ahead")
        self._latest_plan: object = None

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        """One computation already uses every core, and several slow each other down.

        A shared server has a second thread, so that one long request cannot hold up everybody.
        """
        return ThreadPoolExecutor(self._threads or (2 if hosting.limits() else 1), "defenselab")

    def result[T](
        self,
        owner: Hashable,
        key: Hashable,
        compute: Callable[[Progress], T],
        report: Progress,
        remember: bool = True,
    ) -> T:
        """Wait for `compute`, reporting as it goes. An owner wants one thing at a time.

        If `report` raises, the work goes on until the owner asks for something else, or for
        nothing.
        """
        value: T | None = self.results.peek(key)
        while value is None:
            release_cores()
            task = self._want(owner, key, compute, remember)
            while not wait([task.future], _POLL_SECONDS).done:
                report(*task.status)
                with self._lock:
                    if owner in task.asked_at:
                        task.asked_at[owner] = time.monotonic()
            if not isinstance(task.future.exception(), CancelledError):
                value = task.future.result()
            else:
                report(*task.status)
        return value

    def release(self, owner: Hashable) -> None:
        with self._lock:
            for task in self._tasks.values():
                task.asked_at.pop(owner, None)

    def make_room(self) -> None:
        """A page is being drawn, so all work that nobody waits for pauses for a moment."""
        self._last_busy = time.monotonic()

    def when_idle(self, plan: Callable[[Memoizer], object]) -> None:
        """Compute ahead what `plan` obtains. Any other request, or a newer plan, ends it."""

        def memoize[T](key: Hashable, compute: Callable[[Progress], T]) -> T:
            value: T | None = self.results.peek(key)
            if value is not None:
                return value
            release_cores()
            self.give_way()
            with self._lock:
                if self._tasks or self._latest_plan is not plan:
                    raise CancelledError
                task = self._start(key, compute, remember=True, is_ahead=True)
            result: T = task.future.result()
            return result

        self._latest_plan = plan
        self._ahead.submit(plan, memoize)
        self._ahead.submit(release_cores)

    def give_way(self) -> None:
        """Pause background work while anybody's request is being computed."""
        while time.monotonic() - self._last_busy < _RIGHT_OF_WAY_SECONDS:
            release_cores()
            time.sleep(0.05)

    def _want(
        self, owner: Hashable, key: Hashable, compute: Callable[[Progress], Any], remember: bool
    ) -> _Task:
        with self._lock:
            for task in self._tasks.values():
                task.asked_at.pop(owner, None)
            if key not in self._tasks:
                self._start(key, compute, remember)
            task = self._tasks[key]
            task.asked_at[owner], task.is_ahead = time.monotonic(), False
            return task

    def _start(
        self,
        key: Hashable,
        compute: Callable[[Progress], Any],
        remember: bool,
        is_ahead: bool = False,
    ) -> _Task:
        self._tasks[key] = task = _Task(is_ahead=is_ahead)
        task.future = self._pool.submit(self._run, key, task, compute, remember)
        return task

    def _run[T](
        self, key: Hashable, task: _Task, compute: Callable[[Progress], T], remember: bool
    ) -> T:
        limits, began = hosting.limits(), time.monotonic()

        def progress(done: float, message: str) -> None:
            nonlocal began
            while task.is_ahead:
                if len(self._tasks) > 1:
                    raise CancelledError
                if time.monotonic() - self._last_busy > _RIGHT_OF_WAY_SECONDS:
                    return
                time.sleep(0.02)
            now = time.monotonic()
            began = now if message == WAITING else began
            if limits and now - began > limits.seconds:
                raise InputError(
                    f"That takes over the {limits.seconds} s that this shared server allows. "
                    "Choose fewer steps or smaller settings."
                )
            with self._lock:
                if now - max(task.asked_at.values(), default=-1e9) > _PATIENCE_SECONDS:
                    raise CancelledError
            task.status = (done, message)
            # Work that waits may be waiting for the background, which must then go on.
            if message != WAITING:
                self._last_busy = now

        try:
            progress(0, "Working")
            value: T = (
                self.results.get(key, lambda: compute(progress)) if remember else compute(progress)
            )
            return value
        finally:
            release_cores()
            with self._lock:
                del self._tasks[key]


workers = Workers()
