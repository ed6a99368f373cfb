"""Progress callbacks. Long work calls one often; raising from it cancels the work."""

from collections.abc import Callable

type Progress = Callable[[float, str], None]
"""Takes the share done, from 0 to 1, and what is being done."""

WAITING = "Waiting for other work to finish"


def silent(done: float, message: str) -> None:
    """Report nothing."""


def part(progress: Progress, index: float, count: float) -> Progress:
    """The callback for the `index`-th of `count` equal parts of a task."""
    return lambda done, message: progress((index + done) / count, message)
