"""What a page is working on in the background, with live loss curves."""

from collections import defaultdict
from collections.abc import Hashable

import pandas as pd
import streamlit as st

from core.compute.job import Job, Work
from core.compute.scheduler import scheduler

from . import palette
from .charts import figure, line, show_chart
from .text import markdown, plain

_POINTS = 150
_started = defaultdict[str, dict[Hashable, Job]](dict)  # By page, until they are dismissed.


def start_job(page: str, key: Hashable, title: str, work: Work[str]) -> None:
    _started[page][key] = scheduler.start((page, key), title, work)


def show_jobs(page: str) -> None:
    running = [job for job in _started[page].copy().values() if job.is_active]

    @st.fragment(run_every=2 if running else None)
    def live() -> None:
        if not all(job.is_active for job in running):
            st.rerun()
        for key, job in _started[page].copy().items():
            with st.container(border=True):
                _job(page, key, job)

    live()


def _job(page: str, key: Hashable, job: Job) -> None:
    st.markdown(markdown(t"**{job.title}**"))
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if job.is_active:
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
                start_job(page, key, job.title, job.work)
                st.rerun()
            if st.button("Dismiss", key=f"dismiss{id(job)}"):
                _started[page].pop(key, None)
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


def job_progress(job: Job) -> None:
    left = job.seconds_left
    estimate = "Estimating the time" if left is None else f"About {_duration(left)} left"
    st.progress(float(job.done), plain(f"{estimate}. {job.message}"))
    if st.button("Cancel", key=f"cancel{id(job)}"):
        job.cancel()
        st.rerun()


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
