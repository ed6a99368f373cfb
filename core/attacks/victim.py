"""What an attacker can query, and what counts as having won."""

from collections import Counter
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from ..compute.finite import with_finite_gradient
from ..data.pixels import round_to_8_bits, straight_through
from ..defenses.base import Defense
from ..models.classifier import Classifier
from ..storage.digest import digest

# In logits: more than float rounding in a defense, or its next draw, is likely to take back.
_ROUNDING_MARGIN, _DRAW_MARGIN = 0.5, 4.0


@dataclass(frozen=True)
class Goal:
    """Move each image out of its class in `labels`, or into `target`."""

    labels: Tensor
    target: int | None = None

    def __getitem__(self, rows: Tensor) -> Goal:
        return Goal(self.labels[rows], self.target)

    @property
    def classes(self) -> Tensor:
        """The class that each image is pushed out of, or into."""
        return self.labels if self.target is None else torch.full_like(self.labels, self.target)

    def reached(self, scores: Tensor, margin: float = 0) -> Tensor:
        """The one test of success: whether the scores are on the wrong side, by `margin`."""
        handicap = scores.new_full((len(scores), 1), margin if self.target is None else -margin)
        scores = scores.scatter_add(1, self.classes[:, None], handicap)
        is_predicted = scores.argmax(1) == self.classes
        return ~is_predicted if self.target is None else is_predicted

    def settled(self, log_probs: Tensor, strictly: bool) -> Tensor:
        """Whether the goal is reached with room to spare on every draw of [draws, N, classes]."""
        margin = _DRAW_MARGIN if strictly else _ROUNDING_MARGIN
        return torch.stack([self.reached(each, margin) for each in log_probs]).all(0)

    def ranking(self, log_probs: Tensor, merit: Tensor) -> Tensor:
        """Higher for the better of two attempts: one that reaches the goal, then by `merit`."""
        return merit + 1000 * self.reached(log_probs.mean(0))

    def gain(self, log_probs: Tensor) -> Tensor:
        """What the attacker maximises: the log-odds of its goal, averaged over [draws, N, classes].

        Its gradient points the way the cross-entropy's does, but does not vanish in float32 when
        the model is sure.
        """
        is_chosen = functional.one_hot(self.classes, log_probs.shape[2]).bool()
        chosen = log_probs.where(is_chosen, 0).sum(2)
        against = log_probs.masked_fill(is_chosen, -torch.inf).logsumexp(2) - chosen
        return against.mean(0) if self.target is None else -against.mean(0)


@dataclass(frozen=True)
class Victim:
    """A classifier, alone or behind the real defense, as a function to log-probabilities.

    A random defense is run on `eot` fresh draws for each query, and the gradient of their mean is
    the mean of their gradients. Scoring never uses the attacker's draws. Queries are counted for
    each image, so that its draws do not depend on the others in its batch.
    """

    classifier: Classifier
    defense: Defense | None = None
    eot: int = 1
    true_gradient: bool = False
    positions: Sequence[int] = range(2**31)  # Where the images that it is shown stand in the batch.
    queries: Counter[int] = field(default_factory=Counter)

    def __getitem__(self, rows: Tensor) -> Victim:
        return replace(self, positions=[self.positions[row] for row in rows.tolist()])

    @property
    def is_random(self) -> bool:
        return self.defense is not None and self.defense.is_random

    @property
    def draws(self) -> int:
        return self.eot if self.is_random else 1

    @property
    def key(self) -> str:
        defense = self.defense and (self.defense.key, self.draws, self.true_gradient)
        return digest(self.classifier.key, defense)

    def afresh(self) -> Victim:
        """The same victim, for other images."""
        return Victim(self.classifier, self.defense, self.eot, self.true_gradient)

    def __call__(self, images: Tensor) -> Tensor:
        return self.log_probabilities(images).mean(0)

    def log_probabilities(self, images: Tensor) -> Tensor:
        """[draws, N, classes]."""
        if self.defense is None:
            return self.classifier.logits(images).log_softmax(1)[None]
        images = with_finite_gradient(images, self.defense.spec)
        asked = [self.queries[position] for position in self.positions[: len(images)]]
        self.queries.update(self.positions[: len(images)])
        draws = [
            self.defense.reconstruct(
                images, [("attacker", n, draw) for n in asked], true_gradient=self.true_gradient
            )
            for draw in range(self.draws)
        ]
        defended = torch.cat([each.images for each in draws])
        logits = self.classifier.logits(straight_through(round_to_8_bits(defended), defended))
        return logits.log_softmax(1).view(self.draws, len(images), -1)
