"""Who is looking, what they may do, and whose saved runs they see."""

import re
import secrets

import streamlit as st

from core.hosting.limits import limits_for
from core.storage.lru import LRUCache
from core.storage.runs import PrivateRunStore, RunStore
lazy from core.hosting.host import Host

_COOKIE = "defenselab_visitor"
# Signing in always ends on the first page, so the browser keeps the link that it came by.
_KEEP_LINK = "sessionStorage.link = location.href"
_RETURN_TO_LINK = """const link = sessionStorage.link;
delete sessionStorage.link;
if (link && link !== location.href) location.replace(link)"""
_stores = LRUCache[RunStore](limit=200)


def host() -> Host:
    return Host(limits_for(st.get_option("server.address")))


def run_store() -> RunStore:
    """The user's own runs or, on a shared server, those of this person or browser alone."""
    if not host().limits:
        return RunStore()
    if "_store" not in st.session_state:
        is_known = st.user.get("is_logged_in") and st.user.get("sub")
        owner = (st.user.get("iss"), st.user["sub"]) if is_known else _token()
        st.session_state["_store"] = _stores.get(owner, PrivateRunStore)
    store: RunStore = st.session_state["_store"]
    return store


def _token() -> str:
    sent = str(st.context.cookies.get(_COOKIE, ""))
    token = sent if re.fullmatch("[0-9a-f]{32}", sent) else secrets.token_hex(16)
    return str(st.session_state.setdefault("_token", token))


def _run_in_browser(name: str, script: str) -> None:
    with st.container(key=f"unseen-{name}"):
        st.html(f"<script>{{ {script} }}</script>", unsafe_allow_javascript=True)


def remember_browser() -> None:
    """A cookie lets a visitor reload without losing their runs. A link would pass them on."""
    _run_in_browser("cookie", f"document.cookie = '{_COOKIE}={_token()}; path=/; SameSite=Strict'")


def is_admitted() -> bool:
    """Whether the page may be shown: the host may have set up Streamlit's sign-in."""
    if "is_logged_in" not in st.user:  # Streamlit says so only once sign-in is set up.
        return True
    if st.user["is_logged_in"]:
        _run_in_browser("return", _RETURN_TO_LINK)
        st.button("Sign out", type="tertiary", key="sign-out", on_click=st.logout)
        return True
    _run_in_browser("link", _KEEP_LINK)
    st.markdown("This DefenseLab asks you to sign in.")
    st.button("Sign in", type="primary", on_click=st.login)
    return False
