"""A simpler task: only some of a set's classes, as in the D3 paper's 50-class experiment."""

from copy import replace

from ..data.sets import ImageSet
from ..errors import InputError
from ..models.classifier import Classifier
from ..storage.digest import digest
from .stream import resolve_labels


def class_subset(
    images: ImageSet, classifier: Classifier, count: int, seed: int
) -> tuple[ImageSet, Classifier]:
    """The images of `count` seeded classes, and the classifier restricted to those classes."""
    if not images.labelled or images.task not in ("", classifier.classes.task):
        raise InputError(f"{images.source}: a subset of classes needs labels that fit the model.")
    indices = resolve_labels(images, classifier.classes)
    present = sorted(set(indices.values()), key=lambda index: digest(seed, "classes", index))
    if len(present) < count:
        raise InputError(f"{images.source}: has {len(present)} classes, so it cannot give {count}.")
    chosen = set(present[:count])
    samples = [sample for sample in images.samples if indices[sample.label] in chosen]
    return replace(images, samples=samples), classifier.restricted(chosen)
