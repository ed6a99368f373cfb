"""The options of a Setup. Keywords, flags, controls, links and commands all derive from these."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

lazy from torch import nn
lazy from torch.utils.data import Dataset

from ..errors import InputError
from .parameters import Declared, parameter
lazy from ..data.sets import ImageSet

DEFAULT_MODEL = "resnet50.a1_in1k"
MATCH_TOLERANCE = 8 / 255
LARGEST_SEED = 2**63

type Model = str | os.PathLike[str] | nn.Module
type Data = str | os.PathLike[str] | ImageSet | Dataset[Any] | Iterable[Any]
"""A path or a name; or arrays, a pair of images and labels, a Dataset or a DataLoader."""


@dataclass(frozen=True, kw_only=True)
class SetupOptions(Declared):
    model: Model = parameter(
        DEFAULT_MODEL,
        "Classifier",
        "A timm name, a model trained here, a model file or a factory.",
        metavar="NAME",
    )
    restricted_to: str | None = parameter(
        None,
        "Only these classes",
        "The indices of the only classes that the classifier may predict, as in 3,5,8.",
        metavar="INDICES",
    )
    train_data: Data | None = parameter(
        None,
        "Training images",
        "What defenses and universal attacks learn from, in place of the built-in images.",
        metavar="PATH",
    )
    surrogate: Model | None = parameter(
        None, "Surrogate", "The other network, which a black box attacks.", metavar="NAME"
    )
    seed: int = parameter(
        0, "Seed", "Fixes dictionaries, random starts and draws.", high=LARGEST_SEED
    )
    draws: int = parameter(4, "Draws", "How many draws score a random defense.", low=1, high=1000)
    first_draw: int = parameter(
        0, "Draw", "The number of the first draw of a random defense.", high=10**6
    )
    eot: int = parameter(
        4,
        "Draws that a white box averages",
        "How many draws of a random defense a white box averages at each step (EOT).",
        low=1,
        high=64,
    )
    tolerance: float = parameter(
        MATCH_TOLERANCE,
        "Matching tolerance",
        "Two patches match if no pixel differs by more than this, as in 8/255.",
        symbol="δ",
    )
    quick: bool = parameter(
        False,
        "Quick: only the proxy metrics",
        "Matching rate and reconstruction error, without classifying the defended images.",
    )

    def setup_options(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in SetupOptions.parameters()}

    @property
    def class_indices(self) -> list[int]:
        words = str(self.restricted_to or "").replace(",", " ").split()
        if not all(map(str.isdecimal, words)):
            raise InputError(
                f"restricted_to must be text such as 3,5,8, not '{self.restricted_to}'."
            )
        return [int(word) for word in words]
