"""Keeping users' text as text."""

import re


def plain(text: str) -> str:
    """For anywhere that Streamlit reads Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    # Links, emoji and icons are found after escapes are undone, so break their patterns too.
    return re.sub(r"(?<=\\[:@])(?=\S)|(?<=www)(?=\\\.)", "\u2060", escaped)
