"""From a name or a module to a `Classifier`."""

import contextlib
import copy
import os
import threading

from ..compute.progress import WAITING, Progress, silent
from ..compute.torch_settings import computing
from ..data.classes import IMAGENET
from ..errors import InputError
from ..settings.options import DEFAULT_MODEL, Model
from ..storage import trained
from ..storage.lru import LRUCache
from . import model_files
from .classifier import Classifier
from .repositories import is_repository
lazy from .trained import load_named
lazy from .tuned_own import load_tuned_own
lazy from .wrapping import wrap_classifier

SUGGESTED_MODELS = {
    DEFAULT_MODEL: "ResNet-50",
    "resnet18.a1_in1k": "ResNet-18",
    "resnet50.tv_in1k": "ResNet-50, older training",
    "resnet101.a1_in1k": "ResNet-101",
    "inception_v3.tv_in1k": "Inception-v3",
    "mobilenetv3_small_100.lamb_in1k": "MobileNetV3 small",
}


_OTHER_RESNET = "resnet50.tv_in1k"
_shared = LRUCache[Classifier](limit=4)
_loading = threading.Lock()


@computing()
def load_classifier(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    base: Model | None = None,
    progress: Progress = silent,
) -> Classifier:
    """A frozen module from [0, 1] pixels to logits.

    `name` is a timm model, one trained here, a model file, a `.pt2` file, a repository or a factory
    (`package.module:function`). One that was fine-tuned from a module needs that as its `base`.
    """
    name = os.fspath(name)
    if trained.exists(name) and trained.record(name).architecture == trained.OWN:
        return load_tuned_own(name, None if base is None else as_classifier(base), progress)
    if base is not None:
        raise InputError(f"{name} was not fine-tuned from a model of your own, so it has no base.")
    if model_files.is_user_model(name):
        return model_files.load_user_model(name, progress)
    return load_named(name, progress)


def _key(name: str) -> tuple[object, ...]:
    own = name if model_files.is_user_model(name) else trained.base_reference(name)
    return name, trained.revision(name), own and model_files.revision(own)


def if_loaded(name: str) -> Classifier | None:
    return _shared.peek(_key(name))


def shared_classifier(name: str, progress: Progress = silent) -> Classifier:
    """One copy for all callers, loaded again when its files change."""
    if loaded := if_loaded(name):
        return loaded
    while not _loading.acquire(timeout=0.1):
        progress(0, WAITING)
    try:
        return _shared.get(_key(name), lambda: load_classifier(name, progress=progress))
    finally:
        _loading.release()


def as_classifier(model: Model, progress: Progress = silent) -> Classifier:
    """The classifier that a public function's `model` argument stands for, as it is now."""
    if isinstance(model, Classifier):
        return copy.copy(model)  # The caller may have changed the weights since their digest.
    if not isinstance(model, str | os.PathLike):
        return wrap_classifier(model)
    name = os.fspath(model)
    if model_files.is_user_model(name) and not is_repository(name):
        # Its code can read weights from anywhere, so no file's date can vouch for them.
        _shared.discard(_key(name))
    return shared_classifier(name, progress)


def default_surrogate(classifier: Classifier) -> str | None:
    """Another ResNet-50, or another network that the user has trained for the same task."""
    related = (classifier.unrestricted.name, classifier.history.base)
    if classifier.classes.task == IMAGENET:
        return DEFAULT_MODEL if _OTHER_RESNET in related else _OTHER_RESNET
    for name in trained.names():
        with contextlib.suppress(InputError):
            about = trained.record(name)
            is_alike = classifier.classes.task == about.task != ""
            if is_alike and not about.base and name not in related:
                return name
    return None
