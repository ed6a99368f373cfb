"""A universal adversarial perturbation: one pattern for all images, learned on others."""

import functools
from dataclasses import dataclass

import torch
from torch import Tensor

from ..device import device
from ..digest import generator
from ..specs import parameter
from ..storage.cache import cached
from .base import Budgeted, Job
from .budget import Ball
from .victim import Goal

_BATCH = 4
_LOSS_CAP = 9.0  # Past this an image is well fooled, and should not drown out the others.


@dataclass(frozen=True)
class UAP(Budgeted):
    name = "uap"
    title = "Universal (UAP)"
    summary = "One pattern, learned on other images, that is added to every image."
    learns = True

    epochs: int = parameter(
        10,
        "Learning passes",
        "How often the pattern is refined on the training images.",
        low=1,
        high=1000,
        stops=(1, 3, 10, 30),
        advanced=True,
    )

    def perturb(self, job: Job) -> Tensor:
        assert job.ball
        key = (self.spec, job.victim.key, job.sources.training.key)
        entry = cached("uap", key, functools.partial(self._learn, job), job.progress)
        return job.ball.fill(entry["pattern"].to(job.images).expand_as(job.images))

    def _learn(self, job: Job) -> dict[str, Tensor]:
        """Projected Adam ascent on the capped loss against the model's own labels."""
        assert self.budget
        victim = job.victim.afresh()
        images = job.sources.training.views().to(device())
        labels = victim.classifier.probabilities(images).argmax(1)
        each = Ball.around(images, *self.budget)
        ball = Ball(each.norm, each.radii.mean(0, keepdim=True))
        per_pixel = float(ball.radii) / (1 if ball.norm == "linf" else images[0].numel() ** 0.5)
        pattern = torch.zeros_like(images[:1], requires_grad=True)
        optimiser = torch.optim.Adam([pattern], lr=per_pixel / 4, maximize=True)
        random = generator(job.sources.seed, "uap")
        size = max(_BATCH, len(images) // 40)
        orders = [torch.randperm(len(images), generator=random) for _ in range(self.epochs)]
        batches = torch.cat(orders).split(size)
        for step, rows in enumerate(batches):
            job.progress(step / len(batches), "Learning the universal pattern (once)")
            with torch.enable_grad():
                answers = victim.answers((images[rows] + pattern).clamp(0, 1))
                losses = Goal(labels[rows]).gain(answers)
                (pattern.grad,) = torch.autograd.grad(losses.clamp_max(_LOSS_CAP).sum(), pattern)
            optimiser.step()
            pattern.data = ball.project(pattern.data)
        return {"pattern": pattern}
