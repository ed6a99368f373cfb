"""The errors that users are meant to read."""

import logging
import os
import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters written out, since a name that has them could drive a terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class InputError(ValueError):
    """Something the user gave cannot be used. The message says what, and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class RefusedError(InputError):
    """A valid request that this machine cannot afford, or that its host does not allow."""


def one_line(error: Exception) -> str:
    """A library's error, short enough to go inside a message of ours."""
    return printable(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


def describe(error: Exception) -> str:
    """One line for the user. If the fault is not theirs, `DEFENSELAB_DEBUG` logs its traceback."""
    if isinstance(error, InputError):
        return str(error)
    if os.environ.get("DEFENSELAB_DEBUG"):
        logging.getLogger(__name__).error("Unexpected error", exc_info=error)
    return f"Unexpected error ({one_line(error)}). DEFENSELAB_DEBUG=1 logs more."
