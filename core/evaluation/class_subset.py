"""A simpler task: only some of a set's classes, as in the D3 paper's 50-class experiment."""

from copy import replace

from ..data.sets import ImageSet
from ..errors import InputError
from ..pipeline.setup import Setup
from ..storage.digest import digest
from .labels import Labels


def class_subset(
    images: ImageSet, labels: Labels, setup: Setup, count: int | None, seed: int
) -> tuple[ImageSet, Setup]:
    """Keep images and classifier to `count` seeded classes, or to those that the Setup names."""
    class_of, chosen = labels.class_of, setup.classifier.restricted_to
    if class_of is None:
        if count is None:
            return images, setup
        raise InputError(f"{images.source}: a subset of classes needs labels that fit the model.")
    present = [
        index for index in set(map(class_of, images.samples)) if index in chosen or not chosen
    ]
    present.sort(key=lambda index: digest(seed, "classes", index))
    if len(present) < (count or 1):
        raise InputError(
            f"{images.source}: has {len(present)} classes to choose from, so it cannot give "
            f"{count or 1}."
        )
    if count:
        setup = replace(setup, restricted_to=",".join(map(str, sorted(present[:count]))))
    kept = set(present[:count])
    return replace(images, samples=[s for s in images.samples if class_of(s) in kept]), setup
