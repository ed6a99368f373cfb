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
        if picture.size != (width, height):
            scale = self.crop * min(picture.width / width, picture.height / height)
            left, top = (picture.width - width * scale) / 2, (picture.height - height * scale) / 2
            left, top = max(left, 0), max(top, 0)
            box = (left, top, picture.width - left, picture.height - top)
            picture = picture.resize(
                (width, height), Image.Resampling[self.interpolation.upper()], box
            )
        return to_tensor(picture, channels)
