"""Keeping users' text as text."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from html import escape
from string.templatelib import Template
from typing import Any

import streamlit as st

from core import InputError
from core.errors import describe
lazy from core.data.pictures import Picture


def plain(text: str) -> str:
    """Escape text for anywhere that Streamlit reads Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    # Links, emoji and icons are found after escapes are undone, so break their patterns too.
    return re.sub(r"(?<=\\[:@])(?=\S)|(?<=www)(?=\\\.)", "\u2060", escaped)


def markdown(template: Template) -> str:
    """Markdown in which every interpolated value is text."""
    return _render(template, plain)


def html(template: Template) -> str:
    """HTML in which every interpolated value is text."""
    return _render(template, escape)


def _render(value: object, as_text: Callable[[str], str], format_spec: str = "") -> str:
    """Escape a value, unless it is markup: a t-string, or a list of them. None is left out."""
    match value:
        case Template():
            return "".join(
                part if isinstance(part, str) else _render(part.value, as_text, part.format_spec)
                for part in value
            )
        case list():
            return "".join(_render(each, as_text) for each in value)
        case None:
            return ""
        case _:
            return as_text(format(value, format_spec))


def show_html(template: Template, **options: Any) -> None:
    st.html(html(template), **options)


def thumbnail(picture: Picture) -> str:
    """As Markdown, for a label. Its data URL is ours, and escaping would break it."""
    return markdown(t"![{picture.name}]") + f"({picture.thumbnail})"


def mark(is_right: bool) -> str:
    return "✓" if is_right else "✗"


def judged(is_right: bool) -> str:
    return "right" if is_right else "wrong"


def banner(headline: str, sentence: str, colour: str) -> None:
    show_html(
        t'<p class="verdict" role="status" style="--colour:{colour}">'
        t"<b>{headline}.</b> {sentence}</p>"
    )


@contextlib.contextmanager
def errors_shown(place: Any) -> Iterator[None]:
    """Show any error as a message in `place`, which is `st` or a container, and go on."""
    try:
        yield
    except Exception as error:
        if os.environ.get("DEFENSELAB_DEBUG") and not isinstance(error, InputError):
            raise
        place.error(plain(describe(error)), icon=":material/error:")
