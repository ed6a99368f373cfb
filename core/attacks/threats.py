"""Threat models: what the attacker knows, and so what the attack is run against."""

import contextlib
import functools
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..compute.device import batch_size
from ..compute.progress import Progress, part, silent
from ..data.classes import IMAGENET
from ..data.pixels import from_bytes, image_generators, l2_norms, round_to_8_bits, to_bytes
from ..defenses.base import Defense
from ..errors import InputError
from ..models.classifier import Classifier
from ..models.loading import DEFAULT_MODEL, Model, as_classifier
from ..pipeline.setup import Setup
from ..storage import trained
from ..storage.digest import digest
from .base import AttackContext, AttackSettings, NoAttack
from .budget import Ball
from .victim import Goal, Victim

THREATS = {
    "black": "attacks another network, and knows neither this one nor the defense",
    "grey": "knows the classifier, but not the defense",
    "white_once": "looks at the defended image once, as in the D3 paper's white box",
    "white": "knows the defense, and runs it at every step",
}
THREAT_TITLES = {
    "black": "Black box",
    "grey": "Grey box",
    "white_once": "White box, one look",
    "white": "White box",
}
# For audits: `white`, against the defense with its randomness held still.
FIXED_DRAW = "white_fixed"
EOT_DRAWS = 4
_OTHER_RESNET = "resnet50.tv_in1k"


def check_threat(threat: str) -> str:
    threat = str(threat).lower().replace("gray", "grey").replace("-", "_")
    if threat not in THREATS:
        raise InputError(f"Unknown threat '{threat}'. Choose from {', '.join(THREATS)}.")
    return threat


def default_surrogate(own: Classifier) -> str | None:
    """Another ResNet-50, or another network that the user has trained for the same task."""
    related = (own.unrestricted.name, own.history.base)
    if own.classes.task == IMAGENET:
        return DEFAULT_MODEL if _OTHER_RESNET in related else _OTHER_RESNET
    for name in trained.names():
        with contextlib.suppress(InputError):
            about = trained.record(name)
            if own.classes.task == about.task != "" and not about.base and name not in related:
                return name
    return None


def attack_sees_defense(attack: AttackSettings, threat: str, defense_spec: str) -> bool:
    """Whether the attack changes with the defense."""
    if attack.learns and threat == "white_once":
        return False  # One pattern for all images has no defended image to look at.
    return attack.uses_victim and threat.startswith("white") and defense_spec != "none"


@dataclass(frozen=True)
class Attacked:
    """8-bit attacked images, and whether each fools what the attacker aimed at."""

    images: Tensor
    succeeded: Tensor
    confidence: Tensor  # For a single image: its class's probability at each step.


@dataclass(frozen=True)
class Attacker:
    """An attack under a threat model. Results are cached by everything that shaped them."""

    settings: AttackSettings
    threat: str
    setup: Setup
    surrogate: Model | None = None  # The other network of a black-box attack.
    eot: int = EOT_DRAWS

    def sees(self, defense: Defense) -> bool:
        return attack_sees_defense(self.settings, self.threat, defense.spec)

    def key(self, defense: Defense) -> str:
        return digest(
            self.settings.spec,
            self.network().key,
            self.setup.seed,
            self.sees(defense) and (self.threat, defense.key, defense.is_random and self.eot),
            self.settings.learns and self.setup.training.key,
        )

    def __call__(
        self, images: Tensor, labels: Tensor, defense: Defense, progress: Progress = silent
    ) -> Attacked:
        """Attack a batch of 8-bit images on the device."""
        if isinstance(self.settings, NoAttack):
            return Attacked(images, torch.zeros_like(labels, dtype=torch.bool), torch.empty(0))

        def attack() -> dict[str, Tensor]:
            # EOT keeps a graph for each draw, so it takes fewer images at once.
            size = max(1, batch_size(images.shape) // self._victims(defense)[0].draws)
            batches = list(zip(images.split(size), labels.split(size), strict=True))
            results = [
                self.run(*batch, defense, part(progress, index, len(batches)))
                for index, batch in enumerate(batches)
            ]
            return {
                "images": to_bytes(torch.cat([result.images for result in results])),
                "succeeded": torch.cat([result.succeeded for result in results]),
                "confidence": results[0].confidence,
            }

        key = (self.key(defense), digest(to_bytes(images), labels))
        entry = self.setup.stored_result("attacks", key, attack, progress)
        on_device = from_bytes(entry["images"].to(images.device))
        return Attacked(on_device, entry["succeeded"].to(images.device), entry["confidence"])

    def run(self, images: Tensor, labels: Tensor, defense: Defense, progress: Progress) -> Attacked:
        """The attack itself, without the cache."""
        network, budget = self.network(), self.settings.budget
        goal = Goal(labels, getattr(self.settings, "target", None))
        if (goal.target or 0) >= len(network.classes):
            raise InputError(f"target must be a class from 0 to {len(network.classes) - 1}.")
        if network.restricted_to and goal.target not in (None, *network.restricted_to):
            raise InputError(
                f"target must be one of the subset's classes, {list(network.restricted_to)}."
            )
        ball = budget and Ball.around(images, *budget)
        start = images
        if self.sees(defense) and self.threat == "white_once":
            start = round_to_8_bits(defense.reconstruct(images, "attacker").images)

        victims = self._victims(defense)

        def attempt(number: int, rows: Tensor) -> Attacked:
            generators = image_generators(images, self.setup.seed, "attack")
            share = part(progress, number, len(victims))
            context = AttackContext(
                victims[number], start, goal, ball, generators, self.setup, share
            )
            return self._attempt(context[rows], images[rows])

        first = attempt(0, torch.arange(len(images), device=images.device))
        if len(victims) == 1:
            return first
        return _retried(
            first, functools.partial(attempt, 1), victims[0], goal, images, budget is None
        )

    def _attempt(self, context: AttackContext, images: Tensor) -> Attacked:
        confidence: list[float] = []
        if len(images) == 1:
            label = int(context.goal.labels)
            context = replace(
                context, observe=lambda log: confidence.append(float(log[0, label].exp()))
            )
        perturbations = self.settings.perturb(context)

        def added_to(base: Tensor) -> Tensor:
            return (
                context.ball.apply(base, perturbations)
                if context.ball
                else round_to_8_bits(base + perturbations)
            )

        attacked = added_to(images)
        # Only `white_once` aims at another image than the one it changes.
        aimed = attacked if torch.equal(context.images, images) else added_to(context.images)
        return Attacked(attacked, context.fools(aimed), torch.tensor(confidence))

    def _victims(self, defense: Defense) -> list[Victim]:
        """One, or two where both BPDA's gradient and the defense's own are worth a try."""
        if not self.sees(defense) or self.threat == "white_once":
            return [Victim(self.network())]
        has_two = any(stage.settings.gradient == "both" for stage in defense.stages)
        choices = (False, True) if has_two and self.settings.uses_gradient else (False,)
        return [
            Victim(self.network(), defense, draws=self.eot, true_gradient=each) for each in choices
        ]

    @cached_property
    def _other_network(self) -> Classifier:
        own = self.setup.classifier
        surrogate = self.surrogate or default_surrogate(own)
        if surrogate is None:
            raise InputError(
                f"A black-box attack on {own.name} needs another network as surrogate."
            )
        other = as_classifier(surrogate, self.setup.progress).restricted(own.restricted_to)
        if len(other.classes) != len(own.classes) or other.key == own.key:
            raise InputError(
                f"The surrogate must be another network with the classes of {own.name}."
            )
        return other

    def network(self) -> Classifier:
        """The one whose weights the attacker has."""
        is_black = self.threat == "black" and self.settings.uses_victim
        return self._other_network if is_black else self.setup.classifier


def _retried(
    first: Attacked,
    attempt: Callable[[Tensor], Attacked],
    judge: Victim,
    goal: Goal,
    clean: Tensor,
    is_minimal: bool,
) -> Attacked:
    """Attack again wherever `first` could be bettered, and keep each image's stronger result."""

    @torch.no_grad()
    def rate(images: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        draws = judge.log_probabilities(images)
        if is_minimal:
            merit, settled = (
                -l2_norms(images - clean[rows]).flatten(),
                torch.zeros_like(rows).bool(),
            )
        else:
            merit = goal[rows].gain(draws)
            settled = goal[rows].settled(draws, strictly=False)
        return goal[rows].ranking(draws, merit), settled

    scores, settled = rate(first.images, torch.arange(len(clean), device=clean.device))
    rows = (~settled).nonzero()[:, 0]
    if not len(rows):
        return first
    second = attempt(rows)
    better = rate(second.images, rows)[0] > scores[rows]
    return Attacked(
        first.images.index_put((rows[better],), second.images[better]),
        first.succeeded.index_put((rows[better],), second.succeeded[better]),
        second.confidence if better.all() else first.confidence,
    )
