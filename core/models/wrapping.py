"""A caller's own module as a classifier."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..data.framing import Framing
from ..device import device
from ..digest import generator
from ..errors import InputError
from ..pixels import PHOTO, Shape
from .classes import Classes, imagenet_classes, numbered_classes
from .classifier import Classifier

_TYPICAL_PIXELS = {3: ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), 1: ((0.449,), (0.226,))}


@torch.inference_mode(False)
def wrap_classifier(
    module: nn.Module, shape: Shape = PHOTO, class_names: Sequence[str] | None = None
) -> Classifier:
    """A frozen copy of a module that maps [N, *shape] pixels in [0, 1] to logits.

    Without `class_names`, 1,000 classes are taken to be ImageNet's.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"A model is a timm name or an nn.Module, not {type(module).__name__}.")
    if len(shape) != 3 or shape[0] not in _TYPICAL_PIXELS:
        raise InputError(
            f"shape must be (channels, height, width) with 1 or 3 channels, not {shape}."
        )
    network = copy.deepcopy(module).float().eval().to(device())
    scores = _probe(network, shape)
    count = scores.shape[1]
    if class_names is None:
        classes = imagenet_classes() if count == 1000 else numbered_classes(count)
    elif len(class_names) == count:
        classes = Classes(tuple(map(str, class_names)))
    else:
        raise InputError(f"The model has {count} classes, but {len(class_names)} names were given.")
    mean, std = _TYPICAL_PIXELS[shape[0]]
    return Classifier(
        network,
        name=type(module).__name__,
        framing=Framing((shape[0], shape[1], shape[2]), crop=1),
        classes=classes,
        mean=mean,
        std=std,
        normalize=False,
        behaviour=(scores, _probe_gradient(network, shape)),
    )


@torch.no_grad()
def _probe(network: nn.Module, shape: Shape) -> Tensor:
    try:
        scores = network(torch.rand(2, *shape, generator=generator("probe")).to(device()))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"The model does not take images of shape {list(shape)} ({error}). "
            "Give its shape with wrap_classifier(model, shape)."
        ) from error
    if (
        not isinstance(scores, Tensor)
        or scores.ndim != 2
        or len(scores) != 2
        or scores.shape[1] < 2
    ):
        raise InputError("The model must return one tensor of logits, shaped [N, classes].")
    if (scores >= 0).all() and torch.allclose(scores.sum(1), torch.ones_like(scores[:, 0])):
        raise InputError(
            "The model returns probabilities, which weaken attacks. Remove its softmax."
        )
    return scores


def _probe_gradient(network: nn.Module, shape: Shape) -> Tensor:
    """Two modules with the same weights and answers can still differ in the gradient they give."""
    with torch.enable_grad():
        image = torch.rand(1, *shape, generator=generator("probe")).to(device()).requires_grad_()
        score = network(image)[0, 0]
        if not score.requires_grad:
            raise InputError(
                "The model gives no gradient. Remove no_grad or detach from its forward."
            )
        return torch.autograd.grad(score, image, materialize_grads=True)[0]
