"""CP and Tucker: the image built up from its components."""

import streamlit as st

from core.data.pixels import round_to_8_bits
from core.defenses.low_rank import LowRank
from core.inside.components import Components, components, shares_kept
from core.inside.differences import amplification, amplified
from core.pipeline.scene import Scene

from .. import palette
from ..charts import figure, line, mark_x, show_chart
from ..computation import computed
from ..controls import LINKED
from ..playground.image_curves import spread_stops
from ..playground.panels import captioned
from ..text import judged, mark


def _settings(scene: Scene) -> LowRank:
    settings = scene.case.defense[0]
    assert isinstance(settings, LowRank)
    return settings


def _chosen(scene: Scene, label: str) -> tuple[Components, int]:
    parts = computed(
        ("components", scene.untouched.key, _settings(scene)),
        lambda _: components(_settings(scene), scene.batch().clean.pixels[0]),
    )
    if len(parts) == 1:
        return parts, 1
    return parts, st.slider(label, 1, len(parts), min(3, len(parts)), key="component", **LINKED)


def build_up(scene: Scene) -> None:
    st.markdown(
        "The image is a sum of simple patterns, each a column times a row. A few give its layout, "
        "and later ones add detail."
    )
    parts, count = _chosen(scene, "Components added so far")
    so_far, clean = round_to_8_bits(parts.first(count)), scene.view("clean").image
    prediction = computed(
        ("built up", scene.untouched.key, _settings(scene), count),
        lambda _: int(scene.classifier.probabilities(so_far[None]).argmax()),
    )
    answer, is_right = scene.classifier.classes.name(prediction), prediction == scene.label
    newest, missing = parts.first(count) - parts.first(count - 1), clean - so_far
    gain = amplification(newest)
    pictures = (
        (amplified(newest, gain), f"Component {count}", f"Amplified {gain}× around grey"),
        (so_far, f"The first {count}", f"Taken for {answer}: {mark(is_right)} {judged(is_right)}"),
        (
            amplified(missing, 1),
            "Still missing",
            f"{missing.norm() / clean.norm().clamp_min(1e-9):.0%} of the image",
        ),
        (clean, "The image", ""),
    )
    for column, picture in zip(st.columns(4), pictures, strict=True):
        with column:
            captioned(*picture)


def factors(scene: Scene) -> None:
    st.markdown(
        "These are the columns and rows that the patterns are made from, strongest first. Strong "
        "ones are smooth, and weak ones wiggle."
    )
    parts, number = _chosen(scene, "Component")
    sides = {"Vertical": (parts.vertical, "Row"), "Horizontal": (parts.horizontal, "Column")}
    for column, (name, (factor, unit)) in zip(st.columns(2), sides.items(), strict=True):
        scaled, axis = (
            factor / factor.abs().amax(0).clamp_min(1e-12),
            f"{unit} of the image (pixels)",
        )
        cells = {
            "type": "heatmap",
            "z": scaled.T.round(decimals=2).numpy(),
            "y0": 1,
            "zmin": -1,
            "zmax": 1,
        }
        cells |= {"colorscale": "Greys", "colorbar": {"thickness": 10, "title": {"text": "Weight"}}}
        every = figure(f"{name} factors", [cells], axis, "Component", share=False, height=270)
        every["layout"]["yaxis"] |= {"autorange": "reversed", "rangemode": "normal"}
        curve = line(
            "", range(len(factor)), scaled[:, number - 1].tolist(), palette.CLEAN, mode="lines"
        )
        with column:
            show_chart(
                figure(f"{name} factor {number}", [curve], axis, "Weight", share=False, height=220),
                f"{name} factor",
            )
            show_chart(every, f"{name} factors")


def ranks(scene: Scene) -> None:
    settings, (clean, attacked) = _settings(scene), scene.clean_and_attacked()
    declared = settings.parameters(scene.setup.shape)["rank"]
    values = [int(each) for each in sorted({*spread_stops(declared.stops), settings.rank})]
    of_image, of_noise = computed(
        ("kept", scene.key),
        lambda progress: shares_kept(settings, clean, attacked, values, progress),
    )
    here = values.index(settings.rank)
    traces = [line("Of the image (its variance)", values, of_image, palette.CLEAN)]
    sentence = f"At rank {settings.rank}, **{of_image[here]:.0%}** of the image is kept"
    if not scene.is_unchanged:
        traces.append(
            line("Of the perturbation", values, of_noise, palette.ATTACKED, symbol="diamond")
        )
        sentence += f", and **{of_noise[here]:.0%}** of the attack"
        if of_image[here] - of_noise[here] > 0.1:
            sentence += ". The defense lives in that gap"
    st.markdown(f"{sentence}.")
    chart = figure("What each rank keeps", traces, declared.title, "Share kept", height=400)
    show_chart(mark_x(chart, settings.rank), "kept")
