"""One piece of scheduled work, and how far it has got."""

import enum
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from .progress import WAITING, Progress, TrainingStatus

type Work[T] = Callable[[Progress], T]


class Priority(enum.Enum):
    REQUEST = enum.auto()  # Someone is waiting for it.
    PREFETCH = enum.auto()  # Someone may soon ask for it.
    BACKGROUND = enum.auto()  # A run or a training, which outlives the page that started it.


@dataclass(eq=False)
class Job:
    """Work that ends with a `result`, or an `error`, or neither if it is cancelled."""

    key: Hashable
    work: Work[Any]
    priority: Priority
    title: str = ""
    done: float = 0
    message: str = WAITING
    losses: Sequence[float] = ()
    error: str = ""
    is_cancelled: bool = False
    future: Future[Any] = field(default_factory=Future)
    wanted_at: dict[Hashable, float] = field(default_factory=dict)  # When each owner last asked.
    _pace: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=200))

    @property
    def is_active(self) -> bool:
        return not (self.is_cancelled or self.future.done())

    @property
    def result(self) -> Any:
        return self.future.result() if self.future.done() and not self.future.exception() else None

    def cancel(self) -> None:
        self.is_cancelled = True

    def update(self, done: float, message: str) -> None:
        if isinstance(message, TrainingStatus):
            self.losses = message.losses
        now = time.monotonic()
        if done < self.done:
            self._pace.clear()  # A new phase, with a pace of its own.
        elif done > self.done and (not self._pace or now - self._pace[-1][0] > 0.5):
            self._pace.append((now, done))
        elif done > self.done and len(self._pace) == 1:
            self._pace[0] = (now, done)  # Work that was already there arrives at once.
        self.done, self.message = min(1, done), message

    @property
    def seconds_left(self) -> float | None:
        pace = self._pace.copy()
        if len(pace) < 3:
            return None
        (start, first), (end, last) = pace[0], pace[-1]
        return (1 - self.done) * (end - start) / (last - first)
