"""The user's own defenses: a function, with its parameters declared beside it."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import inspect
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from ..compute.device import device
from ..compute.progress import Progress
from ..data.pixels import Shape, round_to_8_bits, straight_through
from ..errors import InputError, one_line
from ..settings.parameters import Parameter, parameter
from ..settings.user_code import (
    absolute_reference,
    code_revision,
    import_function,
    is_random,
    named_at_start,
    source_files,
)
from ..storage.digest import digest, generator
from .base import DefenseContext, DefenseSettings, Reconstruction, Stage
lazy from ..pipeline.setup import Setup

type Function = Callable[..., Tensor]
type Declarations = Mapping[str, Mapping[str, Any]]

_MOST_OVERSHOOT = 0.15  # On average. Sharpening or added noise stays well under this.

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plugin(DefenseSettings):
    gradient = "both"
    function: ClassVar[Function]
    source: ClassVar[str]  # A digest of the file that it was loaded from.
    reference: ClassVar[str] = ""  # How `--plugin` names it, if it came that way,
    revision: ClassVar[int] = 0  # and the revision of the user's code at that time.
    declared: ClassVar[Declarations]
    draws: ClassVar[bool]  # Whether it takes a `generator`.

    @property
    def is_random(self) -> bool:
        return self.draws

    def build(self, setup: Setup, earlier: Sequence[Stage], progress: Progress) -> Stage:
        return _PluginStage(self, setup)

    def identity(self, shape: Shape) -> object:
        """A digest of its code and output, since weights that it reads may change alone."""
        return digest(self.spec, self.source, self.probe(shape))

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:
        if not self.draws:
            return self._checked(images)
        pairs = zip(images.split(1), context.generators, strict=True)
        return torch.cat([self._checked(image, generator=random) for image, random in pairs])

    @torch.no_grad()
    def probe(self, shape: Shape) -> Tensor:
        """Its output on a fixed image, which tells one version of it from another."""
        return self.apply(_test_images(shape)[:1], DefenseContext([generator("probe")]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the function, since a DataLoader's new process has to make this class again."""
        return _remade, (type(self).function, self.name, self.declared, dataclasses.asdict(self))

    def _checked(self, images: Tensor, **more: object) -> Tensor:
        try:
            # A copy, since the function may work in place.
            result = type(self).function(images.clone(), **dataclasses.asdict(self), **more)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise InputError(f"{self.spec} failed ({one_line(error)}).") from error
        if not isinstance(result, Tensor) or result.shape != images.shape:
            found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise InputError(f"{self.name} must return a {list(images.shape)} tensor, not {found}.")
        if not (result.is_floating_point() and result.isfinite().all()):
            raise InputError(f"{self.name} must return float pixels in [0, 1], with no NaN.")
        return result.to(images)


class _PluginStage(Stage):
    settings: Plugin

    def __init__(self, settings: Plugin, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.key = digest(setup.identity_of(settings))
        self._has_gradient = _examine(settings, setup.shape, self.key)

    def reconstruct(self, images: Tensor, context: DefenseContext) -> Reconstruction:
        if self._has_gradient:
            return super().reconstruct(images, context)
        return Reconstruction(
            straight_through(self.settings.apply(images.detach(), context), images)
        )


def _test_images(shape: Shape) -> Tensor:
    return round_to_8_bits(torch.rand(2, *shape, generator=generator("probe"))).to(device())


@functools.lru_cache(maxsize=1000)
def _examine(settings: Plugin, shape: Shape, key: str) -> bool:
    """Refuse what would give wrong figures. Returns whether autograd can pass through it."""
    images = _test_images(shape)

    def run(batch: Tensor) -> Tensor:
        return settings.apply(batch, DefenseContext([generator("probe") for _ in batch]))

    if is_random(lambda: run(images[:1])):
        raise InputError(
            f"{settings.name} is random. Give it a `generator` argument and draw only from that, "
            "so that attacks can average over its draws."
        )
    result = run(images).detach()
    if (result[:1] - settings.probe(shape)).abs().mean() > 1e-3:
        raise InputError(
            f"{settings.name} must treat each image alone, whatever its batch. If it is a network, "
            "call its eval()."
        )
    if (result - result.clamp(0, 1)).abs().mean() > _MOST_OVERSHOOT:
        raise InputError(f"{settings.name} must return pixels in [0, 1], with no normalisation.")
    with contextlib.suppress(InputError, RuntimeError), torch.enable_grad():
        torch.autograd.grad(run(images.requires_grad_()).sum(), images)
        return True
    return False


def plugin_settings(
    function: Function, name: str | None = None, declared: Declarations | None = None
) -> type[Plugin]:
    """The settings class for `function(images, key=default, ...)` and its `parameters`."""
    name = (name or getattr(function, "__name__", type(function).__name__)).lower()
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"'{name}' cannot name a defense: use letters, digits and underscores.")
    is_module = isinstance(function, torch.nn.Module)
    code = getattr(function, "forward", function) if is_module else function
    arguments = inspect.signature(code).parameters
    declared = declared or ({} if is_module else getattr(function, "parameters", {}))
    fields = [
        (key, Any, _field(name, key, arguments.get(key), details))
        for key, details in declared.items()
    ]
    namespace = {
        "name": name,
        "title": getattr(function, "title", name.replace("_", " ").capitalize()),
        "summary": (inspect.getdoc(function) or "").partition("\n")[0],
        "main_parameter": next((key for key in declared if "stops" in declared[key]), ""),
        "function": staticmethod(function),
        "declared": declared,
        "source": digest(*source_files([code])),
        "draws": "generator" in arguments,
    }
    return dataclasses.make_dataclass(
        name, fields, bases=(Plugin,), namespace=namespace, frozen=True
    )


def _remade(
    function: Function, name: str, declared: Declarations, values: dict[str, Any]
) -> Plugin:
    return plugin_settings(function, name, declared)(**values)


def _field(
    name: str, key: str, argument: inspect.Parameter | None, details: Mapping[str, Any]
) -> Any:
    where = f"{name}: the parameter '{key}'"
    if argument is None or not isinstance(argument.default, bool | int | float | str):
        raise InputError(f"{where} must be an argument of the function, with a default value.")
    if (
        key != key.lower()
        or hasattr(Plugin, key)
        or key in ("name", "title", "function", "source", "declared", "draws")
    ):
        raise InputError(f"{where} needs another name, in lower case.")
    known = ("label", "help", "symbol", "low", "high", "stops", "choices", "advanced")
    if not isinstance(details, Mapping) or set(details) - set(known):
        raise InputError(f"{where} is declared by a dict with any of {', '.join(known)}.")
    default, values = argument.default, {"label": key.capitalize(), "help": "", **details}
    if isinstance(default, str):
        values["choices"] = tuple(values.get("choices", ()))
    elif not isinstance(default, bool):
        if len(set(values.get("stops", ()))) < 2:
            raise InputError(f"{where} needs stops: two or more values for its slider.")
        kind = int if all(isinstance(each, int) for each in (default, *values["stops"])) else float
        default, stops = kind(default), tuple(sorted(map(kind, {default, *values["stops"]})))
        values = {"low": stops[0], "high": stops[-1], **values, "stops": stops}
    checked = Parameter(default, **values)
    if not all(map(checked.accepts, (default, *checked.stops, *map(str.lower, checked.choices)))):
        raise InputError(f"{where} has values outside its range, or choices not in lower case.")
    return parameter(default, **values)


def add_installed_plugins(add: Callable[[type[Plugin]], None]) -> None:
    """Those that packages offer as entry points, and those named at start-up."""
    for point in importlib.metadata.entry_points(group="defenselab.defenses"):
        try:
            add(plugin_settings(point.load(), point.name))
        except Exception as error:  # One broken package should not stop everything else.
            _log.warning("The defense %s could not be loaded: %s", point.value, error)
    for reference in named_at_start("DEFENSELAB_PLUGINS"):
        add(referenced_plugin(reference))


def referenced_plugin(reference: str) -> type[Plugin]:
    plugin = plugin_settings(import_function(reference))
    plugin.reference, plugin.revision = absolute_reference(reference), code_revision()
    return plugin
