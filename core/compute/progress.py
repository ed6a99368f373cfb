"""Progress callbacks. Long work calls one often; raising from it cancels the work."""

from collections.abc import Callable, Sequence
from typing import Self

type Progress = Callable[[float, str], None]
"""Takes the share done, from 0 to 1, and what is being done."""

WAITING = "Waiting for other work to finish"


class TrainingStatus(str):
    """A progress message that also carries the loss of every step so far."""

    losses: Sequence[float]

    def __new__(cls, text: str, losses: Sequence[float]) -> Self:
        status = super().__new__(cls, text)
        status.losses = losses
        return status


def silent(done: float, message: str) -> None:
    """Report nothing."""


def part(progress: Progress, index: float, count: float) -> Progress:
    """The callback for the `index`-th of `count` equal parts of a task."""
    return lambda done, message: progress((index + done) / count, message)


def held_at(progress: Progress, done: float) -> Progress:
    """The callback for a step whose own share says nothing about the whole."""
    return lambda _, message: progress(done, message)
