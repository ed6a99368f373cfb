"""When a server is shared, and the limits that its host has set."""

import dataclasses
import functools
import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from ..settings.options import DEFAULT_MODEL
from ..settings.toml_files import check_keys, read_toml


@dataclass(frozen=True)
class Limits:
    """What a shared server allows each visitor. docs/deployment.md explains each."""

    models: list[str] = field(default_factory=lambda: [DEFAULT_MODEL])
    sets: Mapping[str, str] = field(default_factory=dict)
    learn: bool = True
    dictionary_mb: int = 320
    seeds: int = 5
    seconds: int = 120
    run_seconds: int = 600
    images: int = 50
    cases: int = 100
    runs: int = 20
    upload_mb: int = 25
    megapixels: int = 25


def is_loopback(address: str | None) -> bool:
    """Whether a server bound to `address` is out of other machines' reach."""
    try:
        return address == "localhost" or ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def limits_for(address: str | None) -> Limits | None:
    """A server is shared if it is asked to be, or if other machines can reach it."""
    asked = os.environ.get("DEFENSELAB_SHARED", "").lower() not in ("", "0", "false", "no")
    file = os.environ.get("DEFENSELAB_LIMITS", "")
    return read_limits(file) if asked or file or not is_loopback(address) else None


@functools.cache
def read_limits(file: str) -> Limits:
    if not file:
        return Limits()
    values, folder = read_toml(Path(file)), Path(file).expanduser().absolute().parent
    defaults = dataclasses.asdict(Limits()) | {"sets": {"Our photos": "photos/"}}
    try:
        check_keys(values, {key: (default,) for key, default in defaults.items()})
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    for key, value in values.items():
        if value == [] or (type(value) is int and value < 1):
            raise InputError(f"{file}: {key} must be a value such as {defaults[key]}, not {value}.")
    sets = {name: str(folder / Path(p).expanduser()) for name, p in values.get("sets", {}).items()}
    if missing := [path for path in sets.values() if not os.path.exists(path)]:
        raise InputError(f"{file}: there is no set at {missing[0]!r}.")
    values["sets"] = sets
    return Limits(**values)
