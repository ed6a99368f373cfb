"""Projected gradient ascent (Madry et al. 2018), behind FGSM, BIM, PGD and adversarial training."""

from collections.abc import Callable
from copy import replace

import torch
from torch import Tensor

from ..data.pixels import straight_through
from .base import AttackContext
from .budget import Ball


def ascend(
    gain: Callable[[Tensor], Tensor | None],
    images: Tensor,
    start: Tensor,
    ball: Ball,
    *,
    steps: int,
    step_size: float,
    signed: bool = True,
) -> Tensor:
    """The iterate after `steps` steps of `step_size` radii. `gain` ends it early by giving None."""
    iterates = start.clamp(0, 1)
    for _ in range(steps):
        with torch.enable_grad():
            total = gain(iterates.requires_grad_())
        if total is None:
            break
        (gradient,) = torch.autograd.grad(total, iterates)
        moved = iterates.detach() + step_size * ball.steepest_step(gradient, signed)
        iterates = (images + ball.project(moved - images)).clamp(0, 1)
    return iterates.detach()


def best_perturbations(
    context: AttackContext,
    ball: Ball,
    *,
    title: str,
    steps: int,
    step_size: float,
    random_start: bool,
    signed: bool,
) -> Tensor:
    """Each image's best iterate, less the image."""
    images, start = context.images, context.images
    if random_start and ball.norm == "linf":
        start = images + (2 * context.random(torch.rand) - 1) * ball.radii
    elif random_start:
        noise = context.random(torch.randn)
        start = images + noise * ball.radii / ball.sizes(noise)
    scorer = _Scorer(replace(context, ball=ball), steps, title)
    last = ascend(scorer.gain, images, start, ball, steps=steps, step_size=step_size, signed=signed)
    scorer.gain(last)
    return scorer.best - images


class _Scorer:
    """Scores each iterate as it would be saved, keeps the best, and drops settled images."""

    def __init__(self, context: AttackContext, steps: int, title: str) -> None:
        self.best = context.images.clone()
        self._best_score = torch.full_like(context.goal.labels, -torch.inf, dtype=torch.float32)
        self._rows = torch.arange(len(context.images), device=context.images.device)
        self._context = context  # Of those rows.
        self._streak = torch.zeros_like(self._rows)
        self._step, self._steps, self._title = 0, steps, title

    def gain(self, iterates: Tensor) -> Tensor | None:
        context, rows = self._context, self._rows
        if not len(rows):
            return None
        assert context.ball
        context.progress(self._step / (self._steps + 1), f"Attacking with {self._title}")
        saved = context.ball.apply(context.images, iterates.detach()[rows] - context.images)
        draws = context.victim.log_probabilities(straight_through(saved, iterates[rows]))
        context.observe(draws.mean(0))
        gain = context.goal.gain(draws)
        # Once the real pipeline is fooled, nothing is left to gain. An attacker who cannot see the
        # defense does better by pushing on.
        stops_early = context.victim.defense is not None
        if self._step or stops_early:
            self._keep_better(saved, context.goal.ranking(draws.detach(), gain.detach()))
        self._step += 1
        if stops_early:
            self._drop_settled(draws.detach())
        return gain.sum() if len(self._rows) else None

    def _keep_better(self, saved: Tensor, scores: Tensor) -> None:
        rows = self._rows
        is_better = scores > self._best_score[rows]
        self.best[rows] = saved.where(is_better.view(-1, 1, 1, 1), self.best[rows])
        self._best_score[rows] = scores.where(is_better, self._best_score[rows])

    def _drop_settled(self, draws: Tensor) -> None:
        is_random = self._context.victim.is_random
        streak = (self._streak + 1).where(self._context.goal.settled(draws, is_random), 0)
        # A random defense has to fall on the fresh draws of two steps running.
        left = (streak < (2 if is_random else 1)).nonzero()[:, 0]
        self._rows, self._streak, self._context = (
            self._rows[left],
            streak[left],
            self._context[left],
        )
