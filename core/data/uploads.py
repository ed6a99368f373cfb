"""Uploaded sets, kept with the user's data so that their runs can be reopened and resumed.

A shared server keeps them in memory instead.
"""

import io
import zipfile
from collections import Counter
from collections.abc import Sequence
from copy import replace
from pathlib import Path

from ..errors import InputError
from ..hosting import limits as hosting
from ..storage.digest import digest
from ..storage.folders import data_folder, write_whole
from ..storage.lru import LRUCache
from .images import check_file_size
from .listing import list_zip_in_memory, tidy_path
from .sets import ImageSet, from_listing

_PRIVATE = "upload-in-memory-"
_in_memory = LRUCache[bytes](600 * 2**20, size_of=len)


def _folder() -> Path:
    return data_folder().absolute() / "uploads"


def is_upload(source: str) -> bool:
    return Path(source).parent == _folder()


def store_upload(files: Sequence[tuple[str, bytes]]) -> str:
    """Keep one zip, or images with or without a labels.csv, as a set. Returns its source."""
    zips = [name for name, _ in files if name.lower().endswith(".zip")]
    if not files or (zips and len(files) > 1):
        raise InputError("Upload one zip, or some images with or without a labels.csv.")
    names = [tidy_path(name).rpartition("/")[2] for name, _ in files]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two of the uploaded files are named {twice[0]}. Rename one.")
    content = files[0][1] if zips else _zipped(names, [content for _, content in files])
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise InputError(f"{zips[0]}: this is not a whole zip file.")
    key = digest(*(part for file in sorted(files) for part in file))
    if hosting.limits():
        check_file_size("The upload, taken as one zip", len(content))
        _in_memory.get(f"{_PRIVATE}{key}", lambda: content)
        return f"{_PRIVATE}{key}"
    write_whole(_folder() / f"{key}.zip", content)
    return str(_folder() / f"{key}.zip")


def _zipped(names: Sequence[str], contents: Sequence[bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in zip(names, contents, strict=True):
            archive.writestr("labels.csv" if name.lower().endswith(".csv") else name, content)
    return file.getvalue()


def shown_source(source: str) -> str:
    """What to call a set in a command. Nobody else can open an upload that is in memory."""
    return "YOUR_IMAGES" if source.startswith(_PRIVATE) else source


def private_upload(source: str) -> ImageSet | None:
    """The set that `store_upload` has kept in memory, if `source` names one."""
    if not source.startswith(_PRIVATE):
        return None
    content = _in_memory.peek(source)
    if content is None:
        raise InputError("The server no longer holds this upload. Upload it again.")
    return replace(from_listing(source, "The upload", list_zip_in_memory(content)), is_private=True)


def delete_upload(source: str) -> None:
    if is_upload(source):
        Path(source).unlink(missing_ok=True)
