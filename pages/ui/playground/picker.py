"""Choosing the image: a strip of thumbnails from the gallery or from the visitor's uploads."""

from typing import Any

import streamlit as st
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from core import InputError
from core.data.classes import Classes
from core.data.pictures import OPENING_PHOTO, Picture, gallery_pictures, make_picture

from ..control_updates import Change
from ..text import plain, thumbnail
from ..visitor import host

_MAX_UPLOADS = 60


def picture_change(picture: Picture, task: str) -> Change:
    """Choose `picture`: by a link that can be shared, if it is one of the gallery's."""
    for known in gallery_pictures(task):
        if (known.key, known.label) == (picture.key, picture.label):
            st.session_state["source"] = "Gallery"
            return {"photo": (known.name, known.name)}
    _add_upload(picture)
    return {}


def _add_upload(picture: Picture) -> None:
    uploads = st.session_state.setdefault("uploads", {})
    uploads[picture.key] = picture
    limits = host().limits
    room = 2 * limits.upload_mb * 2**20 if limits else 2**30
    while len(uploads) > _MAX_UPLOADS or sum(len(p.content) for p in uploads.values()) > room:
        del uploads[next(iter(uploads))]
    st.session_state.update(source="Your images", upload=picture.key)


def _take_uploads(key: str) -> None:
    pictures, errors, given = [], [], st.session_state[key]
    files = given if isinstance(given, list) else [given] if given else []
    for file in files[:_MAX_UPLOADS]:
        try:
            pictures.append(make_picture(file.name, host().check_image(file.name, file.getvalue())))
        except InputError as error:
            errors.append(str(error))
    if len(files) > _MAX_UPLOADS:
        errors.append(f"The playground holds {_MAX_UPLOADS} images. Use Tradeoffs for a whole set.")
    for picture in (*pictures, *pictures[:1]):
        _add_upload(picture)
    # The pictures are kept above, where they survive a change of page; a new key empties the box.
    st.session_state["uploader"] = st.session_state.get("uploader", 0) + 1
    st.session_state["upload_errors"] = errors
    _release(files)


def _release(files: list[UploadedFile]) -> None:
    """Streamlit would keep the files of a box that is gone for as long as the visit lasts."""
    context = get_script_run_ctx()
    if context and isinstance(context.uploaded_file_mgr, MemoryUploadedFileManager):
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)


def _camera(key: str) -> None:
    """The browser asks for the camera only once this is opened. A shot closes it again."""
    window = st.popover(
        "Webcam", icon=":material/photo_camera:", key=f"{key}.open", on_change="rerun"
    )
    if window.open:
        window.camera_input(
            "Take a photo", key=key, on_change=_take_uploads, args=(key,), width=420
        )


def picture_picker(classes: Classes, with_camera: bool = False) -> Picture:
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
            picture = _strip(
                uploads,
                format_func=lambda key: plain(
                    f"{list(uploads).index(key) + 1} {uploads[key].name}"
                ),
                key="upload",
                persist_state="session",
            )
        else:
            pictures = {picture.name: picture for picture in gallery_pictures(classes.task)}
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
        if with_camera:
            _camera(f"camera.{key}")
    with st.container():
        for error in st.session_state.get("upload_errors", ()):
            st.error(plain(error), icon=":material/broken_image:")
        if st.session_state.get("upload_errors"):
            st.button(
                "Dismiss", type="tertiary", on_click=lambda: st.session_state.pop("upload_errors")
            )
    return picture


def _strip(pictures: dict[str, Picture], **options: Any) -> Picture:
    captions = [thumbnail(each) for each in pictures.values()]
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
