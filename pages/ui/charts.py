"""What all charts share. They are plain Plotly dicts, which are cheap to build."""

import functools
import re
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import streamlit as st

from . import palette
from .print_figure import print_figure

type Figure = dict[str, Any]
type Trace = dict[str, Any]


def as_text(text: str) -> str:
    """Plotly reads a little HTML, and TeX between dollar signs."""
    return escape(text, quote=False).replace("$", "&#36;")


def line(
    name: str,
    x: Iterable[Any],
    y: Iterable[float],
    colour: str,
    dash: str = "solid",
    symbol: str = "circle",
    **more: Any,
) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": as_text(name),
        "x": list(x),
        "y": list(y),
        "line": {"color": colour, "dash": dash},
        "marker": {"symbol": symbol, "size": 8, "color": colour},
        "cliponaxis": False,
        **more,
    }


def error_bars(value: Any, low: Any, high: Any, colour: str) -> dict[str, Any]:
    above, below = (list(each.fillna(0).clip(lower=0)) for each in (high - value, value - low))
    return {"array": above, "arrayminus": below, "color": colour, "thickness": 0.7, "width": 2}


def figure(
    title: str,
    traces: Sequence[Trace],
    x_title: str,
    y_title: str,
    *,
    subtitle: str = "",
    share: bool = True,
    y_format: str = "",
    height: int = 300,
    **x_axis: Any,
) -> Figure:
    """A chart that grows with its legend. With `share`, the vertical axis runs from 0 to 100%."""
    y_axis = (
        {"tickformat": ".0%", "range": [-0.03, 1.03]}
        if share
        else {"rangemode": "tozero", "tickformat": ".0%" if y_format.endswith("%") else ""}
    )
    entries = sum(bool(each.get("name")) and each.get("showlegend", True) for each in traces)
    heading = {
        "text": as_text(title),
        "font": {"size": 15},
        "y": 1,
        "yanchor": "top",
        "pad": {"t": 10},
    }
    layout = {
        "title": heading
        | {"subtitle": {"text": as_text(subtitle).replace("\n", "<br>"), "font": {"size": 12}}},
        "xaxis": {"title": {"text": as_text(x_title)}, "automargin": True, **x_axis},
        "yaxis": {"title": {"text": as_text(y_title)}, "automargin": True, **y_axis},
        "showlegend": entries > 0,
        "legend": {
            "orientation": "h",
            "y": 0,
            "yref": "container",
            "yanchor": "bottom",
            "maxheight": 0.65,
            "itemwidth": 50,
        },
        "margin": {
            "l": 10,
            "r": 10,
            "t": 68 + 16 * subtitle.count("\n") if subtitle else 40,
            "b": 10,
        },
        "height": height + (22 * min(entries, 20) if subtitle else 0),
    }
    return {"data": list(traces), "layout": layout}


def mark_x(chart: Figure, x: float) -> Figure:
    """Add a vertical line at the current setting."""
    rule = {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
    chart["layout"]["shapes"] = [
        rule | {"line": {"color": palette.NEUTRAL, "width": 1, "dash": "dot"}}
    ]
    return chart


def show_chart(chart: Figure, key: str, **options: Any) -> Any:
    title = chart["layout"]["title"]["text"]
    return st.plotly_chart(chart, key=key, config={"displayModeBar": False}, alt=title, **options)


def show_figure(chart: Figure, key: str, **options: Any) -> Any:
    """A chart that can be downloaded for a paper."""
    event = show_chart(chart, key, **options)
    name = re.sub(r"\W+", "-", key.lower()).strip("-")
    with st.container(horizontal=True, horizontal_alignment="right"):
        for suffix, mime in (("svg", "image/svg+xml"), ("png", "image/png")):
            st.download_button(
                suffix.upper(),
                functools.partial(print_figure, chart, suffix),
                f"{name}.{suffix}",
                mime,
                key=f"{key}-{suffix}",
                on_click="ignore",
                type="tertiary",
                icon=":material/download:",
            )
    return event
