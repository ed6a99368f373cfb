"""Which of a model's classes each of a set's labels stands for."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..compute.device import device
from ..data.classes import Classes
from ..data.sets import ImageSet, Label, Sample
from ..errors import InputError
from ..models.classifier import Classifier
from ..storage.digest import digest
lazy from ..data.readers.arrays import spread

_MEANINGS = {
    "index": "count from 0",
    "from_1": "count from 1",
    "sorted": "are numbered in their order as text, as ImageFolder does it",
}
_MOST_TRIED, _AT_A_TIME = 32, 4

type Reading = Callable[[Label], int]


@dataclass(frozen=True)
class Labels:
    """`class_of` is None where there are no labels that the model could be scored on."""

    class_of: Callable[[Sample], int] | None = None
    notes: Sequence[str] = ()


def read_labels(
    images: ImageSet, classifier: Classifier, labels_as: str | None = None, check_fit: bool = True
) -> Labels:
    """Checks the labels before any work starts, so that a bad one costs no time.

    An untrained classifier cannot `check_fit`, since its answers say nothing about the labels.
    """
    classes = classifier.classes
    if images.doubt:
        raise InputError(images.doubt)
    if images.task and images.task != classes.task:
        return Labels(notes=[f"The labels of {images.source} are not classes of this model."])
    if not images.labelled:
        with contextlib.suppress(InputError):
            only = classes.index(images.only_folder)
            note = f"Every image is labelled {classes.name(only)}, after its folder."
            return Labels(lambda _: only, [note])
        return Labels()
    known = images.samples
    if images.is_lazy:
        known = [known[position] for position in spread(len(known))]
    examples = list({sample.label: sample for sample in reversed(known)}.values())[::-1]
    readings = {
        name: _class_of(each) for name, each in _readings(images, examples, classes).items()
    }
    possible = {name: each for name, each in readings.items() if _fits(each, examples)}
    try:
        chosen = readings[labels_as] if labels_as else _class_of(_usual(images, classes))
        for sample in examples:
            chosen(sample)
    except InputError as error:
        advice = [_advice(name) for name in possible if name != labels_as]
        raise InputError(" ".join([str(error), *advice])) from None
    if check_fit and not (labels_as or images.task):
        _check_fit(known, examples, classifier.unrestricted, chosen, possible)
    return Labels(chosen)


def _advice(name: str) -> str:
    return f"If the labels {_MEANINGS[name]}, set labels_as to {name} (--labels-as {name})."


def _class_of(reading: Reading) -> Callable[[Sample], int]:
    remembered = functools.cache(reading)

    def class_of(sample: Sample) -> int:
        try:
            if (label := sample.label) is None:
                raise InputError("has no label, or -1, though other images have one.")
            return remembered(label)
        except InputError as error:
            raise InputError(f"{sample.origin}: {error}") from None

    return class_of


def _fits(class_of: Callable[[Sample], int], samples: Sequence[Sample]) -> bool:
    with contextlib.suppress(InputError):
        return all(class_of(sample) >= 0 for sample in samples)
    return False


def _usual(images: ImageSet, classes: Classes) -> Reading:
    """The set's own names for its labels come first, if the model knows all of them."""
    names, by_name = images.class_names, {}
    for label, name in names.items():
        with contextlib.suppress(InputError):
            by_name[label] = classes.index(name)

    def reading(label: Label) -> int:
        is_like_the_model = isinstance(label, int) and len(names) == len(classes)
        if is_like_the_model and not classes.are_named:
            return classes.at(int(label))
        if label in by_name and len(by_name) == len(names):
            return by_name[label]
        if isinstance(label, str):
            return classes.index(label)
        if names and not (is_like_the_model and all(by_name[key] == key for key in by_name)):
            unknown = next((name for key, name in names.items() if key not in by_name), label)
            raise InputError(
                f"the set has {len(names)} classes of its own, and '{unknown}' is not among the "
                f"{len(classes)} of this model."
            )
        return classes.at(label)

    return reading


def _readings(images: ImageSet, examples: Sequence[Sample], classes: Classes) -> dict[str, Reading]:
    written = {str(sample.label) for sample in examples}
    if len(written) != len(classes):  # The test images need not show every class.
        written = set(map(str, range(len(classes))))
    ranks = {text: rank for rank, text in enumerate(sorted(written))}

    def number(label: Label) -> int:
        name = images.class_names.get(label, "")
        text = name if name.isdecimal() else str(label).removesuffix(".0")
        if not text.isdecimal():
            raise InputError(f"the label '{label}' is not a whole number.")
        return int(text[:20])

    def rank(label: Label) -> int:
        if str(label) not in ranks:
            raise InputError(f"the order of '{label}' is known only if the set has every class.")
        return ranks[str(label)]

    return {
        "index": lambda label: classes.at(number(label)),
        "from_1": lambda label: classes.at(number(label), first=1),
        "sorted": rank,
    }


def _check_fit(
    samples: Sequence[Sample],
    examples: Sequence[Sample],
    classifier: Classifier,
    usual: Callable[[Sample], int],
    others: dict[str, Callable[[Sample], int]],
) -> None:
    """Stop if the model's answers plainly follow another reading. None is ever chosen by them."""
    for name, other in others.items():
        if not (differing := {each.label for each in examples if other(each) != usual(each)}):
            continue
        telling = [sample for sample in samples if sample.label in differing]
        telling = sorted(telling[:: len(telling) // 1000 + 1], key=lambda each: digest(each.name))
        tried = right = right_otherwise = 0
        for sample, prediction in _predictions(telling[:_MOST_TRIED], classifier):
            tried += 1
            right += prediction == usual(sample)
            right_otherwise += prediction == other(sample)
            if right >= right_otherwise + 3:
                break
        chance = _chance_of(right_otherwise, tried, 1 / len(classifier.classes))
        if right_otherwise >= 2 * right + 2 and chance < 0.001:
            raise InputError(
                f"The model is right on {right} of {tried} images with the labels as they stand, "
                f"and on {right_otherwise} if they {_MEANINGS[name]}. If so, set labels_as to "
                f"{name} (--labels-as {name}). If they are the model's indices, set it to index."
            )


def _predictions(samples: Sequence[Sample], classifier: Classifier) -> Iterator[tuple[Sample, int]]:
    def readable() -> Iterator[tuple[Sample, Tensor]]:
        for sample in samples:
            with contextlib.suppress(InputError):
                yield sample, classifier.framing.load(sample.name, sample.read())

    for group in itertools.batched(readable(), _AT_A_TIME, strict=False):
        images = torch.stack([image for _, image in group]).to(device())
        predictions = classifier.probabilities(images).argmax(1).tolist()
        yield from zip((sample for sample, _ in group), predictions, strict=True)


def _chance_of(hits: int, tries: int, each: float) -> float:
    """The probability of at least that many hits."""
    return sum(
        math.comb(tries, k) * each**k * (1 - each) ** (tries - k) for k in range(hits, tries + 1)
    )
