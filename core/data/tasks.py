"""What a classifier's images and classes are like, and those of MNIST and CIFAR-10."""

from dataclasses import dataclass

from .classes import Classes
from .framing import Framing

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
