"""Running an attack against whatever its threat model lets it see."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..compute.device import batch_size
from ..compute.progress import Progress, part, silent
from ..compute.torch_settings import computing
from ..data.pixels import image_generators, l2_norms, round_to_8_bits
from ..defenses import assemble
from ..errors import InputError
from .base import AttackContext
from .budget import Ball
from .victim import Goal, Victim
lazy from ..pipeline.case import Case
lazy from ..pipeline.setup import Setup


@dataclass(frozen=True)
class Attacked:
    """8-bit attacked images, and whether each fools what the attacker aimed at."""

    images: Tensor
    succeeded: Tensor
    confidence: list[list[float]]  # For each image, its class's probability at each step.


class Attacker:
    def __init__(self, setup: Setup, case: Case, progress: Progress = silent) -> None:
        self._setup, self._case = setup, case
        self._network = setup.attacked_network(case)
        self._target: int | None = getattr(case.attack, "target", None)
        if (self._target or 0) >= len(self._network.classes):
            raise InputError(f"target must be a class from 0 to {len(self._network.classes) - 1}.")
        if (allowed := self._network.restricted_to) and self._target not in (None, *allowed):
            raise InputError(f"target must be one of the subset's classes, {list(allowed)}.")
        known = case.known_defense
        self._defense = assemble(known, setup, progress, case.is_fixed) if known else None

    @computing()
    def run(self, images: Tensor, labels: Tensor, progress: Progress = silent) -> Attacked:
        """Attack any number of 8-bit images on the device."""
        # EOT keeps a graph for each draw, so it takes fewer images at once.
        size = max(1, batch_size(images.shape) // self._victims()[0].draws)
        batches = list(zip(images.split(size), labels.split(size), strict=True))
        results = [
            self._run_batch(*batch, part(progress, index, len(batches)))
            for index, batch in enumerate(batches)
        ]
        return Attacked(
            torch.cat([result.images for result in results]),
            torch.cat([result.succeeded for result in results]),
            [*result.confidence for result in results],
        )

    def _victims(self) -> list[Victim]:
        """One, or two where both BPDA's gradient and the defense's own are worth a try."""
        if self._defense is None or self._case.threat == "white_once":
            return [Victim(self._network)]
        has_two = any(stage.settings.gradient == "both" for stage in self._defense.stages)
        choices = (False, True) if has_two and self._case.attack.uses_gradient else (False,)
        return [Victim(self._network, self._defense, self._setup.eot, each) for each in choices]

    def _run_batch(self, images: Tensor, labels: Tensor, progress: Progress) -> Attacked:
        budget, start = self._case.attack.budget, images
        if self._defense and self._case.threat == "white_once":
            start = round_to_8_bits(self._defense.reconstruct(images, "attacker").images)
        victims = self._victims()
        contexts = [
            AttackContext(
                victim,
                start,
                Goal(labels, self._target),
                budget and Ball.around(images, *budget),
                image_generators(images, self._setup.seed, "attack"),
                self._setup,
                part(progress, number, len(victims)),
            )
            for number, victim in enumerate(victims)
        ]
        first = self._attempt(contexts[0], images)
        return first if len(contexts) == 1 else self._retried(first, *contexts)

    def _attempt(self, context: AttackContext, images: Tensor) -> Attacked:
        perturbations = self._case.attack.perturb(context)

        def added_to(base: Tensor) -> Tensor:
            if context.ball:
                return context.ball.apply(base, perturbations)
            return round_to_8_bits(base + perturbations)

        attacked = added_to(images)
        # Only `white_once` aims at another image than the one it changes.
        aimed = attacked if torch.equal(context.images, images) else added_to(context.images)
        return Attacked(attacked, context.fools(aimed), context.confidence_by_step())

    def _retried(self, first: Attacked, judge: AttackContext, other: AttackContext) -> Attacked:
        """Attack again wherever `first` could be bettered, and keep the stronger result."""
        scores, settled = _rate(judge, first.images)
        rows = (~settled).nonzero()[:, 0]
        if not len(rows):
            return first
        second = self._attempt(other[rows], other.images[rows])
        is_better = _rate(judge[rows], second.images)[0] > scores[rows]
        confidence = list(first.confidence)
        for position in is_better.nonzero()[:, 0].tolist():
            confidence[int(rows[position])] = second.confidence[position]
        return Attacked(
            first.images.index_put((rows[is_better],), second.images[is_better]),
            first.succeeded.index_put((rows[is_better],), second.succeeded[is_better]),
            confidence,
        )


@torch.no_grad()
def _rate(context: AttackContext, attacked: Tensor) -> tuple[Tensor, Tensor]:
    """How good each attempt is, and whether it leaves nothing to gain."""
    goal, draws = context.goal, context.victim.log_probabilities(attacked)
    if context.ball is None:
        sizes = l2_norms(attacked - context.images).flatten()
        return goal.ranking(draws, -sizes), torch.zeros_like(sizes, dtype=torch.bool)
    return goal.ranking(draws, goal.gain(draws)), goal.settled(draws, strictly=False)
