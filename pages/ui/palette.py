"""One colour for one thing, everywhere. From Okabe and Ito's and Paul Tol's colour-blind-safe sets."""

CLEAN = "#2e8bc8"
ATTACKED = "#d55e00"
ADAPTIVE = "#aa4499"
MATCHING = "#009e73"
ERROR = "#c9a000"
NEUTRAL = "#8a9199"
