"""One image file as a model's input."""

from torch import Tensor

from ..data.framing import Framing
from ..data.images import ImageSource, decode, read_file, to_tensor
lazy from ..settings.options import Model
lazy from .loading import as_classifier


def load_image(
    source: ImageSource, model: Model | None = None, *, keep_size: bool = False
) -> Tensor:
    """The picture in a file as [C, H, W] floats in [0, 1], framed as `model` takes it.

    That is [3, 224, 224] by default. A picture that already has that size is not touched, and with
    `keep_size` none is.
    """
    name, content = read_file(source)
    framing = Framing() if model is None else as_classifier(model).framing
    if keep_size:
        return to_tensor(decode(name, content), framing.shape[0])
    return framing.load(name, content)
