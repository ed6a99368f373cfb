"""Random noise: the control that shows an attack's direction matters, not its size."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .base import AttackContext, Budgeted


@dataclass(frozen=True)
class Noise(Budgeted):
    name = "noise"
    title = "Random noise"
    summary = "Spends the whole budget at random. It is a control, not an attack."
    uses_gradient = False
    uses_victim = False

    def perturb(self, context: AttackContext) -> Tensor:
        assert context.ball
        noise = context.random(torch.randn)
        return context.ball.fill(noise.sign() if context.ball.norm == "linf" else noise)
