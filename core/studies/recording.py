"""An evaluation that saves its rows in a run, and skips what the run already has."""

import importlib.metadata
import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence

from .. import __version__
from ..compute.device import device_name
from ..compute.progress import Progress
from ..data.pixels import to_bytes
from ..defenses import plugins_in
from ..errors import InputError
from ..evaluation.loop import Evaluation, Listener
from ..evaluation.plan import Case, Plan
from ..evaluation.stream import Chunk
from ..pipeline.measurement import Row
from ..storage.cache import RESULTS_VERSION
from ..storage.digest import digest
from ..storage.runs import Run, RunStore

_PACKAGES = ("torch", "timm", "foolbox", "tensorly", "numpy", "pillow")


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


class RecordedEvaluation(Evaluation):
    def __init__(
        self,
        store: RunStore,
        run: Run,
        progress: Progress,
        listener: Listener | None,
        cluster: object,
    ) -> None:
        super().__init__(Plan(**run.plan), progress, listener, cluster)
        self._store, self._run = store, run
        self._digests = store.images(run.id)
        self._saved_left_out = -1
        learned = self.setup.training.key if self.plan.train_data else None
        own = [each.build(self.setup, ()).key for each in plugins_in(self.plan.defenses)]
        setup = digest(self.classifier.key, learned, RESULTS_VERSION, *own)
        if self._digests and run.details.get("setup_digest") != setup:
            raise self._changed(
                "The model, the training images, your own defense or DefenseLab's algorithms have"
            )
        task, among = self.classifier.classes.task, self.classifier.restricted_to
        store.update(run.id, setup_digest=setup, shape=self.shape, task=task, among=among)

    def _changed(self, what: str) -> InputError:
        return InputError(
            f"{what} changed since “{self._run.name}” began. Start a new run, under another name."
        )

    def _missing(self, chunk: Chunk, cases: Sequence[Case]) -> Sequence[Case]:
        labels: Sequence[int | None] = chunk.given_labels or [None] * len(chunk.names)
        digests = dict(
            zip(
                chunk.names,
                map(digest, to_bytes(chunk.batch.images), labels, strict=True),
                strict=True,
            )
        )
        for name, value in digests.items():
            if self._digests.setdefault(name, value) != value:
                raise self._changed(f"{name} or its label has")
        self._store.add_images(self._run.id, digests)
        self.save_notes()
        stored = self._stored(chunk)
        return [case for case in cases if len(stored[case]) < len(chunk.names)]

    def _merged(
        self,
        chunk: Chunk,
        cases: Sequence[Case],
        missing: Sequence[Case],
        fresh: Iterator[list[Row]],
    ) -> Iterator[list[Row]]:
        stored = self._stored(chunk) if len(missing) < len(cases) else {}
        for case in cases:
            if case in missing:
                self._store.add_rows(self._run.id, rows := next(fresh))
                yield rows
            else:
                yield [stored[case][name] for name in chunk.names]

    def _stored(self, chunk: Chunk) -> dict[Case, dict[str, Row]]:
        stored: dict[Case, dict[str, Row]] = defaultdict(dict)
        for row in self._store.rows_of_images(self._run.id, chunk.names):
            stored[Case(row["attack"], row["defense"], row["threat"])][row["image"]] = row
        return stored

    def save_notes(self) -> None:
        notes, left_out = self.stream.notes, self.stream.left_out
        if self._saved_left_out != len(left_out):
            self._store.update(self._run.id, notes=notes, left_out=left_out)
            self._saved_left_out = len(left_out)

    def save_data_digest(self) -> None:
        self._store.update(self._run.id, data_digest=digest(sorted(self._digests.items())))
