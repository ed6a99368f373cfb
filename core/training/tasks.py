"""Training the MNIST and CIFAR-10 classifiers."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..attacks.budget import Ball
from ..attacks.projected_gradient import ascend
from ..compute.device import device, training_precision
from ..compute.progress import Progress, silent
from ..compute.torch_settings import computing
from ..data.opening import open_training_set
from ..data.tasks import TASKS
from ..errors import InputError
from ..evaluation.labels import read_labels
from ..models.classifier import Classifier
from ..models.pretrained import pretrained_network
from ..models.small import CIFAR_BACKBONE, cifar_network, digits_network
from ..models.trained import check_model_name
from ..settings.options import Data
from ..storage import trained
from ..storage.digest import digest
from ..storage.files import check_writable
from ..storage.folders import data_folder
from .examples import check_count, provenance, read_examples, stored_weights
from .loop import forget_checkpoint, initialise, optimise

_KEPT_EXAMPLES = 2000
_MOST_IMAGES = 100_000


@dataclass(frozen=True)
class Recipe:
    title: str
    task: str
    examples_seen: int
    rate: float
    linf: float = 0  # The budget of the PGD attack that it is trained against.


RECIPES = {
    "mnist": Recipe("MNIST, two convolutions", "mnist", 120_000, 2e-3),
    "mnist-pgd": Recipe("MNIST, trained against PGD at L∞ 0.1", "mnist", 60_000, 2e-3, 26 / 255),
    "cifar10": Recipe("CIFAR-10, a pretrained ResNet-18", "cifar10", 50_000, 6e-4),
}


@computing()
def train(
    recipe: str,
    data: Data | None = None,
    *,
    name: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> str:
    """Train `mnist`, `mnist-pgd` or `cifar10` on a labelled set or a download. Returns its name."""
    if recipe not in RECIPES:
        raise InputError(f"Unknown model '{recipe}' to train. Choose from {', '.join(RECIPES)}.")
    chosen, name = RECIPES[recipe], name or recipe
    check_model_name(name)
    check_count("epochs", epochs)
    check_writable(data_folder() / "models")
    images = open_training_set(f"{chosen.task}-train" if data is None else data, progress)
    network = _fresh_network(chosen.task, seed, progress)
    classifier = Classifier(network, name=name, **vars(TASKS[chosen.task]))
    examples = read_examples(
        images,
        classifier,
        labels=read_labels(images, classifier, check_fit=False),
        limit=_MOST_IMAGES,
        seed=seed,
        progress=progress,
    )
    if examples.labels is None:
        raise InputError(
            f"{images.source}: training needs labels that are {chosen.task}'s classes."
        )
    labels = examples.labels.to(device())
    network.train().requires_grad_()

    def loss_of(rows: Tensor, random: torch.Generator) -> Tensor:
        batch = _augmented(examples.batch(rows), random, mirror=chosen.task == "cifar10")
        if chosen.linf:
            batch = _hardest(classifier, batch, labels[rows], chosen.linf, random)
        with training_precision():
            return functional.cross_entropy(classifier.unchecked(batch), labels[rows])

    seen = chosen.examples_seen if epochs is None else epochs * len(labels)
    key = digest(chosen, seen, examples.key, seed)
    steps, title = math.ceil(seen / 64), f"Training {name}"
    optimise(
        network,
        loss_of,
        examples=len(labels),
        batch=64,
        steps=steps,
        rate=chosen.rate,
        key=key,
        title=title,
        progress=progress,
    )
    architecture = "digits" if chosen.task == "mnist" else "cifar"
    about = trained.Record(
        architecture, chosen.task, "", "", method=chosen.title, **provenance(images, examples, seed)
    )
    kept = {"fingerprints": examples.fingerprints, "examples": examples.images[:_KEPT_EXAMPLES]}
    trained.save(name, about, stored_weights(network) | kept)
    forget_checkpoint(key)
    return name


def _fresh_network(task: str, seed: int, progress: Progress) -> nn.Module:
    if task == "mnist":
        network = digits_network()
        new_part: nn.Module = network
    else:
        backbone = pretrained_network(CIFAR_BACKBONE, progress)
        new_part = backbone.fc = nn.Linear(512, 10)
        network = cifar_network(backbone)
    initialise(new_part, seed)
    return network.to(memory_format=torch.channels_last)


def _augmented(images: Tensor, random: torch.Generator, mirror: bool) -> Tensor:
    """Each image shifted by up to two pixels, and perhaps mirrored."""
    count, _, height, width = images.shape
    windows = functional.pad(images, (2,) * 4, "replicate").unfold(2, height, 1).unfold(3, width, 1)
    top, left = torch.randint(5, (2, count), generator=random)
    shifted = windows[torch.arange(count), :, top, left]
    flipped = (torch.rand(count, 1, 1, 1, generator=random) < 0.5 * mirror).to(images.device)
    return shifted.flip(3).where(flipped, shifted)


def _hardest(
    classifier: Classifier, images: Tensor, labels: Tensor, linf: float, random: torch.Generator
) -> Tensor:
    """Five steps of PGD from a random start (Madry et al. 2018), as cheaply as can be."""
    low, high = (images - linf).clamp_min(0), (images + linf).clamp_max(1)
    start = low.lerp(high, torch.rand(images.shape, generator=random).to(images))

    def loss(attacked: Tensor) -> Tensor:
        return functional.cross_entropy(classifier.unchecked(attacked), labels)

    return ascend(loss, images, start, Ball.around(images, "linf", linf), steps=5, step_size=0.5)
