"""The glossary: a Markdown file with a heading for each term."""

import functools
import re

from ..storage.folders import ASSETS


def sections(markdown: str, headings: str = ".+?") -> dict[str, str]:
    """The text under each `##` heading that matches. What comes first is under the empty one."""
    parts = ["", *re.split(rf"(?im)^## +({headings})\s*$", markdown)]
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


@functools.cache
def glossary() -> dict[str, str]:
    found = sections((ASSETS / "glossary.md").read_text("utf-8-sig"))
    return {term: " ".join(text.split()) for term, text in sorted(found.items()) if term}


@functools.cache
def with_definitions(help: str, label: str) -> str:
    """A control's help, followed by the definitions of the terms in its label."""
    definitions = [
        f"**{term}**: {text}"
        for term, text in glossary().items()
        if re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", label, re.IGNORECASE)
    ]
    return "\n\n".join(filter(None, [help, *definitions]))
