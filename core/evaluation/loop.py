"""The one evaluation loop: a row for each image, attack, defense and threat."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence

from ..attacks import parse_attack
from ..compute.progress import Progress, part, silent
from ..data.builtin import for_task
from ..data.opening import open_set
from ..defenses import parse_defense
from ..models.loading import as_classifier
from ..pipeline.measurement import Measurer, Row
from .class_subset import class_subset
from .cluster import Remote, connected
from .plan import Case, Plan
from .stream import Chunk, ImageStream

type Listener = Callable[[list[Row]], None]
"""Hears all rows, whichever study asks for them."""


class Evaluation:
    """Measures cases on a plan's data, a chunk at a time, here or on a Dask `cluster`."""

    def __init__(
        self,
        plan: Plan,
        progress: Progress = silent,
        listener: Listener | None = None,
        cluster: object = None,
    ) -> None:
        self.plan, self._listener = plan, listener
        self._cluster = cluster or os.environ.get("DEFENSELAB_CLUSTER")
        images = open_set(plan.data, progress)
        self.classifier = as_classifier(plan.model, progress)
        images = for_task(images, self.classifier.classes.task)
        if plan.classes:
            images, self.classifier = class_subset(images, self.classifier, plan.classes, plan.seed)
        self._measurer = Measurer(plan, self.classifier, images.is_private)
        self._measurer.progress = progress
        self.shape, self.setup = self._measurer.shape, self._measurer.setup
        methods = [
            *map(parse_attack, plan.attacks),
            *itertools.chain(*map(parse_defense, plan.defenses)),
        ]
        learned = self.classifier.history.learned_from
        if any(method.learns for method in methods):
            learned.append(self.setup.training.fingerprints)
        self.stream = ImageStream(
            images, self.classifier, learned, seed=plan.seed, ignore_labels=plan.ignore_labels
        )
        available = max(1, len(images.samples) // (2 if plan.held_out else 1))
        self.image_count = min(plan.limit or available, available)

    def run(self, cases: Sequence[Case], progress: Progress = silent) -> Iterator[list[Row]]:
        """All of the plan's images, yielding rows as they are ready."""
        limit, half, done = self.plan.limit, 1 if self.plan.held_out else None, 0
        if not self._cluster:
            for chunk in self.stream.chunks(limit, half):
                size = len(chunk.names)
                yield from self.rows(
                    chunk, cases, part(progress, done / size, self.image_count / size)
                )
                done += size
            return

        def report(_: float, message: str) -> None:
            progress(done / self.image_count, message)

        with (
            connected(self._cluster) as client,
            contextlib.closing(Remote(client, self._measurer, cases, report)) as remote,
        ):
            chunks = self.stream.chunks(limit, half, remote.batch_size)
            units = ((chunk, self._missing(chunk, cases)) for chunk in chunks)
            for chunk, missing, fresh in remote.measure(units):
                yield from self._heard(self._merged(chunk, cases, missing, fresh))
                done += len(chunk.names)
                report(0, "Evaluating on the cluster")

    def rows(self, chunk: Chunk, cases: Sequence[Case], progress: Progress) -> Iterator[list[Row]]:
        """One chunk's rows, measured here, a case at a time. Keep one defense's cases together."""
        missing = self._missing(chunk, cases)
        fresh = self._measurer.rows(chunk, missing, progress)
        return self._heard(self._merged(chunk, cases, missing, fresh))

    def _heard(self, results: Iterator[list[Row]]) -> Iterator[list[Row]]:
        for rows in results:
            if self._listener:
                self._listener(rows)
            yield rows

    def _missing(self, chunk: Chunk, cases: Sequence[Case]) -> Sequence[Case]:
        """The cases that have to be measured. A saved run may already have some."""
        return cases

    def _merged(
        self,
        chunk: Chunk,
        cases: Sequence[Case],
        missing: Sequence[Case],
        fresh: Iterator[list[Row]],
    ) -> Iterator[list[Row]]:
        """The rows of all `cases`, given those of the `missing` ones."""
        return fresh
