"""Choosing the images to test on, and those to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import streamlit as st

from core import InputError
from core.data.downloads import DOWNLOADS, is_download
from core.data.opening import open_set
from core.data.uploads import store_upload
from core.hosting import limits as hosting

from .controls import seed_control
from .text import plain

_UPLOAD, _PATH = "Upload", "Folder or zip on this computer"
_GALLERY = "Gallery (20 images)"
_SETS = {_GALLERY: "gallery"} | {title: name for name, title in DOWNLOADS.items()}
_LAYOUT = "A folder for each class, or a labels.csv with the columns file and label, or no labels."


@dataclass(frozen=True)
class Source:
    """Images as chosen. Uploads are stored only when a run starts."""

    title: str
    source: str | None = None
    files: list[Any] | None = None

    def resolve(self) -> str | None:
        if self.files is not None:
            return store_upload([(file.name, file.getvalue()) for file in self.files])
        if self.source == "":
            raise InputError("Type the path of a folder or a zip file.")
        if self.source and not is_download(self.source):
            open_set(self.source)  # A mistake should get a message now, not become a failed run.
        return self.source


def source_control(
    label: str,
    key: str,
    named: dict[str, str | None],
    help: str,
    later: Mapping[str, str] | None = None,
) -> Source:
    """`named` sets are offered before the user's own, and `later` ones after."""
    options = [*named, _UPLOAD] if hosting.limits() else [*named, _PATH, _UPLOAD, *(later or ())]
    kind = st.selectbox(label, options, help=help, key=key, bind="query-params")
    if kind == _UPLOAD:
        files = st.file_uploader(
            "Images, with or without a labels.csv; or one zip",
            accept_multiple_files=True,
            key=f"{key}.files",
        )
        # The box forgets its files on a change of page.
        kept = st.session_state[f"{key}.kept"] = list(files) or st.session_state.get(
            f"{key}.kept", []
        )
        if kept and not files:
            st.caption(
                plain(f"Using the last upload: {kept[0].name}" + " and others" * (len(kept) > 1))
            )
        return Source("uploads", files=kept)
    if kind == _PATH:
        typed = st.text_input("Path", help=_LAYOUT, key=f"{key}.path", bind="query-params")
        path = typed.strip().strip("\"'")  # File managers copy paths in quotes.
        return Source(path.replace("\\", "/").rstrip("/").rpartition("/")[2], path)
    return Source(kind.split(" (")[0], {**named, **(later or {})}[kind])


def data_control() -> Source:
    if limits := hosting.limits():
        return source_control("Images", "data", {_GALLERY: "gallery", **limits.sets}, _LAYOUT)
    help = f"{_LAYOUT} Imagenette, MNIST and CIFAR-10 are downloaded on first use."
    return source_control("Images", "data", dict(_SETS), help)


def limit_control() -> int:
    help = "A seeded sample from the whole set."
    most = limits.images if (limits := hosting.limits()) else 10**7
    return int(
        st.number_input(
            "Most images to test",
            1,
            most,
            min(100, most),
            help=help,
            key="limit",
            bind="query-params",
        )
    )


def further_controls() -> tuple[Source, dict[str, Any]]:
    """The training images, and the rest of a plan's options."""
    with st.expander("Training images, classes and seed", type="compact"):
        help = "What dictionaries and universal attacks learn from. Those images are never tested."
        training = Source("Built-in images")
        if not hosting.limits():
            training = source_control("Learn from", "train", {training.title: None}, help)
        ignore = st.toggle(
            "Ignore the labels",
            help="Score agreement with the clean prediction instead.",
            key="ignore_labels",
            bind="query-params",
        )
        classes = st.number_input(
            "Only this many classes",
            *(2, 1000, None),
            placeholder="All",
            help="A seeded subset of the set's classes. The classifier answers only with those.",
            key="classes",
            bind="query-params",
        )
        seed = seed_control()
    return training, {"seed": seed, "ignore_labels": ignore, "classes": classes}
