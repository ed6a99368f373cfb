"""The undefended model, as a defense."""

from dataclasses import dataclass

from torch import Tensor

from .base import DefenseContext, DefenseSettings


@dataclass(frozen=True)
class NoDefense(DefenseSettings):
    name = "none"
    title = "No defense"
    summary = "The classifier sees the image as it is."
    position = 1000

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:
        return images
