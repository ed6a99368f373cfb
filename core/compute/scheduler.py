"""The one scheduler of long work: requests, prefetching and background jobs.

Work is keyed, so two requests for the same thing share one computation. It is paused, timed and
cancelled through its progress callback. Whatever nobody is waiting for gives way to requests.
"""

import atexit
import math
import queue
import threading
import time
from collections.abc import Hashable, Mapping
from concurrent.futures import wait
from typing import Any, NamedTuple, Protocol

from ..errors import InputError, describe
from ..storage.lru import LRUCache
from .cpu import release_cores
from .job import Job, Priority, Work
from .progress import WAITING, Progress
from .torch_settings import computing

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 5  # A closed tab stops asking without saying so.
_RIGHT_OF_WAY_SECONDS = 0.5


class CancelledError(BaseException):
    """Raised from a progress callback. Like KeyboardInterrupt, libraries must not swallow it."""


class Memoizer(Protocol):
    """Gives the result that `key` stands for, by `work` if need be."""

    def __call__[T](self, key: Hashable, work: Work[T]) -> T: ...


class TimeLimit(NamedTuple):
    seconds: float = math.inf
    message: str = ""


class Scheduler:
    def __init__(self, threads: int = 1) -> None:
        """One computation already uses every core, and several slow each other down."""
        self.threads = threads
        self.time_limits: Mapping[Priority, TimeLimit] = {}
        self.results = LRUCache[Any](300)
        self._jobs: dict[Hashable, Job] = {}  # Queued, running, or cancelled and winding down.
        self._queues: dict[bool, queue.SimpleQueue[Job]] = {}
        self._lock = threading.RLock()
        self._last_busy = 0.0
        atexit.register(self.stop)

    def result[T](
        self, owner: Hashable, key: Hashable, work: Work[T], report: Progress, remember: bool = True
    ) -> T:
        """Wait for `work`, reporting as it goes. An owner wants one thing at a time.

        If `report` raises, the work goes on until the owner asks for something else, or for
        nothing.
        """
        value: T | None = self.results.peek(key)
        while value is None:
            release_cores()
            with self._lock:
                self.release(owner)
                job = self._submit(key, self._remembered(key, work) if remember else work)
                job.priority, job.wanted_at[owner] = Priority.REQUEST, time.monotonic()
                for guess in self.active(Priority.PREFETCH):
                    guess.cancel()
            while not wait([job.future], _POLL_SECONDS).done:
                report(job.done, job.message)
                with self._lock:
                    if owner in job.wanted_at:
                        job.wanted_at[owner] = time.monotonic()
            if isinstance(job.future.exception(), CancelledError):
                report(job.done, job.message)
            else:
                value = job.future.result()
        return value

    def release(self, owner: Hashable) -> None:
        with self._lock:
            for job in self._jobs.values():
                job.wanted_at.pop(owner, None)

    def prefetch(self, guesses: Mapping[Hashable, Work[Any]]) -> None:
        """Compute these in turn, unless there is other work. A request or a newer guess ends it."""
        with self._lock:
            for job in self.active(Priority.PREFETCH):
                if job.key not in guesses:
                    job.cancel()
            if not self.active(Priority.REQUEST, Priority.BACKGROUND):
                for key, work in guesses.items():
                    if self.results.peek(key) is None:
                        self._submit(key, self._remembered(key, work), Priority.PREFETCH)

    def start(self, key: Hashable, title: str, work: Work[Any]) -> Job:
        """A background job. They take turns, and one that is already active is not doubled."""
        job = self._submit(key, work, Priority.BACKGROUND)
        job.title = title
        return job

    def find(self, key: Hashable) -> Job | None:
        job = self._jobs.get(key)
        return job if job and job.is_active else None

    def active(self, *priorities: Priority) -> list[Job]:
        with self._lock:
            return [t for t in self._jobs.values() if t.is_active and t.priority in priorities]

    def make_room(self) -> None:
        """A page is being drawn, so all work that nobody waits for pauses for a moment."""
        self._last_busy = time.monotonic()

    def stop(self) -> None:
        """Torch aborts the process if one of its threads is still at work when Python exits."""
        jobs = self._jobs.copy().values()
        for job in jobs:
            job.cancel()
        wait([job.future for job in jobs], timeout=30)

    def _remembered[T](self, key: Hashable, work: Work[T]) -> Work[T]:
        return lambda progress: self.results.get(key, lambda: work(progress))

    def _submit(self, key: Hashable, work: Work[Any], priority: Priority = Priority.REQUEST) -> Job:
        with self._lock:
            if job := self.find(key):
                return job
            is_background = priority is Priority.BACKGROUND
            if is_background not in self._queues:
                waiting = self._queues[is_background] = queue.SimpleQueue()
                for _ in range(1 if is_background else self.threads):
                    threading.Thread(target=self._serve, args=(waiting,), daemon=True).start()
            job = self._jobs[key] = Job(key, work, priority)
            self._queues[is_background].put(job)
            return job

    def _serve(self, waiting: queue.SimpleQueue[Job]) -> None:
        while True:
            self._run(waiting.get())

    def _run(self, job: Job) -> None:
        progress = self._supervisor(job)
        try:
            try:
                progress(0, "Working")
                with computing():
                    value = job.work(progress)
            finally:
                release_cores()
            job.future.set_result(value)
        except BaseException as error:
            if isinstance(error, Exception) and job.priority is Priority.BACKGROUND:
                job.error = describe(error)
            job.future.set_exception(error)
        with self._lock:
            if self._jobs.get(job.key) is job:
                del self._jobs[job.key]

    def _supervisor(self, job: Job) -> Progress:
        """The job's progress callback. Its time limit counts neither pauses nor waiting."""
        seconds, resumed_at = 0.0, time.monotonic()

        def progress(done: float, message: str) -> None:
            nonlocal seconds, resumed_at
            # Work that waits may be waiting for the background, which must then go on.
            if message != WAITING:
                seconds += time.monotonic() - resumed_at
                if job.priority is Priority.REQUEST:
                    self.make_room()
            self._give_way(job)
            resumed_at = time.monotonic()
            with self._lock:
                last_wanted = max(job.wanted_at.values(), default=-math.inf)
                if (
                    job.priority is Priority.REQUEST
                    and resumed_at - last_wanted > _PATIENCE_SECONDS
                ):
                    job.cancel()
            if job.is_cancelled:
                raise CancelledError
            limit = self.time_limits.get(job.priority, TimeLimit())
            if seconds > limit.seconds:
                raise InputError(limit.message)
            job.update(done, message)

        return progress

    def _give_way(self, job: Job) -> None:
        while job.priority is not Priority.REQUEST and not job.is_cancelled:
            if time.monotonic() - self._last_busy > _RIGHT_OF_WAY_SECONDS:
                return
            release_cores()
            time.sleep(0.02)


scheduler = Scheduler()
