"""The sidebar of the Tradeoffs page: setting up a sweep or a search."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from core import InputError
from core.attacks import ATTACKS
from core.attacks.threats import THREAT_TITLES
from core.data.pixels import PHOTO, Shape
from core.defenses import known_defenses, leading_defenses
from core.evaluation.plan import Plan
from core.models.classifier import Classifier
from core.settings.parameters import Parameter
from core.studies.axes import Axis, axes_of, expand
from core.studies.search import plan_search
from core.studies.study import Study

from ..controls import (
    LINKED,
    THREAT_HELP,
    attack_controls,
    model_control,
    option_control,
    threat_control,
    usual_values,
)
from ..data_controls import USUAL_LIMIT, data_control, further_controls
from ..runs import start_run
from ..set_preview import set_preview
from ..text import errors_shown

_DEFENSES = ["d3", "cp", "tucker"]
_ATTACKS = ["pgd"]
_PAPER_ATTACKS = ["deepfool:relative=0.06", "fgsm:relative=0.06", "fgsm:minimal=true"]
_AXES = ("sparsity", "rank")


def sidebar(start_anyway: bool) -> None:
    """A first visit sweeps the gallery as the form stands, so that the page is never empty."""
    task = st.segmented_control(
        "Task",
        ["Sweep", "Find the best setting"],
        default="Sweep",
        required=True,
        label_visibility="collapsed",
        width="stretch",
        key="task",
        **LINKED,
    )
    go = st.button(
        "Run the sweep" if task == "Sweep" else "Search", type="primary", width="stretch"
    )
    problems = st.container()
    with errors_shown(problems):
        data, limit, classifier = (
            data_control(),
            option_control("limit", USUAL_LIMIT),
            model_control(),
        )
        values, axes = (
            _sweep_form(classifier) if task == "Sweep" else (_search_form(classifier), None)
        )
        training, options = further_controls()
        set_preview(data, classifier, options["labels_as"], options["ignore_labels"])
        if not (go or (start_anyway and task == "Sweep" and data.source == "gallery")):
            return
        values |= options | {"limit": limit, "model": classifier.name}
        values |= {"data": data.resolve(), "train_data": training.resolve()}
        if axes is None:
            start_run(f"{data.title}: best setting", plan_search(**values))
        else:
            start_run(_name(data.title, axes), Study("sweep", Plan(**values)))


def _name(data: str, axes: Sequence[Axis]) -> str:
    return f"{data}: {', '.join(axis.title for axis in axes) or 'fixed settings'}"


def _spec_control(
    label: str, key: str, options: list[str], default: list[str], example: str
) -> list[str]:
    help = f"Pick several, or type a spec such as `{example}` to set what is not swept."
    return st.multiselect(
        label, options, default, help=help, key=key, accept_new_options=True, **LINKED
    )


def _sweep_form(classifier: Classifier) -> tuple[dict[str, Any], list[Axis]]:
    shape = classifier.framing.shape
    names = [name for name in leading_defenses() if name != "none"]
    names += ["cp+autoencoder", "tucker+autoencoder"]
    defenses = _spec_control("Defenses", "defenses", names, _DEFENSES, "d3:patch=8+jpeg")
    names = [name for name in ATTACKS if name != "none"] + _PAPER_ATTACKS
    attacks = _spec_control("Attacks", "attacks", names, _ATTACKS, "pgd:linf=8/255,steps=20")
    threats = st.multiselect(
        "What the attacker knows",
        list(THREAT_TITLES),
        ["grey"],
        format_func=THREAT_TITLES.__getitem__,
        help=THREAT_HELP,
        key="threats",
        **LINKED,
    )
    available = axes_of("defense", defenses, shape) | axes_of("attack", attacks, shape)
    sweep = _axis_controls(available)
    # Two axes of one side can be crossed only on a spec that has both.
    together = [
        {*axes_of("defense", [d], shape), *axes_of("attack", [a], shape)}
        for d in defenses
        for a in attacks
    ]
    can_cross = (
        len(sweep) == 2
        and len({axis.side for axis in sweep}) == 1
        and any(set(sweep) <= each for each in together)
    )
    crossed = can_cross and st.toggle("Cross the two, for a heat map", key="crossed", **LINKED)
    quick = option_control("quick")
    specs = _specs(attacks, defenses, sweep, crossed, shape)
    return specs | {"threats": threats, "quick": quick}, list(sweep)


def _axis_controls(available: dict[Axis, Parameter]) -> dict[Axis, list[float]]:
    every = axes_of("defense", [f"none+{name}" for name in known_defenses()], PHOTO) | axes_of(
        "attack", list(ATTACKS), PHOTO
    )
    by_title = {axis.title: axis for axis in every}
    offered = {axis.title: axis for axis in available}
    # The options never change, so that a choice outlives a change of defenses.
    titles = st.multiselect(
        "Sweep along",
        list(by_title),
        [axis.title for axis in every if axis.key in _AXES],
        help="Each is swept in turn, with the other settings as above. One of the attack's "
        "and one of the defense's make a heat map.",
        key="along",
        **LINKED,
    )
    sweep = {}
    for title in titles:
        if title not in offered:
            st.caption(f"{title}: none of the chosen attacks and defenses has this.")
            continue
        axis = offered[title]
        declared = available[axis]
        texts = st.multiselect(
            title,
            [declared.format(stop) for stop in declared.stops],
            [declared.format(stop) for stop in usual_values(declared)],
            help=declared.help,
            key=f"values.{axis.key}",
            accept_new_options=True,
            **LINKED,
        )
        values: list[Any] = [declared.parse(text) for text in texts]
        if wrong := [
            text for text, value in zip(texts, values, strict=True) if not declared.accepts(value)
        ]:
            raise InputError(f"{title} must be {declared.allowed}, not '{wrong[0]}'.")
        sweep[axis] = sorted(values)
    return sweep


def _specs(
    attacks: list[str],
    defenses: list[str],
    sweep: dict[Axis, list[float]],
    crossed: bool,
    shape: Shape,
) -> dict[str, Any]:
    return {
        "attacks": ["none", *expand("attack", attacks, sweep, crossed, shape)],
        "defenses": ["none", *expand("defense", defenses, sweep, crossed, shape)],
    }


def _search_form(classifier: Classifier) -> dict[str, Any]:
    points = st.slider("Clean accuracy to give up (points)", 0, 50, 5, key="give_up", **LINKED)
    minutes = st.select_slider(
        "Time budget (minutes)", (1, 2, 5, 10, 30, 60, 240), 2, key="minutes", **LINKED
    )
    attack, threat = attack_controls(classifier), threat_control()
    defenses = {name: kind.title for name, kind in leading_defenses().items() if name != "none"}
    chosen = st.multiselect(
        "Defenses to search",
        list(defenses),
        format_func=defenses.__getitem__,
        placeholder="All",
        key="search_among",
        **LINKED,
    )
    return {
        "attack": attack.short_spec(classifier.framing.shape),
        "threat": threat,
        "defenses": chosen,
        "give_up": points / 100,
        "seconds": 60 * minutes,
    }
