"""What all Plotly charts share. Figures are plain dicts, which cost far less to build."""

from collections.abc import Sequence
from html import escape
from typing import Any

import streamlit as st

Figure = dict[str, Any]
Trace = dict[str, Any]


def line(
    name: str,
    x: Sequence[Any],
    y: Sequence[float],
    colour: str,
    dash: str = "solid",
    symbol: str = "circle",
) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": escape(name, quote=False),
        "x": list(x),
        "y": list(y),
        "line": {"color": colour, "dash": dash},
        "marker": {"symbol": symbol, "size": 7},
    }


def figure(
    title: str,
    traces: Sequence[Trace],
    x_title: str,
    y_title: str,
    *,
    share: bool = True,
    height: int = 300,
) -> Figure:
    """With `share`, the vertical axis runs from 0 to 100%."""
    y_axis = {"tickformat": ".0%", "range": [-0.03, 1.03]} if share else {"rangemode": "tozero"}
    layout = {
        "title": {
            "text": escape(title, quote=False),
            "font": {"size": 15},
            "y": 0.98,
            "yanchor": "top",
        },
        "xaxis": {"title": {"text": escape(x_title, quote=False)}},
        "yaxis": {"title": {"text": escape(y_title, quote=False)}, **y_axis},
        "legend": {"orientation": "h", "y": 0, "yref": "container", "yanchor": "bottom"},
        "margin": {"l": 10, "r": 10, "t": 36, "b": 10},
        "height": height,
    }
    return {"data": list(traces), "layout": layout}


def mark_x(chart: Figure, x: float) -> Figure:
    """Add a vertical line at the current setting."""
    rule = {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1}
    chart["layout"]["shapes"] = [rule | {"line": {"color": "#8a9199", "width": 1, "dash": "dot"}}]
    return chart


def show_chart(chart: Figure, key: str, **options: Any) -> Any:
    title = chart["layout"]["title"]["text"]
    export = {"format": "png", "scale": 3, "filename": key}
    config = {"displaylogo": False, "toImageButtonOptions": export}
    return st.plotly_chart(chart, key=key, config=config, alt=title, **options)
