"""The evaluation loop: a row for each image, attack, defense and threat."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace

from ..compute.progress import Progress, part, silent
from ..data.builtin import for_task
from ..data.opening import open_set
from ..pipeline.batch import Batch
from ..pipeline.case import CaseSpec
from ..pipeline.setup import Setup
from ..storage.store import Store
from .class_subset import class_subset
from .labels import Labels, read_labels
from .plan import Plan
from .rows import Row
from .stream import ImageStream
from .work_unit import measure_rows
lazy from .cluster import Remote, connected


class Recorder:
    """Where an evaluation's rows go as they arrive. This one keeps nothing."""

    def stored(self, batch: Batch) -> Mapping[CaseSpec, list[Row]]:
        """The cases that it already has for all of these images."""
        return {}

    def add(self, rows: list[Row]) -> None:
        pass


class Evaluation:
    """Measures cases on a plan's images, a batch at a time, here or on a Dask `cluster`."""

    def __init__(
        self,
        plan: Plan,
        progress: Progress = silent,
        *,
        store: Store | None = None,
        cluster: object = None,
        listener: Callable[[list[Row]], None] = lambda rows: None,
    ) -> None:
        """`listener` gets every row, new or stored, whichever study asks for it."""
        self.plan, self.listener, self.recorder = plan, listener, Recorder()
        self._cluster = cluster or os.environ.get("DEFENSELAB_CLUSTER")
        images = open_set(plan.data, progress, plan.limit)
        setup = Setup.of(plan, store or Store(), progress)
        images = for_task(images, setup.classifier.classes.task)
        seed = plan.seed if plan.sample_seed is None else plan.sample_seed
        labels = Labels()
        if plan.classes or plan.restricted_to or not plan.ignore_labels:
            labels = read_labels(images, setup.classifier, plan.labels_as)
        if plan.classes or plan.restricted_to:
            images, setup = class_subset(images, labels, setup, plan.classes, seed)
        # Parsed once, so that a plug-in that is loaded again cannot change a run half way.
        self.case = functools.cache(lambda spec: CaseSpec.parse(spec, setup.shape))
        learned = setup.classifier.history.learned_from
        methods = [*(case.attack, *case.defense) for case in map(self.case, plan.cases)]
        learns = any(method.learns for method in methods)
        # A fine-tuned model keeps the dictionaries that it was tuned on.
        is_free = setup.train_data is None and not setup.classifier.history.base
        self.learns_from_data = bool(learns and is_free and images.training)
        if images.training and self.learns_from_data:
            setup = replace(setup, train_data=images.training())
            images = replace(images, notes=[*images.notes, "Defenses learn from its train part."])
        if learns:
            learned.append(setup.training.fingerprints)
            if setup.train_data is None:
                images = replace(images, notes=[*images.notes, *setup.training.images.notes])
        self.setup = setup
        labels = Labels() if plan.ignore_labels else labels
        self.stream = ImageStream(images, setup.classifier, labels, learned, seed)
        available = max(1, len(images.samples) // (2 if plan.held_out else 1))
        self.image_count = min(plan.limit or available, available)

    def batches(self, size: int = 0) -> Iterator[Batch]:
        return self.stream.batches(self.plan.limit, "held_out" if self.plan.held_out else "", size)

    def run(self, specs: Sequence[CaseSpec], progress: Progress = silent) -> Iterator[list[Row]]:
        """All of the plan's images, yielding rows as they are ready."""
        if self._cluster:
            yield from self._run_on_cluster(specs, progress)
            return
        done = 0
        for batch in self.batches():
            share = part(progress, done / len(batch), self.image_count / len(batch))
            yield from self.rows(batch, specs, share)
            done += len(batch)

    def rows(
        self, batch: Batch, specs: Sequence[CaseSpec], progress: Progress
    ) -> Iterator[list[Row]]:
        """One batch's rows, measured here, a case at a time."""
        stored = self.recorder.stored(batch)
        missing = {spec: self.case(spec) for spec in specs if spec not in stored}
        return self._merged(specs, stored, measure_rows(self.setup, batch, missing, progress))

    def _run_on_cluster(self, specs: Sequence[CaseSpec], progress: Progress) -> Iterator[list[Row]]:
        done, cases = 0, [self.case(spec) for spec in specs]

        def report(_: float, message: str) -> None:
            progress(done / self.image_count, message)

        def units(size: int) -> Iterator[tuple[Batch, list[CaseSpec]]]:
            for batch in self.batches(size):
                stored.append(self.recorder.stored(batch))
                yield batch, [spec for spec in specs if spec not in stored[-1]]

        stored = deque[Mapping[CaseSpec, list[Row]]]()
        with (
            connected(self._cluster) as client,
            contextlib.closing(Remote(client, self.setup, cases, report)) as remote,
        ):
            for size, fresh in remote.measure(units(remote.batch_size)):
                yield from self._merged(specs, stored.popleft(), iter(fresh))
                done += size
                report(0, "Evaluating on the cluster")

    def _merged(
        self,
        specs: Sequence[CaseSpec],
        stored: Mapping[CaseSpec, list[Row]],
        fresh: Iterator[list[Row]],
    ) -> Iterator[list[Row]]:
        for spec in specs:
            if (rows := stored.get(spec)) is None:
                self.recorder.add(rows := next(fresh))
            self.listener(rows)
            yield rows
