"""Where the cache and the user's own data live."""

import os
from pathlib import Path

import platformdirs

ROOT = Path(__file__).resolve().parents[2]
ASSETS = ROOT / "assets"


def cache_folder() -> Path:
    """`DEFENSELAB_CACHE`, else `cache/` in a checkout, else the user's cache."""
    if chosen := os.environ.get("DEFENSELAB_CACHE"):
        return Path(chosen).expanduser()
    if (ROOT / "pyproject.toml").exists():
        return ROOT / "cache"
    return platformdirs.user_cache_path("defenselab")


def data_folder() -> Path:
    """What must never be lost: `DEFENSELAB_DATA`, else the user's data folder."""
    chosen = os.environ.get("DEFENSELAB_DATA")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("defenselab")
