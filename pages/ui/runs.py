"""Saved runs on a page: choosing one, watching it, and managing it."""

import functools
import threading
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass, field
from datetime import datetime

import pandas as pd
import streamlit as st

from core.cli.command_line import repeat_command
from core.compute.progress import Progress
from core.evaluation.plan import Plan
from core.evaluation.rows import as_csv, as_frame
from core.evaluation.summary import Summary, label_warning
from core.storage.digest import digest
from core.storage.lru import LRUCache
from core.storage.runs import Run, RunStore
from core.studies.saved_runs import (
    delete_run,
    execute_in_background,
    open_run,
    run_job,
    saved_frames,
)
from core.studies.study import Study

from .computation import computed
from .jobs import job_progress
from .report import report_button
from .run_report import run_report
from .text import errors_shown, plain
from .visitor import host, run_store

_PAGE_OF_KIND = {"sweep": "run", "search": "run", "audit": "audit"}


def start_run(name: str, study: Study) -> None:
    """Start the run, or go on with one on the same inputs, and have its page show it."""
    store = run_store()
    study = replace(study, plan=host().allowed_plan(store, study.plan))
    opener = functools.partial(host().evaluation, study.plan)

    def start(progress: Progress) -> Run:
        run = open_run(store, name, study, opener, progress)
        execute_in_background(store, run, opener)
        return run

    run = computed(("start", store.path, name, repr(study)), start, remember=False)
    st.session_state[f"chosen.{_PAGE_OF_KIND[study.kind]}"] = run.id


def run_title(run: Run) -> str:
    return f"{run.name} · {run.id}"


def run_chooser(key: str, runs: Sequence[Run]) -> Run:
    """The run that was just started, else the one in the URL, else the newest."""
    by_id, linked = {run.id: run for run in runs}, st.query_params.get(key, "")
    if f"chosen.{key}" not in st.session_state and linked:
        if linked in map(str, by_id):
            st.session_state[f"chosen.{key}"] = int(linked)
        else:
            st.toast("The run in that link is not saved here. This is the newest one.")
    current = by_id.get(st.session_state.get(f"chosen.{key}", 0), runs[0])
    titles = {run_title(run): run.id for run in runs}
    # The browser keeps a box's old text, so a new name or choice needs a new box.
    box = f"box.{digest(titles, current.id)}"
    st.selectbox(
        "Saved run",
        list(titles),
        runs.index(current),
        label_visibility="collapsed",
        key=box,
        on_change=lambda: st.session_state.update({f"chosen.{key}": titles[st.session_state[box]]}),
    )
    st.session_state[f"chosen.{key}"] = current.id
    if linked != str(current.id):
        st.query_params[key] = str(current.id)
    return current


def run_actions(run: Run) -> None:
    store, server = run_store(), host()
    with st.popover("Export", icon=":material/download:"):
        report_button(lambda: run_report(store, run, server), run.kind)
        st.download_button(
            "Rows as CSV",
            lambda: "".join(
                as_csv(rows, not page) for page, rows in enumerate(saved_frames(store, run))
            ),
            "rows.csv",
            "text/csv",
            on_click="ignore",
        )
        st.caption("The command that repeats this run:")
        st.code(repeat_command(run, portable=bool(server.limits)), "bash", wrap_lines=True)
        versions = ", ".join(" ".join(pair) for pair in run.details["versions"].items())
        created = datetime.fromisoformat(run.created).astimezone().strftime("%Y-%m-%d %H:%M")
        data = run.details.get("data_digest", "known when the run ends")
        st.caption(plain(f"Started {created} with {versions}. Data digest: {data}."))
    with st.popover("Manage", icon=":material/edit:"):
        key = f"name.{run.id}"
        st.text_input(
            "Name",
            run.name,
            max_chars=120,
            key=key,
            on_change=lambda: store.update(run.id, name=st.session_state[key].strip() or None),
        )
        sure = st.checkbox("Delete this run and its rows for good", key=f"sure.{run.id}")
        if st.button("Delete", disabled=not sure, icon=":material/delete:"):
            delete_run(store, run)
            st.rerun()


def watch(run: Run, draw: Callable[[Run], None]) -> None:
    """Draw the run's state and its results, and keep both current while it is being worked on."""
    store = run_store()
    was_active = run_job(store, run) is not None

    def refreshed(seconds: int, show: Callable[[Run], None]) -> None:
        @st.fragment(run_every=seconds if was_active else None)
        def part() -> None:
            if was_active and not run_job(store, run):
                st.rerun()
            with errors_shown(st):
                show(store.get(run.id))

        part()

    refreshed(1, lambda current: _state(store, current))
    # Charts take processor time from the run itself, so they follow at a slower pace.
    refreshed(6, draw)


def is_first_visit(page: str) -> bool:
    """True once for a visitor, so that a run they delete does not start itself again."""
    is_first = f"visited.{page}" not in st.session_state
    st.session_state[f"visited.{page}"] = True
    return is_first


def _state(store: RunStore, run: Run) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if job := run_job(store, run):
            job_progress(job)
        elif run.status != "done":
            if run.status == "failed":
                st.error(plain(run.details["error"]), icon=":material/error:")
            else:
                st.info("This run stopped before its end. What it measured is kept.")
            if st.button("Resume"):
                host().check_turn(store)
                opener = functools.partial(host().evaluation, Plan(**run.plan))
                execute_in_background(store, run, opener)
                st.rerun()
    for note in run.details.get("notes", ()):
        st.info(plain(note))
    if warning := label_warning(summary_of(run)):
        st.warning(warning)
    if left_out := run.details.get("left_out"):
        with st.expander(f"Images left out of the count: {len(left_out)}", type="compact"):
            st.dataframe({"Why": list(left_out.values())})


@dataclass
class _Followed:
    summary: Summary = field(default_factory=Summary)
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    mark: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_followed = LRUCache[_Followed](limit=30)


def summary_of(run: Run) -> pd.DataFrame:
    """The run's summary so far, with a column `run`. Only new rows are read."""
    store = run_store()
    followed = _followed.get((store.path, run.id, run.created), _Followed)
    with followed.lock:
        for mark, rows in store.pages(run.id, followed.mark):
            followed.table, followed.mark = followed.summary.add(as_frame(rows)).table(), mark
        return followed.table.assign(run=run_title(run))
