"""A closer look at one trial: the noise, its spectra, single pixels and the matching patches."""

import streamlit as st
import torch
from PIL import ImageColor
from torch import Tensor

from core.evaluation.differences import (
    SPECTRUM_RANGE_DB,
    amplification,
    amplified,
    spectra,
    with_unmatched_marked,
)
from core.evaluation.metrics import TILE
from core.evaluation.trial import Trial
from core.pixels import l2_norms

from .. import palette
from .panels import show_image

_NAMES = ("Noise added, v", "Noise that survived, T(x+v) − T(x)", "Detail removed, x − T(x)")


def closeups(clean: Tensor, attacked: Tensor, trial: Trial, tolerance: float) -> None:
    images = (clean, attacked, trial.defended_clean.image, trial.defended_attacked.image)
    differences = (attacked - clean, images[3] - images[2], clean - images[2])
    noise, spectrum, zoom = st.tabs(
        ["Noise", "Spectra", "Pixel zoom"], key="closeup", on_change="rerun", bind="query-params"
    )
    if noise.open:
        with noise:
            _noise(clean, differences, trial, tolerance)
    if spectrum.open:
        with spectrum:
            _spectra(differences)
    if zoom.open:
        with zoom:
            _zoom(images)


def _noise(clean: Tensor, differences: tuple[Tensor, ...], trial: Trial, tolerance: float) -> None:
    *columns, last = st.columns(4)
    # The added and the surviving noise share a gain, so that they can be compared by eye.
    gains = [amplification(*differences[:2])] * 2 + [amplification(differences[2])]
    for column, name, difference, gain in zip(columns, _NAMES, differences, gains, strict=True):
        size = (
            f"L∞ {float(difference.abs().max()) * 255:.0f}/255, L2 "
            f"{float(l2_norms(difference[None])):.2f}"
        )
        with column:
            show_image(amplified(difference, gain), name)
            st.caption(f"**{name}**  \nAmplified {gain}× around grey. {size}")
    with last:
        colour = torch.tensor(ImageColor.getrgb(palette.ATTACKED)) / 255
        tile = None if trial.has_patches else TILE
        show_image(
            with_unmatched_marked(clean, trial.matches, colour, tile), "Map of matching patches"
        )
        what = "patches" if trial.has_patches else f"{TILE}×{TILE} tiles of the output"
        st.caption(
            f"**Matching {what}: {trial.matching_rate:.0%}**  \n"
            f"Hatched where the attack changes one by over {tolerance * 255:.0f}/255 in any pixel."
        )


def _spectra(differences: tuple[Tensor, ...]) -> None:
    *columns, last = st.columns(4)
    for column, name, spectrum in zip(columns, _NAMES, spectra(differences), strict=True):
        with column:
            show_image(spectrum, f"Spectrum: {name}")
            st.caption(f"**{name}**")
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
    titles = ("Clean", "Attacked", "Clean, defended", "Attacked, defended")
    for column, title, image in zip(st.columns(4), titles, images, strict=True):
        with column:
            show_image(image[:, top : top + side, left : left + side], f"Zoom: {title}")
            st.caption(f"**{title}**")
