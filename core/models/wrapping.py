"""A caller's own module as a classifier."""

import copy
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..compute.device import device
from ..compute.torch_settings import computing
from ..data.classes import Classes, imagenet_classes, names_in_order, numbered_classes
from ..data.framing import Framing
from ..data.pixels import PHOTO, Shape
from ..errors import InputError
from ..settings.user_code import is_random, is_user_code, source_files
from ..storage.digest import generator
from .classifier import Classifier

_log = logging.getLogger(__name__)
_PROBABILITIES = (
    "The model returns probabilities, which weaken attacks. Remove its softmax or sigmoid."
)
_TYPICAL_PIXELS = {3: ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), 1: ((0.449,), (0.226,))}


@computing()
def wrap_classifier(
    module: nn.Module,
    shape: Shape = PHOTO,
    class_names: Sequence[str] | Mapping[Any, Any] | None = None,
    *,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    crop: float = 1,
    interpolation: str = "bicubic",
) -> Classifier:
    """A frozen copy of a module that maps [N, *shape] pixels to logits.

    It gets pixels in [0, 1], or normalised with `mean` and `std` if those are given. Without
    `class_names`, 1,000 classes are taken to be ImageNet's.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"A model is a timm name or an nn.Module, not {type(module).__name__}.")
    mean, std = _per_channel(mean, shape), _per_channel(std, shape)
    _check_input(shape, mean, std, crop, interpolation)
    try:
        network = copy.deepcopy(module).float().eval().to(device())
    except Exception as error:
        raise InputError(f"The model cannot be copied ({str(error)[:200]}).") from error
    scores, gradient = _probe(network, shape), _probe_gradient(network, shape)
    count = scores.shape[1]
    if class_names is None:
        classes = imagenet_classes() if count == 1000 else numbered_classes(count)
    elif len(class_names) == count:
        classes = Classes(tuple(names_in_order(class_names)))
    else:
        raise InputError(f"The model has {count} classes, but {len(class_names)} names were given.")
    code = source_files(filter(is_user_code, {type(each) for each in network.modules()}))
    typical_mean, typical_std = _TYPICAL_PIXELS[shape[0]]
    classifier = Classifier(
        network,
        name=type(module).__name__,
        framing=Framing((shape[0], shape[1], shape[2]), crop, interpolation),
        classes=classes,
        mean=typical_mean if mean is None else mean,
        std=typical_std if std is None else std,
        normalize=mean is not None,
        behaviour=(scores.cpu(), gradient.cpu(), *code),
    )
    vars(classifier)["wrapped_as"] = {
        **{"shape": shape, "class_names": class_names, "mean": mean, "std": std},
        **{"crop": crop, "interpolation": interpolation},
    }
    return classifier


def _per_channel(values: Sequence[float] | float | None, shape: Shape) -> Sequence[float] | None:
    return [values] * shape[0] if isinstance(values, int | float) else values


def _check_input(
    shape: Shape,
    mean: Sequence[float] | None,
    std: Sequence[float] | None,
    crop: float,
    interpolation: str,
) -> None:
    is_whole = all(isinstance(side, int) and 1 <= side <= 4096 for side in shape)
    if len(shape) != 3 or shape[0] not in _TYPICAL_PIXELS or not is_whole:
        raise InputError(
            f"shape must be (channels, height, width) with 1 or 3 channels, not {shape}."
        )
    if mean is not None or std is not None:
        if mean is None or std is None or not len(mean) == len(std) == shape[0]:
            raise InputError(f"Give mean and std together, with {shape[0]} values each.")
        are_numbers = not any(isinstance(value, str) for value in (*mean, *std))
        if not (are_numbers and all(0 <= m <= 1 for m in mean) and all(0 < s <= 1 for s in std)):
            raise InputError("mean and std describe pixels in [0, 1]. Divide values by 255.")
    if not 0 < crop <= 1 or interpolation not in ("bicubic", "bilinear", "nearest", "lanczos"):
        raise InputError("crop is a share up to 1; interpolation is such as bicubic or bilinear.")


@torch.no_grad()
def _probe(network: nn.Module, shape: Shape) -> Tensor:
    images = torch.rand(2, *shape, generator=generator("probe")).to(device())
    try:
        scores = network(images.clone())
    except Exception as error:
        raise InputError(
            f"The model does not take images of shape {list(shape)} ({error}). "
            "Give its size in a model file, or its shape with wrap_classifier(model, shape)."
        ) from error
    if (
        not isinstance(scores, Tensor)
        or scores.ndim != 2
        or len(scores) != 2
        or scores.shape[1] < 2
    ):
        raise InputError("The model must return one tensor of logits, shaped [N, classes].")
    if not scores.isfinite().all():
        raise InputError("The model returns NaN or infinite scores.")
    if (scores >= 0).all() and torch.allclose(scores.sum(1), torch.ones_like(scores[:, 0])):
        raise InputError(_PROBABILITIES)
    if is_random(lambda: network(images.clone())):
        raise InputError(
            "The model is random. Make its random part a defense, so that attacks average over it."
        )
    return scores


def _probe_gradient(network: nn.Module, shape: Shape) -> Tensor:
    """Two modules with the same weights and answers can still differ in the gradient they give."""
    image = torch.rand(1, *shape, generator=generator("probe")).to(device()).requires_grad_()
    try:
        with torch.enable_grad():
            scores = network(image.clone())
            if scores.ndim != 2:
                raise ValueError("it drops the batch dimension of a single image")
            (gradient,) = torch.autograd.grad(scores[0, 0], image, materialize_grads=True)
    except Exception as error:
        raise InputError(
            f"The model gives no gradient ({error}). Remove no_grad, detach, numpy or a bare "
            "squeeze from its forward."
        ) from error
    if type(scores.grad_fn).__name__.startswith("Sigmoid"):
        raise InputError(_PROBABILITIES)
    if not gradient.any():
        _log.warning("The model's gradient is zero, so most attacks will fail on it. Audit it.")
    return gradient
