"""Background work, one job at a time. Jobs belong to the process, so they outlive a page."""

import atexit
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from ..compute.progress import Progress
from ..compute.scheduler import CancelledError, workers
from ..errors import InputError, unexpected
from ..hosting import limits as hosting
from ..training.loop import TrainingStatus


@dataclass
class Job:
    """Once it is no longer `active`, it has a `result`, or an `error`, or neither if cancelled."""

    title: str
    work: Callable[[Progress], object]
    done: float = 0
    message: str = "Waiting for an earlier job to finish"
    losses: Sequence[float] = ()
    active: bool = True
    result: object = None
    error: str = ""
    _deadline: float = math.inf
    _history: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=200))

    def begin(self) -> None:
        if limits := hosting.limits():
            self._deadline = time.monotonic() + limits.run_seconds
        self.report(0, "Starting")

    def cancel(self) -> None:
        self.active = False

    def report(self, done: float, message: str) -> None:
        paused = time.monotonic()
        workers.give_way()
        self._deadline += time.monotonic() - paused
        if not self.active:
            raise CancelledError
        if time.monotonic() > self._deadline:
            raise InputError("This run has had its turn on the shared server. Resume it to go on.")
        if isinstance(message, TrainingStatus):
            self.losses = message.losses
        now = time.monotonic()
        if done < self.done:
            self._history.clear()  # A new phase, with a pace of its own.
        elif done > self.done and (not self._history or now - self._history[-1][0] > 0.5):
            self._history.append((now, done))
        elif done > self.done and len(self._history) == 1:
            self._history[0] = (now, done)  # Work that was already there arrives at once.
        self.done, self.message = min(1, done), message

    @property
    def seconds_left(self) -> float | None:
        history = self._history.copy()
        if len(history) < 3:
            return None
        (start, first), (end, last) = history[0], history[-1]
        return (1 - self.done) * (end - start) / (last - first)


class Jobs:
    def __init__(self) -> None:
        self.all: dict[Hashable, Job] = {}
        self._turn = threading.Lock()

    def active(self, key: Hashable) -> Job | None:
        job = self.all.get(key)
        return job if job and job.active else None

    def start(
        self, key: Hashable, title: str, work: Callable[[Progress], object], keep: bool = True
    ) -> None:
        """Without `keep`, the job is forgotten once it ends."""
        if not self.active(key):
            job = self.all[key] = Job(title, work)
            threading.Thread(target=self._work, args=(key, job, keep), daemon=True).start()

    @property
    def are_busy(self) -> bool:
        return self._turn.locked()

    def stop(self) -> None:
        """Torch aborts the process if one of its threads is still at work when Python exits."""
        for job in self.all.copy().values():
            job.cancel()
        if self._turn.acquire(timeout=30):
            self._turn.release()

    def _work(self, key: Hashable, job: Job, keep: bool) -> None:
        try:
            with self._turn:
                job.begin()
                job.result = job.work(job.report)
        except CancelledError:
            pass
        except InputError as error:
            job.error = str(error)
        except Exception as error:
            job.error = unexpected(error)
        finally:
            if not keep and self.all.get(key) is job:
                del self.all[key]
            job.active = False


jobs = Jobs()
atexit.register(jobs.stop)
