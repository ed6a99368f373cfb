"""What is tested: an attack against a defense, under a threat model."""

from dataclasses import dataclass
from typing import NamedTuple

from ..attacks import parse_attack
from ..attacks.base import AttackSettings
from ..attacks.threats import FIXED_DRAW
from ..data.pixels import Shape
from ..defenses import Chain, parse_defense


class CaseSpec(NamedTuple):
    """A case as the user wrote it, which is how rows name it."""

    attack: str
    defense: str
    threat: str

    def parse(self, shape: Shape) -> Case:
        return Case(
            parse_attack(self.attack, shape), parse_defense(self.defense, shape), self.threat
        )


@dataclass(frozen=True)
class Case:
    attack: AttackSettings
    defense: Chain
    threat: str = "grey"
    adapted_to: Chain | None = None  # What a white box takes the defense to be, if not `defense`.

    @property
    def is_defended(self) -> bool:
        return not _is_empty(self.defense)

    @property
    def is_fixed(self) -> bool:
        return self.threat == FIXED_DRAW

    @property
    def is_random(self) -> bool:
        return not self.is_fixed and any(settings.is_random for settings in self.defense)

    @property
    def is_black_box(self) -> bool:
        return self.threat == "black" and self.attack.uses_victim

    @property
    def is_adaptive(self) -> bool:
        return self.known_defense is not None

    @property
    def known_defense(self) -> Chain | None:
        """The defense that the attack adapts to, if any."""
        known = self.adapted_to or self.defense
        if not (self.attack.uses_victim and self.threat.startswith("white")) or _is_empty(known):
            return None
        # One pattern for all images has no defended image to look at.
        return None if self.attack.learns and self.threat == "white_once" else known


def _is_empty(chain: Chain) -> bool:
    return [settings.name for settings in chain] == ["none"]
