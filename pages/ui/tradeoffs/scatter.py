"""Each setting as one point: the Pareto front, and how well the proxy metrics rank."""

from typing import Any

import pandas as pd

from core.evaluation.formatting import with_interval
from core.evaluation.summary import pareto_front

from .. import palette
from ..charts import Figure, Trace, as_text, error_bars, figure, line
from .figures import condition, sample_note, score_name


def attacked_cases(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The described cases of each attack and threat, by its title."""
    attacked = table[table["attack_settings"] != "none"].dropna(subset="accuracy")
    return {
        f"{condition(str(attack), str(threat))} · {attack}": described(group)
        for (attack, threat), group in attacked.groupby(["attack_settings", "threat"], sort=False)
    }


def _by_method(cases: pd.DataFrame, x: str, y: str, colour: str) -> list[Trace]:
    """Markers with a symbol for each kind of defense. `customdata` is the case's position."""
    methods = (
        cases["defense_settings"]
        .str.replace(r":[^+]*", "", regex=True)
        .replace("none", "no defense")
    )
    traces = []
    for method, group in cases.groupby(methods, sort=False):
        hover = [as_text(text) for text in group["description"]]
        trace = line(
            str(method),
            group[x],
            group[y],
            colour,
            symbol=palette.defense_symbol(group["defense_settings"].iloc[0]),
            mode="markers",
            text=hover,
            hovertemplate="%{text}<extra></extra>",
            customdata=[[position] for position in group.index],
        )
        trace["marker"] |= {"size": 11, "opacity": 0.8}
        traces.append(trace)
    return traces


def described(cases: pd.DataFrame) -> pd.DataFrame:
    """Attacked cases, each with a line of text that has its name and both accuracies."""
    names = cases["defense"] + (" · " + cases["run"] if cases["run"].nunique() > 1 else "")
    clean, attacked = (with_interval(cases, name, ".0%") for name in ("clean_accuracy", "accuracy"))
    return cases.assign(
        name=names, description=names + ": clean " + clean + ", attacked " + attacked
    ).reset_index(drop=True)


def pareto(cases: pd.DataFrame) -> Figure:
    """Cases of one attack and threat, from `described`."""
    attack, threat = cases["attack_settings"].iloc[0], cases["threat"].iloc[0]
    colour = palette.condition_colour(attack, threat)
    front = cases[pareto_front(cases["clean_accuracy"], cases["accuracy"])].sort_values(
        "clean_accuracy"
    )
    bars: dict[str, Any] = {
        f"error_{name}": error_bars(
            front[column], front[f"{column}_low"], front[f"{column}_high"], palette.NEUTRAL
        )
        for name, column in (("x", "clean_accuracy"), ("y", "accuracy"))
    }
    edge = line(
        "Pareto front",
        front["clean_accuracy"],
        front["accuracy"],
        palette.NEUTRAL,
        mode="lines",
        hoverinfo="skip",
        **bars,
    )
    return figure(
        f"Clean against attacked: {condition(attack, threat)}",
        [edge, *_by_method(cases, "clean_accuracy", "accuracy", colour)],
        score_name(cases, "Clean accuracy"),
        score_name(cases, "Attacked accuracy"),
        subtitle=sample_note(cases),
        height=380,
        tickformat=".0%",
        range=[-0.03, 1.03],
    )


def proxy_fits(cases: pd.DataFrame) -> dict[str, Figure]:
    """How well each proxy ranks the defended cases of one attack and threat."""
    cases = cases[cases["defense_settings"] != "none"].assign(
        quality=1 - cases["reconstruction_error"]
    )
    state = condition(cases["attack_settings"].iloc[0], cases["threat"].iloc[0])
    pairs = (
        ("quality", "1 − reconstruction error", "clean_accuracy", "Clean accuracy", palette.ERROR),
        ("matching_rate", "Matching rate", "defense_ratio", "Defense ratio", palette.MATCHING),
    )
    charts = {}
    for x, x_title, y, y_title, colour in pairs:
        usable = cases.dropna(subset=[x, y])
        varies = len(usable) > 2 and usable[x].nunique() > 1 and usable[y].nunique() > 1
        fit = f"{usable[x].rank().corr(usable[y].rank()):.2f}" if varies else "undefined"
        charts[x] = figure(
            f"{x_title} as a predictor: rank correlation {fit}",
            _by_method(usable, x, y, colour),
            x_title,
            score_name(cases, y_title),
            subtitle=(
                f"{len(usable)} settings, {cases['model'].iloc[0]} on "
                f"{cases['images'].max()} images\n"
                f"{'clean' if x == 'quality' else state}"
            ),
            share=y != "defense_ratio",
        )
    return charts
