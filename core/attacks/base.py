"""What every attack is made of: its settings, and the context it is given."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ..compute.progress import Progress
from ..data.pixels import PHOTO, Shape, is_photo_sized
from ..errors import InputError
from ..pipeline.setup import Setup
from ..settings.parameters import Settings, parameter
from .budget import Ball
from .victim import Goal, Victim

BUDGET_KEYS = ("linf", "l2", "relative")


@dataclass(frozen=True)
class AttackContext:
    """A batch of 8-bit images to attack. `ball` is None for a minimal attack."""

    victim: Victim
    images: Tensor
    goal: Goal
    ball: Ball | None
    generators: Sequence[torch.Generator]
    setup: Setup
    progress: Progress
    history: list[tuple[Sequence[int], Tensor]] = field(default_factory=list)

    def __getitem__(self, rows: Tensor) -> AttackContext:
        return replace(
            self,
            victim=self.victim[rows],
            images=self.images[rows],
            goal=self.goal[rows],
            ball=self.ball and self.ball[rows],
            generators=[self.generators[row] for row in rows.tolist()],
        )

    def observe(self, log_probs: Tensor) -> None:
        """Note what the victim made of an iterate."""
        of_label = log_probs.detach().gather(1, self.goal.labels[:, None])[:, 0]
        self.history.append((self.victim.positions[: len(self.images)], of_label))

    def confidence_by_step(self) -> list[list[float]]:
        steps: dict[int, list[float]] = {p: [] for p in self.victim.positions[: len(self.images)]}
        for positions, of_label in self.history:
            for position, probability in zip(positions, of_label.exp().tolist(), strict=True):
                steps[position].append(probability)
        return list(steps.values())

    @torch.no_grad()
    def fools(self, images: Tensor) -> Tensor:
        return self.goal.reached(self.victim(images))

    def random(self, draw: Callable[..., Tensor]) -> Tensor:
        """`torch.rand` or `torch.randn` in the images' shape, each from its own generator."""
        shape = self.images.shape[1:]
        return torch.stack([draw(shape, generator=each) for each in self.generators]).to(
            self.images
        )


@dataclass(frozen=True)
class AttackSettings(Settings):
    uses_gradient: ClassVar[bool] = True
    uses_victim: ClassVar[bool] = True  # False if the result is the same under every threat.

    @property
    def budget(self) -> tuple[str, float] | None:
        return None

    def perturb(self, context: AttackContext) -> Tensor:
        """The perturbations. They are put inside the budget and rounded afterwards."""
        raise NotImplementedError


@dataclass(frozen=True)
class NoAttack(AttackSettings):
    name = "none"
    title = "No attack"
    summary = "The image is left as it is."
    uses_gradient = False
    uses_victim = False

    def perturb(self, context: AttackContext) -> Tensor:
        return torch.zeros_like(context.images)


@dataclass(frozen=True)
class Budgeted(AttackSettings):
    """An attack with at most one budget. Without one it is minimal, or gets the usual L∞ budget."""

    linf: float | None = parameter(
        None,
        "Attack budget, per pixel",
        "The most that any pixel may change, out of 255 levels.",
        symbol="L∞",
        low=0.0,
        stops=tuple(n / 255 for n in (1, 2, 3, 4, 6, 8, 12, 16, 24, 26, 32, 48, 64, 77)),
        in_levels=True,
    )
    l2: float | None = parameter(
        None,
        "Attack budget, in total",
        "The greatest Euclidean length of the whole change, with pixels from 0 to 1.",
        symbol="L2",
        low=0.0,
        high=1000,
        stops=(0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0),
    )
    relative: float | None = parameter(
        None,
        "Attack budget, relative",
        "The length of the change as a share of the image's length; the D3 paper uses 0.06.",
        symbol="L2",
        low=0.0,
        stops=(0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [key for key in BUDGET_KEYS if getattr(self, key) is not None]
        if getattr(self, "minimal", False):
            given.append("minimal")
        if len(given) > 1:
            raise InputError(f"{self.name}: give one budget, not {' and '.join(given)}.")

    @classmethod
    def create(cls, shape: Shape = PHOTO, /, **values: Any) -> Self:
        settings = super().create(shape, **values)
        if settings.budget is None and not settings.is_minimal:
            return super().create(shape, **values | {"linf": usual_budgets(shape)["linf"]})
        return settings

    @property
    def budget(self) -> tuple[str, float] | None:
        sizes = ((key, getattr(self, key)) for key in BUDGET_KEYS)
        return next(((key, size) for key, size in sizes if size is not None), None)

    @property
    def is_minimal(self) -> bool:
        return False


def usual_budgets(shape: Shape) -> dict[str, float]:
    if is_photo_sized(shape):
        return {"linf": 4 / 255, "l2": 3.0, "relative": 0.06}
    if shape[0] == 1:
        return {"linf": 26 / 255, "l2": 2.0, "relative": 0.2}
    return {"linf": 8 / 255, "l2": 0.5, "relative": 0.06}


def steps_parameter(default: int) -> Any:
    return parameter(
        default,
        "Steps",
        "How many times the attack may refine its change.",
        low=1,
        high=10_000,
        stops=(1, 2, 3, 5, 10, 15, 20, 30, 50, 100, 200),
        advanced=True,
    )


def norm_parameter(*choices: str) -> Any:
    help = f"How a minimal attack measures its size; {choices[0]} if left out."
    return parameter(None, "Norm to minimise", help, choices=choices, advanced=True)


def target_parameter() -> Any:
    help = "The index of a class to force; without it, any wrong class will do."
    return parameter(None, "Target class", help, high=100_000, advanced=True)
