"""MNIST and CIFAR-10: their classes, and the networks that DefenseLab trains for them."""

from dataclasses import dataclass

from torch import nn

from ..data.framing import Framing
from .classes import Classes

CIFAR_BACKBONE = "resnet18.tv_in1k"
_CIFAR_NAMES = (
    *("airplane, plane", "automobile, car", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)


@dataclass(frozen=True)
class Task:
    framing: Framing
    classes: Classes
    mean: tuple[float, ...]
    std: tuple[float, ...]


TASKS = {
    "mnist": Task(
        Framing((1, 28, 28), crop=1),
        Classes(tuple("0123456789"), task="mnist"),
        (0.1307,),
        (0.3081,),
    ),
    "cifar10": Task(
        Framing((3, 32, 32), crop=1),
        Classes(_CIFAR_NAMES, task="cifar10"),
        (0.491, 0.482, 0.447),
        (0.247, 0.243, 0.262),
    ),
}


def digits_network() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 5, 2, 2), nn.ReLU(), nn.Conv2d(32, 64, 5, 2, 2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 256), nn.ReLU(), nn.Linear(256, 10)),
    )


def cifar_network(backbone: nn.Module) -> nn.Sequential:
    """An ImageNet ResNet shrinks its input 32 times, so small images are enlarged first."""
    return nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), backbone)
