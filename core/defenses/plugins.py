"""The user's own defenses: a function, with its parameters declared beside it."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import inspect
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from .. import hosting
from ..device import device
from ..digest import digest, generator
from ..errors import InputError
from ..own_code import import_function
from ..pixels import Shape, round_to_8_bits, with_gradient_of
from ..specs import Parameter, parameter
from .base import Call, DefenseSettings, Reconstruction, Stage
from .sources import Sources

Function = Callable[..., Tensor]

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plugin(DefenseSettings):
    gradient = "both"
    function: ClassVar[Function]
    source: ClassVar[str]  # A digest of the file that it was loaded from.
    draws: ClassVar[bool]  # Whether it takes a `generator`.

    @property
    def is_random(self) -> bool:
        return self.draws

    def build(self, sources: Sources, earlier: Sequence[Stage]) -> Stage:
        return _PluginStage(self, sources)

    def apply(self, images: Tensor, call: Call) -> Tensor:
        if not self.draws:
            return self._checked(images)
        pairs = zip(images.split(1), call.generators, strict=True)
        return torch.cat([self._checked(image, generator=random) for image, random in pairs])

    def _checked(self, images: Tensor, **more: object) -> Tensor:
        try:
            # A copy, since the function may work in place.
            result = type(self).function(images.clone(), **dataclasses.asdict(self), **more)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise InputError(f"{self.spec} failed ({type(error).__name__}: {error}).") from error
        if not isinstance(result, Tensor) or result.shape != images.shape:
            found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
            raise InputError(f"{self.name} must return a {list(images.shape)} tensor, not {found}.")
        if not (result.is_floating_point() and float(result.detach().abs().mean()) < 2):
            raise InputError(f"{self.name} must return float pixels in [0, 1], with no NaN.")
        return result.to(images)


class _PluginStage(Stage):
    settings: Plugin

    def __init__(self, settings: Plugin, sources: Sources) -> None:
        super().__init__(settings, sources)
        self.key, self._has_gradient = _probe(settings, sources.shape)

    def reconstruct(self, images: Tensor, call: Call) -> Reconstruction:
        if self._has_gradient:
            return super().reconstruct(images, call)
        return Reconstruction(with_gradient_of(self.settings.apply(images.detach(), call), images))


@functools.lru_cache(maxsize=1000)
def _probe(settings: Plugin, shape: Shape) -> tuple[str, bool]:
    """A key that changes when the code does, and whether autograd can pass through it."""
    images = round_to_8_bits(torch.rand(2, *shape, generator=generator("probe"))).to(device())

    def run(batch: Tensor) -> Tensor:
        return settings.apply(batch, Call([generator("probe") for _ in batch]))

    result = run(images).detach()
    if (result - run(images)).abs().mean() > 1e-4:
        raise InputError(
            f"{settings.name} is random. Give it a `generator` argument and draw only from that, "
            "so that attacks can average over its draws."
        )
    if (result[:1] - run(images[:1])).abs().mean() > 1e-3:
        raise InputError(f"{settings.name} must treat each image alone, whatever its batch.")
    has_gradient = False
    with contextlib.suppress(InputError, RuntimeError), torch.enable_grad():
        torch.autograd.grad(run(images.requires_grad_()).sum(), images)
        has_gradient = True
    return digest(settings.source, result), has_gradient


def plugin_settings(function: Function, name: str | None = None) -> type[Plugin]:
    """The settings class for `function(images, key=default, ...)` and its `parameters`."""
    name = (name or getattr(function, "__name__", type(function).__name__)).lower()
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(f"'{name}' cannot name a defense: use letters, digits and underscores.")
    arguments = inspect.signature(function).parameters
    declared: Mapping[str, Mapping[str, Any]] = getattr(function, "parameters", {})
    declared = declared if isinstance(declared, Mapping) else {}  # A module's are a method.
    fields = [
        (key, Any, _field(name, key, arguments.get(key), details))
        for key, details in declared.items()
    ]
    source = b""
    with contextlib.suppress(TypeError, OSError):
        source = Path(inspect.getfile(function)).read_bytes()
    namespace = {
        "name": name,
        "title": getattr(function, "title", name.replace("_", " ").capitalize()),
        "summary": (inspect.getdoc(function) or "").partition("\n")[0],
        "main_parameter": next((key for key in declared if "stops" in declared[key]), ""),
        "function": staticmethod(function),
        "source": digest(source),
        "draws": "generator" in arguments,
    }
    return dataclasses.make_dataclass(
        name, fields, bases=(Plugin,), namespace=namespace, frozen=True
    )


def _field(
    name: str, key: str, argument: inspect.Parameter | None, details: Mapping[str, Any]
) -> Any:
    where = f"{name}: the parameter '{key}'"
    if argument is None or not isinstance(argument.default, bool | int | float | str):
        raise InputError(f"{where} must be an argument of the function, with a default value.")
    if (
        key != key.lower()
        or hasattr(Plugin, key)
        or key in ("name", "title", "function", "source", "draws")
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


def installed_plugins() -> Iterator[type[Plugin]]:
    """Those named at start-up, and those that packages offer as entry points."""
    for reference in hosting.named_at_start("DEFENSELAB_PLUGINS"):
        yield plugin_settings(import_function(reference))
    for point in importlib.metadata.entry_points(group="defenselab.defenses"):
        try:
            yield plugin_settings(point.load(), point.name)
        except Exception as error:  # One broken package should not stop everything else.
            _log.warning("The defense %s could not be loaded: %s", point.value, error)
