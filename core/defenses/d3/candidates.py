"""Where Algorithm 2 gets its candidates: training patches, drawn more often where they matter."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from ...compute.device import batch_size, device
from ...compute.progress import Progress
from ...data.training_images import TrainingImages
from ...models.classifier import Classifier
from ...storage.cache import cached

BLOCK = 2048
_GROUPS = 16


def saliency(classifier: Classifier, images: Tensor) -> Tensor:
    """[N, H, W]: the norm, over channels, of the gradient of the top logit."""
    with torch.enable_grad():
        images = images.to(device()).clone().requires_grad_()
        (gradient,) = torch.autograd.grad(classifier.checked(images).amax(1).sum(), images)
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
        padded = functional.pad(views, padding, "replicate")
        self._views = torch.stack([padded, padded.flip(3)])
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
        return (block for _, block in self.located_blocks(total, random))

    def located_blocks(
        self, total: int, random: torch.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each block after its patches' [BLOCK, 3] positions."""
        patch, (_, count, channels, height, width) = self._patch, self._views.shape
        # Each line of a patch is a run of memory, so a whole block is one gather.
        runs = self._views.view(-1).unfold(0, patch, 1)
        for _ in range(0, total, BLOCK):
            image, top, left = self.positions(BLOCK, random)
            places = torch.stack([image, top, left], 1)
            mirrored, colours = _variations(channels, random)
            planes = ((mirrored * count + image) * channels)[:, None] + colours
            left = left.where(mirrored == 0, width - patch - left)
            starts = (planes * height + top[:, None]) * width + left[:, None]
            order = torch.randperm(BLOCK, generator=random)
            lines = (starts[order, :, None] + width * torch.arange(patch)).flatten()
            patches = runs.index_select(0, lines).view(BLOCK, channels, 1, -1)
            yield places[order], patches.sub_(self._mean).div_(self._std).flatten(1).to(device())


def _variations(channels: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
    """Which patches of a block to mirror, and their order of colours: a few photos then go far."""
    mirrored, colours = [], []
    for _ in range(_GROUPS):
        mirror, swap = (torch.rand(2, generator=random) < 0.5).tolist()
        mirrored.append(int(mirror))
        colours.append(
            torch.randperm(channels, generator=random) if swap else torch.arange(channels)
        )
    size = BLOCK // _GROUPS
    return torch.tensor(mirrored).repeat_interleave(size), torch.stack(colours).repeat_interleave(
        size, 0
    )
