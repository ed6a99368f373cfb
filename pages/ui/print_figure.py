"""A chart as a file for a paper: black on white whatever the theme, with no browser needed."""

import io
from html import unescape
from typing import Any

lazy from matplotlib.figure import Figure

_MARKERS = {
    **{"circle": "o", "square": "s", "diamond": "D", "triangle-up": "^", "triangle-down": "v"},
    **{"cross": "P", "x": "X", "star": "*", "pentagon": "p", "hexagon": "h"},
}
_DASHES: dict[str, Any] = {
    **{"solid": "-", "dash": "--", "dot": ":", "dashdot": "-."},
    **{"longdash": (0, (8, 3)), "longdashdot": (0, (8, 3, 1, 3))},
}


def _text(plotly_text: str) -> str:
    return unescape(plotly_text.replace("<br>", "\n")).replace("$", r"\$")


def print_figure(chart: dict[str, Any], suffix: str) -> bytes:
    """Draw one of this package's Plotly dicts with Matplotlib, as `svg` or `png`."""

    layout = chart["layout"]
    page = Figure((6, 3.6))
    axes = page.subplots()
    for trace in chart["data"]:
        {"scatter": _scatter, "heatmap": _heat_map, "bar": _bars}[trace["type"]](axes, trace)
    for name in ("x", "y"):
        _axis(axes, name, layout[f"{name}axis"])
    subtitle = _text(layout["title"]["subtitle"]["text"])
    axes.set_title(
        _text(layout["title"]["text"]), loc="left", fontsize=11, pad=16 + 10 * subtitle.count("\n")
    )
    axes.text(0, 1.02, subtitle, transform=axes.transAxes, fontsize=8, color="0.3")
    axes.spines[["top", "right"]].set_visible(False)
    if layout["showlegend"]:
        axes.legend(
            loc="upper left", bbox_to_anchor=(0, -0.18), frameon=False, fontsize=8, handlelength=5
        )
    file = io.BytesIO()
    page.savefig(file, format=suffix, dpi=300, bbox_inches="tight")
    return file.getvalue()


def _errors(trace: dict[str, Any], name: str) -> list[list[float]] | None:
    bars = trace.get(f"error_{name}")
    return [bars["arrayminus"], bars["array"]] if bars else None


def _scatter(axes: Any, trace: dict[str, Any]) -> None:
    axes.errorbar(
        trace["x"],
        trace["y"],
        yerr=_errors(trace, "y"),
        xerr=_errors(trace, "x"),
        label=f" {_text(trace['name'])}"
        if trace["name"] and trace.get("showlegend", True)
        else None,
        color=trace["line"]["color"],
        linestyle=_DASHES[trace["line"]["dash"]] if "lines" in trace["mode"] else "",
        marker=_MARKERS[trace["marker"]["symbol"]] if "markers" in trace["mode"] else "",
        markersize=5,
        elinewidth=0.5,
    )


def _bars(axes: Any, trace: dict[str, Any]) -> None:
    names = [_text(name) for name in trace["x"]]
    axes.bar(names, trace["y"], yerr=_errors(trace, "y"), color=trace["marker"]["color"])


def _heat_map(axes: Any, trace: dict[str, Any]) -> None:
    cells = axes.imshow(
        trace["z"],
        origin="lower",
        aspect="auto",
        cmap="cividis",
        vmin=trace["zmin"],
        vmax=trace["zmax"],
    )
    axes.figure.colorbar(cells, format=f"{{x:{trace['colorbar']['tickformat']}}}")
    axes.set_xticks(range(len(trace["x"])), trace["x"])
    axes.set_yticks(range(len(trace["y"])), trace["y"])
    for row, texts in enumerate(trace["text"]):
        for column, text in enumerate(texts):
            colour = "white" if cells.norm(trace["z"][row][column]) < 0.5 else "black"
            axes.text(
                column,
                row,
                _text(text),
                ha="center",
                va="center",
                color=colour,
                fontsize=7,
            )


def _axis(axes: Any, name: str, settings: dict[str, Any]) -> None:
    axis = getattr(axes, f"{name}axis")
    axis.set_label_text(_text(settings["title"]["text"]))
    if settings.get("type") == "log":
        axes.set(**{f"{name}scale": "log"})
        axis.minorticks_off()
    if "tickvals" in settings:
        axis.set_ticks(settings["tickvals"], settings["ticktext"])
    if "range" in settings:
        axes.set(**{f"{name}lim": settings["range"]})
    if settings.get("rangemode") == "tozero":
        axes.set_ylim(bottom=0)
    if settings.get("tickformat") == ".0%":
        axis.set_major_formatter("{x:.0%}")
