"""Moving many controls at once, as a preset or a saved run does."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st
from streamlit.errors import StreamlitAPIException

from core import InputError
from core.attacks import ATTACKS, parse_attack
from core.attacks.base import AttackSettings
from core.attacks.threats import THREAT_TITLES, check_threat
from core.data.classes import Classes
from core.defenses import known_defenses, parse_defense
from core.defenses.base import DefenseSettings
from core.defenses.none import NoDefense
from core.evaluation.plan import Plan
from core.pipeline.case import Case
from core.settings.parameters import Settings

from .controls import BUDGET_NAMES, linked_model
from .widget_state import resend

_ROUND_TRIP_SECONDS = 1

type Change = dict[str, tuple[object, str]]
"""For each control's key, its value and how the URL spells it."""


def request_change(change: Change) -> None:
    """Move these controls on the next run of the playground."""
    st.session_state["_changes"] = [change, change]


def apply_change() -> None:
    """Call before any control is drawn.

    A control that is new on a run takes its value from the URL as the run found it, and does not
    write to it. So the change goes into both, and the run starts again.
    """
    if may_have_crossed():
        _send_again(st.session_state["_sent"][1])
    pending = st.session_state.get("_changes")
    if pending:
        _send_again(set(pending[0]))
    for key, (value, text) in (pending.pop() if pending else {}).items():
        st.session_state[key] = value
        with contextlib.suppress(StreamlitAPIException):  # A control on screen writes its own.
            st.query_params[key] = text
    if pending:
        st.rerun()


def may_have_crossed() -> bool:
    """Whether the browser may have spoken before it heard of the last change."""
    sent = st.session_state.get("_sent")
    return sent is not None and time.monotonic() - sent[0] < _ROUND_TRIP_SECONDS


def _send_again(keys: set[str]) -> None:
    """Otherwise the browser would show its values, and the server compute with others."""
    keys = keys | set(st.query_params)
    st.session_state["_sent"] = (time.monotonic(), keys)
    resend(keys)


def _values(prefix: str, settings: Settings, keys: Sequence[str]) -> Change:
    change: Change = {}
    for key in keys:
        value = "auto" if getattr(settings, key) is None else getattr(settings, key)
        change[f"{prefix}{key}"] = (value, settings.parameters()[key].format(value))
    return change


def attack_change(settings: AttackSettings, classes: Classes | None = None) -> Change:
    change: Change = {"attack": (settings.name, settings.title)}
    declared = settings.parameters()
    if declared:
        kind = settings.budget[0] if settings.budget else "minimal"
        change[f"{settings.name}.budget"] = (kind, BUDGET_NAMES[kind])
        change |= _values("", settings, [kind] if settings.budget else [])
    if "target" in declared:
        target = vars(settings)["target"]
        change["target"] = (target, classes.title(target) if classes and target is not None else "")
    further = [key for key in declared if declared[key].advanced and key != "target"]
    return change | _values(f"{settings.name}.", settings, further)


def defense_change(chain: Sequence[DefenseSettings]) -> Change:
    change: Change = {}
    for position, settings in enumerate([*chain, NoDefense()]):
        key = f"then{position}" if position else "defense"
        change[key] = (settings.name, settings.title)
        prefix = f"{key}.{settings.name}." if position else f"{settings.name}."
        change |= _values(prefix, settings, list(settings.parameters()))
    return change


def threat_change(threat: str) -> Change:
    return {"threat": (threat, THREAT_TITLES[threat])}


def case_change(case: Case, classes: Classes) -> Change:
    return (
        attack_change(case.attack, classes)
        | defense_change(case.defense)
        | threat_change(case.threat)
    )


def option_change(**options: Any) -> Change:
    """The change of a plan's options. One that is at its default stays out of the link."""
    change: Change = {}
    for key, value in options.items():
        declared = Plan.parameters()[key]
        if (
            value != declared.default
            or key == "model"
            or key in st.session_state
            or key in st.query_params
        ):
            shown = (
                round(255.0 * value, 6) if key == "tolerance" else "" if value is None else value
            )
            change[key] = (shown, declared.format(shown))
    return change


def read_specs_in_link() -> None:
    """Let a typed link use specs, as in `?attack=fgsm:linf=8/255&defense=tucker&threat=white`."""
    if st.session_state.get("_link_read"):
        return
    model = linked_model(quietly=True)
    st.session_state["_link_read"], shape = True, model.framing.shape
    readers: dict[str, Callable[[str], Change]] = {
        "attack": lambda text: attack_change(parse_attack(text, shape), model.classes),
        "defense": lambda text: defense_change(parse_defense(text.replace(" ", "+"), shape)),
        "threat": lambda text: threat_change(check_threat(text)),
    }
    titles = [each.title for each in (*ATTACKS.values(), *known_defenses().values())]
    change: Change = {}
    for key, read in readers.items():
        if key in st.query_params and st.query_params[key] not in titles:
            with contextlib.suppress(
                InputError, IndexError
            ):  # The control falls back to its default.
                change |= read(st.query_params[key])
    # A value that the link gives on its own wins over a spec's default.
    change = {
        key: value for key, value in change.items() if key in readers or key not in st.query_params
    }
    if change:
        request_change(change)
