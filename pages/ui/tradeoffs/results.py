"""What a sweep or a search has found so far."""

from collections.abc import Callable, Sequence
from copy import replace

import pandas as pd
import streamlit as st

from core.data.pixels import PHOTO, Shape
from core.evaluation.formatting import readable, white_box_gap
from core.evaluation.plan import Plan
from core.storage.runs import Run
from core.studies.axes import along, swept_axes
from core.studies.search_findings import search_findings, white_box_plan
from core.studies.study import Study

from ..charts import Figure, show_figure
from ..runs import run_title, start_run, summary_of
from ..text import plain
from ..visitor import host
from . import figures, scatter
from .examples import examples


def sweep_results(run: Run, overlaid: Sequence[Run]) -> None:
    tables = [table for table in map(summary_of, (run, *overlaid)) if not table.empty]
    if not tables:
        st.caption("The curves appear here as soon as the first images are done.")
        return
    table, shape = pd.concat(tables, ignore_index=True), tuple(run.details.get("shape", PHOTO))
    if not figures.can_plot(table):
        st.info("This run used a defense of your own. Start with its --plugin to see the charts.")
        _table(table)
        return
    with st.container():
        if white_box_gap(table):
            _white_box_offer(
                run, replace(Plan(**run.plan), threats=(*run.plan["threats"], "white"))
            )
    tabs = st.tabs(
        ["Curves", "Pareto front", "Proxy metrics", "Table"],
        key="view",
        on_change="rerun",
        bind="query-params",
    )
    views: tuple[Callable[[], None], ...] = (
        lambda: _curves(table, shape),
        lambda: _pareto(run, table, overlaid),
        lambda: _proxies(run, table),
        lambda: _table(table),
    )
    for tab, view in zip(tabs, views, strict=True):
        if tab.open:
            with tab:
                view()


def _offer(text: str, action: str, name: str, study: Study) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.caption(text)
        if st.button(action):
            start_run(name, study)
            st.rerun()


def _white_box_offer(run: Run, plan: Plan) -> None:
    text = (
        "**Not yet measured: an attacker who knows the defense.** Against one, these figures "
        "can fall to zero."
    )
    _offer(text, "Measure the white box", f"{run.name}, with white box", Study("sweep", plan))


def _grid(charts: dict[str, Figure]) -> None:
    keys = list(charts)
    for start in range(0, len(keys), 2):
        for column, key in zip(st.columns(2), keys[start : start + 2], strict=False):
            with column:
                show_figure(charts[key], key)


def _curves(table: pd.DataFrame, shape: Shape) -> None:
    axes = swept_axes(table, shape)
    if not axes:
        st.caption("No parameter has been swept yet, so here is the table.")
        _table(table)
        return
    titles = st.pills(
        "Show",
        list(figures.METRICS),
        selection_mode="multi",
        default=["Accuracy", "Matching rate", "Reconstruction error"],
        label_visibility="collapsed",
        key="show",
        bind="query-params",
    )
    on_curves = {spec for axis in axes for spec in along(table, [axis], shape)["defense"]}
    with st.container():
        if others := [
            spec for spec in table["defense"].unique() if spec not in {"none", *on_curves}
        ]:
            st.caption(
                plain(f"On no curve, but in the Pareto front and the table: {', '.join(others)}.")
            )
    _grid(figures.curve_charts(table, titles, shape))


def _attacked_cases(run: Run, table: pd.DataFrame) -> pd.DataFrame | None:
    """The cases of one attack and threat, which the visitor picks if there are several."""
    if table["accuracy"].isna().all():
        text = "A quick sweep has only the proxy metrics, and this view needs accuracy."
        _offer(
            text,
            "Measure accuracy too",
            f"{run.name}, with accuracy",
            Study("sweep", replace(Plan(**run.plan), quick=False)),
        )
        return None
    groups = scatter.attacked_cases(table)
    if not groups:
        st.caption("This view needs attacked images, and there are none yet.")
        return None
    chosen = (
        st.selectbox("Under", list(groups), key="under") if len(groups) > 1 else next(iter(groups))
    )
    return groups[chosen]


def _pareto(run: Run, table: pd.DataFrame, overlaid: Sequence[Run]) -> None:
    cases = _attacked_cases(run, table)
    if cases is None:
        return

    def on_click() -> None:
        for point in st.session_state["pareto"].selection.points[-1:]:
            if "customdata" in point:
                st.session_state["point"] = cases["name"][point["customdata"][0]]

    chart, details = st.columns(2, gap="medium")
    with chart:
        show_figure(scatter.pareto(cases), "pareto", on_select=on_click, selection_mode="points")
    with details:
        name = st.selectbox(
            "Setting", cases["name"], None, placeholder="Click a point, or choose here", key="point"
        )
        for _, case in cases[cases["name"] == name][:1].iterrows():
            st.markdown(plain(case["description"]))
            examples(
                next(each for each in (run, *overlaid) if run_title(each) == case["run"]), case
            )


def _proxies(run: Run, table: pd.DataFrame) -> None:
    cases = _attacked_cases(run, table)
    if cases is None or (cases["defense_settings"] == "none").all():
        return
    st.caption(
        "The proxies need no classifier. A correlation near 1 means that they rank these settings "
        "as accuracy does. D3 is matched on its patches, and other defenses on 16×16 tiles of "
        "their output."
    )
    _grid(scatter.proxy_fits(cases))


def _table(table: pd.DataFrame) -> None:
    text = readable(table)
    if table["run"].nunique() > 1:
        text.insert(0, "run", table["run"])
    st.dataframe(text, hide_index=True, height=min(600, 38 + 35 * len(text)))
    st.caption(plain(figures.sample_note(table)))


def search_results(run: Run) -> None:
    result, options, plan = run.details.get("result"), run.details["options"], Plan(**run.plan)
    if not result:
        table = summary_of(run)
        if not table.empty:
            st.caption("Settings tried so far. Poor ones are dropped after a few images.")
            _table(table[table["attack"] != "none"])
        return
    headline, *rest = search_findings(result, options["give_up"])
    st.subheader(plain(headline), anchor=False)
    for sentence in rest[:-1] if result["too_few"] else rest:
        st.markdown(plain(sentence))
    if result["too_few"]:
        st.warning(plain(rest[-1]))
    if result["too_few"] and not host().limits:
        larger, more_time = (
            replace(plan, data="imagenette", limit=400),
            {"seconds": max(600, options["seconds"])},
        )
        text = (
            "Imagenette has 3,925 labelled test photos, in a 330 MB download. The search "
            "takes 10 minutes or more."
        )
        _offer(
            text,
            "Search on Imagenette",
            "Imagenette: best setting",
            Study("search", larger, options | more_time),
        )
    if plan.threats != ("white",) and result["winner"] != "none":
        _white_box_offer(run, white_box_plan(plan, result))
    trials = (
        pd.DataFrame(result["trials"])
        .drop(columns="confidence")
        .sort_values(["images", "attacked"], ascending=False)
    )
    with st.expander("Every setting tried, on the search's own images", type="compact"):
        st.caption(
            "These figures chose the winner, so they flatter it. The loss is in clean "
            "accuracy, against no defense. A setting with no images ran out of time."
        )
        shares = {
            name: st.column_config.NumberColumn(format="percent")
            for name in ("clean", "attacked", "loss")
        }
        st.dataframe(trials, hide_index=True, column_config=shares)
