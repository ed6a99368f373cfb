"""What became of one image in one case."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.pixels import from_bytes
from ..storage.cache import Entry

VIEW_TITLES = {
    "clean": "Clean",
    "attacked": "Attacked",
    "defended_clean": "Clean, defended",
    "defended_attacked": "Attacked, defended",
}


@dataclass(frozen=True)
class Figures:
    """The measured columns of a row, as docs/api.md explains them. A quick run lacks the last."""

    label: int
    matching_rate: float
    reconstruction_error: float
    psnr: float
    ssim: float
    linf: float
    l2: float
    fooled: bool
    seconds: float
    prediction: int | None = None
    correct: float | None = None
    confidence: float | None = None
    clean_correct: float | None = None
    undefended_correct: bool | None = None
    outcomes: str | None = None
    clean_outcomes: str | None = None


def as_text_rows(figures: Sequence[Figures]) -> Tensor:
    """[N, bytes] of JSON, since a tensor for each column would take far longer to store."""
    texts = [json.dumps(vars(each)).encode() for each in figures]
    width = max(map(len, texts))
    padded = bytearray().join(text.ljust(width) for text in texts)
    return torch.frombuffer(padded, dtype=torch.uint8).view(len(texts), width)


@dataclass(frozen=True)
class ClassifiedImage:
    """A picture [C, H, W], and the classifier's probabilities for exactly those pixels."""

    levels: Tensor  # From 0 to 255.
    probabilities: Tensor

    @property
    def image(self) -> Tensor:
        return from_bytes(self.levels)

    @property
    def prediction(self) -> int:
        return int(self.probabilities.argmax())


@dataclass(frozen=True)
class Pictures:
    """What the pages draw, on the CPU. For a random defense, it is the first draw."""

    views: Mapping[str, ClassifiedImage]  # By the names in `VIEW_TITLES`.
    matches: Tensor  # [rows, columns] of booleans.
    has_patches: bool
    confidence_by_step: list[float]  # In the true class, while it was attacked.
    level_sizes: list[int]
    was_learned_from: bool


@dataclass(frozen=True)
class Outcome:
    figures: Figures
    pictures: Pictures | None

    @classmethod
    def of(cls, entry: Entry) -> Outcome:
        figures = Figures(**json.loads(entry["figures"].numpy().tobytes()))
        if "views" not in entry:
            return cls(figures, None)
        views = map(ClassifiedImage, entry["views"], entry["probabilities"], strict=True)
        confidence = entry["confidence_by_step"]
        pictures = Pictures(
            dict(zip(VIEW_TITLES, views, strict=True)),
            entry["matches"],
            bool(entry["has_patches"]),
            confidence[~confidence.isnan()].tolist(),
            entry["level_sizes"].tolist(),
            bool(entry["was_learned_from"]),
        )
        return cls(figures, pictures)
