"""The cache as its user sees it: what has been learned, and how much room the rest takes."""

import contextlib
import io
import re
import zipfile
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import safetensors

from ..errors import InputError
from . import cache
from .files import atomic_write
from .folders import cache_folder

_LEARNED = ("dictionaries", "autoencoders")
_MEMBER = re.compile(rf"({'|'.join(_LEARNED)})/[0-9a-f]{{32}}\.safetensors")
_LARGEST_IMPORT = 8 * 2**30


@dataclass(frozen=True)
class Learned:
    """An autoencoder, or all the levels of one D3 dictionary."""

    about: str
    paths: list[Path]
    size: int

    def export(self) -> bytes:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for path in self.paths:
                archive.write(path, f"{path.parent.name}/{path.name}")
        return file.getvalue()

    def delete(self) -> None:
        for path in self.paths:
            path.unlink(missing_ok=True)


def learned() -> list[Learned]:
    groups = defaultdict(list)
    for path, stat in cache.entries(*_LEARNED):
        with (
            contextlib.suppress(OSError, safetensors.SafetensorError),
            safetensors.safe_open(path, "pt") as file,
        ):
            groups[(file.metadata() or {}).get("about") or "Unnamed entries"].append(
                (path, stat.st_size)
            )
    return [
        Learned(about, [path for path, _ in files], sum(size for _, size in files))
        for about, files in sorted(groups.items())
    ]


def import_learned(name: str, content: bytes) -> None:
    """Take in what `Learned.export` gave, whole or not at all."""
    problem = InputError(
        f"{name}: is damaged, or is not a dictionary or autoencoder from DefenseLab."
    )
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, contextlib.ExitStack() as writes:
            members = archive.namelist()
            size = sum(member.file_size for member in archive.infolist())
            if not members or not all(map(_MEMBER.fullmatch, members)) or size > _LARGEST_IMPORT:
                raise problem
            for member in members:
                unfinished = writes.enter_context(atomic_write(cache_folder() / member))
                unfinished.parent.mkdir(parents=True, exist_ok=True)
                unfinished.write_bytes(archive.read(member))
                if cache.read(unfinished) is None:
                    raise problem
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise problem from error


def usage() -> dict[str, int]:
    """Bytes by kind of entry, largest first."""
    sizes = Counter[str]()
    for path, stat in cache.entries():
        sizes[path.parent.name] += cache.disk_size(stat)
    return dict(sizes.most_common())


def clear() -> None:
    """Delete every cache entry, and nothing else that shares their folder."""
    for path, _ in cache.entries():
        path.unlink(missing_ok=True)
