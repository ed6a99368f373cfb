"""Who is looking, and whose saved runs they see."""

import re
import secrets

import streamlit as st

from core import hosting
from core.storage.memory import Recent
from core.storage.runs import PrivateRunStore, RunStore

_COOKIE = "defenselab_visitor"
_stores = Recent[RunStore](limit=200)


def run_store() -> RunStore:
    """The user's own runs or, on a shared server, those of this browser alone."""
    if not hosting.limits():
        return RunStore()
    if "_store" not in st.session_state:
        st.session_state["_store"] = _stores.get(_token(), PrivateRunStore)
    store: RunStore = st.session_state["_store"]
    return store


def _token() -> str:
    sent = str(st.context.cookies.get(_COOKIE, ""))
    token = sent if re.fullmatch("[0-9a-f]{32}", sent) else secrets.token_hex(16)
    return str(st.session_state.setdefault("_token", token))


def remember_browser() -> None:
    """A cookie lets a visitor reload without losing their runs. A link would pass them on."""
    cookie = f"{_COOKIE}={_token()}; path=/; SameSite=Strict"
    with st.container(key="unseen"):
        st.html(f"<script>document.cookie = '{cookie}'</script>", unsafe_allow_javascript=True)


def is_admitted() -> bool:
    """If the host has set up Streamlit's sign-in, nothing is shown before it."""
    # Streamlit says whether a user is logged in only once sign-in is set up.
    if st.user.get("is_logged_in", True):
        return True
    st.markdown("This DefenseLab asks you to sign in.")
    st.button("Sign in", type="primary", on_click=st.login)
    return False
