"""The columns of a result row, and rows as tables and CSV."""

from collections.abc import Iterable, Mapping
from typing import Any

lazy import pandas as pd

type Row = dict[str, Any]

DIGEST_LENGTH = 12
CASE = ["attack", "defense", "threat"]
COLUMNS = {
    "image": "str",
    "label": "int64",
    "attack": "str",
    "defense": "str",
    "threat": "str",
    "prediction": "Int64",
    "correct": "float64",
    "confidence": "float64",
    "clean_correct": "float64",
    "undefended_correct": "float64",
    "matching_rate": "float64",
    "reconstruction_error": "float64",
    "psnr": "float64",
    "ssim": "float64",
    "linf": "float64",
    "l2": "float64",
    "fooled": "bool",
    "outcomes": "object",
    "score": "str",
    "model": "str",
    "seed": "int64",
    "attack_settings": "str",
    "defense_settings": "str",
    "clean_outcomes": "object",
    "split": "str",
    "model_digest": "str",
    "image_digest": "str",
    "seconds": "float64",
}


def as_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(COLUMNS)).astype(COLUMNS)


def as_csv(frame: pd.DataFrame, header: bool = True, timing: bool = True) -> str:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe."""
    formula = r"^([=+\-@\t\r])"
    safe = frame.replace(dict.fromkeys(("image", "model"), formula), r"'\1", regex=True)
    safe = safe if timing else safe.drop(columns="seconds")
    return safe.to_csv(index=False, header=header, lineterminator="\n")
