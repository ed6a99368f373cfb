"""Files from the Hugging Face hub."""

import io
import os
from typing import Any

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import RemoteEntryNotFoundError
from tqdm import tqdm

from ..compute.progress import Progress
from ..errors import InputError

# The environment may set years for "no limit", and the HTTP client overflows beyond 24 days.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


def hub_file(
    repository: str, file: str, progress: Progress, revision: str | None = None
) -> str | None:
    """A file's path, or None if the repository has none. Only its first use needs the network."""
    message = f"Downloading {repository.removeprefix('timm/')} (first use only)"

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, **options: Any) -> None:
            total, initial = options.get("total"), options.get("initial", 0)
            super().__init__(total=total, initial=initial, file=io.StringIO())

        # Not `display`, which runs under a lock that a cancellation would leave held.
        def update(self, n: Any = 1) -> None:
            super().update(n)
            progress(self.n / (self.total or float("inf")), message)

    try:
        stored = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        if stored is not None:
            return stored if isinstance(stored, str) else None
        progress(0, message)
        return huggingface_hub.hf_hub_download(
            repository, file, revision=revision, tqdm_class=Reporter
        )
    except RemoteEntryNotFoundError:
        return None
    except Exception as error:
        raise InputError(
            f"{file} could not be downloaded from huggingface.co/{repository} "
            f"({type(error).__name__}). A model needs the network and disk space on its first use."
        ) from error


def damaged_weights(name: str, path: str, error: Exception) -> InputError:
    """The cache's file is a link, and without it the same content would be linked again."""
    return InputError(
        f"The weights of {name} cannot be read ({str(error)[:200]}). To fetch them again, delete "
        f"{os.path.realpath(path)}"
    )
