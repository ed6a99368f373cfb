"""FGSM, BIM and PGD: steps along the gradient of the loss."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..data.pixels import LEVEL
from ..errors import InputError
from ..settings.parameters import parameter
from .base import AttackContext, Budgeted, norm_parameter, steps_parameter, target_parameter
from .budget import Ball
from .minimal import smallest_multiple, smallest_success
from .projected_gradient import best_perturbations


def _step_size_parameter() -> Any:
    help = "Each step's length as a share of the budget; 2.5 / steps if left out."
    stops = (0.05, 0.1, 0.25, 0.5, 1.0)
    return parameter(None, "Step size", help, low=0.0001, high=2, stops=stops, advanced=True)


def _iterate(settings: BIM | PGD, context: AttackContext, ball: Ball, random_start: bool) -> Tensor:

    return best_perturbations(
        context,
        ball,
        title=settings.title,
        steps=settings.steps,
        step_size=settings.step_size or min(1, 2.5 / settings.steps),
        random_start=random_start,
        signed=ball.norm == "linf",
    )


@dataclass(frozen=True)
class _MinimalOnRequest(Budgeted):
    minimal: bool = parameter(False, "Minimal", "Search for the smallest budget that succeeds.")
    norm: str | None = norm_parameter("linf", "l2")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm and not self.minimal:
            raise InputError(f"{self.name}: norm goes with minimal=true; a budget names its own.")

    @property
    def is_minimal(self) -> bool:
        return self.minimal


@dataclass(frozen=True)
class FGSM(_MinimalOnRequest):
    name = "fgsm"
    title = "FGSM"
    summary = "One step in the direction that raises the classifier's error most."

    def perturb(self, context: AttackContext) -> Tensor:

        # The D3 paper's relative budget rescales the sign; an L2 budget follows the gradient.
        signed = self.l2 is None and self.norm != "l2"
        if context.ball:
            return best_perturbations(
                context,
                context.ball,
                title=self.title,
                steps=1,
                step_size=1,
                random_start=False,
                signed=signed,
            )
        # Every budget has the same gradient, so take it once and search along it.
        with torch.enable_grad():
            images = context.images.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(
                context.goal.gain(context.victim.log_probabilities(images)).sum(), images
            )
        return smallest_multiple(context, gradient.sign() if signed else gradient, whole=signed)


@dataclass(frozen=True)
class BIM(_MinimalOnRequest):
    name = "bim"
    title = "BIM"
    summary = "FGSM repeated in small steps."

    steps: int = steps_parameter(5)
    step_size: float | None = _step_size_parameter()
    target: int | None = target_parameter()

    def perturb(self, context: AttackContext) -> Tensor:
        if context.ball:
            return _iterate(self, context, context.ball, random_start=False)
        norm = self.norm or "linf"

        def attempt(rows: Tensor, levels: Tensor) -> Tensor:
            ball, some = Ball(norm, levels * LEVEL), context[rows]
            return ball.apply(some.images, _iterate(self, some, ball, random_start=False))

        if norm == "linf":
            return smallest_success(context, attempt, start=1, limit=255, whole=True)
        return smallest_success(
            context, attempt, 64, 255 * context.images[0].numel() ** 0.5, whole=False
        )


@dataclass(frozen=True)
class PGD(Budgeted):
    name = "pgd"
    title = "PGD"
    summary = "Small gradient steps from a random start: the standard strong attack."

    steps: int = steps_parameter(10)
    step_size: float | None = _step_size_parameter()
    target: int | None = target_parameter()

    def perturb(self, context: AttackContext) -> Tensor:
        assert context.ball
        return _iterate(self, context, context.ball, random_start=True)
