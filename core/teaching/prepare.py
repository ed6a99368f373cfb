"""Computing ahead what the presentation, the lessons and the playground's sliders need."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import replace
from typing import Any

from ..attacks import parse_attack
from ..attacks.threats import default_surrogate
from ..compute.progress import Progress, silent
from ..compute.scheduler import Memoizer
from ..data.pictures import OPENING_PHOTO, gallery_pictures
from ..defenses import parse_defense
from ..errors import InputError
from ..models.classifier import Classifier
from ..models.loading import as_classifier
from ..pipeline.scene import Scene
from ..storage.lru import LRUCache
from .lessons import lessons
from .presentation import METHODS, Presentation


def prepare(
    model: str, parts: Sequence[str], defenses: Sequence[str], progress: Progress = silent
) -> int:
    """Fill the cache. Returns the number of scenes."""
    if unknown := [name for name in parts if name not in _PARTS]:
        raise InputError(f"Unknown part '{unknown[0]}'. Choose from {', '.join(_PARTS)}.")
    classifier, recent, done = as_classifier(model, progress), LRUCache[Any](limit=100), 0.0

    def memoize[T](key: Hashable, compute: Callable[[Progress], T]) -> T:
        result: T = recent.get(key, lambda: compute(lambda _, message: progress(done, message)))
        return result

    scenes = [s for name in parts or _PARTS for s in _PARTS[name](memoize, classifier)]
    scenes += [_opening(memoize, classifier, spec) for spec in defenses]
    for index, scene in enumerate(scenes):
        done = index / len(scenes)
        replace(scene).view("defended_attacked")  # A copy, so that its images are not kept.
    return len(scenes)


def _demo(memoize: Memoizer, classifier: Classifier) -> Iterator[Scene]:
    for method in METHODS:
        for picture in gallery_pictures(classifier.classes.task):
            yield from Presentation.of(memoize, classifier, picture, method).scenes()


def _lessons(memoize: Memoizer, classifier: Classifier) -> Iterator[Scene]:
    found, problems = lessons()
    if problems:
        raise InputError(problems[0])
    for lesson in found.values():
        for choices in lesson.variations():
            yield from lesson.scenes(memoize, classifier, choices)


def _opening(memoize: Memoizer, classifier: Classifier, defense: str) -> Scene:
    shape, picture = (
        classifier.framing.shape,
        gallery_pictures(classifier.classes.task)[OPENING_PHOTO],
    )
    return Scene(
        memoize, classifier, picture, parse_attack("pgd", shape), parse_defense(defense, shape)
    )


def _sliders(memoize: Memoizer, classifier: Classifier) -> Iterator[Scene]:
    """The playground's first view, and each stop of its sliders with the rest at their defaults."""
    scene, shape = _opening(memoize, classifier, "d3"), classifier.framing.shape
    (d3,) = scene.chain
    for key, declared in d3.parameters(shape).items():
        if not declared.advanced:
            yield from (replace(scene, chain=(replace(d3, **{key: s}),)) for s in declared.stops)
    for stop in scene.attack.parameters(shape)["linf"].stops:
        yield replace(scene, attack=scene.attack.create(shape, linf=stop))
    for threat in ("white_once", "white", *["black"] * bool(default_surrogate(classifier))):
        yield replace(scene, threat=threat)


_PARTS = {"demo": _demo, "lessons": _lessons, "sliders": _sliders}
