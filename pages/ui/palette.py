"""One colour for one thing, everywhere. From Okabe and Ito's and Paul Tol's colour-blind-safe sets.

Where lines share a colour, their dashes and markers tell them apart.
"""

from core.defenses import known_defenses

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
    "x",
    "star",
    "pentagon",
    "hexagon",
)
DASHES = ("solid", "dash", "dashdot", "longdash", "longdashdot")


def defense_symbol(spec: str) -> str:
    """The marker of the first defense in a spec."""
    names, name = list(known_defenses()), spec.split("+")[0].split(":")[0]
    return SYMBOLS[names.index(name) % len(SYMBOLS)] if name in names else SYMBOLS[0]


def condition_colour(attack: str, threat: str) -> str:
    return CLEAN if attack == "none" else ADAPTIVE if threat.startswith("white") else ATTACKED
