"""A number that is not finite stops the work. It would pass for class 0, or for a zero step."""

from torch import Tensor

from ..errors import InputError


def require_finite(values: Tensor, what: str, advice: str) -> Tensor:
    # A sum is finite only if every value is, and takes one pass.
    if not values.detach().sum().isfinite():
        raise InputError(f"{what} is NaN or infinite, so no figure could be trusted. {advice}")
    return values


def with_finite_gradient(images: Tensor, owner: str) -> Tensor:
    """The same images, whose backward pass stops if `owner`'s gradient is not finite."""
    if not images.requires_grad:
        return images
    advice = "A root, a power or a logarithm of a black pixel does this: add a small number first."
    watched = images.view_as(images)
    watched.register_hook(
        lambda gradient: require_finite(gradient, f"The gradient of {owner}", advice)
    )
    return watched
