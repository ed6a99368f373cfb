"""Which pages there are, and what all of them share."""

import contextlib
import importlib
import math
from pathlib import Path

import streamlit as st
from starlette.formparsers import MultiPartParser
from streamlit.errors import StreamlitAPIException

from core.hosting.limits import limits_for
from core.storage.folders import ASSETS

from .text import errors_shown
from .visitor import is_admitted, remember_browser
from .widget_state import resend
lazy from .computation import page_run

_PAGES = Path(__file__).resolve().parents[1]
_NAMES = ("playground", "tradeoffs", "audit", "inside", "learn", "present", "papers", "workshop")


def page(name: str) -> st.Page:
    return st.Page(
        _PAGES / f"{name}.py", title=name.capitalize(), url_path=name, default=name == "playground"
    )


def run() -> None:
    """Draw the page that the URL names. A page file calls this if Streamlit runs it directly."""
    st.set_page_config(page_icon=ASSETS / "icon.svg", layout="wide", initial_sidebar_state=300)
    st.logo(ASSETS / "logo.svg", icon_image=ASSETS / "icon.svg", size="large")
    st.html(ASSETS / "style.css")
    chosen = st.navigation([page(name) for name in _NAMES], position="top")
    st.set_page_config(page_title=f"{chosen.title} · DefenseLab")
    _drop_infinities()
    _keep_settings_in_url(chosen.title)
    with errors_shown(st):
        _apply_mode()
        if not is_admitted():
            return
        with st.spinner("Starting DefenseLab…"):
            importlib.import_module("timm")  # The command may be importing it in another thread.
            module = importlib.import_module(f"pages.{chosen.title.lower()}")
        with page_run():
            module.render()


def _apply_mode() -> None:
    if limits_for(st.get_option("server.address")):
        # Otherwise any upload over 1 MB passes through a temporary file.
        MultiPartParser.spool_max_size = (st.get_option("server.maxUploadSize") + 2) * 2**20
        remember_browser()


def _drop_infinities() -> None:
    """Streamlit ignores other nonsense in a link, but fails on a number that is infinite."""
    for key, text in list(st.query_params.items()):
        with contextlib.suppress(ValueError, StreamlitAPIException):
            if math.isinf(float(text)):
                del st.query_params[key]
                st.rerun()


def _keep_settings_in_url(page_title: str) -> None:
    """On a change of page, the browser drops the settings that lie in a closed expander."""
    linked = st.session_state["_linked"] = st.session_state.get("_linked", set()) | set(
        st.query_params
    )
    if st.session_state.get("_page", page_title) != page_title:
        resend(linked)
    st.session_state["_page"] = page_title
