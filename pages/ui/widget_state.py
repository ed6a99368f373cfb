"""Telling the browser again what its controls stand at."""

from collections.abc import Iterable

import streamlit as st


def resend(keys: Iterable[str]) -> None:
    """Setting a control, even to its own value, sends it to the browser and into the URL."""
    st.session_state.update({key: st.session_state[key] for key in keys if key in st.session_state})
