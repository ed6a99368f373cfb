"""Where Algorithm 2 gets its candidates: training patches, drawn more often where they matter."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from ...data.training import TrainingImages
from ...device import batch_size, device
from ...models.classifier import Classifier
from ...progress import Progress
from ...storage.cache import cached

BLOCK = 2048


def saliency(classifier: Classifier, images: Tensor) -> Tensor:
    """[N, H, W]: the norm, over channels, of the gradient of the top logit."""
    with torch.enable_grad():
        images = images.to(device()).clone().requires_grad_()
        (gradient,) = torch.autograd.grad(classifier(images).amax(1).sum(), images)
    return gradient.square().sum(1).sqrt()


def training_saliency(
    classifier: Classifier, training: TrainingImages, progress: Progress
) -> Tensor:
    def compute() -> dict[str, Tensor]:
        batches = training.views().split(batch_size(training.framing.shape))
        maps = []
        for index, batch in enumerate(batches):
            progress(index / len(batches), "Finding where the classifier looks (once for a model)")
            maps.append(saliency(classifier, batch))
        return {"maps": torch.cat(maps)}

    return cached("saliency", (classifier.key, training.key), compute, progress)["maps"]


class PatchSampler:
    """Picks an image uniformly, then one of its patches in proportion to the saliency inside it."""

    def __init__(
        self, views: Tensor, maps: Tensor | None, classifier: Classifier, patch: int
    ) -> None:
        short = [max(0, patch - side) for side in views.shape[2:]]
        padding = (0, short[1], 0, short[0])
        self._views = functional.pad(views, padding, "replicate")
        self._mean, self._std = classifier.mean.cpu(), classifier.std.cpu()
        self._patch = patch
        maps = torch.ones_like(views[:, 0]) if maps is None else maps
        weights = (
            functional.pad(maps, padding).unfold(1, patch, 1).sum(3).unfold(2, patch, 1).sum(3)
        )
        weights = weights.double() + 1e-30  # An image with no gradient is sampled evenly.
        self._grid = weights.shape
        self._cumulative = (weights / weights.sum((1, 2), keepdim=True)).flatten().cumsum(0)

    def positions(self, count: int, random: torch.Generator) -> tuple[Tensor, ...]:
        """The image, top and left of `count` patches."""
        draws = torch.rand(count, generator=random, dtype=torch.float64) * self._cumulative[-1]
        return torch.unravel_index(torch.searchsorted(self._cumulative, draws), self._grid)

    def blocks(self, total: int, random: torch.Generator) -> Iterator[Tensor]:
        """`total` normalised patches or a few more, as [BLOCK, C*P*P] blocks on the device."""
        windows = self._views.unfold(2, self._patch, 1).unfold(3, self._patch, 1)
        for _ in range(0, total, BLOCK):
            image, top, left = self.positions(BLOCK, random)
            patches = torch.cat(
                [_augment(each, random) for each in windows[image, :, top, left].chunk(16)]
            )
            order = torch.randperm(BLOCK, generator=random)
            normalised = patches.sub_(self._mean).div_(self._std).flatten(1)
            yield normalised.index_select(0, order).to(device())


def _augment(patches: Tensor, random: torch.Generator) -> Tensor:
    """Mirror the patches and swap their colours at random, so that a few photos go a long way."""
    mirror, swap = (torch.rand(2, generator=random) < 0.5).tolist()
    if swap:
        patches = patches.index_select(1, torch.randperm(patches.shape[1], generator=random))
    return patches.flip(3) if mirror else patches
