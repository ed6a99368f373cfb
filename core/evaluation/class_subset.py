"""A simpler task: only some of a set's classes, as in the D3 paper's 50-class experiment."""

from copy import replace

from ..data.sets import ImageSet
from ..errors import InputError
from ..pipeline.setup import Setup
from ..storage.digest import digest
from .stream import resolve_labels


def class_subset(
    images: ImageSet, setup: Setup, count: int | None, seed: int
) -> tuple[ImageSet, Setup]:
    """Keep images and classifier to `count` seeded classes, or to those that the Setup names."""
    classes, chosen = setup.classifier.classes, setup.classifier.restricted_to
    if not images.labelled or images.task not in ("", classes.task):
        if count is None:
            return images, setup
        raise InputError(f"{images.source}: a subset of classes needs labels that fit the model.")
    indices = resolve_labels(images, classes)
    present = [index for index in set(indices.values()) if index in chosen or not chosen]
    present.sort(key=lambda index: digest(seed, "classes", index))
    if len(present) < (count or 1):
        raise InputError(
            f"{images.source}: has {len(present)} classes to choose from, so it cannot give "
            f"{count or 1}."
        )
    if count:
        setup = replace(setup, restricted_to=",".join(map(str, sorted(present[:count]))))
    kept = set(present[:count])
    return replace(images, samples=[s for s in images.samples if indices[s.label] in kept]), setup
