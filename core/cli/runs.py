"""What `evaluate`, `search` and `audit` share: options, the saved run, and the CSV."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

lazy import pandas as pd

from ..errors import InputError
from ..evaluation.loop import Evaluation
from ..evaluation.plan import Plan
from ..evaluation.rows import as_csv, as_frame
from ..evaluation.summary import Summary, label_warning
from ..pipeline.measurement import Row
from ..storage.runs import Json, RunStore
from ..studies.saved_runs import execute, open_run, study
from .terminal import progress_bar

_SHARED = [
    "data",
    "model",
    "limit",
    "seed",
    "train_data",
    "surrogate",
    "draws",
    "eot",
    "tolerance",
    "ignore_labels",
    "classes",
]


def given(options: argparse.Namespace, but: Sequence[str] = ()) -> dict[str, Any]:
    """The options that the user gave, as keywords for a function that has its own defaults."""
    chosen = vars(options).items()
    return {k: value for k, value in chosen if value is not None and k not in ("command", *but)}


def plan_options(options: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key, value in given(options).items() if key in _SHARED}


def carry_out(
    options: argparse.Namespace, kind: str, plan: Plan, settings: Json
) -> tuple[Summary, Any]:
    """Do the run, streaming its rows to `--out`. Returns their summary, and the study's result."""
    summary, waiting, cluster = Summary(), list[Row](), getattr(options, "cluster", None)
    with (
        _csv_writer(options.out, options.timing) as write,
        progress_bar() as progress,
    ):

        def take(rows: Sequence[Row], flush: bool = False) -> None:
            waiting.extend(rows)
            if flush or len(waiting) >= 500:
                frame = as_frame(waiting)
                summary.add(frame)
                write(frame)
                waiting.clear()

        if options.save:
            store = RunStore()
            run = open_run(store, options.save, kind, plan, settings)
            evaluation, result = execute(store, run, progress, take, cluster)
        else:
            evaluation = Evaluation(plan, progress, take, cluster)
            result = study(evaluation, kind, settings, progress)
        take([], flush=True)
    for message in filter(None, [*evaluation.stream.messages(), label_warning(summary.table())]):
        print(message, file=sys.stderr)
    return summary, result


@contextlib.contextmanager
def _csv_writer(out: str | None, timing: bool) -> Iterator[Callable[[pd.DataFrame], object]]:
    """An earlier file of that name is replaced only by a finished one."""
    if out is None:
        yield lambda frame: None
        return
    path = Path(out).expanduser()
    if path.is_dir() or path.name.lower() == "labels.csv":
        raise InputError(f"{out}: is a folder or a set's labels. Give the rows another name.")
    unfinished = path.with_name(f"{path.name}.part")
    try:
        with unfinished.open("w", newline="") as file:
            yield lambda frame: file.write(as_csv(frame, header=not file.tell(), timing=timing))
        unfinished.replace(path)
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}).") from error
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()
