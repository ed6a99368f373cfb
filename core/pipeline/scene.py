"""One image's stages: picture, attack, defense. Each is recomputed only if its inputs changed."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import torch

from ..attacks.base import AttackSettings
from ..attacks.threats import Attacked, Attacker, attack_sees_defense
from ..compute.device import device
from ..compute.progress import Progress
from ..compute.scheduler import Memoizer
from ..data.pictures import Picture
from ..defenses import Chain, assemble, chain_spec, parse_defense
from ..defenses.base import Defense
from ..hosting import limits as hosting
from ..models.classifier import Classifier
from .batch import Batch
from .metrics import MATCH_TOLERANCE
from .outcome import ClassifiedImage, Trial, run_trial
from .setup import Setup

VIEW_TITLES = {
    "clean": "Clean",
    "attacked": "Attacked",
    "defended_clean": "Clean, defended",
    "defended_attacked": "Attacked, defended",
}


@dataclass(frozen=True)
class Shown:
    """An image before any defense."""

    batch: Batch
    view: ClassifiedImage


def _show(setup: Setup, images: torch.Tensor) -> Shown:
    """Stored, since a classifier's first pass in a process takes a second."""
    batch, classifier = Batch(images), setup.classifier
    entry = setup.stored_result(
        "answers",
        (classifier.key, batch.key),
        lambda: {"probabilities": classifier.probabilities(images)[0]},
        setup.progress,
    )
    return Shown(batch, ClassifiedImage(images[0].cpu(), entry["probabilities"].cpu()))


@dataclass(frozen=True)
class Scene:
    """Everything that the visitor has chosen. `obtain` runs each stage, or remembers it."""

    memoize: Memoizer
    classifier: Classifier
    picture: Picture
    attack: AttackSettings
    chain: Chain
    threat: str = "grey"
    tolerance: float = MATCH_TOLERANCE
    seed: int = 0
    draw: int = 0
    chosen_label: int | None = None

    def with_main_parameter(self, value: float) -> Scene:
        first, *rest = self.chain
        return replace(self, chain=(replace(first, **{first.main_parameter: value}), *rest))

    @property
    def defense_spec(self) -> str:
        return chain_spec(self.chain, self.classifier.framing.shape)

    @property
    def is_random(self) -> bool:
        return any(settings.is_random for settings in self.chain)

    @property
    def is_adaptive(self) -> bool:
        return attack_sees_defense(self.attack, self.threat, self.defense_spec)

    @property
    def is_labelled(self) -> bool:
        own = (self.classifier.classes.task, self.classifier.unrestricted.name)
        return self.picture.label is not None and self.picture.task in own

    @property
    def label(self) -> int:
        """The picture's own; else the one that the visitor chose; else the clean prediction."""
        known = self.picture.label if self.is_labelled else self.chosen_label
        return self.clean.view.prediction if known is None else known

    def setup(self, progress: Progress) -> Setup:
        is_private = bool(hosting.limits()) and not self.picture.gallery_file
        return Setup.of(self.classifier, self.picture.train_data, self.seed, progress, is_private)

    def defense(self, progress: Progress) -> Defense:
        return assemble(self.chain, self.setup(progress))

    def key(self, *parts: object) -> tuple[object, ...]:
        return (self.classifier.key, self.picture.key, self.seed, self.picture.train_data, *parts)

    @cached_property
    def clean(self) -> Shown:
        def load(progress: Progress) -> Shown:
            image = self.classifier.framing.load(self.picture.name, self.picture.content)
            return _show(self.setup(progress), image[None].to(device()))

        return self.memoize(("clean", self.classifier.key, self.picture.key), load)

    @cached_property
    def attack_stage(self) -> tuple[Shown, Attacked]:
        chain = self.chain if self.is_adaptive else parse_defense("none")
        images, label = self.clean.batch.images, self.label

        def attack(progress: Progress) -> tuple[Shown, Attacked]:
            setup, labels = self.setup(progress), torch.tensor([label], device=device())
            attacker = Attacker(self.attack, self.threat, setup)
            result = attacker(images, labels, assemble(chain, setup), progress)
            return _show(setup, result.images), result

        return self.memoize(self.key("attack", label, self.attack, self.threat, chain), attack)

    @property
    def attacked(self) -> Shown:
        return self.attack_stage[0]

    @cached_property
    def trial(self) -> Trial:
        return self.trial_on(self.attacked)

    def trial_on(self, attacked: Shown) -> Trial:
        """This defense on an attacked image, which may have been made for another."""
        clean, draw = self.clean.batch, self.draw * self.is_random

        def defend(progress: Progress) -> Trial:
            setup = self.setup(progress)
            defense = assemble(self.chain, setup)
            return run_trial(setup, defense, clean, attacked.batch, draw, self.tolerance)

        key = self.key("trial", attacked.batch.key, self.chain, self.tolerance, draw)
        return self.memoize(key, defend)

    def view(self, name: str) -> ClassifiedImage:
        """One of `VIEW_TITLES`, computing no more than it needs."""
        if name in ("clean", "attacked"):
            return (self.clean if name == "clean" else self.attacked).view
        return (
            self.trial.defended_clean if name == "defended_clean" else self.trial.defended_attacked
        )

    def is_right(self, name: str) -> bool:
        return self.view(name).prediction == self.label
