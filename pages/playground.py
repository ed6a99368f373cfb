"""Attack one image, defend it, and move the sliders."""

import functools
import math
from pathlib import PurePath

import streamlit as st

from core.pipeline.outcome import Trial
from core.pipeline.scene import VIEW_TITLES, Scene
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


def render() -> None:
    begin_page()
    scene = choose_scene(on_slide)
    trial = scene.trial
    outcome(scene)
    panels(scene)
    let_browser_paint()
    measurements(scene)
    with st.container():
        charts = attack_progress(scene)
    closeups(scene)
    charts += image_curves(scene)
    report_button(lambda: scene_report(scene, figures_of(trial), charts), _name(scene))
    prepare_next_stop(scene)


def _name(scene: Scene) -> str:
    return PurePath(scene.picture.name).stem


def panel(view: str, scene: Scene) -> None:
    image_panel(scene, view, file=f"{_name(scene)}-{view.replace('_', '-')}.png")


def panels(scene: Scene) -> None:
    """Those that a defense's slider can change get a head start."""
    for column, view in zip(st.columns(4), VIEW_TITLES, strict=True):
        with column:
            if view == "clean" or (view == "attacked" and not scene.is_adaptive):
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
        if scene.is_random:
            st.button(
                "Draw again", on_click=st.session_state.update, kwargs={"draw": scene.draw + 1}
            )
        if scene.threat == "white":
            st.button(
                "Hide the defense again",
                on_click=request_change,
                args=(threat_change(st.session_state.get("threat_before", "grey")),),
            )
        elif scene.attack.uses_victim and scene.defense_spec != "none":
            st.session_state["threat_before"] = scene.threat
            st.button(
                "Let the attacker adapt",
                type="primary",
                help="Not yet measured here: an attacker who knows the defense (white box).",
                on_click=request_change,
                args=(threat_change("white"),),
            )


def figures_of(trial: Trial) -> dict[str, tuple[str, str]]:
    what = "patches" if trial.has_patches else "16×16 tiles of the output"
    return {
        "Matching rate": (
            f"{trial.matching_rate:.0%}",
            f"The share of {what} that the attack leaves alike.",
        ),
        "Reconstruction error": (
            f"{trial.reconstruction_error:.1%}",
            "How much of the clean image the defense changes.",
        ),
        "Fidelity (PSNR)": (
            "∞" if math.isinf(trial.psnr) else f"{trial.psnr:.1f} dB",
            "Clean against defended clean; higher is closer.",
        ),
        "Similarity (SSIM)": (
            f"{trial.ssim:.2f}",
            "Structural similarity of clean and defended clean; 1 is identical.",
        ),
    }


def measurements(scene: Scene) -> None:
    trial = scene.trial
    for column, (title, (value, meaning)) in zip(
        st.columns(4), figures_of(trial).items(), strict=True
    ):
        column.metric(title, value, help=meaning)
    with st.container():
        wanted = getattr(scene.chain[0], "atoms", 0)
        if min(trial.level_sizes, default=wanted) < wanted:
            sizes = "; ".join(f"{size:,}" for size in trial.level_sizes)
            st.caption(
                "The training images hold too few distinct patches to fill every "
                f"dictionary. Atoms reached, by level: {sizes}."
            )
        if trial.was_learned_from:
            st.warning(
                "The defense or the classifier learned from this very image, which flatters it."
            )


if __name__ == "__main__":
    router.run()
