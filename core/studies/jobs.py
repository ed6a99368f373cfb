"""Runs in the background, one at a time. They belong to the process, so they outlive a page."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from ..errors import InputError
from ..storage.runs import Run, RunStore
from ..workers import CancelledError, workers
from .running import execute

_log = logging.getLogger(__name__)
_QUEUED = "Waiting for an earlier run to finish"


@dataclass
class Job:
    store: RunStore
    run: Run
    done: float = 0
    message: str = _QUEUED
    cancelled: bool = False
    _history: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=200))

    def report(self, done: float, message: str) -> None:
        workers.give_way()
        if self.cancelled:
            raise CancelledError
        now = time.monotonic()
        # Rows that were already there arrive at once, and say nothing about the pace.
        if done > self.done and (not self._history or now - self._history[-1][0] > 0.5):
            self._history.append((now, done))
        elif done > self.done and len(self._history) == 1:
            self._history[0] = (now, done)
        self.done, self.message = max(self.done, min(1, done)), message

    @property
    def seconds_left(self) -> float | None:
        if len(self._history) < 3:
            return None
        (start, first), (end, last) = self._history[0], self._history[-1]
        return (1 - self.done) * (end - start) / (last - first)


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[tuple[str, int], Job] = {}
        self._turn = threading.Lock()

    def find(self, store: RunStore, run: Run) -> Job | None:
        """The run's job, while it is queued or running and not cancelled."""
        job = self._jobs.get((str(store.path), run.id))
        return None if job is None or job.cancelled else job

    def start(self, store: RunStore, run: Run) -> None:
        if not self.find(store, run):
            job = self._jobs[str(store.path), run.id] = Job(store, run)
            threading.Thread(target=self._work, args=(job,), daemon=True).start()

    def cancel(self, store: RunStore, run: Run) -> None:
        if job := self.find(store, run):
            job.cancelled = True

    def _work(self, job: Job) -> None:
        try:
            with self._turn:
                job.report(0, "Starting")
                execute(job.store, job.run, job.report)
        except (CancelledError, InputError):
            pass  # The run's status already says which.
        except Exception as error:
            _log.exception("The run %s failed", job.run.name)
            job.store.update(job.run.id, status="failed", error=f"Unexpected error: {error}")
        finally:
            job.cancelled = True


jobs = Jobs()
