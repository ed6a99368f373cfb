"""Parameters, declared once on frozen settings classes, and the specs that name them.

A spec reads `name:key=value,key=value`. Sliders, validation, cache keys and sweep axes all derive
from the declarations.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Container, Mapping
from copy import replace
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ..data.pixels import PHOTO, Shape
from ..errors import InputError

type Value = bool | int | float | str | None
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Parameter:
    """One setting. Specs take any value from `low` to `high`; sliders and sweeps offer `stops`."""

    default: Value
    label: str
    help: str
    symbol: str = ""
    low: float = 0
    high: float = 1
    stops: tuple[float, ...] = ()
    choices: tuple[str, ...] = ()
    in_levels: bool = False  # A whole number of 8-bit levels, such as 4/255.
    advanced: bool = False
    costly: bool = False  # Each further stop has to be learned first.
    metavar: str = ""  # Marks a name or a path, which is checked where it is opened.

    @property
    def kind(self) -> type:
        if self.choices or self.metavar:
            return str
        return type(self.low if self.default is None else self.default)

    @property
    def title(self) -> str:
        return f"{self.label} ({self.symbol})" if self.symbol else self.label

    @property
    def allowed(self) -> str:
        if self.choices:
            return " or ".join(self.choices)
        if self.kind is bool:
            return "true or false"
        number = "a whole number" if self.kind is int else "a number"
        if self.in_levels:
            return "0, or from 1/255 to 1, such as 4/255"
        return f"{number} from {self.format(self.low)} to {self.format(self.high)}"

    def accepts(self, value: Any) -> bool:
        if self.metavar:
            return True
        if value is None:
            return self.default is None
        if self.choices:
            return value in self.choices
        if self.kind is bool:
            return value in (True, False)
        if isinstance(value, bool) or not hasattr(value, "__float__"):
            return False
        if self.in_levels and 0 < value < 1 / 255 - 1e-7:
            return False  # It would be no change at all, and any model would seem to withstand it.
        return bool(self.low <= value <= self.high and (self.kind is float or value == int(value)))

    def cast(self, value: Any) -> Any:
        """An accepted value as it takes effect: a fraction of a level cannot be spent."""
        if self.in_levels and value is not None:
            return math.floor(value * 255 + 1e-4) / 255
        return value if self.metavar or value is None else self.kind(value)

    def parse(self, text: str) -> Value:
        """The value that `text` spells, or the text itself, which `accepts` will then refuse."""
        if self.kind is str:
            return text.lower() if self.choices else text
        if self.kind is bool:
            return _BOOLEANS.get(text.lower(), text)
        numerator, slash, denominator = text.partition("/")
        try:
            if self.kind is int and text.isdecimal():
                return int(text)  # A float would round a long seed.
            return float(numerator) / float(denominator if slash else 1)
        except ValueError, ZeroDivisionError:
            return text

    def format(self, value: Value) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            if self.in_levels and 0 < value < 1 and value == round(value * 255) / 255:
                return f"{round(value * 255)}/255"
            return repr(value).removesuffix(".0")
        return str(value)


def parameter(default: Value, label: str, help: str, **details: Any) -> Any:
    """Declare a field of a `Declared` class. `details` are the other fields of `Parameter`."""
    declared = Parameter(default, label, help, **details)
    return dataclasses.field(default=default, metadata={"parameter": declared})


@dataclass(frozen=True)
class Declared:
    """A dataclass that holds its `parameter` fields to their declarations."""

    def __post_init__(self) -> None:
        for key, declared in self.parameters().items():
            value = getattr(self, key)
            if not declared.accepts(value):
                raise InputError(
                    f"{self._title_of(key)} must be {declared.allowed}, "
                    f"not '{declared.format(value)}'."
                )
            object.__setattr__(self, key, declared.cast(value))

    def _title_of(self, key: str) -> str:
        return key

    @classmethod
    def suited_to(cls, shape: Shape) -> dict[str, dict[str, Any]]:
        """Defaults and stops that depend on the image size, by parameter."""
        return {}

    @classmethod
    @functools.cache
    def parameters(cls, shape: Shape = PHOTO) -> Mapping[str, Parameter]:
        changes = cls.suited_to(shape)
        return {
            field.name: replace(field.metadata["parameter"], **changes.get(field.name, {}))
            for field in dataclasses.fields(cls)
            if field.metadata
        }


@dataclass(frozen=True)
class Settings(Declared):
    """The validated settings of one attack or defense."""

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str] = ""
    learns: ClassVar[bool] = False  # Whether it learns from training images.

    def _title_of(self, key: str) -> str:
        return f"{self.name}: {key}"

    @classmethod
    def create(cls, shape: Shape = PHOTO, /, **values: Any) -> Self:
        """Settings with `values`, and otherwise the defaults for images of this shape."""
        defaults = {key: declared.default for key, declared in cls.parameters(shape).items()}
        return cls(**(defaults | values))

    @property
    def spec(self) -> str:
        """The spec with every value written out, so that it outlives a change of defaults."""
        return self._spec_without({})

    def short_spec(self, shape: Shape = PHOTO, keep: Container[str] = ()) -> str:
        """The spec without the values that are defaults, but for those in `keep`."""
        declared = self.parameters(shape)
        return self._spec_without({k: declared[k].default for k in declared if k not in keep})

    def _spec_without(self, defaults: Mapping[str, Value]) -> str:
        pairs = ",".join(
            f"{key}={declared.format(getattr(self, key))}"
            for key, declared in self.parameters().items()
            if getattr(self, key) != defaults.get(key)
        )
        return f"{self.name}:{pairs}" if pairs else self.name


def parse_spec[S: Settings](
    spec: str, known: Mapping[str, type[S]], noun: str, shape: Shape = PHOTO
) -> S:
    """Read `name:key=value,...` as the settings of one of the `known` attacks or defenses."""
    if not isinstance(spec, str):
        raise InputError(f"Name the {noun} with a spec such as '{list(known)[-1]}', not {spec!r}.")
    name, _, pairs = (piece.strip() for piece in spec.partition(":"))
    if name.lower() not in known:
        raise InputError(
            f"Unknown {noun} '{name}'. Choose from {', '.join(known)}, "
            "with any settings as name:key=value,key=value."
        )
    settings = known[name.lower()]
    declared = settings.parameters()
    values: dict[str, Value] = {}
    for pair in filter(str.strip, pairs.split(",")):
        key, equals, text = (piece.strip() for piece in pair.partition("="))
        key = key.lower()
        if re.fullmatch(r"\d+", key) and not equals:
            raise InputError(f"{name}: write numbers without commas, as in 10000 or 0.85.")
        if key not in declared:
            allowed = f"Its settings are {', '.join(declared)}." if declared else "It has none."
            raise InputError(f"{name} has no setting '{key}'. {allowed}")
        if key in values:
            raise InputError(f"{name}: {key} is given twice.")
        values[key] = declared[key].parse(text)
    return settings.create(shape, **values)
