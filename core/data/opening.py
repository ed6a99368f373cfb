"""What a `data` argument may be."""

import os
from copy import replace
from pathlib import Path

from ..compute.progress import Progress, silent
from ..errors import InputError
from ..settings.options import Data
from .builtin import gallery, training_photos
from .downloads import DOWNLOADS, download_set, is_download
from .readers import read_set
from .sets import ImageSet
from .tasks import TASKS
lazy from .drawn_digits import drawn_digits
lazy from .readers.python_objects import read_object


def open_set(data: Data, progress: Progress = silent, most: int | None = None) -> ImageSet:
    """The images to test on. A path that exists wins over a name such as `gallery`.

    `most` is how many are needed, which matters for data that can only be iterated.
    """
    if isinstance(data, ImageSet):
        return data
    if not isinstance(data, str | os.PathLike):
        return read_object(data, most)
    if not str(data).strip():
        raise InputError("Give the images as a folder, a file, or a name such as 'gallery'.")
    path = Path(data).expanduser()
    if isinstance(data, str) and not os.path.exists(path):
        if data == "gallery":
            return gallery()
        if is_download(data):
            return download_set(data, progress)
    return read_set(path)


def open_training_set(data: Data, progress: Progress = silent, most: int | None = None) -> ImageSet:
    """The images to learn from: a set's training part, if it has one."""
    images = open_set(data, progress, most)
    return images.training() if images.training else images


def default_training_set(task: str) -> ImageSet:
    """What defenses learn from if the user names nothing: the task's training part, or photos."""
    if task not in TASKS:
        return training_photos()
    try:
        return download_set(f"{task}-train", silent)
    except InputError:
        images, kind = (
            (drawn_digits(), "digits drawn from a font")
            if task == "mnist"
            else (training_photos(), "the built-in photos")
        )
        note = (
            f"{DOWNLOADS[task]} could not be downloaded, so defenses learn from {kind}. "
            "Give train_data (--train-data) to have them learn from your own images."
        )
        return replace(images, notes=[note])
