"""`defenselab reproduce`."""

import argparse
from pathlib import Path

lazy import pandas as pd

from ..papers.measured import add_to_record, figure_text, measured_text, read_record
from ..papers.published import find_table, tables
from ..papers.reproduce import reproduce
from .arguments import given
from .terminal import progress_bar


def run(options: argparse.Namespace) -> int:
    if not options.table:
        for table in tables().values():
            print(f"{table.id:<14}{table.paper}, {table.title}")
            for number, title in enumerate(table.rows, start=1):
                if title in table.runnable_rows:
                    print(f"{number:>16} {title}")
        return 0
    table = find_table(options.table)
    if options.out and Path(options.out).exists():
        read_record(Path(options.out))  # Another kind of file is refused before the work starts.
    with progress_bar() as progress:
        results = reproduce(**given(options, but=["out"]), progress=progress)
    lines = []
    for found in results:
        cell = table.rows[found.row][table.columns.index(found.column)]
        lines.append(
            {
                "row": cell.row,
                "column": cell.column,
                "published": figure_text(cell.published, cell.measure)
                + ("?" if cell.uncertain else ""),
                "measured (95% interval)": "{} ({})".format(*measured_text(cell, found)),
                "images": found.images,
                "model": found.model,
            }
        )
    print(f"{table.paper}, {table.title}", pd.DataFrame(lines).to_string(index=False), sep="\n")
    print("\nHow the set-up differs:", *table.differences, sep="\n- ")
    if options.out:
        add_to_record(Path(options.out), results)
    return 0
