"""DefenseLab's computation: images, classifiers, attacks, defenses and their evaluation."""

import os
import sys

from .errors import InputError
lazy from .data.images import save_image
lazy from .defenses import build_defense, register_defense
lazy from .evaluation.api import evaluate
lazy from .evaluation.summary import summarize
lazy from .models.inputs import load_image
lazy from .models.loading import load_classifier
lazy from .models.wrapping import wrap_classifier
lazy from .papers.reproduce import reproduce
lazy from .studies.audit import audit
lazy from .studies.search import search
lazy from .training.finetuning import finetune
lazy from .training.tasks import train

# Read when torch loads. Apple GPUs lack a few of the linear-algebra routines.
if sys.platform == "darwin":
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

__version__ = "0.4.0"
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
