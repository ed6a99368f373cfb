"""The presentation: which scenes its five steps show."""

from dataclasses import dataclass

from ..attacks import parse_attack
from ..compute.scheduler import Memoizer
from ..data.pictures import Picture
from ..pipeline.case import CaseSpec
from ..pipeline.scene import Scene
from ..pipeline.setup import Setup

METHODS = {"Rebuild from patches": "d3:sparsity=6", "Keep simple patterns": "cp"}
_SPARSITIES = (1, 2, 4, 6)
_SHARES_OF_RANK = (0.1, 0.25, 0.5, 1)


@dataclass(frozen=True)
class Presentation:
    scene: Scene

    @classmethod
    def of(cls, memoize: Memoizer, setup: Setup, picture: Picture, method: str) -> Presentation:
        case = CaseSpec("pgd", METHODS[method], "grey").parse(setup.shape)
        return cls(Scene(memoize, setup, case, picture))

    @property
    def strengths(self) -> list[Scene]:
        """From the harshest cleaning to the presentation's own, and then none."""
        (first,) = self.scene.case.defense
        own = getattr(first, first.main_parameter)
        values = (
            _SPARSITIES if first.name == "d3" else [max(1, round(own * s)) for s in _SHARES_OF_RANK]
        )
        return [*map(self.scene.with_main_parameter, values), self.scene.undefended]

    @property
    def adaptive(self) -> Scene:
        attack = parse_attack("pgd:steps=20", self.scene.setup.shape)
        return self.scene.varied(threat="white", attack=attack)

    def scenes(self) -> list[Scene]:
        """In the order in which the steps need them."""
        scene = self.scene
        return [scene.untouched, scene.undefended, scene, *self.strengths, self.adaptive]
