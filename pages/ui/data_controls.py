"""Choosing the images to test on, and those to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from core import InputError
from core.data.downloads import DOWNLOADS, is_download

from .controls import LINKED, option_control, typed_path
from .text import plain
from .visitor import host

_UPLOAD, _PATH = "Upload", "Folder or zip on this computer"
_GALLERY = "Gallery (20 images)"
_SETS = {_GALLERY: "gallery"} | {title: name for name, title in DOWNLOADS.items()}
USUAL_LIMIT = 100
_LAYOUT = (
    "Images in a folder for each class, with a table of labels, or without labels; or a zip, tar, "
    "Parquet, .npz or .pt file."
)


@dataclass(frozen=True)
class Source:
    """Images as chosen. Uploads are stored only when a run starts."""

    title: str
    source: str | None = None
    files: list[Any] | None = None
    place: DeltaGenerator | None = None  # For a preview, if the set is the user's own.

    def resolve(self) -> str | None:
        if self.files is not None:
            return host().keep_upload([(file.name, file.getvalue()) for file in self.files])
        if self.source == "":
            raise InputError("Type the path of a folder or a file.")
        if self.source and not is_download(self.source):
            host().open_set(self.source)  # A mistake gets a message now, and not a failed run.
        return self.source


def source_control(
    label: str,
    key: str,
    named: dict[str, str | None],
    help: str,
    later: Mapping[str, str] | None = None,
) -> Source:
    """`named` sets are offered before the user's own, and `later` ones after."""
    options = [*named, _UPLOAD] if host().limits else [*named, _PATH, _UPLOAD, *(later or ())]
    kind = st.selectbox(label, options, help=help, key=key, bind="query-params")
    if kind == _UPLOAD:
        files = st.file_uploader(
            "Images, with or without a table of labels; or a whole set",
            accept_multiple_files=True,
            key=f"{key}.files",
        )
        # The box forgets its files on a change of page.
        kept = st.session_state[f"{key}.kept"] = list(files) or st.session_state.get(
            f"{key}.kept", []
        )
        if kept and not files:
            others = " and others" if len(kept) > 1 else ""
            st.caption(plain(f"Using the last upload: {kept[0].name}{others}"))
        return Source("uploads", files=kept, place=st.container())
    if kind == _PATH:
        path = typed_path(st.text_input("Path", help=_LAYOUT, key=f"{key}.path", **LINKED))
        title = path.replace("\\", "/").rstrip("/").rpartition("/")[2]
        return Source(title, path, place=st.container())
    return Source(kind.split(" (")[0], {**named, **(later or {})}[kind])


def data_control() -> Source:
    if limits := host().limits:
        return source_control("Images", "data", {_GALLERY: "gallery", **limits.sets}, _LAYOUT)
    help = f"{_LAYOUT} Imagenette, MNIST and CIFAR-10 are downloaded on first use."
    return source_control("Images", "data", dict(_SETS), help)


def further_controls() -> tuple[Source, dict[str, Any]]:
    """The training images, and the rest of a plan's options."""
    with st.expander("Training images, labels and seed", type="compact"):
        help = "What dictionaries and universal attacks learn from. Those images are never tested."
        training = Source("Built-in images")
        if not host().limits:
            training = source_control("Learn from", "train", {training.title: None}, help)
        keys = ("ignore_labels", "labels_as", "classes", "seed", "sample_seed")
        return training, {key: option_control(key) for key in keys}
