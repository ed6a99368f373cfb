"""Parameters as the axes of a sweep: expanding specs along them, and finding them again in rows."""

import itertools
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any

lazy import pandas as pd

from ..attacks import parse_attack
from ..attacks.base import BUDGET_KEYS
from ..data.pixels import Shape
from ..defenses import parse_defense
from ..settings.parameters import Parameter, Settings


@dataclass(frozen=True)
class Axis:
    """A numeric parameter of the `attack` or `defense` side. Methods may share one."""

    side: str
    key: str
    title: str


def methods(side: str, spec: str, shape: Shape) -> Sequence[Settings]:
    return [parse_attack(spec, shape)] if side == "attack" else parse_defense(spec, shape)


def _declares(settings: Settings, axis: Axis) -> bool:
    declared = settings.parameters().get(axis.key)
    return declared is not None and declared.title == axis.title


def axes_of(side: str, specs: Sequence[str], shape: Shape) -> dict[Axis, Parameter]:
    found: dict[Axis, Parameter] = {}
    for settings in itertools.chain(*(methods(side, spec, shape) for spec in specs)):
        for key, declared in settings.parameters(shape).items():
            if declared.stops:
                found.setdefault(Axis(side, key, declared.title), declared)
    return found


def value_along(axis: Axis, spec: str, shape: Shape) -> float | None:
    chain = methods(axis.side, spec, shape)
    return next((getattr(each, axis.key) for each in chain if _declares(each, axis)), None)


def moved(spec: str, side: str, values: Mapping[Axis, Any], shape: Shape) -> str:
    """`spec` with each of its side's axes that it has set to the given value."""
    chain = list(methods(side, spec, shape))
    for axis, value in values.items():
        position = next((i for i, each in enumerate(chain) if _declares(each, axis)), None)
        if axis.side == side and position is not None:
            changes = {axis.key: value}
            if side == "attack" and axis.key in BUDGET_KEYS:
                changes = dict.fromkeys(BUDGET_KEYS) | changes
                if getattr(chain[position], "minimal", False):
                    changes |= {"minimal": False, "norm": None}
            chain[position] = replace(chain[position], **changes)
    keys = [axis.key for axis in values]
    return "+".join(settings.short_spec(shape, keep=keys) for settings in chain)


def expand(
    side: str,
    specs: Sequence[str],
    sweep: Mapping[Axis, Sequence[float]],
    crossed: bool,
    shape: Shape,
) -> list[str]:
    """Each spec along each of its axes in turn, or along all of them at once if `crossed`."""
    expanded: dict[tuple[Settings, ...], str] = {}
    for spec in specs:
        own = [axis for axis in axes_of(side, [spec], shape) if sweep.get(axis)]
        if crossed or not own:
            grid = itertools.product(*(sweep[axis] for axis in own))
            points = [dict(zip(own, values, strict=True)) for values in grid]
        else:
            points = [{axis: value} for axis in own for value in sweep[axis]]
        for point in points:
            name = moved(spec, side, point, shape)
            expanded.setdefault(tuple(methods(side, name, shape)), name)
    return list(expanded.values())


def family(axes: Sequence[Axis], side: str, spec: str, shape: Shape) -> str:
    """`spec` with the swept keys left out: the name of its curve."""
    links = []
    for settings in methods(side, spec, shape):
        swept = [axis.key for axis in axes if axis.side == side and _declares(settings, axis)]
        main = [getattr(settings, "main_parameter", "")]
        name, _, pairs = settings.short_spec(shape, keep=main).partition(":")
        kept = ",".join(pair for pair in pairs.split(",") if pair.partition("=")[0] not in swept)
        links.append(f"{name}:{kept}" if kept else name)
    return "+".join(links)


def along(table: pd.DataFrame, axes: Sequence[Axis], shape: Shape) -> pd.DataFrame:
    """The cases of a summary that lie on a curve along one axis, or fill a grid over two.

    Adds `x` (and `y`), and the `attack_family` and `defense_family` that name the curve.
    """
    names = ["x", "y"][: len(axes)]
    placed = table.copy()
    for name, axis in zip(names, axes, strict=True):
        specs = table[f"{axis.side}_settings"]
        placed[name] = specs.map({spec: value_along(axis, spec, shape) for spec in specs.unique()})
    for side in ("attack", "defense"):
        specs = table[f"{side}_settings"]
        placed[f"{side}_family"] = specs.map(
            {s: family(axes, side, s, shape) for s in specs.unique()}
        )
    placed = placed.dropna(subset=names)
    curves = placed.groupby(["run", "attack_family", "defense_family", "threat"])
    counts = curves[names].transform("nunique")
    is_full = curves[names[0]].transform("size") >= counts.prod(axis=1)
    return placed[(counts > 1).all(axis=1) & is_full].sort_values(names)


def swept_axes(table: pd.DataFrame, shape: Shape) -> dict[Axis, Parameter]:
    """The axes along which a summary holds at least one curve."""
    found = {}
    for side in ("defense", "attack"):
        specs = list(table[f"{side}_settings"].unique())
        for axis, declared in axes_of(side, specs, shape).items():
            varies = len({value_along(axis, spec, shape) for spec in specs} - {None}) > 1
            if varies and not along(table, [axis], shape).empty:
                found[axis] = declared
    return found
