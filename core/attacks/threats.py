"""Threat models: what the attacker knows."""

from ..errors import InputError

THREATS = {
    "black": "attacks another network, and knows neither this one nor the defense",
    "grey": "knows the classifier, but not the defense",
    "white_once": "looks at the defended image once, as in the D3 paper's white box",
    "white": "knows the defense, and runs it at every step",
}
THREAT_TITLES = {
    "black": "Black box",
    "grey": "Grey box",
    "white_once": "White box, one look",
    "white": "White box",
}
# For audits: `white`, against the defense with its randomness held still.
FIXED_DRAW = "white_fixed"


def check_threat(threat: str) -> str:
    threat = str(threat).lower().replace("gray", "grey").replace("-", "_")
    if threat not in THREATS:
        raise InputError(f"Unknown threat '{threat}'. Choose from {', '.join(THREATS)}.")
    return threat
