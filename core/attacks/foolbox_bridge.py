"""Foolbox, imported safely, and our victims in the form it takes."""

import os
import shutil
from collections.abc import Callable

# Foolbox imports GitPython, which otherwise fails where git is not installed.
if not shutil.which("git"):
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")

import eagerpy
import foolbox
from torch import Tensor

from .victim import Goal

__all__ = ["FoolboxModel", "criterion", "foolbox"]


class FoolboxModel(foolbox.models.Model):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self._function = function

    @property
    def bounds(self) -> foolbox.types.Bounds:
        return foolbox.types.Bounds(0, 1)

    def __call__(self, inputs: eagerpy.Tensor) -> eagerpy.Tensor:  # type: ignore[override]
        return eagerpy.astensor(self._function(inputs.raw))


def criterion(goal: Goal) -> foolbox.Criterion:
    if goal.target is None:
        return foolbox.Misclassification(goal.classes)
    return foolbox.TargetedMisclassification(goal.classes)
