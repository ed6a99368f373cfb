"""Starting, resuming and deleting saved runs. A run only ever holds rows of one set of inputs."""

import functools
import importlib.metadata
import platform
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

lazy import pandas as pd

from .. import __version__
from ..compute.device import device_name
from ..compute.job import Job
from ..compute.progress import Progress, silent
from ..compute.scheduler import scheduler
from ..data.uploads import delete_upload
from ..defenses import plugin_references
from ..errors import InputError, describe
from ..evaluation.loop import Evaluation, Recorder
from ..evaluation.plan import Plan
from ..evaluation.rows import Row, as_frame
from ..evaluation.stream import ImageStream
from ..pipeline.batch import Batch
from ..pipeline.case import CaseSpec
from ..storage.cache import RESULTS_VERSION
from ..storage.digest import digest
from ..storage.runs import Json, Run, RunStore
from .study import Study

_PACKAGES = ("torch", "timm", "foolbox", "tensorly", "numpy", "pillow")
_SETUP = (
    "The model, the surrogate, the training images, your own defense or DefenseLab's algorithms"
)
_IMAGES = "The images or their labels"

type Opener = Callable[[Progress], Evaluation]


def versions() -> dict[str, str]:
    found = {
        "defenselab": __version__,
        "python": platform.python_version(),
        "device": device_name(),
    }
    for package in _PACKAGES:
        for distribution in importlib.metadata.distributions(name=package):
            found[package] = distribution.version
    return found


def open_run(
    store: RunStore,
    name: str,
    study: Study,
    open_evaluation: Opener,
    progress: Progress = silent,
    *,
    refuse_changes: bool = False,
    timed: bool = False,
) -> Run:
    """The run of this name, if it is of the same study on the same inputs, and else a new one.

    With `refuse_changes`, a name may not come to stand for another Setup. A `timed` run belongs to
    its device too.
    """
    plan, defaults = study.plan.as_json(), Plan().as_json()  # Older runs lack the newer options.
    namesakes = [
        run
        for run in store.all()
        if (run.name, run.kind, run.details["options"]) == (name, study.kind, study.options)
        and defaults | run.plan == plan
        and (not timed or run.details["versions"]["device"] == device_name())
    ]
    if namesakes:
        inputs = _Inputs(study, open_evaluation(progress), progress)
        changes = [inputs.change_since(store, run) for run in namesakes]
        if None in changes:
            return namesakes[changes.index(None)]
        if refuse_changes and _IMAGES not in changes:
            raise _changed(_SETUP, namesakes[0])
    plugins = plugin_references(study.plan.defenses)
    return store.create(
        name,
        study.kind,
        plan,
        {"options": study.options, "versions": versions(), "plugins": plugins},
    )


@dataclass(frozen=True)
class _Inputs:
    """The content that a study's rows depend on, as it is now."""

    study: Study
    evaluation: Evaluation
    progress: Progress

    @cached_property
    def setup_digest(self) -> str:
        setup, cases = self.evaluation.setup, [*map(self.evaluation.case, self.study.cases)]
        for case in cases:
            setup.attacked_network(case, self.progress)
        return digest(RESULTS_VERSION, *map(setup.digest, cases))

    @cached_property
    def image_digests(self) -> dict[str, str]:
        digests: dict[str, str] = {}
        for batch in self.study.batches(self.evaluation):
            self.progress(0, "Comparing the images with the saved run's")
            digests |= zip(batch.names, batch.digests, strict=True)
        return digests

    def change_since(self, store: RunStore, run: Run) -> str | None:
        if not (tested := store.images(run.id)):
            return None
        if run.details.get("setup_digest") != self.setup_digest:
            return _SETUP
        is_complete = run.status == "done" and run.kind != "search"
        current = self.image_digests.items()
        return (
            None
            if (tested.items() == current if is_complete else tested.items() <= current)
            else _IMAGES
        )


def _changed(what: str, run: Run) -> InputError:
    cause = f"{what} have changed since “{run.name}” began"
    if (version := run.details["versions"]["defenselab"]) != __version__:
        cause = f"“{run.name}” is from DefenseLab {version}, and cannot go on in {__version__}"
    return InputError(f"{cause}. Start a new run, under another name.")


class _RunRecorder(Recorder):
    def __init__(self, store: RunStore, run: Run, stream: ImageStream) -> None:
        self._store, self._run, self._stream = store, run, stream
        self._left_out_saved = -1

    def stored(self, batch: Batch) -> Mapping[CaseSpec, list[Row]]:
        self._store.add_images(self._run.id, dict(zip(batch.names, batch.digests, strict=True)))
        self.save_notes()
        found = defaultdict[CaseSpec, dict[str, Row]](dict)
        for row in self._store.rows_of_images(self._run.id, batch.names):
            found[CaseSpec(row["attack"], row["defense"], row["threat"])][row["image"]] = row
        return {
            spec: [rows[name] for name in batch.names]
            for spec, rows in found.items()
            if len(rows) == len(batch)
        }

    def add(self, rows: list[Row]) -> None:
        if self._run.details["versions"]["device"] != device_name():
            rows = [row | {"seconds": None} for row in rows]  # Two devices' times have no mean.
        self._store.add_rows(self._run.id, rows)

    def save_notes(self) -> None:
        notes, left_out = self._stream.notes, self._stream.left_out
        if self._left_out_saved != len(left_out):
            self._store.update(self._run.id, notes=notes, left_out=left_out)
            self._left_out_saved = len(left_out)


def execute(store: RunStore, run: Run, open_evaluation: Opener, progress: Progress = silent) -> Any:
    """Take a run to its end, and return its result. A finished one is only read out again."""
    run = store.get(run.id)
    if run.status == "done":
        evaluation = open_evaluation(progress)
        for _, rows in store.pages(run.id):
            evaluation.listener(rows)
        return run.details.get("result")
    try:
        store.update(run.id, status="unfinished", error=None)
        return _finish(store, run, _Inputs(Study.of(run), open_evaluation(progress), progress))
    except Exception as error:
        store.update(run.id, status="failed", error=describe(error))
        raise


def _finish(store: RunStore, run: Run, inputs: _Inputs) -> Json | None:
    if change := inputs.change_since(store, run):
        raise _changed(change, run)
    evaluation, classifier = inputs.evaluation, inputs.evaluation.setup.classifier
    store.update(
        run.id,
        setup_digest=inputs.setup_digest,
        shape=classifier.framing.shape,
        task=classifier.classes.task,
        among=classifier.restricted_to,
        learns_from_data=evaluation.learns_from_data,
    )
    recorder = evaluation.recorder = _RunRecorder(store, run, evaluation.stream)
    result = inputs.study.run(evaluation, inputs.progress)
    recorder.save_notes()
    data_digest = digest(sorted(store.images(run.id).items()))
    store.update(run.id, status="done", result=result, data_digest=data_digest)
    return result


def run_job(store: RunStore, run: Run) -> Job | None:
    """The run's background job, while it is queued or running."""
    return scheduler.find((store.path, run.id))


def execute_in_background(store: RunStore, run: Run, open_evaluation: Opener) -> None:
    if run.status != "done":
        work = functools.partial(execute, store, run, open_evaluation)
        scheduler.start((store.path, run.id), run.name, work)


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
