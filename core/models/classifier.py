"""A network together with all that is needed to feed it and read its output."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ..compute.device import batch_size, device
from ..compute.finite import require_finite, with_finite_gradient
from ..compute.torch_settings import computing
from ..data.classes import Classes
from ..data.framing import Framing
from ..data.pixels import check_range
from ..errors import InputError
from ..storage.digest import digest
from .batch_norm import guard_batch_norms
from .convolutions import QuickConvolutions
from .outputs import Output, as_logits

_DERIVED = ("key", "_layers")
_OVERSHOOT = 0.25  # A caller's resizing or attack may leave pixels a little outside [0, 1].
_RULED_OUT = -1e4  # Finite, so that differences of logits stay numbers.


@dataclass(frozen=True)
class History:
    """What a model that was trained here remembers."""

    base: str | Classifier = ""  # The model that it was fine-tuned from,
    defense: str = ""  # and the defense that it was fine-tuned on.
    fingerprints: Tensor | None = None
    examples: Tensor | None = None  # Some 8-bit training images, for defenses to learn from.

    @property
    def learned_from(self) -> list[Tensor]:
        return [] if self.fingerprints is None else [self.fingerprints]


class Classifier(nn.Module):
    """Pixels [N, C, H, W] in [0, 1] to logits. It takes over `network` and freezes it.

    `mean` and `std` describe the task's pixels. Without `normalize`, the network gets them raw.
    """

    mean: Tensor
    std: Tensor
    is_size_assumed = False  # Neither the user nor a library has said what it takes.
    restricted_to: tuple[int, ...] = ()  # If given, the only classes that it may predict.

    def __init__(
        self,
        network: nn.Module,
        *,
        name: str,
        framing: Framing,
        classes: Classes,
        mean: Sequence[float],
        std: Sequence[float],
        history: History | None = None,
        normalize: bool = True,
        output: Output = None,
        behaviour: Sequence[object] = (),
    ) -> None:
        super().__init__()
        guard_batch_norms(network)
        self.network = network
        self.name = name
        self.history = history or History()
        self.normalize = normalize
        self.output = output
        self.behaviour = behaviour  # Code and sample outputs, which tell like weights apart.
        self.framing = framing
        self.classes = classes
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))
        self.eval().requires_grad_(False).to(device())

    def forward(self, images: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            check_range(images, _OVERSHOOT)
        return self.unchecked(images)

    def unchecked(self, images: Tensor) -> Tensor:
        pixels = images.to(self.mean)
        # Either way a new tensor, since a user's network may work in place.
        given = (pixels - self.mean) / self.std if self.normalize else pixels.clone()
        logits = as_logits(self.network(given), self.output, len(images))
        if self.restricted_to:
            ruled_out = torch.ones_like(logits[0], dtype=torch.bool)
            ruled_out[list(self.restricted_to)] = False
            logits = logits.masked_fill(ruled_out, _RULED_OUT)
        return logits.to(images.device)

    if TYPE_CHECKING:
        __call__ = forward

    def logits(self, images: Tensor) -> Tensor:
        """`forward` for DefenseLab's own loops, in which the weights do not change."""
        with QuickConvolutions(vars(self).setdefault("_layers", {})):
            return self.checked(images)

    def checked(self, images: Tensor) -> Tensor:
        """Logits, or a stop at an output or a gradient that is not finite."""
        logits = self.unchecked(with_finite_gradient(images, self.name))
        advice = "Check its weights, and what it makes of black pixels."
        return require_finite(logits, f"An output of {self.name}", advice)

    def __getstate__(self) -> dict[str, Any]:
        """A copy may get other weights, so it keeps nothing that was derived from these."""
        return {k: value for k, value in vars(self).items() if k not in _DERIVED}

    def restricted(self, classes: Collection[int]) -> Classifier:
        """The same network, predicting only `classes`, which keep their indices."""
        if not classes:
            return self
        if max(classes) >= len(self.classes) or len(set(classes)) < 2:
            raise InputError(
                f"restricted_to must name two or more classes from 0 to {len(self.classes) - 1}."
            )
        view = copy.copy(self)
        view.restricted_to, view.name = (
            tuple(sorted(set(classes))),
            f"{self.name} ({len(classes)} classes)",
        )
        vars(view).update(_unrestricted=self, key=digest(self.key, view.restricted_to))
        return view

    def with_network(self, network: nn.Module) -> Classifier:
        """A classifier that feeds and reads `network` as this one does its own."""
        return copy.deepcopy(self, {id(self.network): network.to(device())})

    @property
    def unrestricted(self) -> Classifier:
        whole: Classifier = vars(self).get("_unrestricted", self)
        return whole

    @cached_property
    def key(self) -> str:
        """A digest of the architecture and the weights, for cache keys."""
        weights = self.state_dict().values()
        particulars = [*self.behaviour, *self.restricted_to]
        if not self.normalize:
            particulars.append("raw")
        return digest(repr(self.network), self.framing, *weights, *particulars)

    @computing()
    @torch.no_grad()
    def probabilities(self, images: Tensor) -> Tensor:
        """[N, classes], for a batch of any length."""
        batches = images.split(batch_size(images.shape))
        return torch.cat([self.logits(batch).softmax(1) for batch in batches])
