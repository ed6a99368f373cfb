"""Fine-tuned copies of the user's own models. The file holds weights, and the original the code."""

import copy
from collections.abc import Mapping

from torch import Tensor

from ..compute.progress import Progress
from ..errors import InputError
from ..storage import trained
from .classifier import Classifier, History
from .model_files import load_user_model
from .wrapping import checked_behaviour

_modules: dict[tuple[str, int], Classifier] = {}  # Originals that have no name to be found by.


def remember_original(name: str, original: Classifier) -> None:
    _modules[name, trained.revision(name)] = original


def load_tuned_own(name: str, base: Classifier | None, progress: Progress) -> Classifier:
    """The original's weights are stored too, so training it further does not change this model."""
    about, stored = trained.record(name), trained.tensors(name)
    base = base or _modules.get((name, trained.revision(name)))
    if base is None and (reference := trained.base_reference(name)):
        base = load_user_model(reference, progress)
    if base is None:
        raise InputError(
            f"{name} was fine-tuned from {about.base}, and needs that model's code. In Python, "
            f'open it with load_classifier("{name}", base=your_model).'
        )
    try:
        original, tuned = (_with_weights(base, stored, part) for part in ("base", "weights"))
        prints = stored["fingerprints"].float() / 255
    except (KeyError, RuntimeError) as error:
        raise InputError(f"The weights of {name} do not fit {base.name}.") from error
    tuned.name, tuned.history = name, History(original, about.defense, prints)
    return tuned


def _with_weights(base: Classifier, stored: Mapping[str, Tensor], part: str) -> Classifier:
    network = copy.deepcopy(base.network)
    network.load_state_dict({key: stored[f"{part}/{key}"] for key in network.state_dict()})
    classifier = base.with_network(network)
    classifier.behaviour = checked_behaviour(classifier, check_gradient=False)
    return classifier
