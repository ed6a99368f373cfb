"""The playground's stages: image, attack, defense. Each reruns only if its inputs changed."""

import dataclasses
from dataclasses import dataclass

import torch

from core.attacks.base import AttackSettings
from core.attacks.threats import Attacked, Attacker, attack_sees_defense
from core.defenses import Chain, assemble, chain_spec, parse_defense
from core.defenses.base import Sources
from core.device import device
from core.evaluation.defending import Batch
from core.evaluation.trial import Trial, View, classify, run_trial
from core.models.classifier import Classifier
from core.progress import Progress

from ..waiting import computed
from .picker import Picture


@dataclass(frozen=True)
class Shown:
    """An image before any defense."""

    batch: Batch
    view: View


def _show(classifier: Classifier, images: torch.Tensor) -> Shown:
    return Shown(Batch(images), classify(classifier, images)[0])


def clean_stage(classifier: Classifier, picture: Picture) -> Shown:
    def load(_: Progress) -> Shown:
        image = classifier.framing.load(picture.name, picture.content)
        return _show(classifier, image[None].to(device()))

    return computed(("clean", classifier.key, picture.key), load)


@dataclass(frozen=True)
class Scene:
    """Everything that the visitor has chosen."""

    classifier: Classifier
    clean: Shown
    label: int
    attack: AttackSettings
    threat: str
    chain: Chain
    tolerance: float
    draw: int = 0
    seed: int = 0
    train_data: str | None = None

    @property
    def defense_spec(self) -> str:
        return chain_spec(self.chain, self.classifier.framing.shape)

    @property
    def is_random(self) -> bool:
        return any(settings.is_random for settings in self.chain)

    @property
    def is_adaptive(self) -> bool:
        return attack_sees_defense(self.attack, self.threat, self.defense_spec)

    def _sources(self, progress: Progress) -> Sources:
        return Sources.of(self.classifier, self.train_data, self.seed, progress)

    def _key(self, *parts: object) -> tuple[object, ...]:
        return (self.classifier.key, self.clean.batch.key, self.seed, self.train_data, *parts)

    def attack_stage(self) -> tuple[Shown, Attacked]:
        chain = self.chain if self.is_adaptive else parse_defense("none")

        def attack(progress: Progress) -> tuple[Shown, Attacked]:
            sources = self._sources(progress)
            labels = torch.tensor([self.label], device=device())
            attacker = Attacker(self.attack, self.threat, sources)
            result = attacker(self.clean.batch.images, labels, assemble(chain, sources), progress)
            return _show(self.classifier, result.images), result

        return computed(self._key("attack", self.label, self.attack, self.threat, chain), attack)

    def defense_stage(self, attacked: Shown) -> Trial:
        def defend(progress: Progress) -> Trial:
            return run_trial(
                self.classifier,
                assemble(self.chain, self._sources(progress)),
                self.clean.batch,
                attacked.batch,
                draw=self.draw,
                tolerance=self.tolerance,
                progress=progress,
            )

        draw = self.is_random and self.draw
        return computed(
            self._key("trial", attacked.batch.key, self.chain, self.tolerance, draw), defend
        )

    def with_main_parameter(self, value: float) -> "Scene":
        first, *rest = self.chain
        changed = first.changed(**{first.main_parameter: value})
        return dataclasses.replace(self, chain=(changed, *rest))
