"""What a `data` argument may be."""

import os
from pathlib import Path

from ..compute.progress import Progress, silent
from ..errors import InputError
from ..settings.options import Data
from .builtin import gallery
from .downloads import download_set, is_download
from .sets import ImageSet, read_set


def open_set(data: Data, progress: Progress = silent) -> ImageSet:
    """A path, `gallery` or a standard set's name. A path that exists wins over a name."""
    if isinstance(data, ImageSet):
        return data
    if not isinstance(data, str | os.PathLike) or not str(data).strip():
        raise InputError("Give the images as a folder, a zip file, or a name such as 'gallery'.")
    path = Path(data).expanduser()
    if isinstance(data, str) and not path.exists():
        if data == "gallery":
            return gallery()
        if is_download(data):
            return download_set(data, progress)
    return read_set(path)
