"""What a page is working on in the background, with live loss curves."""

from collections.abc import Hashable

import pandas as pd
import streamlit as st

from core.studies.jobs import Job, jobs

from . import palette
from .charts import figure, line, show_chart
from .runs import job_progress
from .text import markdown, plain

_POINTS = 150


def _own_jobs(page: str) -> dict[Hashable, Job]:
    return {
        key: job
        for key, job in jobs.all.copy().items()
        if isinstance(key, tuple) and key[0] == page
    }


def activity(page: str) -> None:
    running = {key for key, job in _own_jobs(page).items() if job.active}

    @st.fragment(run_every=2 if running else None)
    def live() -> None:
        if not all(map(jobs.active, running)):
            st.rerun()
        for key, job in _own_jobs(page).items():
            with st.container(border=True):
                _job(key, job)

    live()


def _job(key: Hashable, job: Job) -> None:
    st.markdown(markdown(t"**{job.title}**"))
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if job.active:
            job_progress(job)
        else:
            if job.error:
                st.error(plain(job.error))
            else:
                st.markdown(
                    plain(f"Done. {job.result}" if job.result else "Stopped. Its progress is kept.")
                )
            if not job.result and st.button(
                "Try again" if job.error else "Resume", key=f"resume{id(job)}"
            ):
                jobs.start(key, job.title, job.work)
                st.rerun()
            if st.button("Dismiss", key=f"dismiss{id(job)}"):
                jobs.all.pop(key, None)
                st.rerun()
    if len(job.losses) > 1:
        losses = pd.Series(list(job.losses))
        span = max(1, len(losses) // _POINTS)
        smooth = losses.groupby(losses.index // span * span).mean()
        trace = line("", smooth.index + 1, smooth, palette.NEUTRAL, mode="lines")
        show_chart(
            figure("Training loss", [trace], "Step", "Loss", share=False, height=220),
            f"loss{id(job)}",
        )
