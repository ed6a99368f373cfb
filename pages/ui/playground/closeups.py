"""A closer look at one outcome: the noise, its spectra, single pixels and the matching patches."""

import streamlit as st
import torch
from PIL import ImageColor
from torch import Tensor

from core.data.pixels import l2_norms
from core.inside.differences import (
    SPECTRUM_RANGE_DB,
    amplification,
    amplified,
    spectra,
    with_unmatched_marked,
)
from core.pipeline.metrics import TILE
from core.pipeline.outcome import VIEW_TITLES
from core.pipeline.scene import Scene

from .. import palette
from .panels import captioned

_NAMES = ("Noise added, v", "Noise that survived, T(x+v) − T(x)", "Detail removed, x − T(x)")


def closeups(scene: Scene) -> None:
    noise, spectrum, zoom = st.tabs(
        ["Noise", "Spectra", "Pixel zoom"], key="closeup", on_change="rerun", bind="query-params"
    )
    if noise.open:
        with noise:
            for column, (name, note, image) in zip(
                st.columns(4), noise_pictures(scene), strict=True
            ):
                with column:
                    captioned(image, name, note)
    if spectrum.open:
        with spectrum:
            _spectra(_differences(scene))
    if zoom.open:
        with zoom:
            _zoom(tuple(scene.view(name).image for name in VIEW_TITLES))


def _differences(scene: Scene) -> tuple[Tensor, ...]:
    clean, attacked, before, after = (scene.view(name).image for name in VIEW_TITLES)
    return attacked - clean, after - before, clean - before


def noise_pictures(scene: Scene) -> list[tuple[str, str, Tensor]]:
    """The name, a note and the picture of each difference, and of the matching patches."""
    differences, pictures = _differences(scene), []
    # The added and the surviving noise share a gain, so that they can be compared by eye.
    gains = [amplification(*differences[:2])] * 2 + [amplification(differences[2])]
    for name, difference, gain in zip(_NAMES, differences, gains, strict=True):
        linf, l2 = float(difference.abs().max()) * 255, float(l2_norms(difference[None]))
        note = f"Amplified {gain}× around grey. L∞ {linf:.0f}/255, L2 {l2:.2f}"
        pictures.append((name, note, amplified(difference, gain)))
    colour = torch.tensor(ImageColor.getrgb(palette.ATTACKED)) / 255
    tile, what = (None, "patches") if scene.pictures.has_patches else (TILE, f"{TILE}×{TILE} tiles")
    matching = (
        f"Matching {what}: {scene.figures.matching_rate:.0%}",
        f"Hatched where the attack changes one by over {scene.setup.tolerance * 255:.0f}/255 in "
        "any pixel.",
        with_unmatched_marked(scene.view("clean").image, scene.pictures.matches, colour, tile),
    )
    return [*pictures, matching]


def _spectra(differences: tuple[Tensor, ...]) -> None:
    *columns, last = st.columns(4)
    for column, name, spectrum in zip(columns, _NAMES, spectra(differences), strict=True):
        with column:
            captioned(spectrum, name, alt=f"Spectrum: {name}")
    last.caption(
        "Coarse patterns lie at the centre and fine ones at the edge. Brighter is stronger, on one "
        f"scale of {SPECTRUM_RANGE_DB} dB for all three."
    )


def _zoom(images: tuple[Tensor, ...]) -> None:
    _, height, width = images[0].shape
    across, down, size = st.columns(3)
    x = across.slider("From the left (%)", 0, 100, 50, key="zoom.x", bind="query-params")
    y = down.slider("From the top (%)", 0, 100, 50, key="zoom.y", bind="query-params")
    side = size.select_slider(
        "Pixels shown", (8, 16, 32, 64), 32, key="zoom.size", bind="query-params"
    )
    top, left = max(0, height - side) * y // 100, max(0, width - side) * x // 100
    for column, title, image in zip(st.columns(4), VIEW_TITLES.values(), images, strict=True):
        with column:
            captioned(image[:, top : top + side, left : left + side], title, alt=f"Zoom: {title}")
