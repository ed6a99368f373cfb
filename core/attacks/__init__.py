"""Attacks by spec."""

from collections.abc import Mapping

from ..data.pixels import PHOTO, Shape
from ..settings.parameters import parse_spec
from .base import AttackSettings, NoAttack
from .boundary import CarliniWagner, DeepFool
from .gradient import BIM, FGSM, PGD
from .noise import Noise
from .square import Square
from .universal import UAP

ATTACKS: Mapping[str, type[AttackSettings]] = {
    each.name: each
    for each in (PGD, FGSM, BIM, DeepFool, CarliniWagner, UAP, Square, Noise, NoAttack)
}


def parse_attack(spec: str, shape: Shape = PHOTO) -> AttackSettings:
    return parse_spec(spec, ATTACKS, "attack", shape)
