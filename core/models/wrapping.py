"""A caller's own module as a classifier."""

import contextlib
import copy
import logging
from collections.abc import Mapping, Sequence
from copy import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..compute.device import device
from ..compute.torch_settings import computing
from ..data.classes import (
    IMAGENET,
    Classes,
    imagenet_classes,
    named_classes,
    names_in_order,
    numbered_classes,
)
from ..data.pixels import Shape
from ..data.tasks import TASKS
from ..errors import InputError
from ..settings.user_code import is_user_code, source_files
from . import checks
from .classifier import Classifier
from .outputs import Output, as_logits, find_logits
from .preprocessing import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    PerChannel,
    Preprocessing,
    library_preprocessing,
)
from .recognition import check_raw_pixels, recognise_task, task_classes

_log = logging.getLogger(__name__)
_TYPICAL_PIXELS = {3: (IMAGENET_MEAN, IMAGENET_STD), 1: ((0.449,), (0.226,))}
_CLASS_COUNTS = {"mnist": 10, "cifar10": 10, "imagenet": 1000}


@computing()
def wrap_classifier(
    module: nn.Module,
    shape: Shape | None = None,
    class_names: Sequence[str] | Mapping[Any, Any] | None = None,
    *,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
    crop: float | None = None,
    interpolation: str | None = None,
    crop_mode: str | None = None,
    task: str | None = None,
    output: Output = None,
    check_gradient: bool = True,
) -> Classifier:
    """A frozen copy of a module that maps [N, *shape] pixels to logits.

    It gets 224×224 pixels in [0, 1], unless it is or wraps a timm or torchvision network, or the
    arguments say otherwise. `task` and `output` are worked out if they are not given.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"A model is a timm name or an nn.Module, not {type(module).__name__}.")
    given: dict[str, Any] = {"shape": shape, "mean": mean, "std": std, "crop": crop}
    given |= {"interpolation": interpolation, "crop_mode": crop_mode}
    given = {key: value for key, value in given.items() if value is not None}
    try:
        network = copy.deepcopy(module).float().eval().to(device())
    except Exception as error:
        raise InputError(f"The model cannot be copied ({str(error)[:200]}).") from error
    usual = library_preprocessing(module) or _of_inner_network(network)
    names = None if class_names is None else names_in_order(class_names)
    preprocessing = replace(usual or Preprocessing(), **given)
    position, count = _find_output(network, preprocessing.shape, len(names or ()), output)
    if names is None:
        checks.check_is_classifier(
            getattr(module, "pretrained_cfg", {}), count, type(module).__name__
        )
    if usual and not _suits(usual, preprocessing.shape, count, "mean" in given):
        preprocessing = replace(Preprocessing(), **given)
    classes = _classes(names, count, task)
    classifier = _assembled(network, preprocessing, classes, position)
    behaviour = checked_behaviour(classifier, check_gradient)
    if task is None and (recognised := recognise_task(classifier)):
        classifier = _assembled(network, preprocessing, task_classes(recognised, classes), position)
    if not classifier.normalize and (likely := _likely_task(classifier, task)):
        on_task = task_classes(likely, classes) if likely in TASKS else classes
        check_raw_pixels(_assembled(network, preprocessing, on_task, position), likely)
    classifier.name, classifier.behaviour = type(module).__name__, behaviour
    classifier.is_size_assumed = not (shape or usual)
    vars(classifier)["wrapped_as"] = given | {
        **{"class_names": class_names, "task": task, "output": output},
        "check_gradient": check_gradient,
    }
    return classifier


def checked_behaviour(classifier: Classifier, check_gradient: bool) -> tuple[object, ...]:
    """Its code and sample outputs, once those have passed the checks."""
    logits, gradient = checks.check_outputs(classifier), checks.gradient_on_a_pattern(classifier)
    if check_gradient:
        checks.check_gradient(classifier, gradient)
    kinds = {type(each) for each in classifier.network.modules()}
    return logits.cpu(), gradient.cpu(), *source_files(filter(is_user_code, kinds))


@torch.no_grad()
def _of_inner_network(network: nn.Module) -> Preprocessing | None:
    """That of a library's network to which this one hands its pixels as they are."""
    for inner in network.modules():
        if usual := library_preprocessing(inner):
            images, seen = checks.patterns(1, usual.shape), list[Any]()
            hook = inner.register_forward_pre_hook(lambda _, given: seen.extend(given))  # noqa: B023
            with hook, contextlib.suppress(Exception):  # It may take another size.
                network(images.clone())
            is_raw = any(isinstance(each, Tensor) and each.equal(images) for each in seen)
            return usual if is_raw else None
    return None


def _suits(usual: Preprocessing, shape: Shape, classes: int, has_mean: bool) -> bool:
    """Whether a library's preprocessing holds. The network may have been retrained without it."""
    if tuple(shape) == usual.shape or (classes == 1000 and shape[0] == usual.shape[0]):
        return True
    if not has_mean:
        _log.warning(
            "The model gets pixels in [0, 1]. If it expects others, give its mean and std."
        )
    return False


@torch.enable_grad()
def _find_output(
    network: nn.Module, shape: Shape, classes: int, chosen: Output
) -> tuple[Output, int]:
    """Where the logits are, and how many classes they have."""
    images = checks.patterns(2, shape).requires_grad_()
    try:
        try:
            returned = network(images.clone())
        except RuntimeError:  # One that gives no gradient is told so later.
            with torch.no_grad():
                returned = network(images.clone())
    except Exception as error:
        raise InputError(
            f"The model does not take images of shape {list(shape)} ({error}). "
            "Give its size in a model file, or its shape with wrap_classifier(model, shape)."
        ) from error
    output = find_logits(returned, len(images), classes, chosen)
    return output, as_logits(returned, output, len(images)).shape[1]


def _classes(names: list[str] | None, count: int, task: str | None) -> Classes:
    if names is not None and len(names) != count:
        raise InputError(f"The model has {count} classes, but {len(names)} names were given.")
    if task not in (None, "none", *_CLASS_COUNTS):
        raise InputError(f"task is {', '.join(_CLASS_COUNTS)} or none, not '{task}'.")
    if task and _CLASS_COUNTS.get(task, count) != count:
        raise InputError(f"The model has {count} classes, but {task} has {_CLASS_COUNTS[task]}.")
    if task == "imagenet" or (task is None and names is None and count == 1000):
        return imagenet_classes()
    classes = numbered_classes(count) if names is None else named_classes(names)
    return task_classes(task, classes) if task and task in TASKS else classes


def _assembled(
    network: nn.Module, preprocessing: Preprocessing, classes: Classes, output: Output
) -> Classifier:
    normalisation, channels = preprocessing.normalisation, preprocessing.shape[0]
    typical: tuple[Sequence[float], Sequence[float]] = _TYPICAL_PIXELS[channels]
    if (task := TASKS.get(classes.task)) and len(task.mean) == channels:
        typical = task.mean, task.std
    mean, std = normalisation or typical
    return Classifier(
        network,
        name="the model",
        framing=preprocessing.framing,
        classes=classes,
        mean=mean,
        std=std,
        normalize=normalisation is not None,
        output=output,
    )


def _likely_task(classifier: Classifier, stated: str | None) -> str:
    """On the wrong pixels, a model may be too poor for its task to be recognised."""
    if classifier.classes.task in (IMAGENET, *TASKS) or stated:
        return classifier.classes.task
    classes = classifier.classes
    alike = [name for name, task in TASKS.items() if task.framing.shape == classifier.framing.shape]
    return alike[0] if alike and len(classes) == 10 and classes.go_by_index else ""
