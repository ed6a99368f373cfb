"""Uploaded sets, kept with the user's data so that their runs can be reopened and resumed."""

import io
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..storage.digest import digest
from ..storage.files import write_file
from ..storage.folders import data_folder
from .listing import tidy_path

type Files = Sequence[tuple[str, bytes]]


def _folder() -> Path:
    return data_folder().absolute() / "uploads"


def as_one_zip(files: Files) -> tuple[str, bytes]:
    """A digest of the upload, and its content: a zip, or images with or without a labels.csv."""
    zips = [name for name, _ in files if name.lower().endswith(".zip")]
    if not files or (zips and len(files) > 1):
        raise InputError("Upload one zip, or some images with or without a labels.csv.")
    names = [tidy_path(name).rpartition("/")[2] for name, _ in files]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two of the uploaded files are named {twice[0]}. Rename one.")
    content = files[0][1] if zips else _zipped(names, [content for _, content in files])
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise InputError(f"{zips[0]}: this is not a whole zip file.")
    return digest(*(*file for file in sorted(files))), content


def store_upload(files: Files) -> str:
    """Returns the new set's path."""
    key, content = as_one_zip(files)
    write_file(_folder() / f"{key}.zip", content)
    return str(_folder() / f"{key}.zip")


def _zipped(names: Sequence[str], contents: Sequence[bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in zip(names, contents, strict=True):
            archive.writestr("labels.csv" if name.lower().endswith(".csv") else name, content)
    return file.getvalue()


def delete_upload(source: str) -> None:
    if Path(source).parent == _folder():
        Path(source).unlink(missing_ok=True)
