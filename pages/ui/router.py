"""Which pages there are, and what all of them share."""

import importlib
from pathlib import Path

import streamlit as st

from core.storage.folders import ASSETS

from .text import errors_shown

_PAGES = Path(__file__).resolve().parents[1]
_ICONS = {
    "playground": "tune",
    "tradeoffs": "show_chart",
    "audit": "fact_check",
    "papers": "article",
    "workshop": "build",
}


def page(name: str) -> st.Page:
    return st.Page(
        _PAGES / f"{name}.py",
        title=name.capitalize(),
        icon=f":material/{_ICONS[name]}:",
        url_path=name,
        default=name == "playground",
    )


def run() -> None:
    """Draw the page that the URL names. A page file calls this if Streamlit runs it directly."""
    st.set_page_config(page_icon=ASSETS / "icon.svg", layout="wide", initial_sidebar_state=340)
    st.logo(ASSETS / "logo.svg", icon_image=ASSETS / "icon.svg", size="large")
    st.html(ASSETS / "style.css")
    chosen = st.navigation([page(name) for name in _ICONS], position="top")
    st.set_page_config(page_title=f"{chosen.title} · DefenseLab")
    _keep_settings_in_url(chosen.title)
    with st.spinner("Starting DefenseLab…"):
        module = importlib.import_module(f"pages.{chosen.title.lower()}")
        from .waiting import page_run
    with page_run(), errors_shown(st):
        module.render()


def _keep_settings_in_url(page_title: str) -> None:
    """On a change of page, the browser drops the settings that lie in a closed expander."""
    linked = st.session_state["_linked"] = st.session_state.get("_linked", set()) | set(
        st.query_params
    )
    if st.session_state.get("_page", page_title) != page_title:
        # Setting a control, even to its own value, writes it to the URL again.
        st.session_state.update(
            {key: st.session_state[key] for key in linked if key in st.session_state}
        )
    st.session_state["_page"] = page_title
