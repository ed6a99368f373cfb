"""The tensor paper's denoising autoencoder, trained to undo the defenses before it in the chain."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..compute.device import device
from ..compute.progress import Progress
from ..data.pixels import Shape
from ..settings.parameters import parameter
from ..storage.digest import digest
from ..training.loop import forget_checkpoint, initialise, optimise
from .base import Defense, DefenseContext, DefenseSettings, Reconstruction, Stage
lazy from ..pipeline.setup import Setup

_CROP = 32


def _elu(features: Tensor) -> Tensor:
    if features.requires_grad or not features.is_cpu:
        return nn.functional.elu(features)
    # On a CPU, torch's own takes longer than all the convolutions.
    return features.clamp_min_(features.clamp_max(0).exp_().sub_(1))


class Network(nn.Module):
    """Ten 3×3 convolutions with ELU, whose channels double five times and halve back.

    With `residual`, it learns what to add to its input, and starts out as the identity.
    """

    def __init__(self, channels: int, residual: bool, seed: int) -> None:
        super().__init__()
        widths = [channels * 2**power for power in (0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0)]
        self.layers = nn.ModuleList(
            nn.Conv2d(*pair, 3, padding=1) for pair in itertools.pairwise(widths)
        )
        self.residual = residual
        initialise(self, seed)
        if residual:
            nn.init.zeros_(self.layers[-1].get_parameter("weight"))

    def forward(self, images: Tensor) -> Tensor:
        features = (images - 0.5).contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            features = _elu(layer(features))
        return features + images if self.residual else features


@dataclass(frozen=True)
class Autoencoder(DefenseSettings):
    name = "autoencoder"
    title = "Autoencoder"
    summary = "A small network that learns to restore what the defense before it lost."
    gradient = "both"
    learns = True
    follows = True
    position = 3

    steps: int = parameter(
        600,
        "Training steps",
        "How many batches it is trained on.",
        low=1,
        high=1_000_000,
        stops=(200, 600, 2000, 10_000),
        advanced=True,
    )
    rate: float = parameter(
        0.002,
        "Learning rate",
        "Adam's largest step; the paper uses 0.0001.",
        low=1e-6,
        high=0.1,
        stops=(0.0001, 0.0005, 0.002),
        advanced=True,
    )
    residual: bool = parameter(
        True, "Residual", "Learn a correction to the input; the paper does not.", advanced=True
    )

    @classmethod
    def suited_to(cls, shape: Shape) -> dict[str, dict[str, Any]]:
        return {"steps": {"default": 2000}} if shape[0] == 1 else {}

    def build(self, setup: Setup, earlier: Sequence[Stage], progress: Progress) -> Stage:
        return _AutoencoderStage(self, setup, Defense(earlier, setup.seed), progress)


class _AutoencoderStage(Stage):
    settings: Autoencoder

    def __init__(
        self, settings: Autoencoder, setup: Setup, before: Defense, progress: Progress
    ) -> None:
        super().__init__(settings, setup)
        self.key = digest(settings.spec, before.key, setup.training.key)
        self._network = Network(setup.shape[0], settings.residual, setup.seed).to(device())
        earlier = "+".join(stage.settings.short_spec(setup.shape) for stage in before.stages)
        about = (
            f"Autoencoder after {earlier}, as {settings.short_spec(setup.shape)}, {setup.origin}"
        )
        self.stored = [("autoencoders", self.key)]
        weights = setup.store.learned(
            *self.stored[0], lambda: self._train(setup, before, progress), progress, about
        )
        self._network.load_state_dict(weights)
        self._network.requires_grad_(False)

    def _train(self, setup: Setup, before: Defense, progress: Progress) -> dict[str, Tensor]:
        clean = setup.training.views().to(device())
        damaged = before.over(clean, progress)
        height, width = (min(side, _CROP) for side in clean.shape[2:])
        # Many crops of each photo make a batch; small images are used whole.
        crops = clean[0, 0].numel() // (height * width)

        def loss_of(indices: Tensor, random: torch.Generator) -> Tensor:
            rows = indices % len(clean)
            top, left = (
                torch.randint(spare + 1, (len(rows),), generator=random)
                for spare in (clean.shape[2] - height, clean.shape[3] - width)
            )
            source, target = (
                each.unfold(2, height, 1).unfold(3, width, 1)[rows, :, top, left]
                for each in (damaged, clean)
            )
            return nn.functional.mse_loss(self._network(source), target)

        optimise(
            self._network,
            loss_of,
            examples=len(clean) * crops,
            batch=16,
            steps=self.settings.steps,
            rate=self.settings.rate,
            key=self.key,
            title="Training the autoencoder (once)",
            progress=progress,
        )
        forget_checkpoint(self.key)
        return self._network.state_dict()

    def reconstruct(self, images: Tensor, context: DefenseContext) -> Reconstruction:
        return Reconstruction(self._network(images))
