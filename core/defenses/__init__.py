"""Defenses by spec. Every module of this package is searched for them."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Iterable, Sequence
from copy import replace

from ..compute.progress import Progress, silent
from ..compute.torch_settings import computing
from ..data.pixels import PHOTO, Shape
from ..errors import InputError
from ..settings.options import DEFAULT_MODEL
from ..settings.parameters import parse_spec
from ..settings.user_code import code_revision
from .base import Defense, DefenseSettings, Stage
from .plugins import (
    Declarations,
    Function,
    Plugin,
    add_installed_plugins,
    plugin_settings,
    referenced_plugin,
)
lazy from ..models.loading import as_classifier
lazy from ..pipeline.setup import Setup
lazy from ..settings.options import Data, Model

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


def reload_edited_plugins() -> None:
    """Load each `--plugin` again if the user's code has been edited since."""
    for kind in list(known_defenses().values()):
        if issubclass(kind, Plugin) and kind.reference and kind.revision != code_revision():
            _add(known_defenses(), referenced_plugin(kind.reference))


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


def plugin_references(specs: Iterable[str]) -> list[str]:
    """What another command needs as `--plugin` to know these specs."""
    return sorted({each.reference for each in plugins_in(specs)} - {""})


def full_spec(chain: Chain) -> str:
    return "+".join(settings.spec for settings in chain)


def chain_spec(chain: Sequence[DefenseSettings], shape: Shape = PHOTO) -> str:
    return "+".join(settings.short_spec(shape) for settings in chain)


@computing()
def assemble(chain: Chain, setup: Setup, progress: Progress, fixed: bool = False) -> Defense:
    """The chain, ready to run, having learned or loaded what it needs."""
    stages: list[Stage] = []
    for settings in chain:
        stages.append(settings.build(setup, tuple(stages), progress))
    return Defense(stages, setup.seed, fixed)


@computing()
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
    setup = Setup(train_data=train_data, seed=seed)
    if any(settings.learns for settings in parse_defense(spec)) or model is not None:
        setup = replace(
            setup, model=as_classifier(DEFAULT_MODEL if model is None else model, progress)
        )
    return assemble(parse_defense(spec, setup.shape), setup, progress)
