"""Single images as the pages offer them: with a name, a thumbnail and perhaps a label."""

import base64
import functools
import io
from dataclasses import dataclass

from PIL import Image, ImageOps

from ..storage.digest import digest
from .builtin import gallery
from .classes import imagenet_classes
from .images import decode
from .tasks import TASKS

OPENING_PHOTO = 13  # Every paper setting recovers this one by a wide margin.
_THUMBNAIL = 96


@dataclass(frozen=True)
class Picture:
    name: str
    content: bytes
    key: str
    thumbnail: str  # A data URL.
    label: int | None = None
    task: str = ""  # The task, or the model, whose classes `label` counts.
    gallery_file: str = ""  # Empty for the user's own.


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail_url(picture: Image.Image) -> str:
    file = io.BytesIO()
    ImageOps.fit(picture, (_THUMBNAIL,) * 2, Image.Resampling.BOX).save(file, "JPEG", quality=70)
    return data_url(file.getvalue(), "jpeg")


def make_picture(
    name: str, content: bytes, label: int | None = None, task: str = "", gallery_file: str = ""
) -> Picture:
    thumbnail = thumbnail_url(decode(name, content, _THUMBNAIL))
    return Picture(name, content, digest(content), thumbnail, label, task, gallery_file)


@functools.cache
def gallery_pictures(task: str) -> list[Picture]:
    images = gallery(task)
    classes = TASKS[task].classes if task in TASKS else imagenet_classes()
    pictures = []
    for number, sample in enumerate(images.samples, start=1):
        label = int(sample.label or 0)
        name = f"{number} {classes.name(label)}"
        pictures.append(make_picture(name, sample.read(), label, images.task, sample.name))
    return pictures
