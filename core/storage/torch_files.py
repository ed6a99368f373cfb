"""Files from `torch.save`, read as tensors and numbers only. Nothing in them is run."""

import argparse
import pathlib
import re
import zipfile
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from ..data.files import File
from ..errors import InputError

_ARRAY, _SCALAR = np.zeros(1).__reduce__()[0], np.float64().__reduce__()[0]
_HARMLESS: list[Any] = [
    *(argparse.Namespace, TensorDataset, np.ndarray, np.dtype, _ARRAY, _SCALAR),
    *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdUS"},  # Not the one for Python objects.
    (_ARRAY, "numpy.core.multiarray._reconstruct"),  # Their names before NumPy 2.
    (_SCALAR, "numpy.core.multiarray.scalar"),
    *(
        (pathlib.PurePosixPath, f"{module}.{kind}Path")
        for module in ("pathlib", "pathlib._local")
        for kind in ("Posix", "Windows")
    ),
]
_OLD_FORMAT = b"\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"


def read_torch_file(file: File, room: float = float("inf")) -> Any:
    """Tensors are mapped from the disk if there is a limit on the `room` that they may take."""
    _check_format(file, room)
    is_mapped = file.path is not None and room < float("inf")
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            return torch.load(file.path or file.open(), "cpu", weights_only=True, mmap=is_mapped)
    except Exception as error:
        if code := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{file.name} holds more than weights: loading its {code[1]} would run code. "
                "Save tensors alone, such as model.state_dict()."
            ) from error
        raise InputError(f"{file.name} is damaged, or holds more than weights.") from error


def _check_format(file: File, room: float) -> None:
    if _OLD_FORMAT in file.read_at(0, 32):
        raise InputError(
            f"{file.name} is in the format from before torch 1.6, which torch no longer loads "
            "safely. If you trust it, convert it with: "
            "torch.save(torch.load(old, 'cpu', weights_only=False), new)"
        )
    try:
        members = zipfile.ZipFile(file.open()).infolist()
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{file.name} is damaged, or was not made by torch.save.") from error
    if any(member.filename.endswith("/constants.pkl") for member in members):
        raise InputError(
            f"{file.name} is a TorchScript file, which torch no longer loads. With torch 2.15 or "
            "older, convert it with: torch.save(torch.jit.load(old).state_dict(), new). Or save "
            "the original model with torch.export."
        )
    if sum(member.file_size for member in members) > room:
        raise InputError(f"{file.name}: unpacks to more than the limit of {room / 2**20:,.0f} MB.")
