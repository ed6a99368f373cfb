"""D3's atoms: what they look like, where they come from, and how far apart they are."""

import math

import streamlit as st

from core.compute.progress import Progress
from core.defenses.d3 import D3
from core.inside.patches import ANGLE_ATOMS, mosaic, nearest_angles, sampled_patches
from core.pipeline.scene import Scene

from .. import palette
from ..charts import figure, line, mark_x, show_chart
from ..computation import computed
from ..playground.panels import captioned
from .classifier import spotlight
from .overlay import over_image
from .pursuit import d3_stage


def atoms(scene: Scene) -> None:
    channels = scene.setup.shape[0]
    levels = computed(
        ("mosaics", scene.first_stage_key),
        lambda progress: [
            (len(level), mosaic(level, channels))
            for level in d3_stage(scene, progress).dictionaries
        ],
    )
    st.markdown(
        "Each level has its own dictionary. The first holds pieces of clean photos. Each later one "
        "holds what the earlier levels left over, so its atoms are finer. Contrast is stretched."
    )
    for start in range(0, len(levels), 4):
        for column, index in zip(st.columns(4), range(start, len(levels)), strict=False):
            count, image = levels[index]
            with column:
                captioned(image, f"Level {index + 1}", f"{min(64, count)} of {count:,} atoms")


def origin(scene: Scene) -> None:
    samples = computed(
        ("sampled", scene.first_stage_key),
        lambda progress: sampled_patches(d3_stage(scene, progress), scene.setup, progress),
    )
    how = (
        "more often where the classifier looks"
        if getattr(scene.case.defense[0], "saliency", False)
        else "evenly, since saliency is switched off"
    )
    st.markdown(
        f"Atoms are cut from training images, never from yours. Candidates are drawn {how}, and "
        "one is kept only if it is unlike every atom so far. Of the first candidates for level 1, "
        "**dots** were turned down and **squares** were kept."
    )
    for index, (column, sample) in enumerate(zip(st.columns(4), samples, strict=False)):
        refused, kept = sample.centres[~sample.kept], sample.centres[sample.kept]
        traces = [
            line(
                name,
                at[:, 1].tolist(),
                at[:, 0].tolist(),
                colour,
                symbol=symbol,
                mode="markers",
                hoverinfo="name",
            )
            for name, at, colour, symbol in (
                ("Turned down", refused, "#fff", "circle"),
                ("Kept", kept, palette.MATCHING, "square"),
            )
        ]
        for trace, size in zip(traces, (4, 8), strict=True):
            trace["marker"] |= {"size": size, "line": {"color": "#000", "width": 1}}
        with column:
            lit = spotlight(sample.image, sample.saliency)
            captioned(lit, f"Training image {index + 1}", "Bright where salient")
            title = f"{len(kept)} of {len(sample.centres)} kept"
            show_chart(over_image(title, sample.image, traces, height=290), f"sampled{index}")


def diversity(scene: Scene) -> None:
    settings = scene.case.defense[0]
    assert isinstance(settings, D3)
    values = sorted({0.0, settings.diversity})

    def angles(progress: Progress) -> list[list[float]]:
        return [nearest_angles(settings, scene.setup, each, progress).tolist() for each in values]

    found = computed(("angles", scene.first_stage_key), angles)
    least = math.degrees(math.asin(settings.diversity))
    st.markdown(
        f"Atom diversity (ε) of {settings.diversity:g} keeps any two atoms at least "
        f"**{least:.0f}°** apart. When atoms are close, a small change tips a patch from one to "
        "another; when they are far apart, it takes a larger one. Move the slider in the sidebar "
        "to see the gap change."
    )
    traces = [
        {
            "type": "histogram",
            "name": f"Atom diversity (ε) {value:g}: {len(degrees)} atoms",
            "x": degrees,
            "xbins": {"start": 0, "end": 91, "size": 2},
            "opacity": 0.8,
            "marker": {
                "color": palette.MATCHING if value else palette.NEUTRAL,
                "pattern": {"shape": "" if value else "/"},
            },
        }
        for value, degrees in zip(values, found, strict=True)
    ]
    chart = figure(
        "The angle from each atom to its nearest neighbour",
        traces,
        "Degrees",
        "Atoms",
        subtitle=(
            f"The first {ANGLE_ATOMS} atoms of level 1, or as many as its first candidates give"
        ),
        share=False,
        height=380,
        range=[0, 91],
    )
    chart["layout"]["barmode"] = "overlay"
    show_chart(mark_x(chart, least), "angles")
