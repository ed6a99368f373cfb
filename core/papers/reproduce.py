"""Running a published table's protocol. Each row is a saved run, which can be resumed."""

import functools
import os
from collections.abc import Sequence
from pathlib import PurePath

from ..cli.command_line import command_line
from ..compute.progress import Progress, part, silent
from ..compute.torch_settings import computing
from ..data.opening import open_set
from ..data.tasks import TASKS
from ..errors import InputError
from ..evaluation.loop import Evaluation
from ..evaluation.plan import Plan
from ..evaluation.summary import summarize
from ..models.loading import as_classifier
from ..storage import trained
from ..storage.runs import RunStore
from ..studies.saved_runs import execute, open_run, saved_rows
from ..studies.study import Study
from ..training.finetuning import finetune
from ..training.tasks import train
from .measured import Measurement, measurements
from .published import Cell, Table, find_table

type Source = str | os.PathLike[str] | None


@computing()
def reproduce(
    table: str,
    data: Source = None,
    train_data: Source = None,
    *,
    model: str | None = None,
    rows: Sequence[str | int] = (),
    columns: Sequence[str] = (),
    limit: int = 100,
    seed: int = 0,
    progress: Progress = silent,
) -> list[Measurement]:
    """Measure a table's cells, first training or fine-tuning on `train_data` what they need.

    `rows` are titles or numbers from 1. Without data, the task's standard set is downloaded.
    """
    Plan(limit=limit, seed=seed)  # A mistake should not have to wait for the training.
    found, store = find_table(table), RunStore()
    chosen = _chosen_cells(found, rows, columns)
    if (
        any(each is not None for each in (data, train_data, model))
        and len({cells[0].task for cells in chosen}) > 1
    ):
        raise InputError(f"The rows of {table} need different images. Choose one row at a time.")
    if data is not None:
        open_set(data, progress)
    results = []
    for index, cells in enumerate(chosen):
        first, share = cells[0], part(progress, index, len(chosen))
        standard = first.task if first.task in TASKS else "imagenette"
        plan = Plan(
            data=standard if data is None else data,
            model=_prepared_model(
                first, model, f"{standard}-train" if train_data is None else train_data, seed, share
            ),
            attacks=[cell.attack for cell in cells],
            defenses=[cell.defense for cell in cells],
            threats=first.threat,
            limit=limit,
            seed=seed,
            classes=first.classes,
        )
        # The command is meant to be shared, so it leaves the user's folders out.
        command = command_line(
            ["reproduce", table],
            {"row": list(found.rows).index(first.row) + 1, "column": list(columns)}
            | {
                "data": data and PurePath(data).name,
                "train_data": train_data and PurePath(train_data).name,
            }
            | {"model": model, "limit": limit, "seed": seed},
            portable=True,
        )
        study = Study("sweep", plan, {"table": table, "row": first.row, "command": command})
        opener = functools.partial(Evaluation, plan)
        name = f"{found.paper}, {found.title}: {first.row}"
        run = open_run(store, name, study, opener, share, timed=first.measure == "seconds")
        execute(store, run, opener, share)
        results += measurements(run, summarize(saved_rows(store, run)))
    return results


def _chosen_cells(
    table: Table, rows: Sequence[str | int], columns: Sequence[str]
) -> list[list[Cell]]:
    titles = {str(number): title for number, title in enumerate(table.rows, start=1)}
    wanted = [titles.get(str(row), str(row)) for row in rows] or table.runnable_rows
    if unknown := [row for row in wanted if row not in table.runnable_rows]:
        options = [f"{n} ({title})" for n, title in titles.items() if title in table.runnable_rows]
        raise InputError(f"{table.id} cannot run '{unknown[0]}'. Choose from {'; '.join(options)}.")
    known = {title.casefold(): title for title in table.columns}
    if unknown := [column for column in columns if column.casefold() not in known]:
        raise InputError(
            f"{table.id} has no column '{unknown[0]}'. Choose from {', '.join(table.columns)}."
        )
    kept = [known[column.casefold()] for column in columns] or table.columns
    return [[cell for cell in table.rows[row] if cell.column in kept] for row in wanted]


def _prepared_model(
    cell: Cell,
    chosen: str | None,
    train_data: str | os.PathLike[str],
    seed: int,
    progress: Progress,
) -> str:
    name = chosen or (cell.task if cell.task in TASKS else cell.model)
    if name in TASKS and not trained.exists(name):
        train(name, train_data, seed=seed, progress=progress)
    task = as_classifier(name, progress).classes.task
    if task != cell.task and (task in TASKS or cell.task in TASKS):
        raise InputError(f"This row is for {cell.task}, and {name} is a model for another task.")
    is_tuned = trained.exists(name) and trained.record(name).base
    if cell.finetune and not is_tuned:
        return finetune(train_data, name, cell.defense, seed=seed, progress=progress)
    return name
