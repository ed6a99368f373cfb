"""A universal adversarial perturbation: one pattern for all images, learned on others."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..compute.device import device
from ..data.pixels import is_photo_sized
from ..settings.parameters import parameter
from ..storage.digest import generator
from .base import AttackContext, Budgeted
from .budget import Ball
from .victim import Goal

_BATCH = 4
_TILES = 4
_WARM_UP = 0.1


@dataclass(frozen=True)
class UAP(Budgeted):
    name = "uap"
    title = "Universal (UAP)"
    summary = "One pattern, learned on other images, that is added to every image."
    learns = True

    epochs: int = parameter(
        6,
        "Learning passes",
        "How often the pattern is refined on the training images.",
        low=1,
        high=1000,
        stops=(1, 3, 6, 10, 30),
        advanced=True,
    )

    def perturb(self, context: AttackContext) -> Tensor:
        assert context.ball
        key = (self.spec, context.victim.key, context.setup.training.key)
        entry = context.setup.store.learned(
            "uap", key, functools.partial(self._learn, context), context.progress
        )
        return context.ball.fill(entry["pattern"].to(context.images).expand_as(context.images))

    def _learn(self, context: AttackContext) -> dict[str, Tensor]:
        """Projected Adam ascent: first away from the model's labels, then towards one class.

        A pattern that only undoes a few training photos does nothing to others. One that stands for
        a class of its own, repeated as a tile, carries over.
        """
        assert self.budget
        victim = context.victim.afresh()
        images = context.setup.training.views().to(device())
        labels = victim.classifier.probabilities(images).argmax(1)
        each = Ball.around(images, *self.budget)
        _, channels, height, width = images.shape
        tiles = _TILES if is_photo_sized(images.shape) else 1
        tile = images.new_zeros(1, channels, math.ceil(height / tiles), math.ceil(width / tiles))
        ball = Ball(
            each.norm, each.radii.mean(0, keepdim=True) / (tiles if each.norm == "l2" else 1)
        )
        per_pixel = float(ball.radii) / (1 if ball.norm == "linf" else tile.numel() ** 0.5)
        optimiser = torch.optim.Adam([tile.requires_grad_()], lr=per_pixel / 3, maximize=True)

        def pattern() -> Tensor:
            return tile.repeat(1, 1, tiles, tiles)[..., :height, :width]

        random = generator(context.setup.seed, "uap")
        orders = [torch.randperm(len(images), generator=random) for _ in range(self.epochs)]
        batches = torch.cat(orders).split(max(_BATCH, len(images) // 40))
        votes = images.new_full((len(victim.classifier.classes),), -torch.inf)
        for step, rows in enumerate(batches):
            context.progress(step / len(batches), "Learning the universal pattern (once)")
            shift = torch.randint(max(height, width), (2,), generator=random) * (tiles > 1)
            shown = images[rows].roll(shift.tolist(), (2, 3))
            is_warming_up = step < _WARM_UP * len(batches)
            goal = Goal(labels[rows], None if is_warming_up else int(votes.argmax()))
            with torch.enable_grad():
                log_probs = victim.log_probabilities((shown + pattern()).clamp(0, 1))
                (tile.grad,) = torch.autograd.grad(goal.gain(log_probs).sum(), tile)
            if is_warming_up:
                wrong = log_probs.detach().mean(0).scatter(1, labels[rows, None], -torch.inf)
                votes = votes.logaddexp(wrong.logsumexp(0))
            optimiser.step()
            tile.data = ball.project(tile.data)
        return {"pattern": pattern()}
