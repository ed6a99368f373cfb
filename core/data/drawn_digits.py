"""Digits in the style of MNIST, for defenses to learn from when that cannot be downloaded."""

import functools

import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn import functional

from ..storage.digest import generator
from .builtin import set_of
from .images import to_tensor
from .pixels import to_bytes
from .sets import ImageSet

_SIDE = 84  # Three times MNIST's, so that edges come out soft.
_EACH = 60


@functools.cache
def drawn_digits() -> ImageSet:
    """Pillow's own font in several weights, slanted, stretched and bent at random."""
    glyphs = torch.stack([_glyph(digit, stroke) for digit in "0123456789" for stroke in (0, 1, 2)])
    glyphs, random = glyphs.repeat(_EACH, 1, 1, 1), generator("digits")
    spread = torch.tensor([[0.15, 0.25, 0.04], [0.12, 0.05, 0.04]])
    affine = torch.eye(2, 3) + spread * torch.randn(len(glyphs), 2, 3, generator=random)
    bends = 0.06 * torch.randn(len(glyphs), 2, 5, 5, generator=random)
    grid = functional.affine_grid(affine, list(glyphs.shape), align_corners=False)
    grid += functional.interpolate(bends, _SIDE, mode="bicubic").permute(0, 2, 3, 1)
    bent = functional.grid_sample(glyphs, grid, align_corners=False)
    return set_of("drawn digits", to_bytes(functional.avg_pool2d(bent, 3)))


def _glyph(digit: str, stroke: int) -> torch.Tensor:
    picture, centre = Image.new("L", (_SIDE, _SIDE)), (_SIDE / 2, _SIDE / 2)
    font = ImageFont.load_default(0.92 * _SIDE)
    ImageDraw.Draw(picture).text(centre, digit, 255, font, "mm", stroke_width=stroke)
    return to_tensor(picture, 1)
