"""DefenseLab's computation: images, classifiers, attacks, defenses and their evaluation.

Public names load on first use, so that importing this package costs nothing.
"""

import importlib
import os
from typing import TYPE_CHECKING

from .errors import InputError

if TYPE_CHECKING:
    from .data.images import save_image
    from .defenses import build_defense, register_defense
    from .evaluation.api import evaluate
    from .evaluation.summary import summarize
    from .models.inputs import load_image
    from .models.loading import load_classifier
    from .models.wrapping import wrap_classifier
    from .papers.reproduce import reproduce
    from .studies.audit import audit
    from .studies.search import search
    from .training.finetuning import finetune
    from .training.tasks import train

# Read when torch loads. Apple GPUs lack a few of the linear-algebra routines.
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

__version__ = "0.3.0"

_HOMES = {
    "finetune": "training.finetuning",
    "train": "training.tasks",
    "reproduce": "papers.reproduce",
    "audit": "studies.audit",
    "search": "studies.search",
    "build_defense": "defenses",
    "register_defense": "defenses",
    "evaluate": "evaluation.api",
    "summarize": "evaluation.summary",
    "load_classifier": "models.loading",
    "load_image": "models.inputs",
    "wrap_classifier": "models.wrapping",
    "save_image": "data.images",
}

__all__ = [
    "InputError",
    "audit",
    "build_defense",
    "evaluate",
    "finetune",
    "load_classifier",
    "load_image",
    "register_defense",
    "reproduce",
    "save_image",
    "search",
    "summarize",
    "train",
    "wrap_classifier",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
