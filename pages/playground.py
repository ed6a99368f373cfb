"""Attack one image, defend it, and move the sliders."""

import math
from pathlib import PurePath

import streamlit as st

from core.device import device_name
from core.evaluation.metrics import MATCH_TOLERANCE
from core.evaluation.trial import Trial
from core.models.classifier import Classifier
from pages.ui import palette, router
from pages.ui.changes import apply_change, read_specs_in_link
from pages.ui.controls import (
    attack_controls,
    class_control,
    defense_controls,
    model_control,
    seed_control,
    threat_control,
)
from pages.ui.playground.closeups import closeups
from pages.ui.playground.image_curves import attack_progress, image_curves
from pages.ui.playground.panels import image_panel
from pages.ui.playground.picker import Picture, picture_picker
from pages.ui.playground.presets import preset_menu, tuned_defense_button
from pages.ui.playground.scene import Scene, Shown, clean_stage
from pages.ui.playground.verdict import verdict
from pages.ui.text import banner


def render() -> None:
    read_specs_in_link()
    apply_change()
    with st.sidebar:
        classifier = model_control()
    picture = picture_picker(classifier.classes)
    if picture.among and picture.task == classifier.name:
        classifier = classifier.restricted(picture.among)
        st.caption(f"As in its run, the classifier chooses among {len(picture.among)} classes.")
    scene = choose_scene(classifier, picture)
    attacked, attack = scene.attack_stage()
    trial = scene.defense_stage(attacked)

    outcome(scene, attacked, trial)
    pictures(scene, attacked, trial, PurePath(picture.name).stem)
    measurements(scene, trial)
    with st.container():
        if scene.is_adaptive and scene.threat == "white" and len(attack.confidence) > 1:
            attack_progress(attack.confidence)
    closeups(scene.clean.view.image, attacked.view.image, trial, scene.tolerance)
    image_curves(scene, attacked)


def choose_scene(classifier: Classifier, picture: Picture) -> Scene:
    with st.sidebar:
        attack = attack_controls(classifier)
        threat = threat_control()
        chain = defense_controls(classifier.framing.shape)
        tuned_defense_button(classifier, chain)
        preset_menu(classifier)
        with st.expander(f"Measured on {device_name()}", type="compact"):
            tolerance = st.slider(
                "Matching tolerance (δ), in levels",
                *(1, 32, round(MATCH_TOLERANCE * 255)),
                help="Two patches match if no pixel differs by more than this, out of 255.",
                key="tolerance",
                bind="query-params",
            )
            seed = seed_control()
    clean = clean_stage(classifier, picture)
    label = true_class(classifier, picture, clean)
    draw = st.session_state.get("draw", 0)
    return Scene(
        classifier,
        clean,
        label,
        attack,
        threat,
        chain,
        tolerance / 255,
        draw,
        seed,
        picture.train_data,
    )


def true_class(classifier: Classifier, picture: Picture, clean: Shown) -> int:
    """The picture's label; without one, the clean prediction, which the visitor can correct."""
    with st.container(horizontal=True, vertical_alignment="center"):
        own = (classifier.classes.task, classifier.unrestricted.name)
        if picture.label is not None and picture.task in own:
            return picture.label
        st.caption(
            "This image has no label, so the clean prediction counts as true. Correct it here:",
            width="content",
        )
        chosen = class_control(
            "True class",
            classifier.classes,
            index=clean.view.prediction,
            label_visibility="collapsed",
            width=280,
            key=f"label-{picture.key}-{classifier.classes.task or classifier.name}",
            persist_state="session",
        )
    return clean.view.prediction if chosen is None else chosen


def outcome(scene: Scene, attacked: Shown, trial: Trial) -> None:
    result = verdict(scene, attacked, trial)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        banner(
            result.headline,
            result.sentence,
            palette.ATTACKED if result.attacker_won else palette.NEUTRAL,
        )
        if scene.is_random:
            st.button(
                "Draw again", on_click=st.session_state.update, kwargs={"draw": scene.draw + 1}
            )
        if scene.threat == "white":
            st.button(
                "Hide the defense again",
                on_click=st.session_state.update,
                kwargs={"threat": st.session_state.get("threat_before", "grey")},
            )
        elif scene.attack.uses_victim and scene.defense_spec != "none":
            st.button(
                "Let the attacker adapt",
                type="primary",
                help="Not yet measured here: an attacker who knows the defense (white box).",
                on_click=st.session_state.update,
                kwargs={"threat": "white", "threat_before": scene.threat},
            )


def pictures(scene: Scene, attacked: Shown, trial: Trial, name: str) -> None:
    panels = (
        ("Clean", scene.clean.view, palette.CLEAN, "clean"),
        ("Attacked", attacked.view, palette.ATTACKED, "attacked"),
        ("Clean, defended", trial.defended_clean, palette.CLEAN, "defended-clean"),
        ("Attacked, defended", trial.defended_attacked, palette.ATTACKED, "defended-attacked"),
    )
    for column, (title, view, colour, suffix) in zip(st.columns(4), panels, strict=True):
        with column:
            image_panel(
                title, view, scene.classifier.classes, scene.label, colour, f"{name}-{suffix}.png"
            )


def measurements(scene: Scene, trial: Trial) -> None:
    what = "patches" if trial.has_patches else "16×16 tiles of the output"
    figures = {
        "Matching rate": (
            f"{trial.matching_rate:.0%}",
            f"The share of {what} that the attack leaves alike.",
        ),
        "Reconstruction error": (
            f"{trial.reconstruction_error:.1%}",
            "How much of the clean image the defense changes.",
        ),
        "PSNR": (
            "∞" if math.isinf(trial.psnr) else f"{trial.psnr:.1f} dB",
            "Clean against defended clean; higher is closer.",
        ),
        "SSIM": (
            f"{trial.ssim:.2f}",
            "Structural similarity of clean and defended clean; 1 is identical.",
        ),
    }
    for column, (title, (value, explanation)) in zip(st.columns(4), figures.items(), strict=True):
        column.metric(title, value, help=explanation)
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
