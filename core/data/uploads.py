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
from .readers.listing import tidy_path

type Files = Sequence[tuple[str, bytes]]


def _folder() -> Path:
    return data_folder().absolute() / "uploads"


def as_one_zip(files: Files) -> tuple[str, bytes]:
    """A digest of the upload, and its files as a zip."""
    if not files:
        raise InputError("Upload some images with or without a table of labels, or a whole set.")
    names = [tidy_path(name).rpartition("/")[2] for name, _ in files]
    is_zip = len(files) == 1 and names[0].lower().endswith(".zip")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two of the uploaded files are named {twice[0]}. Rename one.")
    content = files[0][1] if is_zip else _zipped(names, [content for _, content in files])
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise InputError(f"{names[0]}: this is not a whole zip file.")
    return digest(*(*file for file in sorted(files))), content


def store_upload(files: Files) -> str:
    """Returns the new set's path."""
    key, content = as_one_zip(files)
    write_file(_folder() / f"{key}.zip", content)
    return str(_folder() / f"{key}.zip")


def _zipped(names: Sequence[str], contents: Sequence[bytes]) -> bytes:
    file = io.BytesIO()
    tables = [name for name in names if name.lower().endswith(".csv")]
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in zip(names, contents, strict=True):
            # One table was surely chosen for its labels, so its faults must not be passed over.
            archive.writestr("labels.csv" if [name] == tables else name, content)
    return file.getvalue()


def delete_upload(source: str) -> None:
    if Path(source).parent == _folder():
        Path(source).unlink(missing_ok=True)
