"""Choosing the image: a strip of thumbnails from the gallery or from the visitor's uploads."""

import base64
import functools
import io
from dataclasses import dataclass
from typing import Any

import streamlit as st
from PIL import Image, ImageOps

from core import InputError
from core.data.builtin import gallery
from core.data.images import decode
from core.digest import digest
from core.models.classes import Classes, imagenet_classes
from core.models.tasks import TASKS

from ..changes import Change
from ..text import plain

OPENING_PHOTO = 13  # Every paper setting recovers this one by a wide margin.
_MAX_UPLOADS = 60
_THUMBNAIL = 96


@dataclass(frozen=True)
class Picture:
    name: str
    content: bytes
    key: str
    thumbnail: str  # A data URL.
    label: int | None = None
    task: str = ""  # The task, or the model, whose classes `label` counts.
    train_data: str | None = None  # What defenses learned from, in the run it came from,
    among: tuple[int, ...] = ()  # and the classes that the model was restricted to.


def make_picture(name: str, content: bytes, label: int | None = None, task: str = "") -> Picture:
    small = ImageOps.fit(decode(name, content, _THUMBNAIL), (_THUMBNAIL,) * 2, Image.Resampling.BOX)
    file = io.BytesIO()
    small.save(file, "JPEG", quality=70)
    thumbnail = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture(name, content, digest(content), thumbnail, label, task)


@functools.cache
def _gallery(task: str) -> list[Picture]:
    images = gallery(task)
    classes = TASKS[task].classes if task in TASKS else imagenet_classes()
    pictures = []
    for number, sample in enumerate(images.samples, start=1):
        label = int(sample.label or 0)
        name = f"{number} {classes.name(label)}"
        pictures.append(make_picture(name, sample.read(), label, images.task))
    return pictures


def picture_change(picture: Picture, task: str) -> Change:
    """Choose `picture`: by a link that can be shared, if it is one of the gallery's."""
    is_plain = not (picture.train_data or picture.among)
    for known in _gallery(task):
        if (known.key, known.label) == (picture.key, picture.label) and is_plain:
            st.session_state["source"] = "Gallery"
            return {"photo": (known.name, known.name)}
    _add_upload(picture)
    return {}


def _add_upload(picture: Picture) -> None:
    uploads = st.session_state.setdefault("uploads", {})
    uploads[picture.key] = picture
    while len(uploads) > _MAX_UPLOADS:
        del uploads[next(iter(uploads))]
    st.session_state.update(source="Your images", upload=picture.key)


def _take_uploads(key: str) -> None:
    pictures, errors = [], []
    for file in st.session_state[key][:_MAX_UPLOADS]:
        try:
            pictures.append(make_picture(file.name, file.getvalue()))
        except InputError as error:
            errors.append(str(error))
    if len(st.session_state[key]) > _MAX_UPLOADS:
        errors.append(f"The playground holds {_MAX_UPLOADS} images. Use Tradeoffs for a whole set.")
    for picture in (*pictures, *pictures[:1]):
        _add_upload(picture)
    # The pictures are kept above, where they survive a change of page; a new key empties the box.
    st.session_state["uploader"] = st.session_state.get("uploader", 0) + 1
    st.session_state["upload_errors"] = errors


def picture_picker(classes: Classes) -> Picture:
    uploads: dict[str, Picture] = st.session_state.get("uploads", {})
    with st.container(horizontal=True, vertical_alignment="center", key="picker"):
        if uploads:
            st.segmented_control(
                "Images",
                ["Gallery", "Your images"],
                required=True,
                key="source",
                label_visibility="collapsed",
                persist_state="session",
            )
        if uploads and st.session_state["source"] == "Your images":
            picture = _strip(uploads, key="upload", persist_state="session")
        else:
            pictures = {picture.name: picture for picture in _gallery(classes.task)}
            picture = _strip(pictures, index=OPENING_PHOTO, key="photo", bind="query-params")
        key = f"files{st.session_state.get('uploader', 0)}"
        st.file_uploader(
            "Upload images",
            accept_multiple_files=True,
            key=key,
            on_change=_take_uploads,
            args=(key,),
            label_visibility="collapsed",
            width=105,
        )
    with st.container():
        for error in st.session_state.get("upload_errors", ()):
            st.error(plain(error), icon=":material/broken_image:")
        if st.session_state.get("upload_errors"):
            st.button(
                "Dismiss", type="tertiary", on_click=lambda: st.session_state.pop("upload_errors")
            )
    return picture


def _strip(pictures: dict[str, Picture], **options: Any) -> Picture:
    captions = [f"![{plain(each.name)}]({each.thumbnail})" for each in pictures.values()]
    chosen = st.radio(
        "Image",
        list(pictures),
        captions=captions,
        horizontal=True,
        label_visibility="collapsed",
        width="stretch",
        **options,
    )
    return pictures[chosen]
