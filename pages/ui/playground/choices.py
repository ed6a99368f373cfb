"""The controls that choose a scene, which the Playground and Inside pages share."""

from copy import replace

import streamlit as st

from core.compute.device import device_name
from core.pipeline.case import Case
from core.pipeline.scene import Scene
from core.settings.options import SetupOptions

from ..computation import computed, page_setup
from ..control_updates import apply_change, read_specs_in_link
from ..controls import (
    Callback,
    attack_controls,
    class_control,
    defense_controls,
    load_model,
    model_control,
    option_control,
    threat_control,
)
from ..visitor import host
from .picker import picture_picker
from .presets import preset_menu, tuned_defense_button


def choose_scene(on_slide: Callback = None) -> Scene:
    read_specs_in_link()
    apply_change()
    with st.sidebar:
        classifier = model_control()
    picture, shape = picture_picker(classifier.classes), classifier.framing.shape
    with st.sidebar:
        attack, threat = attack_controls(classifier), threat_control()
        case = Case(attack, defense_controls(shape, on_slide), threat)
        tuned_defense_button(classifier, case.defense)
        preset_menu(classifier)
        with st.expander(f"Measured on {device_name()}", type="compact"):
            options = {key: option_control(key) for key in _relevant_options(case)}
    if options.get("surrogate"):
        options["surrogate"] = load_model(options["surrogate"])
    host().check_case(case, shape)
    scene = Scene(computed, page_setup(classifier, picture, **options), case, picture)
    with st.container(horizontal=True, vertical_alignment="center"):
        if count := len(scene.classifier.restricted_to):
            st.caption(f"The classifier chooses among {count} classes.", width="content")
        return scene if scene.is_labelled else replace(scene, chosen_label=_true_class(scene))


def _relevant_options(case: Case) -> list[str]:
    """Those of a Setup's options that can change this case's outcome."""
    is_open = not host().limits
    matters = {
        "first_draw": case.is_random,
        "eot": case.is_random and case.threat == "white",
        "surrogate": is_open and case.is_black_box,
        "train_data": is_open and any(each.learns for each in (case.attack, *case.defense)),
        "restricted_to": st.session_state.get(
            "restricted_to", st.query_params.get("restricted_to")
        ),
        **dict.fromkeys(("model", "draws", "quick"), False),
    }
    return [key for key in SetupOptions.parameters() if matters.get(key, True)]


def _true_class(scene: Scene) -> int | None:
    classifier, prediction = scene.classifier, scene.untouched.label
    st.caption(
        "This image has no label, so the clean prediction counts as true. Correct it here:",
        width="content",
    )
    chosen = class_control(
        "True class",
        classifier.classes,
        index=prediction,
        label_visibility="collapsed",
        width=280,
        key=f"label-{scene.picture.key}-{classifier.classes.task or classifier.name}",
        persist_state="session",
    )
    return None if chosen == prediction else chosen
