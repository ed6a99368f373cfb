"""Refusing a model that would give wrong figures, judged by what it computes on test patterns."""

import contextlib
import copy
import logging
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..compute.device import device
from ..data.pixels import Shape, is_photo_sized
from ..errors import InputError
from ..settings.user_code import is_random
from ..storage.digest import generator
from .classifier import Classifier
from .outputs import looks_like_probabilities

type Score = Callable[[Tensor], Tensor]

_log = logging.getLogger(__name__)
# For each pixel. Small steps lose to rounding, and large ones to curvature, so any one may agree.
_STEPS = (3e-4, 3e-3, 3e-5, 3e-2)
_PRECISE_STEPS = (1e-7, 1e-4)
_DIRECTIONS = 4
_TOLERANCE = 0.25  # Of the gradient's length.
_EMBEDDING_SIZES = (0, 384, 512, 640, 768, 1024, 1152, 1280)
_IF_MEANT = "If that is meant, set check_gradient to false."


def check_is_classifier(published: Mapping[str, Any], outputs: int, name: str) -> None:
    """Timm's `published` settings count the numbers in a CLIP tower's embedding as classes."""
    if outputs == published.get("num_classes") and outputs in _EMBEDDING_SIZES:
        raise InputError(f"{name} gives features, not classes. Choose a model with a classifier.")


def patterns(count: int, shape: Shape) -> Tensor:
    """Noise, away from black and white, where a model may clip."""
    return (0.1 + 0.8 * torch.rand(count, *shape, generator=generator("probe"))).to(device())


@torch.no_grad()
def check_outputs(classifier: Classifier) -> Tensor:
    """Returns its logits on two patterns."""
    images = patterns(2, classifier.framing.shape)
    logits = classifier.unchecked(images)
    if not logits.isfinite().all():
        raise InputError("The model returns NaN or infinite scores.")
    if is_random(lambda: classifier.unchecked(images)):
        raise InputError(
            "The model is random. Make its random part a defense, so that attacks average over it. "
            "If it was exported, call eval() first."
        )
    if _gives_probabilities(classifier, images, logits):
        raise InputError(
            "The model returns probabilities, which weaken attacks. Remove its softmax or sigmoid."
        )
    return logits


def _gives_probabilities(classifier: Classifier, images: Tensor, scores: Tensor) -> bool:
    """Logits may lie in [0, 1] by chance, but not for any pixels and with any weights."""
    if (scores >= 0).all() and torch.allclose(scores.sum(1), scores.new_tensor(100.0)):
        return True
    if not looks_like_probabilities(scores):
        return False
    other, random = copy.deepcopy(classifier), generator("weights")
    for weight in other.parameters():
        if weight.is_floating_point():
            weight.add_(3 * torch.randn(weight.shape, generator=random).to(weight))
    extreme = torch.cat([images, 1000 * (images - 0.5), -1000 * (images - 0.5)])
    results = torch.cat([each.unchecked(extreme) for each in (classifier, other)]).nan_to_num(0)
    return looks_like_probabilities(results) and not (results == results[0]).all()


def gradient_on_a_pattern(classifier: Classifier) -> Tensor:
    """Two modules with the same weights and answers can still differ in the gradient they give."""
    try:
        gradient = _gradient(_score(classifier.logits), patterns(1, classifier.framing.shape))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model gives no gradient ({error}). Remove no_grad, detach or numpy from its "
            "forward."
        ) from error
    if not gradient.any():
        _log.warning("The model's gradient is zero, so most attacks will fail on it. Audit it.")
    return gradient


def check_gradient(classifier: Classifier, alone: Tensor) -> None:
    """Compare the gradient on a pattern, `alone` and in a batch, with finite differences."""
    shape, score = classifier.framing.shape, _score(classifier.logits)
    image = patterns(1, shape)
    batch = torch.cat([image, *[image.flip(3) ** 3] * (1 if is_photo_sized(shape) else 7)])
    with torch.no_grad():
        single, among = classifier.logits(image)[0], classifier.logits(batch)[0]
    if (single - among).norm() > 0.01 * single.norm() + 1e-5:
        raise InputError(
            "The model's answer for an image depends on the others in its batch, as with a "
            f"BatchNorm that keeps no running statistics. {_IF_MEANT}"
        )
    in_batch = _gradient(score, batch)[:1]
    gradients = {"for one image": alone}
    if (in_batch - alone).norm() > 0.05 * alone.norm():
        gradients["in a batch"] = in_batch
    for where, gradient in gradients.items():
        if alone.any() and (error := _error(classifier, image, gradient)) > _TOLERANCE:
            raise InputError(
                f"The model's gradient {where} is {min(error, 1):.0%} off a finite difference, so "
                "attacks would be too weak. Look for detach, no_grad or a backward pass of its "
                f"own, or try .contiguous() after a transpose. {_IF_MEANT}"
            )


def _score(logits_of: Score) -> Score:
    """One number for each image, to which every logit contributes."""

    def score(images: Tensor) -> Tensor:
        logits = logits_of(images)
        return logits @ torch.randn(logits.shape[1], generator=generator("score")).to(logits)

    return score


@torch.enable_grad()
def _gradient(score: Score, images: Tensor) -> Tensor:
    images = images.clone().requires_grad_()
    return torch.autograd.grad(score(images).sum(), images, materialize_grads=True)[0]


@torch.no_grad()
def _error(classifier: Classifier, image: Tensor, gradient: Tensor) -> float:
    """The gradient's relative error, at the step and the precision that suit the model."""
    errors = []
    for step in _STEPS:
        errors.append(_error_at(step, _score(classifier.logits), image, gradient))
        if errors[-1] <= _TOLERANCE:
            return errors[-1]
    # Slower, but it sees past the rounding in a network that barely responds, or is very jagged.
    with contextlib.suppress(RuntimeError, TypeError):  # Some can compute only in float32.
        precise = _score(copy.deepcopy(classifier).double().unchecked)
        for step in _PRECISE_STEPS:
            errors.append(_error_at(step, precise, image.double(), gradient.double()))
    return min(errors)


def _error_at(step: float, score: Score, image: Tensor, gradient: Tensor) -> float:
    """A slope along the gradient shows a wrong part of it, and random ones a missing part."""
    noise = torch.randn(_DIRECTIONS, *image.shape[1:], generator=generator("directions"))
    length = float(gradient.norm()) or 1e-30
    directions = torch.cat([gradient / length, noise.sign().to(image)])
    ahead, behind = score(image + step * torch.cat([directions, -directions])).chunk(2)
    off = ((ahead - behind) / (2 * step) - (directions * gradient).sum((1, 2, 3))) / length
    return max(float(off[0].abs()), float(off[1:].square().mean().sqrt()))
