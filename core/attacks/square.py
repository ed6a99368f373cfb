"""Square Attack (Andriushchenko et al.): random search on the scores, with no gradient at all."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from pyautoattack.square import SquareAttack
from torch import Tensor

from ..compute.progress import part
from ..settings.parameters import parameter
from .base import AttackContext, Budgeted


@dataclass(frozen=True)
class Square(Budgeted):
    name = "square"
    title = "Square (no gradients)"
    summary = (
        "Tries random squares and keeps those that help, so hiding gradients does not stop it."
    )
    uses_gradient = False

    queries: int = parameter(
        500,
        "Queries",
        "How many answers the attack may ask for.",
        low=1,
        high=100_000,
        stops=(30, 100, 300, 500, 1000, 5000),
        advanced=True,
    )

    def perturb(self, context: AttackContext) -> Tensor:
        # The library draws one square for a whole batch, so each image gets a run of its own.
        rows = torch.arange(len(context.images), device=context.images.device).split(1)
        return torch.cat([self._search(context[row], int(row), len(rows)) for row in rows])

    def _search(self, context: AttackContext, index: int, count: int) -> Tensor:
        ball, progress = context.ball, part(context.progress, index, count)
        assert ball
        asked = 0

        def scores(images: Tensor) -> Tensor:
            nonlocal asked
            progress(min(1, asked / self.queries), "Attacking with random squares")
            asked += 1
            log_probs = context.victim(ball.apply(context.images, images - context.images))
            context.observe(log_probs)
            # The library cannot go on from an exact tie.
            return log_probs.scatter_add(
                1, context.goal.labels[:, None], log_probs.new_full((1, 1), 1e-4)
            )

        norm = "Linf" if ball.norm == "linf" else "L2"
        search = _SeededSquare(
            scores, norm, n_queries=self.queries, eps=float(ball.radii), p_init=0.1
        )
        search.generator = context.generators[0]
        search.init_hyperparam(context.images)
        found: Tensor = search.attack_single_run(context.images, context.goal.labels)[1]
        return found - context.images


class _SeededSquare(SquareAttack):  # type: ignore[misc]
    """Draws from one image's generator, where the library draws from torch's global one."""

    generator: torch.Generator

    def _uniform(self, shape: Sequence[int]) -> Tensor:
        return torch.rand(shape, generator=self.generator).to(self.device)

    def random_choice(self, shape: Sequence[int]) -> Tensor:
        return torch.where(self._uniform(shape) < 0.5, -1.0, 1.0)

    def random_int(self, low: int = 0, high: int = 1, shape: Sequence[int] = (1,)) -> Tensor:
        return (low + (high - low) * self._uniform(shape)).long()

    def eta(self, s: int) -> Tensor:
        pattern: Tensor = super().eta(s)
        is_turned = bool(pattern[-1, 0] > 0)
        return pattern.T if is_turned != bool(self._uniform([1]) < 0.5) else pattern
