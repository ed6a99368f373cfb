"""Defenses by spec. Every module of this package is searched for them."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Iterable, Sequence

import torch

from ..compute.progress import Progress, silent
from ..data.pixels import PHOTO, Shape
from ..errors import InputError
from ..pipeline.setup import Setup
from ..settings.parameters import parse_spec
from .base import Defense, DefenseSettings, Stage
from .plugins import Declarations, Function, Plugin, add_installed_plugins, plugin_settings
lazy from ..data.opening import Data
lazy from ..models.loading import Model

MAX_CHAIN = 8

type Chain = tuple[DefenseSettings, ...]


@functools.cache
def known_defenses() -> dict[str, type[DefenseSettings]]:
    found = {
        value
        for module in pkgutil.iter_modules(__path__)
        for value in vars(importlib.import_module(f"{__name__}.{module.name}")).values()
        if isinstance(value, type) and issubclass(value, DefenseSettings) and hasattr(value, "name")
    }
    known = {each.name: each for each in sorted(found, key=lambda each: (each.position, each.name))}
    add_installed_plugins(functools.partial(_add, known))
    return known


def _add(known: dict[str, type[DefenseSettings]], plugin: type[Plugin]) -> None:
    if not issubclass(known.get(plugin.name, Plugin), Plugin):
        raise InputError(f"{plugin.name} is a built-in defense. Give yours another name.")
    known[plugin.name] = plugin


def register_defense(
    function: Function, name: str | None = None, parameters: Declarations | None = None
) -> None:
    """Give `function(images, ...)` a spec, under its own name or `name`. See docs/extending.md."""
    _add(known_defenses(), plugin_settings(function, name, parameters))


def parse_defense(spec: str, shape: Shape = PHOTO) -> Chain:
    """The settings of each defense in a chain such as `jpeg:quality=50+tucker`."""
    links = re.split(r"(?<!\d[eE])\+", spec) if isinstance(spec, str) else [spec]
    if len(links) > MAX_CHAIN:
        raise InputError(f"A chain can have at most {MAX_CHAIN} defenses.")
    chain = tuple(parse_spec(link, known_defenses(), "defense", shape) for link in links)
    if chain[0].follows:
        raise InputError(f"{chain[0].name} follows another defense, as in cp+{chain[0].name}.")
    return chain


def leading_defenses() -> dict[str, type[DefenseSettings]]:
    """Those that can stand alone, or first in a chain."""
    return {name: kind for name, kind in known_defenses().items() if not kind.follows}


def plugins_in(specs: Iterable[str]) -> list[Plugin]:
    return [each for spec in specs for each in parse_defense(spec) if isinstance(each, Plugin)]


def chain_spec(chain: Sequence[DefenseSettings], shape: Shape = PHOTO) -> str:
    return "+".join(settings.short_spec(shape) for settings in chain)


def assemble(chain: Sequence[DefenseSettings], setup: Setup, fixed: bool = False) -> Defense:
    stages: list[Stage] = []
    for settings in chain:
        stages.append(settings.build(setup, tuple(stages)))
    return Defense(stages, setup.seed, fixed)


@torch.inference_mode(False)
def build_defense(
    spec: str,
    *,
    model: Model | None = None,
    train_data: Data | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Defense:
    """The defense that `spec` names, having learned or loaded what it needs.

    `model` (default: ResNet-50) gives saliency, normalisation and the image size that defaults
    suit. `train_data` (default: ten built-in photos) is what dictionaries are cut from.
    """
    parse_defense(spec)  # A mistyped spec should not have to wait for the model.
    setup = Setup(model, train_data, seed, progress)
    return assemble(parse_defense(spec, setup.shape), setup)
