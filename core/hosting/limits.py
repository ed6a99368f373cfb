"""What the dashboard's visitors may do. Scripts and the command line are never limited."""

import dataclasses
import functools
import ipaddress
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, RefusedError
from ..settings.toml_files import check_keys, read_toml


@dataclass(frozen=True)
class Limits:
    """What a shared server allows each visitor. docs/deployment.md explains each."""

    models: list[str] = field(default_factory=lambda: ["resnet50.a1_in1k"])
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


@dataclass
class _Server:
    is_serving: bool = False
    limits: Limits | None = None


server = _Server()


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


def start_serving(address: str | None) -> None:
    server.is_serving, server.limits = True, limits_for(address)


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


def limits() -> Limits | None:
    """None unless this process is a shared server."""
    return server.limits


def refuse_if_shared(what: str) -> None:
    if server.limits:
        raise RefusedError(f"This is a shared server, so only its host can {what}.")


def check_learning() -> None:
    if server.limits and not server.limits.learn:
        refuse_if_shared("learn what this setting needs")


def named_at_start(variable: str) -> list[str]:
    """Models or plug-ins that whoever started the program has listed, separated by semicolons."""
    return [name.strip() for name in os.environ.get(variable, "").split(";") if name.strip()]


def add_to_start_up_list(variable: str, names: Sequence[str] | None) -> None:
    if names:
        os.environ[variable] = ";".join([*named_at_start(variable), *names])
