"""What a model's answers on the gallery show: its task, and whether it lacks a normalisation."""

import contextlib
import itertools
from collections.abc import Iterator
from copy import replace

import torch
from torch import Tensor

from ..compute.device import device
from ..data.builtin import gallery
from ..data.classes import Classes
from ..data.pixels import is_photo_sized
from ..data.tasks import TASKS
from ..errors import InputError
from .classifier import Classifier

# Of the gallery's 20. Guessing gets 8 once in 2,000 times, but a kindred task may do so too.
_ON_ITS_SHAPE, _ON_ANOTHER_SHAPE = 8, 15
_AT_A_TIME = 4


def task_classes(task: str, own: Classes) -> Classes:
    """The task's classes, under the model's own names if it has any."""
    return replace(own, task=task) if own.are_named else TASKS[task].classes


@torch.no_grad()
def recognise_task(classifier: Classifier) -> str:
    """`mnist` or `cifar10` for a model of ten classes that knows their gallery; else empty."""
    if len(classifier.classes) != 10:
        return ""
    shape = classifier.framing.shape
    is_native = {
        "mnist": shape in ((1, 28, 28), (3, 28, 28), (1, 32, 32)),
        "cifar10": shape == (3, 32, 32),
    }
    for task in [task for task in TASKS if is_native[task]] or TASKS:
        may_miss = 20 - (_ON_ITS_SHAPE if is_native[task] else _ON_ANOTHER_SHAPE)
        with contextlib.suppress(InputError):  # Its classes may be named by other numbers.
            batches = _gallery(classifier, task)
            misses = ((classifier.unchecked(x).argmax(1) != y).sum() for x, y in batches)
            if all(total <= may_miss for total in itertools.accumulate(misses)):
                return task
    return ""


@torch.no_grad()
def check_raw_pixels(classifier: Classifier, task: str) -> None:
    """Refuse a model that is given raw pixels, but is plainly better on normalised ones."""
    right, gain = torch.zeros(2, dtype=torch.long), 0.0
    for images, labels in _gallery(classifier, task):
        both = torch.cat([images, (images - classifier.mean) / classifier.std])
        raw, normalised = classifier.unchecked(both).log_softmax(1).chunk(2)
        right += torch.stack([(each.argmax(1) == labels).sum() for each in (raw, normalised)]).cpu()
        gain += float((normalised - raw).gather(1, labels[:, None]).sum())
        if not gain > 0 and is_photo_sized(images.shape[1:]):  # Photos are slow to classify.
            return
    if right[1] >= max(10, int(right[0]) + 4):
        mean, std = (
            [round(x, 4) for x in each.flatten().tolist()]
            for each in (classifier.mean, classifier.std)
        )
        raise InputError(
            f"The model is right on {right[0]} of the gallery's 20 images, but on {right[1]} once "
            f"they are normalised. Give its mean and std, such as {mean} and {std}, in a model "
            "file or to wrap_classifier. If it does take pixels in [0, 1], give 0 and 1."
        )


def _gallery(classifier: Classifier, task: str) -> Iterator[tuple[Tensor, Tensor]]:
    for group in itertools.batched(gallery(task).samples, _AT_A_TIME, strict=False):
        images = [classifier.framing.load(each.name, each.read()) for each in group]
        labels = [classifier.classes.index(str(each.label)) for each in group]
        yield torch.stack(images).to(device()), torch.tensor(labels, device=device())
