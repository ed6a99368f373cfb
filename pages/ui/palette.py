"""One colour for one thing, everywhere. From Okabe and Ito's and Paul Tol's colour-blind-safe sets.

Where lines share a colour, their dashes and markers tell them apart.
"""

from core.defenses import leading_defenses

CLEAN = "#2e8bc8"
ATTACKED = "#d55e00"
ADAPTIVE = "#aa4499"
MATCHING = "#009e73"
ERROR = "#c9a000"
NEUTRAL = "#8a9199"

SYMBOLS = (
    "circle",
    "square",
    "diamond",
    "triangle-up",
    "triangle-down",
    "cross",
    "star",
    "pentagon",
    "hexagon",
)
DASHES = ("solid", "dash", "dashdot", "longdash", "longdashdot")


def defense_symbol(spec: str) -> str:
    """The marker of the first defense in a spec. No defense is a cross."""
    name = spec.split("+")[0].split(":")[0]
    names = [each for each in leading_defenses() if each != "none"]
    return SYMBOLS[names.index(name) % len(SYMBOLS)] if name in names else "x"


def condition_colour(attack: str, threat: str) -> str:
    return CLEAN if attack == "none" else ADAPTIVE if threat.startswith("white") else ATTACKED
