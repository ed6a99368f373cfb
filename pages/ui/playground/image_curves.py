"""Curves for the one image in the playground."""

from collections.abc import Sequence
from copy import replace

import streamlit as st

from core.defenses.base import DefenseSettings
from core.pipeline.scene import Scene
from core.settings.parameters import Parameter

from .. import palette
from ..charts import Figure, figure, line, mark_x, show_chart
from ..computation import prefetch

_POINTS = 10


def image_curves(scene: Scene) -> list[Figure]:
    first = scene.case.defense[0]
    if not first.main_parameter:
        return []
    declared = first.parameters(scene.setup.shape)[first.main_parameter]
    current = getattr(first, first.main_parameter)
    charts = st.container()
    values = _values(first, declared, current)
    if scene.case.is_adaptive:
        st.caption(
            "The attack was made for the current setting, so it is weaker at the other points."
        )
    same_attack = scene.varied(adapted_to=scene.case.defense)
    points = [same_attack.with_main_parameter(value) for value in values]

    def confidence(view: str) -> list[float]:
        return [float(point.view(view).probabilities[scene.label]) for point in points]

    confidences = [
        line("Clean, defended", values, confidence("defended_clean"), palette.CLEAN),
        line(
            "Attacked, defended",
            values,
            confidence("defended_attacked"),
            palette.ATTACKED,
            symbol="diamond",
        ),
    ]
    matching = line("", values, [point.figures.matching_rate for point in points], palette.MATCHING)
    error = line(
        "", values, [point.figures.reconstruction_error for point in points], palette.ERROR
    )
    figures = {
        "confidence": figure(
            "Confidence in the true class", confidences, declared.title, "Probability"
        ),
        "matching": figure(
            "Matching rate", [matching], declared.title, "Share unmoved by the attack"
        ),
        "error": figure(
            "Reconstruction error",
            [error],
            declared.title,
            "‖x − T(x)‖ / ‖x‖",
            share=False,
            y_format="%",
        ),
    }
    for column, (key, chart) in zip(charts.columns(3), figures.items(), strict=True):
        with column:
            if len(values) < _POINTS and declared.costly:
                chart["layout"]["xaxis"]["tickvals"] = values
            show_chart(mark_x(chart, current), key)
    return list(figures.values())


def prepare_next_stop(scene: Scene) -> None:
    """The curves have computed the stops below this one. The next may need a level learned."""
    first = scene.case.defense[0]
    declared = first.parameters(scene.setup.shape).get(first.main_parameter)
    if declared and declared.costly and len(scene.case.defense) == 1 and not scene.case.is_adaptive:
        above = [stop for stop in declared.stops if stop > getattr(first, first.main_parameter)]
        prefetch([scene.with_main_parameter(stop) for stop in above[:1]])


def _values(first: DefenseSettings, declared: Parameter, current: float) -> list[float]:
    stops = list(declared.stops)
    if declared.costly:
        # Other settings have other dictionaries, whose further levels could take minutes to learn.
        reach, others = (
            st.session_state.setdefault("curve_reach", {}),
            replace(first, **{first.main_parameter: stops[0]}),
        )
        reached = reach[others] = max(current, reach.get(others, 0))
        label = (
            f"Draw the curves up to {declared.symbol} = {stops[-1]} (learns the further "
            "dictionaries)"
        )
        if not st.toggle(label, key="whole_curve", persist_state="session"):
            stops = [stop for stop in stops if stop <= reached]
    return sorted({*spread_stops(stops), current})


def spread_stops(stops: Sequence[float]) -> Sequence[float]:
    """At most ten, with more at the low end, where the curves bend."""
    if len(stops) <= _POINTS:
        return stops
    return [stops[round((len(stops) - 1) * (i / (_POINTS - 1)) ** 2)] for i in range(_POINTS)]


def attack_progress(scene: Scene) -> list[Figure]:
    confidence = scene.pictures.confidence_by_step
    if not (scene.case.is_adaptive and scene.case.threat == "white" and len(confidence) > 1):
        return []
    trace = line("", range(len(confidence)), confidence, palette.ADAPTIVE)
    title = "The true class, as seen through the defense, while the attacker adapts"
    ticks = max(1, len(confidence) // 15)
    chart = figure(title, [trace], "Attack step", "Probability", height=190, dtick=ticks)
    show_chart(chart, "adapting")
    return [chart]
