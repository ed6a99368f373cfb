"""What the dashboard's visitors may do. Scripts and the command line are never limited."""

import dataclasses
import functools
import ipaddress
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import InputError, RefusedError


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
    defaults = dataclasses.asdict(Limits())
    values = read_toml(Path(file))
    for key, value in values.items():
        if key not in defaults:
            raise InputError(f"{file}: '{key}' is not a limit. They are {', '.join(defaults)}.")
        if type(value) is not type(defaults[key]) or (key not in ("learn", "sets") and not value):
            raise InputError(f"{file}: {key} must be a value such as {defaults[key]}.")
    folder = Path(file).absolute().parent
    values["sets"] = {
        name: str(folder / str(path)) for name, path in values.get("sets", {}).items()
    }
    return Limits(**values)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}).") from error
    except ValueError as error:
        raise InputError(f"{path}: this is not TOML in UTF-8 ({error}).") from error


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
