"""The user's trained models as classifiers."""

import timm
from torch import nn

from ..compute.progress import Progress, silent
from ..data.tasks import TASKS, Task
from ..errors import InputError
from ..storage import trained
from .classifier import Classifier, History
from .fusion import speed_up
from .model_files import is_user_model
from .pretrained import pretrained_network, timm_task
from .small import CIFAR_BACKBONE, cifar_network, digits_network


def task_of(about: trained.Record) -> Task:
    return TASKS[about.task] if about.task in TASKS else timm_task(about.architecture)


def trainable_network(name: str, progress: Progress) -> nn.Module:
    """The network of a timm or trained model as it is stored, with nothing folded or frozen."""
    if not trained.exists(name):
        return pretrained_network(name, progress)
    about = trained.record(name)
    try:
        if about.architecture == "digits":
            network: nn.Module = digits_network()
        elif about.architecture == "cifar":
            network = cifar_network(timm.create_model(CIFAR_BACKBONE, num_classes=10))
        else:
            timm_task(about.architecture)  # Refuses any name that timm does not list.
            network = timm.create_model(about.architecture)
        stored = trained.tensors(name)
        if stored["fingerprints"].shape[1:] != (256 * task_of(about).framing.shape[0],):
            raise KeyError("fingerprints")
        network.load_state_dict({key: stored[f"weights/{key}"] for key in network.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"The weights of {name} do not fit a {about.architecture} network."
        ) from error
    return network.eval()


def load_named(name: str, progress: Progress) -> Classifier:
    """A trained model if there is one of that name, else a pretrained timm model."""
    network, history = speed_up(trainable_network(name, progress)), History()
    if trained.exists(name):
        about, stored = trained.record(name), trained.tensors(name)
        task = task_of(about)
        if is_user_model(about.base):  # A file from someone else must not be able to name code.
            raise InputError(f"{name}: is damaged, or is not a DefenseLab model.")
        history = History(
            about.base, about.defense, stored["fingerprints"].float() / 255, stored.get("examples")
        )
    else:
        task = timm_task(name)
    return Classifier(network, name=name, history=history, **vars(task))


def check_model_name(name: str) -> None:
    trained.check_new_name(name)
    if name in timm.list_pretrained() or name in timm.list_models() or is_user_model(name):
        raise InputError(f"{name} would name a timm model or a model file. Choose another.")


def import_model(file_name: str, content: bytes) -> str:
    """Keep an exported model under its file's name, if it loads. Returns that name."""
    name = trained.usable_name(file_name.lower().removesuffix(trained.SUFFIX)) or "imported"
    check_model_name(name)
    trained.add(name, content)
    try:
        if trained.record(name).architecture == trained.OWN:
            raise InputError(
                f"{file_name} was fine-tuned from someone's own model. Name it as the checkpoint "
                'in that model\'s file, with prefix = "weights".'
            )
        load_named(name, silent)
    except BaseException:
        trained.delete(name, even_if_needed=True)
        raise
    return name
