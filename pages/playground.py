"""Attack one image, defend it, and move the sliders."""

import functools
import math
from pathlib import PurePath

import streamlit as st

from core.pipeline.outcome import VIEW_TITLES
from core.pipeline.scene import Scene
from pages.ui import palette, router
from pages.ui.computation import let_browser_paint
from pages.ui.control_updates import request_change, threat_change
from pages.ui.playground.choices import choose_scene
from pages.ui.playground.closeups import closeups
from pages.ui.playground.early_redraw import begin_page, on_slide, redrawn_early
from pages.ui.playground.image_curves import attack_progress, image_curves, prepare_next_stop
from pages.ui.playground.panels import image_panel
from pages.ui.playground.scene_report import scene_report
from pages.ui.playground.verdict import verdict
from pages.ui.report import report_button
from pages.ui.text import banner
from pages.ui.visitor import host


def render() -> None:
    begin_page()
    scene = choose_scene(on_slide)
    figures = figures_of(scene)
    outcome(scene)
    panels(scene)
    let_browser_paint()
    measurements(scene)
    with st.container():
        charts = attack_progress(scene)
    closeups(scene)
    charts += image_curves(scene)
    portable = bool(host().limits)
    report_button(lambda: scene_report(scene, figures, charts, portable), _name(scene))
    prepare_next_stop(scene)


def _name(scene: Scene) -> str:
    return PurePath(scene.picture.name).stem


def panel(view: str, scene: Scene) -> None:
    image_panel(scene, view, file=f"{_name(scene)}-{view.replace('_', '-')}.png")


def panels(scene: Scene) -> None:
    """Those that a defense's slider can change are redrawn early."""
    for column, view in zip(st.columns(4), VIEW_TITLES, strict=True):
        with column:
            if view == "clean" or (view == "attacked" and not scene.case.is_adaptive):
                panel(view, scene)
            else:
                is_last = view == "defended_attacked"
                redrawn_early(functools.partial(panel, view), scene, is_last)


def verdict_banner(scene: Scene) -> None:
    result = verdict(scene)
    colour = palette.ATTACKED if result.attacker_won else palette.NEUTRAL
    banner(result.headline, result.sentence, colour)


def outcome(scene: Scene) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        redrawn_early(verdict_banner, scene)
        if scene.case.is_random:
            following = {"first_draw": scene.setup.first_draw + 1}
            st.button("Draw again", on_click=st.session_state.update, kwargs=following)
        if scene.case.threat == "white":
            st.button(
                "Hide the defense again",
                on_click=request_change,
                args=(threat_change(st.session_state.get("threat_before", "grey")),),
            )
        elif scene.case.attack.uses_victim and scene.case.is_defended:
            st.session_state["threat_before"] = scene.case.threat
            st.button(
                "Let the attacker adapt",
                type="primary",
                help="Not yet measured here: an attacker who knows the defense (white box).",
                on_click=request_change,
                args=(threat_change("white"),),
            )


def figures_of(scene: Scene) -> dict[str, tuple[str, str]]:
    figures = scene.figures
    what = "patches" if scene.pictures.has_patches else "16×16 tiles of the output"
    return {
        "Matching rate": (
            f"{figures.matching_rate:.0%}",
            f"The share of {what} that the attack leaves alike.",
        ),
        "Reconstruction error": (
            f"{figures.reconstruction_error:.1%}",
            "How much of the clean image the defense changes.",
        ),
        "Fidelity (PSNR)": (
            "∞" if math.isinf(figures.psnr) else f"{figures.psnr:.1f} dB",
            "Clean against defended clean; higher is closer.",
        ),
        "Similarity (SSIM)": (
            f"{figures.ssim:.2f}",
            "Structural similarity of clean and defended clean; 1 is identical.",
        ),
    }


def measurements(scene: Scene) -> None:
    pictures = scene.pictures
    for column, (title, (value, meaning)) in zip(
        st.columns(4), figures_of(scene).items(), strict=True
    ):
        column.metric(title, value, help=meaning)
    with st.container():
        wanted = getattr(scene.case.defense[0], "atoms", 0)
        if min(pictures.level_sizes, default=wanted) < wanted:
            sizes = "; ".join(f"{size:,}" for size in pictures.level_sizes)
            st.caption(
                "The training images hold too few distinct patches to fill every "
                f"dictionary. Atoms reached, by level: {sizes}."
            )
        if pictures.was_learned_from:
            st.warning(
                "The defense or the classifier learned from this very image, which flatters it."
            )


if __name__ == "__main__":
    router.run()
