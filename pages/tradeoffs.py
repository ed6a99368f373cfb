"""Curves over a whole set of images, and the best setting for it."""

import streamlit as st

from pages.ui import router
from pages.ui.runs import is_first_visit, run_actions, run_chooser, run_title, watch
from pages.ui.tradeoffs.forms import sidebar
from pages.ui.tradeoffs.results import search_results, sweep_results
from pages.ui.visitor import run_store


def render() -> None:
    is_first = is_first_visit("tradeoffs") and all(run.kind == "audit" for run in run_store().all())
    with st.sidebar:
        sidebar(start_anyway=is_first)
    runs = [run for run in run_store().all() if run.kind != "audit"]
    if not runs:
        st.markdown("There are no saved runs. Set up a sweep in the sidebar, and run it.")
        return

    with st.container(horizontal=True, vertical_alignment="center"):
        run = run_chooser("run", runs)
        others = {
            each.id: each for each in runs if each.kind == run.kind == "sweep" and each is not run
        }
        overlaid = st.multiselect(
            "Overlay",
            list(others),
            format_func=lambda number: run_title(others[number]),
            placeholder="Overlay other sweeps",
            label_visibility="collapsed",
            disabled=not others,
            key="overlay",
            bind="query-params",
        )
        run_actions(run)

    if run.kind == "search":
        watch(run, search_results)
    else:
        watch(run, lambda current: sweep_results(current, [others[number] for number in overlaid]))


if __name__ == "__main__":
    router.run()
