"""The figures of a sweep, from its summary. Functions here return charts and draw nothing."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from core import InputError
from core.attacks import parse_attack
from core.attacks.threats import THREAT_TITLES
from core.data.pixels import Shape
from core.defenses import parse_defense
from core.evaluation.formatting import attack_title, with_interval
from core.settings.parameters import Parameter
from core.studies.axes import Axis, along, swept_axes

from .. import palette
from ..charts import Figure, Trace, error_bars, figure, line


@dataclass(frozen=True)
class Metric:
    column: str
    unit: str
    pattern: str
    clean: bool  # Whether it is shown for clean images, and for attacked ones.
    attacked: bool
    colour: str | None = None


METRICS = {
    "Accuracy": Metric("accuracy", "Share of images", ".0%", True, True),
    "Matching rate": Metric(
        "matching_rate", "Share of patches unmoved", ".0%", False, True, palette.MATCHING
    ),
    "Reconstruction error": Metric(
        "reconstruction_error", "‖x − T(x)‖ / ‖x‖", ".1%", True, False, palette.ERROR
    ),
    "Defense ratio": Metric("defense_ratio", "Attacked / clean accuracy", ".2f", False, True),
    "Time per image": Metric(
        "seconds", "Seconds in the defense", ".3f", True, False, palette.NEUTRAL
    ),
}


def condition(attack: str, threat: str) -> str:
    """Such as "PGD (L∞ 4/255), grey box"."""
    return (
        "clean"
        if attack == "none"
        else f"{attack_title(parse_attack(attack))}, {THREAT_TITLES[threat].lower()}"
    )


def score_name(table: pd.DataFrame, title: str = "Accuracy") -> str:
    """The title, reworded if what was measured is agreement with the clean prediction."""
    scores = " or ".join(sorted(table["score"].unique()))
    if (title, scores) == ("Accuracy", "agreement"):
        return "Agreement with the clean prediction"
    return title.replace("Accuracy", scores.capitalize()).replace("accuracy", scores)


def sample_note(table: pd.DataFrame) -> str:
    fewest, most = table["images"].min(), table["images"].max()
    count = f"{most}" if fewest == most else f"{fewest}–{most}"
    noun = "image" if most == 1 else "images"
    unlabelled = "; no labels" if (table["score"] == "agreement").any() else ""
    return f"{', '.join(table['model'].unique())} on {count} {noun}, 95% intervals{unlabelled}"


def _shown(table: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """The cases that have this metric. Clean ones are the same under every threat, so keep one."""
    is_clean = table["attack_settings"] == "none"
    clean = table[is_clean].drop_duplicates(["run", "defense_settings"])
    if metric.clean and not metric.attacked:
        # These do not depend on the attack, so a run without clean rows has them too.
        first = table[table["attack_settings"] == table["attack_settings"].iloc[0]]
        clean = first.drop_duplicates(["run", "defense_settings"]).assign(attack_settings="none")
        clean = pd.concat([table[is_clean], clean]).drop_duplicates(["run", "defense_settings"])
    chosen = pd.concat([clean if metric.clean else None, table[~is_clean & metric.attacked]])
    return chosen.dropna(subset=metric.column)


def _series_name(group: pd.DataFrame, several_runs: bool) -> str:
    first = group.iloc[0]
    state = condition(first["attack_settings"], first["threat"])
    if group["attack_settings"].nunique() > 1:
        state = f"{first['attack_family']}, {THREAT_TITLES[first['threat']].lower()}"
    defense = "no defense" if first["defense_family"] == "none" else first["defense_family"]
    return f"{defense} · {state} · {first['run']}" if several_runs else f"{defense} · {state}"


def curves(
    table: pd.DataFrame, axis: Axis, declared: Parameter, title: str, shape: Shape
) -> Figure | None:
    metric = METRICS[title]
    shown = _shown(table, metric)
    points = along(shown, [axis], shape) if len(shown) else shown
    if points.empty:
        return None
    several_runs, column = table["run"].nunique() > 1, metric.column
    groups = points.groupby(["run", "attack_family", "defense_family", "threat"], sort=False)
    colours = {}
    for key, _ in groups:
        colour = palette.condition_colour(str(key[1]), str(key[3]))
        colours[key] = colour if colour == palette.ADAPTIVE else metric.colour or colour
    traces = []
    for key, group in groups:
        colour, defense = colours[key], key[2]
        # Sorted, so that a defense has the same dash in every colour.
        alike = sorted((each for each in colours if colours[each] == colour), key=str)
        dash = palette.DASHES[alike.index(key) % len(palette.DASHES)]
        symbol = palette.defense_symbol(str(defense))
        bars = error_bars(group[column], group[f"{column}_low"], group[f"{column}_high"], colour)
        hover = {"text": with_interval(group, column, metric.pattern), "hovertemplate": "%{text}"}
        name = _series_name(group, several_runs)
        traces.append(
            line(name, group["x"], group[column], colour, dash, symbol, error_y=bars, **hover)
        )
    values = sorted(points["x"].unique())
    if column == "accuracy" and axis.side == "defense":
        traces += _undefended(shown[shown["run"].isin(points["run"])], values, several_runs)
    return figure(
        score_name(table, title),
        traces,
        declared.title,
        score_name(table, metric.unit),
        subtitle=sample_note(points),
        share=metric.pattern == ".0%",
        y_format=metric.pattern,
        **_ticks(values, declared),
    )


def _ticks(values: Sequence[float], declared: Parameter) -> dict[str, Any]:
    texts = [declared.format(declared.kind(value)) for value in values]
    is_wide = values[0] > 0 and values[-1] / values[0] >= 30
    return {"tickvals": list(values), "ticktext": texts, "type": "log" if is_wide else "linear"}


def _undefended(table: pd.DataFrame, values: Sequence[float], several_runs: bool) -> list[Trace]:
    cases = table[table["defense_settings"] == "none"].drop_duplicates(
        ["run", "attack_settings", "accuracy"]
    )
    traces = []
    for (_, case), text in zip(
        cases.iterrows(), with_interval(cases, "accuracy", ".0%"), strict=True
    ):
        name = f"no defense · {condition(case['attack_settings'], case['threat'])}: {text}"
        colour = palette.condition_colour(case["attack_settings"], case["threat"])
        if several_runs:
            name += f" · {case['run']}"
        traces.append(
            line(name, (values[0], values[-1]), [case["accuracy"]] * 2, colour, "dot", mode="lines")
        )
    return traces


def heat_maps(
    table: pd.DataFrame, axes: dict[Axis, Parameter], title: str, shape: Shape
) -> list[Figure]:
    metric, (across, down) = METRICS[title], axes.values()
    shown = _shown(table, metric)
    if shown.empty:
        return []
    charts = []
    grids = along(shown, list(axes), shape)
    # One scale for all, so that maps can be compared side by side.
    top = 1 if metric.pattern == ".0%" else grids[metric.column].max()
    for _, group in grids.groupby(["run", "attack_family", "defense_family", "threat"]):
        texts = [
            text.replace(" ", "<br>")
            for text in with_interval(group, metric.column, metric.pattern)
        ]
        cells = group.assign(text=texts).drop_duplicates(["x", "y"]).pivot(index="y", columns="x")
        values = cells[metric.column]
        trace = {
            "type": "heatmap",
            "x": _ticks(list(values.columns), across)["ticktext"],
            "y": _ticks(list(values.index), down)["ticktext"],
            "z": values.to_numpy().tolist(),
            "text": cells["text"].to_numpy().tolist(),
            "texttemplate": "%{text}",
            "hovertemplate": "%{text}<extra></extra>",
            "colorscale": "Cividis",
            "zmin": 0,
            "zmax": top,
            "colorbar": {"tickformat": metric.pattern, "thickness": 10},
        }
        note = f"{_series_name(group, table['run'].nunique() > 1)}\n{sample_note(group)}"
        chart = figure(
            score_name(table, title),
            [trace],
            across.title,
            "",
            subtitle=note,
            height=360,
            type="category",
        )
        chart["layout"]["yaxis"] = {"title": {"text": down.title}, "type": "category"}
        charts.append(chart)
    return charts


def can_plot(table: pd.DataFrame) -> bool:
    """Not if it names a plug-in that is not loaded, or has changed, since axes come from specs."""
    try:
        for spec in table["defense_settings"].unique():
            parse_defense(spec)
    except InputError:
        return False
    return True


def curve_charts(table: pd.DataFrame, titles: Sequence[str], shape: Shape) -> dict[str, Figure]:
    """For each of these metrics, the heat maps and the curves along every swept axis."""
    axes = swept_axes(table, shape)
    charts: dict[str, Figure] = {}
    for title in [each for each in METRICS if each in titles]:
        for pair in itertools.combinations(axes, 2):
            maps = heat_maps(table, {axis: axes[axis] for axis in pair}, title, shape)
            charts |= {
                f"{title} by {pair[0].key} and {pair[1].key} {n}": each
                for n, each in enumerate(maps, 1)
            }
        for axis, declared in axes.items():
            if chart := curves(table, axis, declared, title, shape):
                charts[f"{title} by {axis.side} {axis.key}"] = chart
    return charts
