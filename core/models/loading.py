"""From a name or a module to a `Classifier`."""

import copy
import os
import threading

import torch
from torch import nn

from ..compute.progress import WAITING, Progress, silent
from ..hosting import limits as hosting
from ..storage import trained
from ..storage.lru import LRUCache
from . import model_files
from .classifier import Classifier
from .wrapping import wrap_classifier
lazy from .trained import load_named

DEFAULT_MODEL = "resnet50.a1_in1k"
SUGGESTED_MODELS = {
    DEFAULT_MODEL: "ResNet-50",
    "resnet18.a1_in1k": "ResNet-18",
    "resnet50.tv_in1k": "ResNet-50, older training",
    "resnet101.a1_in1k": "ResNet-101",
    "inception_v3.tv_in1k": "Inception-v3",
    "mobilenetv3_small_100.lamb_in1k": "MobileNetV3 small",
}

type Model = str | os.PathLike[str] | nn.Module

_shared = LRUCache[Classifier](limit=4)
_loading = threading.Lock()


@torch.inference_mode(False)  # Tensors made in that mode could never be attacked.
def load_classifier(
    name: str | os.PathLike[str] = DEFAULT_MODEL, *, progress: Progress = silent
) -> Classifier:
    """A frozen module from [0, 1] pixels to logits.

    `name` is a timm model, one trained here, a model file or a factory (`package.module:function`).
    """
    name = os.fspath(name)
    if model_files.is_user_model(name):
        model_files.check_may_load(name)
        return model_files.load_user_model(name)

    return load_named(name, progress)


def offered_models() -> list[str]:
    """For menus. On a shared server, they are the only ones that a visitor may choose."""
    named = hosting.named_at_start("DEFENSELAB_MODELS")
    if limits := hosting.limits():
        return list(dict.fromkeys([*named, *limits.models]))
    return list(dict.fromkeys([*named, *SUGGESTED_MODELS, *trained.names()]))


def _key(name: str) -> tuple[object, ...]:
    if not model_files.is_user_model(name):
        return name, trained.revision(name)
    model_files.check_may_load(name)
    return name, model_files.revision(name)


def if_loaded(name: str) -> Classifier | None:
    return _shared.peek(_key(name))


def as_classifier(model: Model, progress: Progress = silent) -> Classifier:
    """The classifier that a public function's `model` argument stands for."""
    if isinstance(model, Classifier):
        return copy.copy(model)  # The caller may have changed the weights since their digest.
    if isinstance(model, os.PathLike):
        model = os.fspath(model)
    if not isinstance(model, str):
        return wrap_classifier(model)
    if model_files.is_user_model(model) and not hosting.server.is_serving:
        return load_classifier(model, progress=progress)  # Its code or weights may have changed.
    if loaded := if_loaded(model):
        return loaded
    while not _loading.acquire(timeout=0.1):
        progress(0, WAITING)
    try:
        return _shared.get(_key(model), lambda: load_classifier(model, progress=progress))
    finally:
        _loading.release()
