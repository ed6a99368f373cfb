"""Starting, resuming and deleting saved runs."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy import pandas as pd

from ..compute.progress import Progress
from ..data.uploads import delete_upload
from ..errors import InputError, unexpected
from ..evaluation.loop import Evaluation, Listener
from ..evaluation.plan import Plan
from ..evaluation.rows import as_frame
from ..storage.runs import Json, Run, RunStore
from .jobs import Job, jobs
from .recording import RecordedEvaluation, versions
lazy from .audit import run_audit
lazy from .search import run_search


def plan_as_json(plan: Plan) -> Json:
    """With paths made absolute, so that the run can be resumed from any folder."""
    values = dataclasses.asdict(plan)
    for key in ("data", "train_data"):
        if values[key] is not None and Path(values[key]).expanduser().exists():
            values[key] = os.path.abspath(Path(values[key]).expanduser())
    stored: Json = json.loads(json.dumps(values))
    return stored


def open_run(store: RunStore, name: str, kind: str, plan: Plan, options: Json | None = None) -> Run:
    """The run with this name and these settings, new unless there is one to resume."""
    wanted = (name, kind, plan_as_json(plan), options or {})
    defaults = json.loads(json.dumps(dataclasses.asdict(Plan())))  # For settings a run lacks.
    for run in store.all():
        if (run.name, run.kind, defaults | run.plan, run.details["options"]) == wanted:
            return run
    return store.create(*wanted[:3], {"options": wanted[3], "versions": versions()})


def study(evaluation: Evaluation, kind: str, options: Json, progress: Progress) -> Any:
    """Do a run's work. A search returns its result, and an audit its rows."""
    if kind == "search":
        return run_search(evaluation, progress, **options)
    if kind == "audit":
        return run_audit(evaluation, progress, **options)
    for _ in evaluation.run(evaluation.plan.cases, progress):
        pass
    return None


def execute(
    store: RunStore,
    run: Run,
    progress: Progress,
    listener: Listener | None = None,
    cluster: object = None,
) -> tuple[Evaluation, Any]:
    """Take a run from wherever it stopped to its end."""
    try:
        store.update(run.id, status="unfinished", error=None)
        evaluation = RecordedEvaluation(store, store.get(run.id), progress, listener, cluster)
        result = study(evaluation, run.kind, run.details["options"], progress)
        evaluation.save_notes()
        evaluation.save_data_digest()
        store.update(run.id, status="done", result=result if run.kind == "search" else None)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else unexpected(error)
        store.update(run.id, status="failed", error=cause)
        raise
    return evaluation, result


def run_job(store: RunStore, run: Run) -> Job | None:
    """The run's job, while it is queued or running."""
    return jobs.active((store.path, run.id))


def execute_in_background(store: RunStore, run: Run) -> None:
    jobs.start((store.path, run.id), run.name, functools.partial(execute, store, run), keep=False)


def saved_frames(store: RunStore, run: Run, **only: str) -> Iterator[pd.DataFrame]:
    return (as_frame(rows) for _, rows in store.pages(run.id, 0, **only))


def saved_rows(store: RunStore, run: Run, **only: str) -> pd.DataFrame:
    return as_frame(row for _, rows in store.pages(run.id, 0, **only) for row in rows)


def delete_run(store: RunStore, run: Run) -> None:
    """Also deletes images that were uploaded for it, unless another run uses them."""
    if job := run_job(store, run):
        job.cancel()
    store.delete(run.id)
    in_use = {other.plan[key] for other in store.all() for key in ("data", "train_data")}
    for source in {run.plan["data"], run.plan["train_data"]} - in_use - {None}:
        delete_upload(source)
