"""A network together with all that is needed to feed it and read its answer."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..data.framing import Framing
from ..device import batch_size, device
from ..digest import digest
from .classes import Classes


class Classifier(nn.Module):
    """Pixels [N, C, H, W] in [0, 1] to logits. It takes over `network` and freezes it.

    `mean` and `std` describe the task's pixels. Without `normalize`, the network gets them raw.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        *,
        name: str,
        framing: Framing,
        classes: Classes,
        mean: Sequence[float],
        std: Sequence[float],
        normalize: bool = True,
        behaviour: Sequence[Tensor] = (),
    ) -> None:
        super().__init__()
        self.network = network
        self.name = name
        self.normalize = normalize
        self.behaviour = behaviour  # Sample outputs, where weights alone may not tell models apart.
        self.framing = framing
        self.classes = classes
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))
        self.eval().requires_grad_(False).to(device())

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.to(self.mean)
        logits: Tensor = self.network((pixels - self.mean) / self.std if self.normalize else pixels)
        return logits.to(images.device)

    @functools.cached_property
    def key(self) -> str:
        """A digest of the architecture and the weights, for cache keys."""
        return digest(
            repr(self.network), self.framing, *self.state_dict().values(), *self.behaviour
        )

    @torch.no_grad()
    def probabilities(self, images: Tensor) -> Tensor:
        """[N, classes], for a batch of any length."""
        batches = images.split(batch_size(images.shape))
        return torch.cat([self(batch).softmax(1) for batch in batches])
