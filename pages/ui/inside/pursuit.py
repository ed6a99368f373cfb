"""One patch's way through matching pursuit, clean beside attacked."""

import streamlit as st
import torch
from torch import Tensor

from core.compute.progress import Progress
from core.defenses.d3.defense import D3Stage
from core.inside.patches import Pursuit, parting_levels, stretched
from core.pipeline.scene import Scene

from .. import palette
from ..charts import line, show_chart
from ..computation import computed
from ..controls import LINKED
from ..playground.panels import captioned
from ..text import banner
from .overlay import over_image

_MOST_MARKERS = 54  # Along each side.


def d3_stage(scene: Scene, progress: Progress) -> D3Stage:
    stage = scene.case.defense[0].build(scene.setup, (), progress)
    assert isinstance(stage, D3Stage)
    return stage


def one_patch(scene: Scene) -> None:
    images = scene.clean_and_attacked()
    clean, attacked = computed(
        ("pursuit", scene.key),
        lambda progress: [Pursuit.of(d3_stage(scene, progress), each) for each in images],
        remember=False,  # They hold the dictionaries, which the memory of results must not.
    )
    agreed, levels = parting_levels(clean, attacked), len(clean.indices)
    where, steps = st.columns([2, 3], gap="medium")
    with where:
        patch = _patch_picker(scene, clean, agreed)
    with steps:
        parts_at = int(agreed[patch]) + 1
        shown = 1
        if levels > 1:
            shown = st.slider("Step through the levels", 1, levels, 1, key="level", **LINKED)
        for name, pursuit in (("Clean", clean), ("Attacked", attacked)):
            _step(name, pursuit, patch, shown)
        if parts_at > levels:
            story = "They never part", "Both choose the same atoms; only the weights differ."
        elif shown < parts_at:
            story = "The same atom so far", f"They part at level {parts_at}."
        else:
            story = f"They part at level {parts_at}", "From there on, the attack picks other atoms."
        banner(*story, palette.ATTACKED if shown >= parts_at else palette.NEUTRAL)
        st.caption(
            "Each level takes the atom that best fits what is left, and subtracts it. The middle "
            f"two pictures have their contrast stretched. {(agreed == levels).float().mean():.0%} "
            "of this image’s patches never part."
        )
        if scene.case.is_random:
            st.caption("The randomised defense chooses at random; these are the best atoms.")


def _patch_picker(scene: Scene, clean: Pursuit, agreed: Tensor) -> int:
    grid, half = clean.grid, (clean.grid.patch - 1) / 2
    rows, columns = len(grid.tops), len(grid.lefts)
    every = -(-max(rows, columns) // _MOST_MARKERS)
    cells = torch.cartesian_prod(torch.arange(0, rows, every), torch.arange(0, columns, every))
    # At first: the patch nearest the centre that starts out alike and parts later.
    distance = (cells - torch.tensor([rows, columns]) / 2).norm(dim=1)
    levels = agreed[cells[:, 0] * columns + cells[:, 1]]
    first = cells[(distance + 1000 * ((levels == 0) | (levels == len(clean.indices)))).argmin()]

    def on_click() -> None:
        for point in st.session_state["patches"].selection.points[-1:]:
            if "customdata" in point:
                st.session_state["patch.row"], st.session_state["patch.column"] = point[
                    "customdata"
                ]

    chart, controls = st.container(), st.columns(2)
    row, column = (
        place.number_input(
            f"Patch {name}", 0, max(1, count - 1), int(start), key=f"patch.{name}", **LINKED
        )
        for place, name, count, start in zip(
            controls, ("row", "column"), (rows, columns), first, strict=True
        )
    )
    row, column = min(row, rows - 1), min(column, columns - 1)
    xs = [grid.lefts[each] + half for each in cells[:, 1].tolist()]
    ys = [grid.tops[each] + half for each in cells[:, 0].tolist()]
    markers = line("", xs, ys, "rgba(0,0,0,0)", mode="markers", customdata=cells.tolist())
    markers["hovertemplate"] = "Row %{customdata[0]}, column %{customdata[1]}<extra></extra>"
    picture = over_image("Click a patch", scene.view("clean").image, [markers], height=400)
    top, left = grid.tops[row] - 0.5, grid.lefts[column] - 0.5
    box = {"type": "rect", "x0": left, "y0": top, "x1": left + grid.patch, "y1": top + grid.patch}
    picture["layout"]["shapes"] = [
        box | {"line": {"color": colour, "width": width}}
        for colour, width in (("#000", 5), ("#fff", 2))
    ]
    with chart:
        show_chart(picture, "patches", on_select=on_click, selection_mode="points")
    return row * columns + column


def _step(name: str, pursuit: Pursuit, patch: int, level: int) -> None:
    whole, channels = pursuit.patches[patch], len(pursuit.stage.mean)
    left_over = whole - pursuit.rebuilt(patch, level - 1)
    fitted = stretched(torch.stack([left_over, pursuit.atom(patch, level - 1)]), channels)
    number, weight = pursuit.indices[level - 1, patch], pursuit.coefficients[level - 1, patch]
    pictures = (
        (f"{name} patch", "", pursuit.picture(whole)),
        ("Left to fit", "", fitted[0]),
        (f"Atom {int(number):,}", f"× {float(weight):.2f}", fitted[1]),
        ("Rebuilt so far", "", pursuit.picture(pursuit.rebuilt(patch, level))),
    )
    for column, (title, note, image) in zip(st.columns(4), pictures, strict=True):
        with column:
            captioned(image, title, note, alt=f"{name}: {title}")
