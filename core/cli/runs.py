"""What `evaluate`, `search` and `audit` share: running a study, saving it, and its CSV."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

lazy import pandas as pd

from ..data.readers import reach_of
from ..errors import InputError, printable
from ..evaluation.loop import Evaluation
from ..evaluation.plan import Plan
from ..evaluation.rows import Row, as_csv, as_frame
from ..evaluation.summary import Summary, label_warning
from ..models.model_files import named_files
from ..storage.files import atomic_write
from ..storage.runs import RunStore
from ..studies.study import Study
from .arguments import given
from .terminal import progress_bar
lazy from ..studies.saved_runs import execute, open_run

_HEADER = b"image,label,attack,"


def plan_options(options: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key, value in given(options).items() if key in Plan.parameters()}


def run_study(
    options: argparse.Namespace, study: Study, kept: list[Row] | None = None
) -> tuple[pd.DataFrame, Any]:
    """Streams the rows to `--out`, and into `kept`. Returns their summary, and the result."""
    if options.save is not None and not options.save.strip():
        raise InputError("--save needs a name.")
    summary, waiting, cluster = Summary(), list[Row](), getattr(options, "cluster", None)
    with _csv_writer(options.out, options.timing, study.plan) as write, progress_bar() as progress:

        def take(rows: Sequence[Row], flush: bool = False) -> None:
            waiting.extend(rows)
            if kept is not None:
                kept.extend(rows)
            if flush or len(waiting) >= 500:
                summary.add(frame := as_frame(waiting))
                write(frame)
                waiting.clear()

        evaluation = Evaluation(study.plan, progress, cluster=cluster, listener=take)
        if options.save:
            store = RunStore()
            run = open_run(
                store,
                options.save,
                study,
                lambda _: evaluation,
                progress,
                refuse_changes=True,
                timed=options.timing,
            )
            result = execute(store, run, lambda _: evaluation, progress)
        else:
            result = study.run(evaluation, progress)
        take([], flush=True)
    table = summary.table()
    for message in filter(None, [*evaluation.stream.messages(), label_warning(table)]):
        print(printable(message), file=sys.stderr)
    return table, result


@contextlib.contextmanager
def _csv_writer(
    out: str | None, timing: bool, plan: Plan
) -> Iterator[Callable[[pd.DataFrame], object]]:
    if out is None:
        yield lambda frame: None
        return
    with atomic_write(out) as unfinished, unfinished.open("w", newline="") as file:
        if not _may_replace(Path(out).expanduser(), plan):
            raise InputError(
                f"{out}: is an input, or is not a file of rows. Give the rows another name."
            )
        yield lambda frame: file.write(as_csv(frame, header=not file.tell(), timing=timing))


def _may_replace(path: Path, plan: Plan) -> bool:
    """Whether rows may go to `path`. A slip must not cost a set, its labels or a model."""
    if path.name.lower() == "labels.csv" or (path.exists() and not path.is_file()):
        return False
    if not path.exists():
        return True
    inputs = [
        Path(str(each)).expanduser() for each in (plan.data, plan.train_data) if each is not None
    ]
    models = [*named_files(str(each)) for each in (plan.model, plan.surrogate) if each]
    if any(os.path.exists(each) and each.samefile(path) for each in inputs + models):
        return False
    with path.open("rb") as file:
        if file.read(len(_HEADER)) in (b"", _HEADER):
            return True
    # Any table in a set's folder may hold its labels.
    is_in_a_set = any(path.resolve().is_relative_to(reach_of(each).resolve()) for each in inputs)
    return path.suffix.lower() == ".csv" and not is_in_a_set
