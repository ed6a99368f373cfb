"""One image, clean and attacked, behind one defense: what the playground shows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.pixels import from_bytes, to_bytes
from ..data.training_images import are_copies
from ..defenses.base import Defense
from ..models.classifier import Classifier
from .batch import Batch
from .metrics import matching_patches, psnr, reconstruction_error, ssim
from .setup import Setup


@dataclass(frozen=True)
class ClassifiedImage:
    """An 8-bit image [C, H, W] and the classifier's answer to exactly those pixels, on the CPU."""

    image: Tensor
    probabilities: Tensor

    @property
    def prediction(self) -> int:
        return int(self.probabilities.argmax())


def classify(classifier: Classifier, images: Tensor) -> list[ClassifiedImage]:
    answers = classifier.probabilities(images)
    return [ClassifiedImage(*pair) for pair in zip(images.cpu(), answers.cpu(), strict=True)]


@dataclass(frozen=True)
class Trial:
    defended_clean: ClassifiedImage
    defended_attacked: ClassifiedImage
    matches: Tensor  # [rows, columns] of booleans.
    has_patches: bool
    reconstruction_error: float
    psnr: float
    ssim: float
    level_sizes: tuple[int, ...]
    was_learned_from: bool

    @property
    def matching_rate(self) -> float:
        return float(self.matches.float().mean())


def run_trial(
    setup: Setup, defense: Defense, clean: Batch, attacked: Batch, draw: int, tolerance: float
) -> Trial:
    classifier, progress = setup.classifier, setup.progress

    def measure() -> dict[str, Tensor]:
        before, after = (
            each.defended(defense, draw, clean, progress) for each in (clean, attacked)
        )
        progress(1, "Classifying")
        both = torch.cat([before.images, after.images])
        metrics = [each(clean.images, before.images) for each in (reconstruction_error, psnr, ssim)]
        return {
            "images": to_bytes(both),
            "probabilities": classifier.probabilities(both),
            "matches": matching_patches(before, after, tolerance)[0],
            "has_patches": torch.tensor(before.patches is not None),
            "metrics": torch.cat(metrics),
        }

    key = (classifier.key, defense.key, clean.key, attacked.key, draw, tolerance)
    entry = {k: v.cpu() for k, v in setup.stored_result("trials", key, measure, progress).items()}
    defended_clean, defended_attacked = map(
        ClassifiedImage, from_bytes(entry["images"]), entry["probabilities"], strict=True
    )
    error, decibels, similarity = entry["metrics"].tolist()
    learned = defense.learned_from + classifier.history.learned_from
    return Trial(
        defended_clean,
        defended_attacked,
        matches=entry["matches"],
        has_patches=bool(entry["has_patches"]),
        reconstruction_error=error,
        psnr=decibels,
        ssim=similarity,
        level_sizes=tuple(len(level) for level in defense.dictionaries),
        was_learned_from=bool(are_copies(clean.images, learned)),
    )
