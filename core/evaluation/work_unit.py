"""The unit of work, here or on a cluster: the rows of some cases on one batch."""

from collections.abc import Iterator, Mapping
from pathlib import PurePath

import torch

from ..compute.device import batch_size, device_name, shrink_batches
from ..compute.progress import Progress, held_at
from ..defenses import full_spec
from ..errors import InputError
from ..pipeline.batch import Batch
from ..pipeline.case import Case, CaseSpec
from ..pipeline.measurement import measure
from ..pipeline.outcome import Outcome
from ..pipeline.setup import Setup
from ..settings.user_code import absolute_reference, referenced_file
from .rows import DIGEST_LENGTH, Row


def measure_rows(
    setup: Setup, batch: Batch, cases: Mapping[CaseSpec, Case], progress: Progress
) -> Iterator[list[Row]]:
    """Yield each case's rows. Keep one defense's cases together, since they share work."""
    for index, (spec, case) in enumerate(cases.items()):
        report = held_at(progress, index / len(cases))
        report(0, "Evaluating")
        outcomes = _within_memory(setup, batch, case, report)
        if index == len(cases) - 1:
            batch.release_memory()  # A search keeps all of its batches.
        whole = setup.classifier.unrestricted
        shared = spec._asdict() | {
            "attack_settings": case.attack.spec,
            "defense_settings": full_spec(case.defense),
            "score": "accuracy" if batch.given_labels else "agreement",
            "split": batch.split or None,
            "seed": setup.seed,
            "model": setup.classifier.name.replace(whole.name, _without_folder(whole.name)),
            "model_digest": setup.classifier.key[:DIGEST_LENGTH],
        }
        yield [
            {"image": name, "image_digest": key[:DIGEST_LENGTH], **shared, **vars(outcome.figures)}
            for name, key, outcome in zip(batch.names, batch.digests, outcomes, strict=True)
        ]


def _without_folder(model: str) -> str:
    """A model file has one name in rows, from whichever folder it was reached."""
    reference = absolute_reference(model)
    return PurePath(reference).name if referenced_file(reference) else model


def _within_memory(setup: Setup, batch: Batch, case: Case, progress: Progress) -> list[Outcome]:
    """Measure the batch, in halves if memory runs out."""
    size = len(batch)
    if size <= batch_size(setup.shape):
        try:
            return measure(setup, batch, case, progress)
        except torch.OutOfMemoryError:
            if size == 1:
                raise InputError(
                    f"{device_name()} has too little free memory for even one image under "
                    f"{case.attack.spec} and {full_spec(case.defense)}."
                ) from None
            shrink_batches(setup.shape, size // 2)
    batch.release_memory()
    halves = batch[range(size // 2)], batch[range(size // 2, size)]
    return [*_within_memory(setup, half, case, progress) for half in halves]
