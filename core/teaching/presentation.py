"""The presentation: which scenes its five steps show."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass

from ..attacks import parse_attack
from ..compute.scheduler import Memoizer
from ..data.pictures import Picture
from ..defenses import parse_defense
from ..models.classifier import Classifier
from ..pipeline.scene import Scene

METHODS = {"Rebuild from patches": "d3:sparsity=6", "Keep simple patterns": "cp"}
_SPARSITIES = (1, 2, 4, 6)
_SHARES_OF_RANK = (0.1, 0.25, 0.5, 1)


@dataclass(frozen=True)
class Presentation:
    scene: Scene

    @classmethod
    def of(
        cls, memoize: Memoizer, classifier: Classifier, picture: Picture, method: str
    ) -> Presentation:
        shape = classifier.framing.shape
        attack, chain = parse_attack("pgd", shape), parse_defense(METHODS[method], shape)
        return cls(Scene(memoize, classifier, picture, attack, chain))

    @property
    def strengths(self) -> list[Scene]:
        """From the harshest cleaning to the story's own, and then none."""
        scene, (first,) = self.scene, self.scene.chain
        own = getattr(first, first.main_parameter)
        values = (
            _SPARSITIES if first.name == "d3" else [max(1, round(own * s)) for s in _SHARES_OF_RANK]
        )
        return [
            *map(scene.with_main_parameter, values),
            replace(scene, chain=parse_defense("none")),
        ]

    @property
    def adaptive(self) -> Scene:
        attack = parse_attack("pgd:steps=20", self.scene.classifier.framing.shape)
        return replace(self.scene, threat="white", attack=attack)

    def scenes(self) -> Iterator[Scene]:
        """In the order in which the steps need them."""
        yield from (self.scene, *self.strengths, self.adaptive)
