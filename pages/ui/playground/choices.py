"""The controls that choose a scene, which the Playground and Inside pages share."""

from copy import replace

import streamlit as st

from core.compute.device import device_name
from core.hosting import limits as hosting
from core.pipeline.metrics import MATCH_TOLERANCE
from core.pipeline.scene import Scene

from ..computation import computed
from ..control_updates import apply_change, read_specs_in_link
from ..controls import (
    LINKED,
    Callback,
    attack_controls,
    class_control,
    defense_controls,
    model_control,
    seed_control,
    threat_control,
)
from .picker import picture_picker
from .presets import preset_menu, tuned_defense_button


def choose_scene(on_slide: Callback = None) -> Scene:
    read_specs_in_link()
    apply_change()
    with st.sidebar:
        classifier = model_control()
    picture, shape = picture_picker(classifier.classes), classifier.framing.shape
    if picture.restricted_to and picture.task == classifier.name:
        classifier = classifier.restricted(picture.restricted_to)
        st.caption(
            f"As in its run, the classifier chooses among {len(picture.restricted_to)} classes."
        )
    with st.sidebar:
        attack, threat = attack_controls(classifier), threat_control()
        chain = defense_controls(shape, on_slide)
        tuned_defense_button(classifier, chain)
        preset_menu(classifier)
        with st.expander(f"Measured on {device_name()}", type="compact"):
            tolerance = st.slider(
                "Matching tolerance (δ), in levels",
                *(1, 32, round(MATCH_TOLERANCE * 255)),
                help="Two patches match if no pixel differs by more than this, out of 255.",
                key="tolerance",
                **LINKED,
            )
            seed = seed_control()
    draw = st.session_state.get("draw", 0)
    scene = Scene(computed, classifier, picture, attack, chain, threat, tolerance / 255, seed, draw)
    check_allowed(scene)
    with st.container(horizontal=True, vertical_alignment="center"):
        return scene if scene.is_labelled else replace(scene, chosen_label=_true_class(scene))


def check_allowed(scene: Scene) -> Scene:
    for settings in (scene.attack, *scene.chain) if hosting.limits() else ():
        settings.check_stops(scene.classifier.framing.shape)
    return scene


def _true_class(scene: Scene) -> int | None:
    classifier, prediction = scene.classifier, scene.clean.view.prediction
    st.caption(
        "This image has no label, so the clean prediction counts as true. Correct it here:",
        width="content",
    )
    return class_control(
        "True class",
        classifier.classes,
        index=prediction,
        label_visibility="collapsed",
        width=280,
        key=f"label-{scene.picture.key}-{classifier.classes.task or classifier.name}",
        persist_state="session",
    )
