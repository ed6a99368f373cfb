"""Computing ahead what the presentation, the lessons and the playground's sliders need."""

from collections.abc import Hashable, Iterator, Sequence
from copy import replace

from ..compute.job import Work
from ..compute.progress import Progress, held_at, silent
from ..data.pictures import OPENING_PHOTO, gallery_pictures
from ..errors import InputError
from ..models.loading import as_classifier, default_surrogate
from ..pipeline.case import CaseSpec
from ..pipeline.scene import Scene
from ..pipeline.setup import Setup
from .lessons import lessons
from .presentation import METHODS, Presentation


def prepare(
    model: str, parts: Sequence[str], defenses: Sequence[str], progress: Progress = silent
) -> int:
    """Fill the cache. Returns the number of scenes."""
    if unknown := [name for name in parts if name not in _PARTS]:
        raise InputError(f"Unknown part '{unknown[0]}'. Choose from {', '.join(_PARTS)}.")
    setup = Setup(model=as_classifier(model, progress), draws=1)
    scenes = [*_PARTS[name](setup) for name in parts or _PARTS]
    scenes += [_opening(setup, spec) for spec in defenses]
    for index, scene in enumerate(scenes):
        scene.compute(held_at(progress, index / len(scenes)))
    return len(scenes)


def _at_once[T](key: Hashable, work: Work[T]) -> T:
    return work(silent)


def _demo(setup: Setup) -> Iterator[Scene]:
    for picture in gallery_pictures(setup.classifier.classes.task):
        for method in METHODS:
            yield from Presentation.of(_at_once, setup, picture, method).scenes()


def _lessons(setup: Setup) -> Iterator[Scene]:
    found, problems = lessons()
    if problems:
        raise InputError(problems[0])
    for lesson in found.values():
        yield from (scene.untouched for scene in lesson.scenes(_at_once, setup, lesson.start))
        for choices in lesson.variations():
            yield from lesson.scenes(_at_once, setup, choices)


def _opening(setup: Setup, defense: str) -> Scene:
    picture = gallery_pictures(setup.classifier.classes.task)[OPENING_PHOTO]
    return Scene(_at_once, setup, CaseSpec("pgd", defense, "grey").parse(setup.shape), picture)


def _sliders(setup: Setup) -> Iterator[Scene]:
    """The playground's first view, and each stop of its sliders with the rest at their defaults."""
    scene = _opening(setup, "d3")
    attack, (d3,) = scene.case.attack, scene.case.defense
    for key, declared in d3.parameters(setup.shape).items():
        if not declared.advanced:
            yield from (scene.varied(defense=(replace(d3, **{key: s}),)) for s in declared.stops)
    for stop in attack.parameters(setup.shape)["linf"].stops:
        yield scene.varied(attack=attack.create(setup.shape, linf=stop))
    yield from (scene.varied(threat=threat) for threat in ("white_once", "white"))
    if default_surrogate(setup.classifier):
        yield scene.varied(threat="black")


_PARTS = {"demo": _demo, "lessons": _lessons, "sliders": _sliders}
