"""Keeping users' text as text."""

import contextlib
import os
import re
from collections.abc import Iterator
from html import escape
from typing import Any

import streamlit as st

from core import InputError
from core.errors import unexpected


def plain(text: str) -> str:
    """For anywhere that Streamlit reads Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    # Links, emoji and icons are found after escapes are undone, so break their patterns too.
    return re.sub(r"(?<=\\[:@])(?=\S)|(?<=www)(?=\\\.)", "\u2060", escaped)


def mark(is_right: bool) -> str:
    return "✓" if is_right else "✗"


def judged(is_right: bool) -> str:
    return "right" if is_right else "wrong"


def banner(headline: str, sentence: str, colour: str) -> None:
    st.html(
        f'<p class="verdict" role="status" style="--colour:{colour}">'
        f"<b>{escape(headline)}.</b> {escape(sentence)}</p>"
    )


@contextlib.contextmanager
def errors_shown(place: Any) -> Iterator[None]:
    """Show any error as a message in `place`, which is `st` or a container, and go on."""
    try:
        yield
    except InputError as error:
        place.error(plain(str(error)), icon=":material/error:")
    except Exception as error:
        if os.environ.get("DEFENSELAB_DEBUG"):
            raise
        place.error(plain(unexpected(error)), icon=":material/error:")
