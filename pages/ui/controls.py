"""Widgets made from parameter declarations. Their values live in the URL."""

import functools
from collections.abc import Callable, Iterable
from copy import replace
from typing import Any, cast

import streamlit as st

from core import InputError
from core.attacks import ATTACKS
from core.attacks.base import BUDGET_KEYS, AttackSettings, Budgeted, usual_budgets
from core.attacks.threats import THREAT_TITLES, THREATS
from core.data.classes import Classes
from core.data.pixels import Shape
from core.defenses import MAX_CHAIN, Chain, chain_spec, known_defenses, leading_defenses
from core.defenses.base import DefenseSettings
from core.evaluation.plan import Plan
from core.models.classifier import Classifier
from core.models.loading import if_loaded, shared_classifier
from core.settings.options import MATCH_TOLERANCE
from core.settings.parameters import Parameter, Settings, Value
from core.teaching.glossary import with_definitions

from .computation import computed
from .text import markdown, plain
from .visitor import host

THREAT_HELP = "\n\n".join(f"**{THREAT_TITLES[name]}**: {text}." for name, text in THREATS.items())
BUDGET_NAMES = {"linf": "L∞", "l2": "L2", "relative": "Relative", "minimal": "Minimal"}
LINKED: dict[str, Any] = {"bind": "query-params"}

_TOLERANCE_IN_LEVELS = replace(
    Plan.parameters()["tolerance"],
    default=255 * MATCH_TOLERANCE,
    help="Two patches match if no pixel differs by more than this, out of 255 levels.",
    high=255,
    stops=tuple(range(1, 33)),
)
type Callback = Callable[[], None] | None


def model_control() -> Classifier:
    is_open, offered = not host().limits, host().models()
    help = "Pick one, or type the name of any pretrained timm model. It is downloaded on first use."
    name = st.selectbox(
        "Classifier",
        _with_current("model", offered) if is_open else offered,
        help=with_definitions(help if is_open else "", "Classifier"),
        key="model",
        accept_new_options=is_open,
        on_change=lambda: st.session_state.update(_new_model=True),
        **LINKED,
    )
    classifier = _loaded(name)
    before, shape = st.session_state.get("_shape"), classifier.framing.shape
    st.session_state["_shape"] = shape
    if st.session_state.pop("_new_model", False):
        st.session_state.update(restricted_to="", surrogate="")  # They were for the last one.
        if before and before != shape:
            _suit_controls(before, shape)
    return classifier


def _suit_controls(before: Shape, shape: Shape) -> None:
    """A rank or a budget that was chosen for photos makes no sense for digits."""
    defaults: dict[str, Any] = dict(usual_budgets(shape))
    for kind in (*ATTACKS.values(), *known_defenses().values()):
        for key in kind.suited_to(before) | kind.suited_to(shape):
            declared = kind.parameters(shape)[key]
            defaults[f"{kind.name}.{key}"] = declared.default
            defaults[f"values.{key}"] = [declared.format(each) for each in usual_values(declared)]
    st.session_state.update({k: value for k, value in defaults.items() if k in st.session_state})


def linked_model(quietly: bool = False) -> Classifier:
    """The model that a link names, or that was chosen on another page."""
    return _loaded(st.query_params.get("model") or st.session_state.get("model"), quietly)


def load_model(name: str) -> Classifier:
    name = host().allowed_model(name)
    # Asking the scheduler would tell it that this visitor no longer waits for anything else.
    return if_loaded(name) or computed(
        ("model", name), functools.partial(shared_classifier, name), remember=False
    )


def _loaded(wanted: str | None, quietly: bool = False) -> Classifier:
    offered, name = host().models(), (wanted or "").strip()
    if name in ("", offered[0]) or (host().limits and name not in offered):
        return load_model(offered[0])
    try:
        return load_model(name)
    except InputError as error:
        if not quietly:
            st.error(plain(f"{error} Meanwhile, this is {offered[0]}."), icon=":material/error:")
        return load_model(offered[0])


def _with_current(key: str, options: list[str]) -> list[str]:
    current = st.session_state.get(key)
    return options if current in (None, *options) else [*options, str(current)]


def option_control(key: str, default: int | None = None) -> Any:
    """The control of one of a plan's options, which the link holds under the same name."""
    declared, limits = Plan.parameters()[key], host().limits
    common = {"help": with_definitions(declared.help, declared.title), "key": key, **LINKED}
    if key == "tolerance":
        return cast(float, parameter_control(key, _TOLERANCE_IN_LEVELS)) / 255
    if declared.kind is bool:
        return st.toggle(declared.title, **common)
    if declared.choices:
        return st.selectbox(
            declared.title, declared.choices, None, placeholder="As they stand", **common
        )
    if declared.metavar:
        return typed_path(st.text_input(declared.title, **common)) or None
    allowed = {"seed": limits.seeds - 1, "limit": limits.images} if limits else {}
    most = allowed.get(key, min(int(declared.high), 2**53 - 1))  # The browser counts in floats.
    start: Any = min(default, most) if default else declared.default
    return st.number_input(declared.title, int(declared.low), most, start, **common)


def typed_path(text: str) -> str:
    return text.strip().strip("\"'")  # File managers copy paths in quotes.


def threat_control() -> str:
    threat: str = st.selectbox(
        "What the attacker knows",
        list(THREATS),
        index=1,
        format_func=THREAT_TITLES.__getitem__,
        help=THREAT_HELP,
        key="threat",
        **LINKED,
    )
    return threat


def parameter_control(
    key: str, declared: Parameter, default: Value = None, on_change: Callback = None
) -> Value:
    default = declared.default if default is None else default
    common = {"help": with_definitions(declared.help, declared.title), "key": key, **LINKED}
    common["on_change"] = on_change
    if declared.kind is bool:
        return st.toggle(declared.title, bool(default), **common)
    values: list[Any] = list(declared.choices or _stops(key, declared, default))
    if default is None:
        values.insert(0, "auto")
    if st.session_state.get(key, values[0]) not in values:
        st.session_state[key] = "auto" if default is None else default
    if declared.choices:
        value = st.selectbox(declared.title, values, values.index(default or "auto"), **common)
    elif declared.kind is int and values == list(range(1, len(values) + 1)):
        value = st.slider(declared.title, 1, len(values), int(default or 1), **common)
    else:
        start = "auto" if default is None else default
        value = st.select_slider(declared.title, values, start, declared.format, **common)
    return None if value == "auto" else value


def _stops(key: str, declared: Parameter, default: Value) -> list[float]:
    """The declared stops, and any other valid value that a link or a saved run has set."""
    current = st.session_state.get(key, declared.parse(st.query_params.get(key, "")))
    others = [
        value
        for value in (default, None if host().limits else current)
        if value is not None and declared.accepts(value)
    ]
    return sorted({declared.cast(value) for value in (*declared.stops, *others)})


def usual_values(declared: Parameter) -> list[float]:
    """About five stops that are quick to get."""
    stops = declared.stops
    if len(stops) > 20:
        return sorted(
            {
                stops[max(0, round(share * len(stops)) - 1)]
                for share in (0.045, 0.09, 0.18, 0.27, 0.4)
            }
        )
    return list(stops[:5] if declared.costly or len(stops) <= 6 else stops[:9:2])


def class_control(label: str, classes: Classes, **options: Any) -> int | None:
    chosen: int | None = st.selectbox(
        label, range(len(classes)), format_func=classes.title, **options
    )
    return chosen


def _controls(
    prefix: str, kind: type[Settings], shape: Shape, keys: Iterable[str], on_change: Callback = None
) -> dict[str, Value]:
    declared = kind.parameters(shape)
    return {
        key: parameter_control(f"{prefix}{kind.name}.{key}", declared[key], on_change=on_change)
        for key in keys
    }


def attack_controls(classifier: Classifier) -> AttackSettings:
    shape = classifier.framing.shape
    kind = ATTACKS[_method_control("Attack", "attack", ATTACKS)]
    values = budget_controls(kind, shape) if issubclass(kind, Budgeted) else {}
    further = [key for key, declared in kind.parameters().items() if declared.advanced]
    if values.get("minimal") is False:
        further.remove("norm")
    if further:
        with st.expander("More attack settings", type="compact"):
            values |= _controls("", kind, shape, [key for key in further if key != "target"])
            if "target" in further:
                values["target"] = class_control(
                    "Target class",
                    classifier.classes,
                    index=None,
                    placeholder="Any wrong class",
                    key="target",
                    **LINKED,
                )
    return kind.create(shape, **values)


def budget_controls(kind: type[Budgeted], shape: Shape) -> dict[str, Value]:
    declared = kind.parameters(shape)
    minimal_by_default = kind.create().is_minimal
    keys = list(BUDGET_NAMES if minimal_by_default or "minimal" in declared else BUDGET_KEYS)
    key = st.segmented_control(
        "Kind of budget",
        keys,
        default="minimal" if minimal_by_default else "linf",
        required=True,
        format_func=BUDGET_NAMES.__getitem__,
        label_visibility="collapsed",
        width="stretch",
        key=f"{kind.name}.budget",
        **LINKED,
    )
    values: dict[str, Value] = {"minimal": key == "minimal"} if "minimal" in declared else {}
    if key == "minimal":
        st.caption("The smallest change that still fools the classifier once saved in 8 bits.")
    else:
        values[key] = parameter_control(key, declared[key], usual_budgets(shape)[key])
    return values


def defense_controls(shape: Shape, on_slide: Callback = None) -> Chain:
    defenses = leading_defenses()
    kind = defenses[_method_control("Defense", "defense", defenses)]
    declared = kind.parameters()
    values = _controls("", kind, shape, _main_keys(kind), on_slide)
    more, note = st.expander("More defense settings", type="compact"), st.container()
    with more:
        values |= _controls("", kind, shape, [key for key in declared if declared[key].advanced])
        followers = _follower_controls(shape)
    if followers:
        note.caption(plain(f"Followed by {chain_spec(followers, shape)}"))
    return (kind.create(shape, **values), *followers)


def _main_keys(kind: type[Settings]) -> list[str]:
    return [key for key, declared in kind.parameters().items() if not declared.advanced]


def as_sliders_stand(first: DefenseSettings) -> DefenseSettings:
    """The leading defense, with what its main controls say now, though they are not drawn."""
    return replace(
        first, **{key: st.session_state[f"{first.name}.{key}"] for key in _main_keys(type(first))}
    )


def _follower_controls(shape: Shape) -> list[DefenseSettings]:
    defenses = known_defenses()
    followers = []
    for position in range(1, MAX_CHAIN):
        key = f"then{position}"
        kind = defenses[_method_control("Followed by", key, defenses, default="none")]
        if kind.name == "none":
            break
        followers.append(kind.create(shape, **_controls(f"{key}.", kind, shape, kind.parameters())))
    return followers


def _method_control(label: str, key: str, known: Any, default: str | None = None) -> str:
    names = list(known)
    name: str = st.selectbox(
        label,
        names,
        names.index(default) if default else 0,
        format_func=lambda name: known[name].title,
        help="\n\n".join(markdown(t"**{each.title}**: {each.summary}") for each in known.values()),
        key=key,
        **LINKED,
    )
    return name
