"""Finding the logits in what a network returns."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor

from ..errors import InputError

type Output = str | int | None
"""A key or a position among several outputs, or None if the network returns one tensor."""

_log = logging.getLogger(__name__)
_USUAL_KEYS = ("logits", "logit", "pred_logits", "class_logits", "out", "output")


def as_logits(returned: Any, output: Output, images: int) -> Tensor:
    """[N, classes]. A single logit is the log-odds of class 1, as a sigmoid would read it."""
    scores: Tensor = returned if output is None else _parts(returned)[output]
    scores = scores.reshape(images, -1)  # A bare `squeeze` drops the axis of a single image.
    return scores if scores.shape[1] > 1 else torch.cat([torch.zeros_like(scores), scores], 1)


def find_logits(returned: Any, images: int, classes: int, chosen: Output) -> Output:
    """Which output holds the logits, for a pass on that many `images` with gradients on."""
    found = {key: each for key, each in _parts(returned).items() if _are_scores(each, images)}
    if not found:
        raise InputError(
            "The model must return logits, shaped [N, classes], or one for each image."
        )
    if chosen in found:
        return chosen
    shapes = ", ".join(f"{key!r} {list(each.shape[1:])}" for key, each in found.items())
    if chosen is not None:
        raise InputError(f"The model has no output {chosen!r} that holds scores. It has {shapes}.")
    if usual := [key for key in _USUAL_KEYS if key in found]:
        return usual[0]
    fitting = {
        k: each for k, each in found.items() if as_logits(each, None, images).shape[1] == classes
    }
    found = fitting or found
    found = {k: each for k, each in found.items() if not looks_like_probabilities(each)} or found
    # Logits are computed from the features that come with them. So is a confidence, shaped [N].
    last = [
        key
        for key, scores in found.items()
        if all(
            each is scores or (scores.ndim > 1 and _uses(scores, each)) for each in found.values()
        )
    ]
    if not last:
        raise InputError(
            f"Which of the model's outputs holds its logits: {shapes}? Name it as `output`, in "
            "the model file or to wrap_classifier."
        )
    if len(found) > 1:
        _log.warning(
            "Of the outputs %s, %r is taken for the logits. `output` names another.",
            shapes,
            last[0],
        )
    return cast(Output, last[0])


def looks_like_probabilities(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def _parts(returned: Any) -> Mapping[Any, Any]:
    if isinstance(returned, Mapping):
        return returned
    if isinstance(returned, tuple | list):
        return dict(enumerate(returned)) | getattr(returned, "_asdict", dict)()
    return vars(returned) if dataclasses.is_dataclass(returned) else {None: returned}


def _are_scores(value: object, images: int) -> bool:
    if not (isinstance(value, Tensor) and value.is_floating_point() and value.ndim):
        return False
    return len(value) == images and set(value.shape[2:]) <= {1}


def _uses(later: Tensor, earlier: Tensor) -> bool:
    if not (later.requires_grad and earlier.requires_grad):
        return False
    (gradient,) = torch.autograd.grad(later.sum(), earlier, retain_graph=True, allow_unused=True)
    return gradient is not None


def joined(batches: list[Any], count: int) -> Any:
    """What a network has returned for several batches, as if for their first `count` images."""
    parts = {
        key: torch.cat([_parts(each)[key] for each in batches])[:count]
        for key, value in _parts(batches[0]).items()
        if isinstance(value, Tensor) and value.ndim
    }
    return parts.get(None, parts)
