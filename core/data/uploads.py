"""Uploaded sets, kept with the user's data so that their runs can be reopened and resumed."""

import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from ..digest import digest
from ..errors import InputError
from ..storage.folders import data_folder
from .listing import tidy_path


def _folder() -> Path:
    return data_folder().absolute() / "uploads"


def is_upload(source: str) -> bool:
    return Path(source).parent == _folder()


def store_upload(files: Sequence[tuple[str, bytes]]) -> str:
    """The path of a zip that holds these files: one zip, or images with or without a labels.csv."""
    zips = [name for name, _ in files if name.lower().endswith(".zip")]
    if not files or (zips and len(files) > 1):
        raise InputError("Upload one zip, or some images with or without a labels.csv.")
    names = [tidy_path(name).rpartition("/")[2] for name, _ in files]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the uploaded files are named {twice[0]}. Rename one.")
    path = _folder() / f"{digest(*(part for file in sorted(files) for part in file))}.zip"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            unfinished = Path(scratch, path.name)
            if zips:
                unfinished.write_bytes(files[0][1])
            else:
                with zipfile.ZipFile(unfinished, "w") as archive:
                    for name, (_, content) in zip(names, files, strict=True):
                        archive.writestr(
                            "labels.csv" if name.lower().endswith(".csv") else name, content
                        )
            if not zipfile.is_zipfile(unfinished):
                raise InputError(f"{zips[0]}: this is not a whole zip file.")
            unfinished.replace(path)
    except OSError as error:
        raise InputError(
            f"The upload cannot be stored in {path.parent} ({error.strerror})."
        ) from error
    return str(path)


def delete_upload(source: str) -> None:
    if is_upload(source):
        Path(source).unlink(missing_ok=True)
