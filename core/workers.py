"""Threads for work that someone is waiting for.

Work is keyed, so two requests for the same thing share one computation, and it is dropped as soon
as nobody wants it any more. Background work gives way to it.
"""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .progress import WAITING, Progress
from .storage.memory import Recent

T = TypeVar("T")

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 5  # A closed tab stops asking without saying so.
_RIGHT_OF_WAY_SECONDS = 0.5


class CancelledError(BaseException):
    """Raised from a progress callback. Like KeyboardInterrupt, libraries must not swallow it."""


@dataclass
class _Task:
    future: Future[Any] = field(init=False)
    status: tuple[float, str] = (0, WAITING)
    asked_at: dict[Hashable, float] = field(default_factory=dict)


class Workers:
    def __init__(self, threads: int = 3, remembered: int = 300) -> None:
        self.results = Recent[Any](remembered)
        self._pool = ThreadPoolExecutor(threads, "defenselab")
        self._tasks: dict[Hashable, _Task] = {}
        self._lock = threading.Lock()
        self._last_busy = 0.0

    def result(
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

    def give_way(self) -> None:
        """Pause background work while anybody's request is being computed."""
        while time.monotonic() - self._last_busy < _RIGHT_OF_WAY_SECONDS:
            time.sleep(0.05)

    def _want(
        self, owner: Hashable, key: Hashable, compute: Callable[[Progress], Any], remember: bool
    ) -> _Task:
        with self._lock:
            for task in self._tasks.values():
                task.asked_at.pop(owner, None)
            if key not in self._tasks:
                self._tasks[key] = task = _Task()
                task.future = self._pool.submit(self._run, key, task, compute, remember)
            self._tasks[key].asked_at[owner] = time.monotonic()
            return self._tasks[key]

    def _run(
        self, key: Hashable, task: _Task, compute: Callable[[Progress], T], remember: bool
    ) -> T:
        def progress(done: float, message: str) -> None:
            now = time.monotonic()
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
            with self._lock:
                del self._tasks[key]


workers = Workers()
