"""How a picture of any size becomes a classifier's input."""

from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from .images import decode, to_tensor
from .pixels import PHOTO, Shape


@dataclass(frozen=True)
class Framing:
    """Scale the picture to cover `shape`, and keep the central `crop` share of each side.

    The defaults are those of the default classifier.
    """

    shape: Shape = PHOTO
    crop: float = 0.95
    interpolation: str = "bicubic"

    def load(self, name: str, content: bytes) -> Tensor:
        # Decoding a big JPEG at four times the size needed changes pixels by under a level on
        # average.
        return self.fit(decode(name, content, at_least=4 * max(self.shape)))

    def fit(self, picture: Image.Image) -> Tensor:
        channels, height, width = self.shape
        # A picture of the right size is left alone, so a downloaded attack survives its upload.
        if picture.size == (width, height):
            return to_tensor(picture, channels)
        across, down = self._scales(picture.width / width, picture.height / height)
        left, columns = _window(picture.width, width, self.crop * across)
        top, rows = _window(picture.height, height, self.crop * down)
        box = (left, top, picture.width - left, picture.height - top)
        picture = picture.resize((columns, rows), Image.Resampling[self.interpolation.upper()], box)
        if picture.size != (width, height):
            canvas = Image.new("RGB", (width, height), self._border())
            canvas.paste(picture, ((width - columns) // 2, (height - rows) // 2))
            picture = canvas
        return to_tensor(picture, channels)

    def _scales(self, across: float, down: float) -> tuple[float, float]:
        """The picture's pixels for each of the input's, given the ratios of their sides."""
        return min(across, down), min(across, down)

    def _border(self) -> tuple[int, ...]:
        return (0, 0, 0)


@dataclass(frozen=True)
class Squashed(Framing):
    """Scale each side on its own, without keeping the aspect."""

    def _scales(self, across: float, down: float) -> tuple[float, float]:
        return across, down


@dataclass(frozen=True)
class Bordered(Framing):
    """Scale the picture to fit inside `shape`, and fill the rest with a colour."""

    colour: tuple[float, ...] = (0,)

    def _scales(self, across: float, down: float) -> tuple[float, float]:
        return max(across, down), max(across, down)

    def _border(self) -> tuple[int, ...]:
        return tuple(round(255 * each) for each in (self.colour * 3)[:3])


def _window(side: int, wanted: int, scale: float) -> tuple[float, int]:
    """How much is cut off each end of a side, and how many pixels the rest becomes."""
    return max(0, (side - wanted * scale) / 2), max(1, min(wanted, round(side / scale)))
