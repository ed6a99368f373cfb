"""DeepFool and C&W: attacks that look for the nearest point across the decision boundary."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from ..data.pixels import Shape, is_photo_sized
from ..settings.parameters import parameter
from .base import AttackContext, Budgeted, norm_parameter, steps_parameter, target_parameter
from .minimal import smallest_multiple
lazy from .foolbox_bridge import FoolboxModel, criterion, foolbox


@dataclass(frozen=True)
class _Boundary(Budgeted):
    """Minimal without a budget. With one, the perturbation is scaled to spend it."""

    @property
    def is_minimal(self) -> bool:
        return self.budget is None

    def perturb(self, context: AttackContext) -> Tensor:
        with torch.enable_grad():
            directions = (self.cross_boundary(context) - context.images).detach().nan_to_num()
        return (
            context.ball.fill(directions)
            if context.ball
            else smallest_multiple(context, directions)
        )

    def cross_boundary(self, context: AttackContext) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class DeepFool(_Boundary):
    name = "deepfool"
    title = "DeepFool"
    summary = "Walks to the nearest decision boundary, so the change is tiny."

    norm: str | None = norm_parameter("l2", "linf")
    steps: int = steps_parameter(50)
    candidates: int = parameter(
        10,
        "Classes considered",
        "How many of the likeliest classes are searched for the nearest boundary.",
        low=2,
        high=1000,
        stops=(2, 3, 5, 10, 20),
        advanced=True,
    )

    def cross_boundary(self, context: AttackContext) -> Tensor:

        is_linf = self.norm == "linf" or (self.norm is None and self.linf is not None)
        kind = foolbox.attacks.LinfDeepFoolAttack if is_linf else foolbox.attacks.L2DeepFoolAttack
        attack = kind(steps=self.steps, candidates=self.candidates)
        model = FoolboxModel(_ReusedForward(context, self.steps))
        return attack.run(model, context.images, criterion(context.goal))


class _ReusedForward:
    """Foolbox's DeepFool repeats its forward pass for every class, and for images already fooled.

    This runs it once a step, on the images that moved, and keeps the graph for each class's
    gradient.
    """

    def __init__(self, context: AttackContext, steps: int) -> None:
        self._context, self._steps, self._step = context, steps, 0
        self._seen = torch.full_like(context.images, -1)
        self._log_probs = context.images.new_zeros(
            len(context.images), len(context.victim.classifier.classes)
        )

    def __call__(self, images: Tensor) -> Tensor:
        self._context.progress(self._step / (self._step + 3), "Attacking with DeepFool")
        moved = (images != self._seen).flatten(1).any(1)
        if moved.any():
            self._step += 1
            self._seen = images.detach().clone().requires_grad_()
            context = self._context[moved.nonzero()[:, 0]]
            fresh = context.victim(self._seen[moved])
            self._log_probs = self._log_probs.detach().index_put((moved,), fresh)
            context.observe(fresh)
        log_probs: Tensor = _Replay.apply(images, self._log_probs.detach(), self._gradient)
        return log_probs

    def _gradient(self, upstream: Tensor) -> Tensor:
        return torch.autograd.grad(self._log_probs, self._seen, upstream, retain_graph=True)[0]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, images: Tensor, log_probs: Tensor, gradient: Callable[[Tensor], Tensor]
    ) -> Tensor:
        ctx.gradient = gradient
        return log_probs.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient(upstream), None, None


@dataclass(frozen=True)
class CarliniWagner(_Boundary):
    name = "cw"
    title = "C&W"
    summary = "Optimises for the smallest change that flips the answer; slow and precise."

    norm: str | None = norm_parameter("l2")
    steps: int = steps_parameter(50)
    rounds: int = parameter(
        2,
        "Search rounds",
        "How many weights are tried for the balance between fooling and staying small.",
        low=1,
        high=20,
        stops=(1, 2, 3, 5, 9),
        advanced=True,
    )
    step_size: float = parameter(
        0.002,
        "Step size",
        "Adam's learning rate, on pixels stretched by artanh.",
        low=0.0001,
        stops=(0.001, 0.002, 0.005, 0.01, 0.05, 0.3),
        advanced=True,
    )
    weight: float = parameter(
        0.2,
        "First weight",
        "How much fooling counts against staying small in the first round.",
        symbol="c",
        low=0.0001,
        high=10_000,
        stops=(0.01, 0.2, 1.0, 10.0),
        advanced=True,
    )
    target: int | None = target_parameter()

    @classmethod
    def suited_to(cls, shape: Shape) -> dict[str, dict[str, Any]]:
        if is_photo_sized(shape):
            return {}
        # Digits are mostly pure black, which artanh puts a long way from any grey.
        step_size, weight = (0.3, 1.0) if shape[0] == 1 else (0.01, 0.2)
        return {
            "step_size": {"default": step_size},
            "weight": {"default": weight},
            "rounds": {"default": 5},
        }

    def cross_boundary(self, context: AttackContext) -> Tensor:

        calls = 0

        def victim(images: Tensor) -> Tensor:
            nonlocal calls
            context.progress(calls / (self.steps * self.rounds), "Attacking with C&W")
            calls += 1
            log_probs = context.victim(images)
            context.observe(log_probs)
            return log_probs

        attack = foolbox.attacks.L2CarliniWagnerAttack(
            binary_search_steps=self.rounds,
            steps=self.steps,
            stepsize=self.step_size,
            initial_const=self.weight,
            abort_early=False,  # Its test looks at the whole batch.
        )
        found = cast(
            Tensor, attack.run(FoolboxModel(victim), context.images, criterion(context.goal))
        )
        failed = ~found.flatten(1).any(1)  # Foolbox marks failure with a black image.
        return context.images.where(failed.view(-1, 1, 1, 1), found)
