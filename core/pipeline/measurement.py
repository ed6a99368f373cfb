"""The unit of work, here or on a cluster: some cases on one chunk of images."""

import dataclasses
import functools
import itertools
import operator
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..attacks import parse_attack
from ..attacks.threats import FIXED_DRAW, Attacked, Attacker
from ..compute.device import batch_size, device_name, shrink_batches
from ..compute.progress import Progress, part, silent
from ..data.pixels import l2_norms, linf_norms
from ..defenses import assemble, parse_defense
from ..defenses.base import Defense, Reconstruction
from ..errors import InputError
from ..evaluation.plan import Case, Plan
from ..evaluation.stream import Chunk
from ..models.classifier import Classifier
from ..storage.digest import digest
from .batch import Batch
from .metrics import matching_patches, psnr, reconstruction_error, ssim
from .setup import Setup

type Row = dict[str, Any]


class Measurer:
    """It holds one chunk and one defense at a time."""

    def __init__(self, plan: Plan, classifier: Classifier, is_private: bool = False) -> None:
        self.plan, self.shape = plan, classifier.framing.shape
        self.progress: Progress = silent
        self.setup = Setup.of(classifier, plan.train_data, plan.seed, self._report, is_private)
        self.attacker = functools.cache(self._new_attacker)

    def _report(self, done: float, message: str) -> None:
        self.progress(done, message)

    def _new_attacker(self, attack: str, threat: str) -> Attacker:
        settings = parse_attack(attack, self.shape)
        threat = "white" if threat == FIXED_DRAW else threat
        return Attacker(settings, threat, self.setup, self.plan.surrogate, self.plan.eot)

    def rows(self, chunk: Chunk, cases: Sequence[Case], progress: Progress) -> Iterator[list[Row]]:
        """The chunk's rows, a case at a time. If memory runs out, it goes on in halves."""
        size, done = len(chunk.names), 0
        if size <= batch_size(self.shape):
            try:
                for rows in self._all_at_once(chunk, cases, progress):
                    done += 1
                    yield rows
                return
            except torch.OutOfMemoryError:
                if size == 1:
                    raise InputError(
                        f"{device_name()} has too little free memory for even one image under "
                        f"{cases[done].attack} and {cases[done].defense}."
                    ) from None
                shrink_batches(self.shape, size // 2)
        halves = [
            list(self.rows(half, cases[done:], part(progress, index, 2)))
            for index, half in enumerate(chunk.halves())
        ]
        yield from map(operator.add, *halves, strict=True)

    def _all_at_once(
        self, chunk: Chunk, cases: Sequence[Case], progress: Progress
    ) -> Iterator[list[Row]]:
        attacked: dict[str, tuple[Batch, Attacked]] = {}
        finished = itertools.count()
        for (spec, fixed), group in itertools.groupby(
            cases, lambda c: (c.defense, c.threat == FIXED_DRAW)
        ):
            defended = None
            for case in group:
                share = next(finished) / len(cases)
                self.progress = functools.partial(_at, progress, share)
                self._report(0, "Evaluating")
                if defended is None:
                    defense = assemble(parse_defense(spec, self.shape), self.setup, fixed=fixed)
                    defended = _Defended(self, chunk, defense)
                yield self._case_rows(chunk, case, defended, attacked)

    def _case_rows(
        self,
        chunk: Chunk,
        case: Case,
        defended: _Defended,
        attacked: dict[str, tuple[Batch, Attacked]],
    ) -> list[Row]:
        plan, defense = self.plan, defended.defense
        attacker = self.attacker(case.attack, case.threat)
        attack_key = attacker.key(defense)

        def measure() -> dict[str, Tensor]:
            if attack_key in attacked:
                return defended.measure(*attacked[attack_key])
            result = attacker(chunk.batch.images, chunk.labels, defense, self._report)
            batch = chunk.batch if result.images is chunk.batch.images else Batch(result.images)
            if not attacker.sees(defense):
                attacked[attack_key] = (batch, result)
            return defended.measure(batch, result)

        key = (
            chunk.batch.key,
            chunk.given_labels,
            self.setup.classifier.key,
            attack_key,
            defense.key,
        )
        whole_key = digest(key, defended.draws, plan.tolerance, plan.quick)
        columns = self.setup.stored_result("rows", whole_key, measure, self._report)
        values = {name: column.tolist() for name, column in columns.items()}
        outcomes = values.pop("outcomes", None)
        rows = []
        for index, name in enumerate(chunk.names):
            row: Row = {
                "image": name,
                **case._asdict(),
                "model": self.setup.classifier.name,
                "seed": plan.seed,
            }
            row |= {column: each[index] for column, each in values.items()}
            row["outcomes"] = outcomes and "".join("ny"[right] for right in outcomes[index])
            row["score"] = "accuracy" if chunk.given_labels else "agreement"
            rows.append(
                row | {"attack_settings": attacker.settings.spec, "defense_settings": defense.spec}
            )
        return rows


def _at(progress: Progress, share: float, _: float, message: str) -> None:
    progress(share, message)


@dataclasses.dataclass(frozen=True)
class _Draws:
    """A batch after the defense, once for each draw."""

    results: list[Reconstruction]
    probabilities: Tensor | None  # [images, draws, classes]
    seconds: float  # For one image and draw, as if no work were shared with other settings.


class _Defended:
    """One chunk behind one defense. The clean images are defended once for all attacks."""

    def __init__(self, measurer: Measurer, chunk: Chunk, defense: Defense) -> None:
        self.defense, self._chunk, self._plan = defense, chunk, measurer.plan
        self._progress: Callable[[float, str], None] = measurer.setup.progress
        self.draws = self._plan.draws if defense.is_random else 1

    def _run(self, batch: Batch) -> _Draws:
        start, saved = time.perf_counter(), batch.shared.seconds_saved
        results = [
            batch.defended(self.defense, draw, self._chunk.batch, self._progress)
            for draw in range(self.draws)
        ]
        results[-1].images[0, 0, 0, 0].item()  # Waits for a GPU to finish.
        seconds = time.perf_counter() - start + batch.shared.seconds_saved - saved
        probabilities = None
        if not self._plan.quick:
            self._progress(0, "Classifying")
            answers = [self._chunk.classifier.probabilities(each.images) for each in results]
            probabilities = torch.stack(answers, 1)
        return _Draws(results, probabilities, seconds / self.draws / len(batch.images))

    @cached_property
    def _clean(self) -> tuple[_Draws, dict[str, Tensor]]:
        draws, images = self._run(self._chunk.batch), self._chunk.batch.images
        return draws, {
            metric.__name__: _mean([metric(images, each.images) for each in draws.results])
            for metric in (reconstruction_error, psnr, ssim)
        }

    def measure(self, batch: Batch, attack: Attacked) -> dict[str, Tensor]:
        chunk, (clean, fidelity) = self._chunk, self._clean
        after = clean if batch is chunk.batch else self._run(batch)
        pairs = zip(clean.results, after.results, strict=True)
        matches = [
            matching_patches(*pair, self._plan.tolerance).float().mean((1, 2)) for pair in pairs
        ]
        perturbations = batch.images - chunk.batch.images
        columns = fidelity | {
            "label": chunk.labels,
            "matching_rate": _mean(matches),
            "linf": (linf_norms(perturbations).flatten() * 255).round().cpu().double() / 255,
            "l2": l2_norms(perturbations).flatten(),
            "fooled": attack.succeeded,
            "seconds": torch.full((len(chunk.names),), after.seconds),
        }
        if after.probabilities is None or clean.probabilities is None:
            return columns
        labels, predictions = chunk.labels[:, None], after.probabilities.argmax(2)
        return columns | {
            "prediction": predictions.cpu().mode(1).values,
            "outcomes": predictions == labels,
            "correct": (predictions == labels).cpu().double().mean(1),
            "confidence": after.probabilities.mean(1).gather(1, labels)[:, 0],
            "clean_correct": (clean.probabilities.argmax(2) == labels).cpu().double().mean(1),
            "undefended_correct": chunk.predictions == chunk.labels,
        }


def _mean(draws: list[Tensor]) -> Tensor:
    return torch.stack(draws).mean(0)
