"""What a run evaluates: a Setup's options, the images to test on, and the cases."""

import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..settings.options import LARGEST_SEED, Data, SetupOptions
from ..settings.parameters import parameter
from ..settings.user_code import absolute_reference
lazy from ..attacks import parse_attack
lazy from ..attacks.threats import check_threat
lazy from ..defenses import parse_defense
lazy from ..pipeline.case import CaseSpec

MAX_CASES = 5000
SPEC_LISTS = ("attacks", "defenses", "threats")


@dataclass(frozen=True, kw_only=True)
class Plan(SetupOptions):
    """Every attack against every defense under every threat, on a seeded sample of `data`."""

    attacks: Sequence[str] = ("none",)
    defenses: Sequence[str] = ("none",)
    threats: Sequence[str] = ("grey",)
    data: Data = parameter(
        "gallery",
        "Images",
        "A folder, an archive, arrays or Parquet; or gallery, imagenette, mnist or cifar10.",
        metavar="PATH",
    )
    limit: int | None = parameter(
        None, "Most images to test", "The size of a seeded sample of the set.", low=1, high=10**9
    )
    sample_seed: int | None = parameter(
        None,
        "Seed of the sample",
        "Picks the images and classes in place of the seed, which can then vary on one sample.",
        high=LARGEST_SEED,
    )
    classes: int | None = parameter(
        None,
        "Only this many classes",
        "A seeded subset of the set's classes. The classifier predicts only those.",
        low=2,
        high=10**6,
    )
    ignore_labels: bool = parameter(
        False, "Ignore the labels", "Score agreement with the clean prediction instead."
    )
    labels_as: str | None = parameter(
        None,
        "How labels are numbered",
        "Settles a doubt: index counts from 0, from_1 counts from 1, and sorted is ImageFolder's "
        "order of the labels as text.",
        choices=("index", "from_1", "sorted"),
    )
    held_out: bool = parameter(
        False, "Held-out images", "Only the half of the images that a search reports on."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in SPEC_LISTS:
            given = getattr(self, name)
            specs = [given] if isinstance(given, str) else list(given or ())
            if not specs:
                raise InputError(f"{name} is empty: give at least one.")
            specs = [check_threat(each) for each in specs] if name == "threats" else specs
            object.__setattr__(self, name, tuple(dict.fromkeys(specs)))
        count = len(self.attacks) * len(self.defenses) * len(self.threats)
        if count > MAX_CASES:
            raise InputError(f"That is {count:,} combinations; the limit is {MAX_CASES:,}.")
        for attack in self.attacks:
            parse_attack(attack)
        for defense in self.defenses:
            parse_defense(defense)

    @property
    def cases(self) -> list[CaseSpec]:
        combinations = itertools.product(self.defenses, self.attacks, self.threats)
        return [CaseSpec(attack, defense, threat) for defense, attack, threat in combinations]

    def as_json(self) -> dict[str, Any]:
        """The plan as it is saved, with absolute paths so that it means the same anywhere."""
        values = dict(vars(self))
        values |= {name: list(values[name]) for name in SPEC_LISTS}
        for key in ("model", "surrogate"):
            values[key] = values[key] and absolute_reference(os.fspath(values[key]))
        for key in ("data", "train_data"):
            if values[key] is not None and (path := Path(values[key]).expanduser()).exists():
                values[key] = os.path.abspath(path)
        return values


def check_options(names: Iterable[str]) -> None:
    """Refuse a keyword of a public function that is not one of a plan's options."""
    if unknown := [name for name in names if name not in Plan.parameters()]:
        known = ", ".join(Plan.parameters())
        raise InputError(f"There is no option '{unknown[0]}'. Choose from {known}.")
