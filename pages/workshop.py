"""Learn dictionaries, train autoencoders and classifiers, and look after what has been learned."""

import streamlit as st

from pages.ui import router
from pages.ui.jobs import show_jobs
from pages.ui.visitor import host
from pages.ui.workshop import inventory
from pages.ui.workshop.forms import JOB, sidebar


def render() -> None:
    if host().limits:
        st.info("This is a shared server, so only its host can train, import or delete anything.")
        return
    with st.sidebar:
        sidebar()
    show_jobs(JOB)
    inventory.models()
    inventory.learned_defenses()
    inventory.importer()
    inventory.cache_usage()


if __name__ == "__main__":
    router.run()
