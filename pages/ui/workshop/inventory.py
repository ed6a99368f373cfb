"""Trained models, learned defenses and the cache, to list, export, import and delete."""

import functools
import re
from collections.abc import Callable

import streamlit as st

from core import InputError
from core.models.trained import import_model
from core.storage import cache, inventory, trained
from core.storage.digest import digest
from core.storage.folders import cache_folder

from ..text import errors_shown, markdown, plain


def _size(count: float) -> str:
    return f"{count / 2**30:.1f} GB" if count >= 2**30 else f"{count / 2**20:.1f} MB"


def _item(
    text: str, key: str, file: str, export: Callable[[], bytes], delete: Callable[[], None]
) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, border=True):
        st.markdown(text, width="stretch")
        st.download_button("Export", export, file, key=f"export-{key}", on_click="ignore")
        with st.popover("Delete", key=f"delete-{key}"), errors_shown(st):
            if st.button("Delete for good", key=f"sure-{key}"):
                delete()
                st.rerun()


def _describe(name: str) -> str:
    try:
        about = trained.record(name)
    except InputError as error:
        return str(error)
    origin = f"{about.base} on {about.defense.replace(',', ', ')}. " if about.base else ""
    return f"{origin}{about.method}; {about.images:,} images of {about.data}; {about.created[:10]}."


def models() -> None:
    st.subheader("Trained models", anchor=False)
    for name in trained.names():
        text = markdown(t"**{name}**  \n:small[{_describe(name)}]")
        actions = (functools.partial(action, name) for action in (trained.export, trained.delete))
        _item(text, name, f"{name}{trained.SUFFIX}", *actions)  # type: ignore[arg-type]
    if not trained.names():
        st.caption(
            "None yet. Fine-tune or train one in the sidebar. They are never deleted for you."
        )


def learned_defenses() -> None:
    st.subheader("Dictionaries and autoencoders", anchor=False)
    items = inventory.learned()
    for item in items:
        levels = f"{len(item.paths)} levels, " if len(item.paths) > 1 else ""
        text = markdown(t"{item.about}  \n:small[{levels + _size(item.size)}]")
        file = re.sub(r"\W+", "-", item.about.lower())[:80]
        _item(text, digest(item.about), f"{file}.zip", item.export, item.delete)
    if not items:
        st.caption("None yet. They are learned when a defense is first used.")


def importer() -> None:
    with st.form("import", clear_on_submit=True, border=False):
        file = st.file_uploader(
            "Import something that was exported here. A model takes its file’s name.",
            ["safetensors", "zip"],
        )
        if st.form_submit_button("Import") and file:
            with errors_shown(st):
                is_model = file.name.lower().endswith(trained.SUFFIX)
                (import_model if is_model else inventory.import_learned)(file.name, file.getvalue())
                st.session_state["imported"] = file.name
                st.rerun()
    if name := st.session_state.pop("imported", None):
        st.toast(plain(f"Imported {name}."))


def cache_usage() -> None:
    st.subheader("Cache", anchor=False)
    usage = inventory.usage()
    kinds = ", ".join(f"{kind} {_size(size)}" for kind, size in usage.items()) or "empty"
    st.markdown(
        plain(
            f"{_size(sum(usage.values()))} of {_size(cache.size_limit())} in "
            f"{cache_folder()}: {kinds}."
        )
    )
    with st.popover("Clear the cache", disabled=not usage):
        st.markdown("All of it can be computed again. Saved runs and trained models stay.")
        st.button("Clear", on_click=inventory.clear)
