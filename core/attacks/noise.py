"""Random noise: the control that shows an attack's direction matters, not its size."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .base import Budgeted, Job


@dataclass(frozen=True)
class Noise(Budgeted):
    name = "noise"
    title = "Random noise"
    summary = "Spends the whole budget at random. It is a control, not an attack."
    uses_gradient = False
    uses_victim = False

    def perturb(self, job: Job) -> Tensor:
        assert job.ball
        noise = job.random(torch.randn)
        return job.ball.fill(noise.sign() if job.ball.norm == "linf" else noise)
