"""Learn dictionaries, train autoencoders and classifiers, and look after what has been learned."""

import streamlit as st

from pages.ui import router
from pages.ui.activity import activity
from pages.ui.workshop import shelves
from pages.ui.workshop.forms import JOB, sidebar


def render() -> None:
    with st.sidebar:
        sidebar()
    activity(JOB)
    shelves.models()
    shelves.learned_defenses()
    shelves.importer()
    shelves.cache_usage()


if __name__ == "__main__":
    router.run()
