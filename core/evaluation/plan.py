"""What to evaluate: everything that shapes a run's rows."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..attacks import parse_attack
from ..attacks.threats import EOT_DRAWS, check_threat
from ..data.opening import Data
from ..defenses import parse_defense
from ..errors import InputError
from ..models.loading import DEFAULT_MODEL, Model
from ..pipeline.metrics import MATCH_TOLERANCE

MAX_CASES = 5000


class Case(NamedTuple):
    """Specs as the user wrote them."""

    attack: str
    defense: str
    threat: str


@dataclass(frozen=True)
class Plan:
    """Every attack against every defense under every threat, on a seeded sample of `data`."""

    data: Data = "gallery"
    model: Model = DEFAULT_MODEL
    attacks: tuple[str, ...] = ("none",)
    defenses: tuple[str, ...] = ("none",)
    threats: tuple[str, ...] = ("grey",)
    limit: int | None = None
    seed: int = 0
    train_data: Data | None = None
    surrogate: Model | None = None
    draws: int = 4
    eot: int = EOT_DRAWS
    tolerance: float = MATCH_TOLERANCE
    quick: bool = False
    ignore_labels: bool = False
    held_out: bool = False  # Only the half of the images that a search reports on.
    classes: int | None = None  # Only this many of the set's classes.

    def __post_init__(self) -> None:
        for name in ("attacks", "defenses", "threats"):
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
        for name, low, high in (
            ("limit", 1, 10**9),
            ("seed", 0, 2**63),
            ("draws", 1, 1000),
            ("eot", 1, 64),
            ("classes", 2, 10**6),
        ):
            value = getattr(self, name)
            if isinstance(value, numbers.Integral) and low <= int(value) <= high:
                object.__setattr__(self, name, int(value))
            elif not (value is None and name in ("limit", "classes")):
                raise InputError(
                    f"{name} must be a whole number from {low} to {high:,}, not {value}."
                )
        if not 0 <= self.tolerance <= 1:
            raise InputError(
                f"tolerance must be from 0 to 1, such as 8/255, not {self.tolerance:g}."
            )

    @property
    def cases(self) -> list[Case]:
        combinations = itertools.product(self.defenses, self.attacks, self.threats)
        return [Case(attack, defense, threat) for defense, attack, threat in combinations]

    def changed(self, **values: Any) -> Plan:
        return dataclasses.replace(self, **values)


def check_options(names: Iterable[str]) -> None:
    """For the public functions, whose further keywords become a plan's fields."""
    fields = [field.name for field in dataclasses.fields(Plan)]
    known = fields[fields.index("limit") :]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no option '{unknown[0]}'. Choose from {', '.join(known)}.")
