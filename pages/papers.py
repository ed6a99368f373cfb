"""The papers' tables, with our figures beside the published ones."""

from copy import replace
from typing import Any

import streamlit as st

from core.cli.command_line import program_name, repeat_command
from core.compute.progress import Progress
from core.papers.measured import Measurement, measurements, recorded, recorded_sets
from core.papers.published import Table, tables
from core.papers.reproduce import reproduce
from core.storage.runs import Run
from pages.ui import router
from pages.ui.controls import LINKED, option_control
from pages.ui.data_controls import USUAL_LIMIT, source_control
from pages.ui.jobs import show_jobs, start_job
from pages.ui.paper_table import comparison, provenance
from pages.ui.runs import summary_of
from pages.ui.text import errors_shown, markdown, plain, show_html
from pages.ui.visitor import host, run_store

_JOB = "papers"


def render() -> None:
    table = table_chooser()
    if not host().limits:
        with st.sidebar:
            rerun_form(table)
        show_jobs(_JOB)
    program = "defenselab" if host().limits else program_name()
    shipped = [
        replace(each, command=each.command.replace("defenselab", program, 1))
        for each in recorded()
        if each.table == table.id
    ]
    runs = [run for run in run_store().all() if run.details["options"].get("table") == table.id]
    own = own_measurements(runs)
    as_ratio = "accuracy" in {cells[0].measure for cells in table.rows.values()} and st.toggle(
        "Show the defense ratio: each figure over its row’s clean accuracy",
        help="Our images are not the paper’s, so ratios compare better than accuracies do.",
        key="ratio",
        **LINKED,
    )
    show_html(comparison(table, shipped, own, as_ratio))
    st.caption(plain(table.terms))
    differences, origins = st.columns(2, gap="large")
    with differences:
        st.subheader("How the set-up differs", anchor=False)
        st.markdown(markdown(t"{[t'- {each}\n' for each in table.differences]}"))
        st.caption(plain(f"Published figures: {table.citation} {table.title}."))
    with origins:
        provenance("Recorded figures", shipped, recorded_sets())
        provenance("Your figures", own, {})


def table_chooser() -> Table:
    key = st.selectbox(
        "Table",
        list(tables()),
        index=1,
        format_func=lambda key: f"{tables()[key].paper}, {tables()[key].title}",
        key="table",
        **LINKED,
    )
    return tables()[key]


def own_measurements(runs: list[Run]) -> list[Measurement]:
    """The newest for each cell, with a command that finds the images on this machine."""
    found = [
        replace(each, command=repeat_command(run))
        for run in reversed(runs)
        for each in measurements(run, summary_of(run))
    ]
    return list({each.place: each for each in found}.values())


def rerun_form(table: Table) -> None:
    st.markdown("**Measure it on your images**")
    row = st.selectbox("Row", table.runnable_rows, key=f"row.{table.id}")
    first = table.rows[row][0]
    columns = st.multiselect("Columns", table.columns, placeholder="All", key=f"columns.{table.id}")
    standard = {"mnist": "MNIST", "cifar10": "CIFAR-10"}.get(first.task, "Imagenette")
    download: dict[str, str | None] = {f"Download {standard}": None}
    data = source_control("Images to test on", "paper_data", download, "They need labels.")
    limit, training = option_control("limit", USUAL_LIMIT), None
    if first.finetune or first.task != "photos":
        help = "For training or fine-tuning the classifier, which is done once and takes minutes."
        training = source_control("Images to train on", "paper_train", download, help)
    model = None
    if first.task == "photos":
        help = "Another timm model in place of the paper’s, or one that you have fine-tuned."
        model = st.text_input("Classifier", placeholder=first.model, help=help).strip() or None
    if st.button("Measure this row", type="primary", width="stretch"):
        with errors_shown(st):
            sources = data.resolve(), training.resolve() if training else None
            options: dict[str, Any] = {"columns": columns, "limit": limit}
            options["model"] = model and host().allowed_model(model)

            def work(progress: Progress) -> str:
                reproduce(table.id, *sources, rows=[row], **options, progress=progress)
                return "Your figures are in the table, and the run is on the Tradeoffs page."

            start_job(_JOB, (table.id, row), f"{table.title}: {row}", work)


if __name__ == "__main__":
    router.run()
