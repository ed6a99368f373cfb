"""Float images in [0, 1], and the 8-bit grid that shown and saved pictures lie on."""

from collections.abc import Sequence

lazy import torch
lazy from torch import Tensor

from ..errors import InputError
lazy from ..storage.digest import generator

type Shape = tuple[int, int, int]
"""Channels, height, width."""

PHOTO: Shape = (3, 224, 224)
LEVEL = 1 / 255


def is_photo_sized(shape: Sequence[int]) -> bool:
    """Images under 64 pixels a side, such as MNIST's and CIFAR's, get other defaults."""
    return min(shape[-2:]) >= 64


def to_bytes(images: Tensor) -> Tensor:
    return (images.detach().clamp(0, 1) * 255).round().to(torch.uint8)


def from_bytes(images: Tensor) -> Tensor:
    # By a plain number, CUDA would multiply by its reciprocal, and differ in the last digit.
    return images / torch.full((), 255.0, device=images.device)


def round_to_8_bits(images: Tensor) -> Tensor:
    """The picture that a PNG of `images` would hold."""
    return from_bytes(to_bytes(images))


def straight_through(value: Tensor, source: Tensor) -> Tensor:
    """Exactly `value` going forward; going backward, the gradient passes straight to `source`."""
    return value.detach() + (source - source.detach()) if source.requires_grad else value


def l2_norms(images: Tensor) -> Tensor:
    """One norm an image, shaped [N, 1, 1, 1]."""
    return images.square().sum((1, 2, 3), keepdim=True).sqrt()


def linf_norms(images: Tensor) -> Tensor:
    """One norm an image, shaped [N, 1, 1, 1]."""
    return images.abs().amax((1, 2, 3), keepdim=True)


def image_generators(images: Tensor, seed: int, draw: object) -> list[torch.Generator]:
    """One generator an image, fixed by that image alone. `draw` may be a list, with one each."""
    draws = draw if isinstance(draw, list) else [draw] * len(images)
    return [generator(seed, *pair) for pair in zip(draws, to_bytes(images).cpu(), strict=True)]


def check_batch(images: object) -> None:
    """Refuse anything but a float batch [N, C, H, W] in [0, 1]."""
    if not isinstance(images, Tensor) or not images.is_floating_point():
        found = images.dtype if isinstance(images, Tensor) else type(images).__name__
        raise InputError(f"Images must be a float tensor with pixels in [0, 1], not {found}.")
    if images.ndim != 4 or images.shape[1] not in (1, 3) or 0 in images.shape[2:]:
        raise InputError(
            "Images must have the shape [N, C, H, W] with 1 or 3 channels, not "
            f"{list(images.shape)}."
        )
    check_range(images, 1e-4)


def check_range(images: Tensor, overshoot: float) -> None:
    """Refuse pixels that are out of 255, or already normalised."""
    if images.numel():
        low, high = (float(bound) for bound in torch.aminmax(images.detach()))
        if not (low >= -overshoot and high <= 1 + overshoot):
            raise InputError(
                f"Pixels must lie in [0, 1], but these run from {low:.3g} to {high:.3g}. "
                "Pass images before any normalisation, and divide 8-bit values by 255."
            )
