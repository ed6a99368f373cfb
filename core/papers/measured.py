"""Our figures for the papers' cells: those that ship with DefenseLab, and the user's own."""

import functools
import json
import math
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path, PurePath

lazy import pandas as pd

from ..errors import InputError
from ..storage.files import write_file
from ..storage.folders import ASSETS
from ..storage.runs import Run
from .published import Cell, find_table

type Interval = tuple[float, float, float]
"""A figure, and the ends of its 95% interval."""


@dataclass(frozen=True)
class Measurement:
    table: str
    row: str
    column: str
    figure: Interval
    ratio: Interval
    images: int
    model: str
    data: str
    device: str
    command: str

    @property
    def place(self) -> tuple[str, str, str]:
        return self.table, self.row, self.column


def measurements(run: Run, summary: pd.DataFrame) -> list[Measurement]:
    """The cells that a run started by `reproduce` has reached."""
    options = run.details["options"]
    if summary.empty:
        return []
    cases = {(case["attack"], case["defense"]): case for _, case in summary.iterrows()}

    def interval(case: pd.Series, name: str) -> Interval:
        value, low, high = (float(f"{case[name + end]:.4g}") for end in ("", "_low", "_high"))
        return value, low, high

    return [
        Measurement(
            options["table"],
            cell.row,
            cell.column,
            interval(case, cell.measure),
            interval(case, "defense_ratio"),
            int(case["images"]),
            case["model"],
            PurePath(run.plan["data"]).name,
            run.details["versions"]["device"],
            options["command"],
        )
        for cell in find_table(options["table"]).rows.get(options["row"], ())
        if (case := cases.get((cell.attack, cell.defense))) is not None
    ]


def read_record(path: Path) -> list[Measurement]:
    try:
        return [Measurement(**each) for each in json.loads(path.read_text())]
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: this is not a record of measurements.") from error


@functools.cache
def recorded() -> list[Measurement]:
    return read_record(ASSETS / "papers" / "recorded.json")


def recorded_sets() -> dict[str, str]:
    """What the images behind the recorded figures are, by the name that the commands give them."""
    return tomllib.loads((ASSETS / "papers" / "recorded-sets.toml").read_text())


def add_to_record(path: Path, new: Iterable[Measurement]) -> None:
    """A cell that the file already has is replaced."""
    cells = {each.place: each for each in (*(read_record(path) if path.exists() else ()), *new)}
    lines = [json.dumps(asdict(cells[place]), ensure_ascii=False) for place in sorted(cells)]
    write_file(path, ("[\n" + ",\n".join(lines) + "\n]\n").encode())


def figure_text(value: float, measure: str) -> str:
    if math.isnan(value):
        return "–"
    return format(value, {"accuracy": ".1%", "defense_ratio": ".2f", "seconds": ".2g"}[measure])


def measured_text(cell: Cell, found: Measurement, as_ratio: bool = False) -> tuple[str, str]:
    """The figure, and its interval."""
    measure = "defense_ratio" if as_ratio else cell.measure
    value, low, high = (
        figure_text(x, measure) for x in (found.ratio if as_ratio else found.figure)
    )
    return value, f"{low.removesuffix('%')}–{high}"
