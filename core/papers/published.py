"""The published tables, each cell with the protocol that measures its counterpart."""

import dataclasses
import functools
import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..storage.folders import ASSETS


@dataclass(frozen=True)
class Cell:
    """`published` is a share, a ratio or seconds, as `measure` says; NaN if the paper has none."""

    row: str
    column: str
    published: float
    task: str
    model: str
    threat: str
    attack: str
    defense: str = ""  # Empty for a method that DefenseLab does not run.
    finetune: bool = False
    classes: int | None = None
    measure: str = "accuracy"
    uncertain: bool = False


@dataclass(frozen=True)
class Table:
    id: str
    paper: str
    title: str
    citation: str
    terms: str
    differences: Sequence[str]
    rows: Mapping[str, Sequence[Cell]]

    @property
    def columns(self) -> list[str]:
        return [cell.column for cell in next(iter(self.rows.values()))]

    @property
    def runnable_rows(self) -> list[str]:
        return [title for title, cells in self.rows.items() if cells[0].defense]

    def published_ratio(self, cell: Cell) -> float:
        """The defense ratio that the published figures imply."""
        if cell.measure == "defense_ratio":
            return cell.published
        return cell.published / self.rows[cell.row][0].published


@functools.cache
def tables() -> Mapping[str, Table]:
    content = tomllib.loads((ASSETS / "papers" / "published.toml").read_text())
    return {
        key: _table(key, table, content["papers"][table["paper"]])
        for key, table in content["tables"].items()
    }


def find_table(key: str) -> Table:
    if key not in tables():
        raise InputError(f"Unknown table '{key}'. Choose from {', '.join(tables())}.")
    return tables()[key]


def _table(key: str, table: dict[str, Any], paper: dict[str, Any]) -> Table:
    def cell(row: dict[str, Any], column: str, figure: float) -> Cell:
        settings = paper | table | row | paper["columns"][column]
        is_percent = settings.get("measure", "accuracy") == "accuracy" and not math.isnan(figure)
        settings |= {"row": row["title"], "column": column}
        settings["published"] = figure / 100 if is_percent else figure
        names = {field.name for field in dataclasses.fields(Cell)}
        return Cell(**{name: value for name, value in settings.items() if name in names})

    rows = {
        row["title"]: [
            cell(row, *pair) for pair in zip(table["columns"], row["published"], strict=True)
        ]
        for row in table["rows"]
    }
    differences = [*table["differences"], *paper["differences"]]
    return Table(
        key, paper["title"], table["title"], paper["citation"], paper["terms"], differences, rows
    )
