"""Cutting images into overlapping patches, and averaging patches back into images."""

import torch
from torch import Tensor
from torch.nn import functional


def _starts(length: int, patch: int, stride: int) -> list[int]:
    """Every `stride` pixels, and one flush with the far edge if those fall short of it."""
    return [*range(0, length - patch, stride), length - patch]


class PatchGrid:
    """The patches of images of one size. An image smaller than a patch has its edge repeated."""

    def __init__(self, height: int, width: int, patch: int, stride: int) -> None:
        self.size = (height, width)
        self.padded_size = (max(height, patch), max(width, patch))
        self.patch = patch
        self.tops = _starts(self.padded_size[0], patch, stride)
        self.lefts = _starts(self.padded_size[1], patch, stride)

    def __len__(self) -> int:
        return len(self.tops) * len(self.lefts)

    def cut(self, images: Tensor) -> Tensor:
        """[N, C, H, W] to [N, rows, columns, C*P*P], each patch in `F.unfold` order."""
        (height, width), (padded_height, padded_width) = self.size, self.padded_size
        if self.size != self.padded_size:
            padding = (0, padded_width - width, 0, padded_height - height)
            images = functional.pad(images, padding, "replicate")
        # In a strip one patch wide, a patch's channel is one run of memory, which copies fast.
        strips = torch.stack([images[..., left : left + self.patch] for left in self.lefts], 1)
        patches = torch.stack([strips[..., top : top + self.patch, :] for top in self.tops], 1)
        return patches.flatten(3)

    def average(self, patches: Tensor) -> Tensor:
        """The inverse of `cut`: each pixel is the mean over the patches that hold it."""
        patch, (height, width) = self.patch, self.padded_size
        patches = patches.unflatten(3, (-1, patch, patch))
        count, _, columns, channels = patches.shape[:4]
        strips = patches.new_zeros(count, columns, channels, height, patch)
        images = patches.new_zeros(count, channels, height, width)
        down, across = torch.zeros(height, 1), torch.zeros(width)
        for top, row in zip(self.tops, patches.unbind(1), strict=True):
            strips.narrow(3, top, patch).add_(row)
            down.narrow(0, top, patch).add_(1)
        for left, strip in zip(self.lefts, strips.unbind(1), strict=True):
            images.narrow(3, left, patch).add_(strip)
            across.narrow(0, left, patch).add_(1)
        return (images / (down * across).to(images))[..., : self.size[0], : self.size[1]]
