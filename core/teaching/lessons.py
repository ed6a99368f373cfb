"""Lessons: Markdown files whose header says what to compute. docs/teaching.md has the format."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

from ..attacks import parse_attack
from ..attacks.threats import check_threat
from ..compute.scheduler import Memoizer
from ..data.pictures import OPENING_PHOTO, gallery_pictures
from ..defenses import parse_defense
from ..errors import InputError
from ..pipeline.case import CaseSpec
from ..pipeline.outcome import VIEW_TITLES
from ..pipeline.scene import Scene
from ..pipeline.setup import Setup
from ..settings.toml_files import Examples, check_keys
from ..storage.folders import ASSETS
from .glossary import sections
from .placeholders import FACTS

PICTURES = VIEW_TITLES | {
    "noise": "What was added",
    "surviving_noise": "Its effect after the defense",
}

_KEYS: Examples = {
    "title": ("Is JPEG a defense?",),
    **{"attack": ("pgd",), "defense": ("jpeg",), "threat": ("grey",)},
    **{"photo": (14,), "photos": (6, "$count"), "show": (["attacked"],)},
    **{"judge": ("defended_attacked",), "at_least": (0.5,)},
    **{"question": ("Will it work?",), "answers": ({"right": "Yes", "wrong": "No"},)},
    "controls": ({"quality": {}},),
}
_CONTROL_KEYS: Examples = {
    **{"label": ("Quality",), "options": ({"Poor": "10", "Good": 90.0, "On": True},)},
    **{"start": ("Good",), "help": ("Lower removes more.",), "carries_over": (True,)},
}

type Choices = Mapping[str, str]
"""For each control's name, the label of the chosen option."""


@dataclass(frozen=True)
class Control:
    label: str
    options: Mapping[str, str]  # What the learner reads, and what it puts in place of `$name`.
    start: str
    help: str = ""
    carries_over: bool = False  # Into other lessons that have a control of this name.


@dataclass(frozen=True)
class Lesson:
    """A lesson, which ends `right` if the picture `judge` is right on `at_least` of its photos."""

    slug: str
    text: Mapping[str, str]
    title: str
    show: list[str]
    judge: str
    attack: str = "pgd"
    defense: str = "none"
    threat: str = "grey"
    photo: int = OPENING_PHOTO + 1
    photos: int | str = 1
    at_least: float = 0.5
    question: str = ""
    answers: Mapping[str, str] = field(default_factory=dict)
    controls: Mapping[str, Control] = field(default_factory=dict)

    @property
    def start(self) -> Choices:
        return {name: control.start for name, control in self.controls.items()}

    def variations(self) -> Iterator[Choices]:
        """The start, and every option of one control at a time."""
        yield self.start
        for name, control in self.controls.items():
            yield from ({**self.start, name: option} for option in control.options)

    def settings(self, choices: Choices) -> tuple[str, str, str, int]:
        """The attack, the defense, the threat and the number of photos."""
        values = {name: self.controls[name].options[label] for name, label in choices.items()}
        # Twice, so that an option can hold another control's `$name`.
        attack, defense, threat, count = (
            Template(Template(str(each)).safe_substitute(values)).safe_substitute(values)
            for each in (self.attack, self.defense, self.threat, self.photos)
        )
        if not (count.isdecimal() and 1 <= int(count) <= 20):
            raise InputError(f"photos must be from 1 to 20, not {count}.")
        return attack, defense, check_threat(threat), int(count)

    def scenes(self, memoize: Memoizer, setup: Setup, choices: Choices) -> list[Scene]:
        *specs, count = self.settings(choices)
        case, pictures = (
            CaseSpec._make(specs).parse(setup.shape),
            gallery_pictures(setup.classifier.classes.task),
        )
        return [
            Scene(memoize, setup, case, pictures[(self.photo - 1 + offset) % len(pictures)])
            for offset in range(count)
        ]

    def outcome(self, scenes: list[Scene]) -> str:
        right = sum(scene.is_right(self.judge) for scene in scenes)
        return "right" if right >= self.at_least * len(scenes) else "wrong"


def lessons() -> tuple[dict[str, Lesson], list[str]]:
    """By slug in the order of their files' names, and what is wrong with any file left out."""
    folders, found, problems = [ASSETS / "lessons"], {}, []
    if own := os.environ.get("DEFENSELAB_LESSONS"):
        folders.append(Path(own).expanduser())
        if not folders[-1].is_dir():
            problems.append(f"{own}: there is no such folder of lessons.")
    paths = [path for folder in folders for path in folder.glob("[!.]*.[mM][dD]")]
    for path in sorted(paths, key=lambda path: _natural(path.name)):
        try:
            lesson = _read(path)
            found[lesson.slug] = lesson
        except (OSError, ValueError) as error:
            problems.append(f"{path.name}: {error}")
    return found, problems


def _natural(name: str) -> tuple[float, str]:
    number = re.match(r"\d+", name)
    return int(number[0]) if number else float("inf"), name


def _read(path: Path) -> Lesson:
    parts = re.split(r"^\+\+\+\s*$", path.read_text("utf-8-sig"), maxsplit=2, flags=re.MULTILINE)
    if len(parts) != 3:
        raise InputError("it must start with its settings between two lines of +++.")
    header: dict[str, Any] = tomllib.loads(parts[1])
    check_keys(header, _KEYS, required=("title", "show", "judge"))
    for control in header.get("controls", {}).values():
        check_keys(control, _CONTROL_KEYS, required=("label", "options", "start"))
    header["controls"] = {
        name: Control(**each) for name, each in header.get("controls", {}).items()
    }
    text = sections(parts[2], "if right|if wrong")
    text = {heading.lower(): body for heading, body in text.items()}
    lesson = Lesson(re.sub(r"^\d+\W", "", path.stem), text, **header)
    _check(lesson)
    return lesson


def _check(lesson: Lesson) -> None:
    if lesson.judge not in VIEW_TITLES or not lesson.show or not set(lesson.show) <= set(PICTURES):
        raise InputError(f"judge is one of {', '.join(VIEW_TITLES)}; show may add the noises.")
    if not {"if right", "if wrong"} <= set(lesson.text):
        raise InputError("it needs the headings '## If right' and '## If wrong'.")
    used = {name for text in lesson.text.values() for name in Template(text).get_identifiers()}
    if unknown := used - FACTS:
        raise InputError(f"${min(unknown)} is not a placeholder. Write $$ for a dollar sign.")
    if early := Template(lesson.text[""]).get_identifiers():
        raise InputError(f"${early[0]} is known only under '## If right' and '## If wrong'.")
    if set(lesson.answers) != ({"right", "wrong"} if lesson.question else set()):
        raise InputError("a question goes with answers.right and answers.wrong.")
    if not (1 <= lesson.photo <= 20 and 0 <= lesson.at_least <= 1):
        raise InputError("photo is a number from 1 to 20, and at_least a share from 0 to 1.")
    for name, control in lesson.controls.items():
        if control.start not in control.options or len(control.options) < 2:
            raise InputError(f"the control {name} needs two options, and must start at one.")
    for choices in lesson.variations():
        attack, defense, _, _ = lesson.settings(choices)
        parse_attack(attack), parse_defense(defense)
