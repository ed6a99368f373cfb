"""Foolbox's gradient-descent loop, with a budget for each image, keeping the best iterate."""

import contextlib
from collections.abc import Callable
from typing import Any

import eagerpy
import torch
from torch import Tensor

from ..data.pixels import linf_norms, straight_through
from .base import AttackContext
from .budget import Ball
from .foolbox_bridge import FoolboxModel, criterion, foolbox


class _AllFooledError(Exception):
    """Ends Foolbox's loop early."""


class _Iterates:
    """Stands in for the victim. It scores each iterate as it would be saved, and keeps the best."""

    def __init__(self, context: AttackContext, ball: Ball, steps: int, title: str) -> None:
        self.context, self.ball, self.steps, self.title = context, ball, steps, title
        self.best = context.images.clone()
        self._best_score = torch.full_like(context.goal.labels, -torch.inf, dtype=torch.float32)
        self._active = torch.arange(len(context.images), device=context.images.device)
        self._step = 0
        # Once the real pipeline is fooled, nothing is left to gain. An attacker who cannot see the
        # defense does better by pushing on.
        self._stops_early = context.victim.defense is not None
        self._streak = torch.zeros_like(context.goal.labels)

    def gain(self, iterates: Tensor) -> Tensor:
        self.context.progress(self._step / (self.steps + 1), f"Attacking with {self.title}")
        rows, goal = self._active, self.context.goal[self._active]
        clean = self.context.images[rows]
        saved = self.ball[rows].apply(clean, iterates.detach()[rows] - clean)
        draws = self.context.victim.log_probabilities(straight_through(saved, iterates[rows]))
        self.context.observe(draws.detach().mean(0))
        gain = goal.gain(draws)
        if self._step or self._stops_early:
            score = goal.ranking(draws.detach(), gain.detach())
            better = score > self._best_score[rows]
            self.best[rows[better]], self._best_score[rows[better]] = saved[better], score[better]
        self._step += 1
        if self._stops_early:
            is_random = self.context.victim.is_random
            beyond_doubt = goal.settled(draws.detach(), is_random)
            self._streak[rows] = (self._streak[rows] + 1) * beyond_doubt
            # A random defense has to fall on the fresh draws of two steps running.
            self._active = rows[self._streak[rows] < 1 + is_random]
            if not len(self._active):
                raise _AllFooledError
        return gain.sum()


def descend(
    context: AttackContext,
    ball: Ball,
    *,
    title: str,
    steps: int,
    step_size: float,
    random_start: bool,
    signed: bool,
) -> Tensor:
    """Perturbations from `steps` steps of `step_size` radii, along the gradient or its sign."""
    iterates = _Iterates(context, ball, steps, title)
    base: Any = foolbox.attacks.LinfPGD if signed else foolbox.attacks.L2PGD

    class Descent(base):  # type: ignore[misc]
        def get_loss_fn(self, *_: object) -> Callable[[eagerpy.Tensor], eagerpy.Tensor]:
            # Foolbox would descend on a targeted loss; ours is always a gain.
            sign = 1 if context.goal.target is None else -1
            return lambda images: eagerpy.astensor(sign * iterates.gain(images.raw))

        def get_random_start(self, clean: eagerpy.Tensor, _: object) -> eagerpy.Tensor:
            if ball.norm == "linf":
                return clean + eagerpy.astensor((2 * context.random(torch.rand) - 1) * ball.radii)
            noise = context.random(torch.randn)
            return clean + eagerpy.astensor(noise * ball.radii / ball.sizes(noise))

        def normalize(self, gradients: eagerpy.Tensor, **_: object) -> eagerpy.Tensor:
            # Foolbox floors an L2 norm at 1e-12, which would stall on a confident model.
            direction = gradients.raw.nan_to_num()
            peaks = linf_norms(direction).clamp_min(1e-37)
            direction = direction.sign() if signed else direction / peaks
            step: Tensor = direction / ball.sizes(direction) * ball.radii
            return eagerpy.astensor(step)

        def project(
            self, images: eagerpy.Tensor, clean: eagerpy.Tensor, _: object
        ) -> eagerpy.Tensor:
            return clean + eagerpy.astensor(ball.project((images - clean).raw))

    attack = Descent(abs_stepsize=step_size, steps=steps, random_start=random_start)
    with contextlib.suppress(_AllFooledError), torch.enable_grad():
        iterates.gain(
            attack.run(
                FoolboxModel(context.victim), context.images, criterion(context.goal), epsilon=1
            )
        )
    return iterates.best - context.images
