"""Trained classifiers: one safetensors file each in the user's data folder, never evicted."""

import contextlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
from torch import Tensor

from ..errors import InputError
from ..settings.user_code import modified_at
from .files import write_file
from .folders import data_folder

FORMAT_VERSION = 1
SUFFIX = ".safetensors"
OWN = "own"  # The architecture of a model whose network only the user's code or files can build.
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")


@dataclass(frozen=True)
class Record:
    """What a trained model is, and where it came from."""

    architecture: str  # `digits`, `cifar`, `own`, or a timm name.
    task: str  # `mnist` or `cifar10`; empty for a timm model's own classes.
    base: str  # The model that it was fine-tuned from, if any.
    defense: str  # The full spec that it was fine-tuned on, if any.
    data: str  # The name of its training set.
    images: int
    seed: int
    method: str
    created: str


def _path(name: str) -> Path:
    return data_folder() / "models" / f"{name}{SUFFIX}"


def exists(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and _path(name).is_file()


def revision(name: str) -> int:
    """Changes when the model of that name is replaced. 0 if there is none."""
    return modified_at(_path(name)) if exists(name) else 0


def names() -> list[str]:
    found = (path.name.removesuffix(SUFFIX) for path in _path("").parent.glob(f"*{SUFFIX}"))
    return sorted(filter(exists, found))


def usable_name(text: str) -> str:
    return re.sub(r"[^a-z0-9._]+", "-", text.lower()).strip("-._")


def check_new_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"'{name}' cannot name a model: use up to 100 of a-z, 0-9, '.', '_' and '-'."
        )
    if re.fullmatch("[0-9a-f]{32}", name):
        raise InputError(f"{name} looks like a cache entry. Choose another name.")
    if exists(name):
        raise InputError(
            f"There is already a model named {name}. Choose another name, or delete it in "
            "the Workshop."
        )


def _record(path: Path, shown_as: str) -> Record:
    try:
        with safetensors.safe_open(path, "pt") as file:
            fields = json.loads(file.metadata()["defenselab"])
        version = fields.pop("format")
        if version <= FORMAT_VERSION:
            return Record(**fields)
    except (
        OSError,
        safetensors.SafetensorError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
    ) as error:
        raise InputError(f"{shown_as}: is damaged, or is not a DefenseLab model.") from error
    raise InputError(f"{shown_as}: was saved by a newer DefenseLab. Upgrade to open it.")


def record(name: str) -> Record:
    return _record(_path(name), str(_path(name)))


def tensors(name: str) -> dict[str, Tensor]:
    """`weights/...`, its training images' `fingerprints`, and perhaps `examples` or `base/...`."""
    return safetensors.torch.load_file(_path(name), backend="pread")


def base_reference(name: str) -> str:
    """The user's model that it was fine-tuned from. This may name code, so it is never exported."""
    path = _reference_path(name)
    return path.read_text("utf-8") if exists(name) and path.is_file() else ""


def _reference_path(name: str) -> Path:
    return _path(name).with_suffix(".base")


def export(name: str) -> bytes:
    return _path(name).read_bytes()


def save(name: str, about: Record, values: dict[str, Tensor], reference: str = "") -> None:
    metadata = {"defenselab": json.dumps({"format": FORMAT_VERSION, **asdict(about)})}
    on_cpu = {key: value.detach().cpu().contiguous().clone() for key, value in values.items()}
    add(name, safetensors.torch.save(on_cpu, metadata))
    if reference:
        write_file(_reference_path(name), reference.encode())


def add(name: str, content: bytes) -> None:
    """Keep an exported file under a new name."""
    check_new_name(name)
    _reference_path(name).unlink(missing_ok=True)
    write_file(_path(name), content, check=lambda unfinished: _record(unfinished, name))


def delete(name: str, even_if_needed: bool = False) -> None:
    """A model that others were fine-tuned from stays, since their defenses learn from it."""
    tuned = []
    for other in names():
        with contextlib.suppress(InputError):
            if record(other).base == name:
                tuned.append(other)
    if tuned and not even_if_needed:
        raise InputError(f"{tuned[0]} was fine-tuned from {name}, and needs it. Delete that first.")
    if exists(name):
        _path(name).unlink()
        _reference_path(name).unlink(missing_ok=True)
