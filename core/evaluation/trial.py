"""One image, clean and attacked, behind one defense: what the playground shows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.training import are_copies
from ..defenses.base import Defense
from ..models.classifier import Classifier
from ..progress import Progress
from .defending import Batch
from .metrics import matching_patches, psnr, reconstruction_error, ssim


@dataclass(frozen=True)
class View:
    """An 8-bit image [C, H, W] and the classifier's answer to exactly those pixels, on the CPU."""

    image: Tensor
    probabilities: Tensor

    @property
    def prediction(self) -> int:
        return int(self.probabilities.argmax())


def classify(classifier: Classifier, images: Tensor) -> list[View]:
    answers = classifier.probabilities(images)
    return [View(*pair) for pair in zip(images.cpu(), answers.cpu(), strict=True)]


@dataclass(frozen=True)
class Trial:
    defended_clean: View
    defended_attacked: View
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
    classifier: Classifier,
    defense: Defense,
    clean: Batch,
    attacked: Batch,
    *,
    draw: int,
    tolerance: float,
    progress: Progress,
) -> Trial:
    before, after = (batch.defended(defense, draw, clean, progress) for batch in (clean, attacked))
    progress(1, "Classifying")
    defended_clean, defended_attacked = classify(
        classifier, torch.cat([before.images, after.images])
    )
    return Trial(
        defended_clean,
        defended_attacked,
        matches=matching_patches(before, after, tolerance)[0].cpu(),
        has_patches=before.patches is not None,
        reconstruction_error=float(reconstruction_error(clean.images, before.images)),
        psnr=float(psnr(clean.images, before.images)),
        ssim=float(ssim(clean.images, before.images)),
        level_sizes=tuple(len(level) for level in defense.dictionaries),
        was_learned_from=bool(
            are_copies(clean.images, defense.learned_from + classifier.history.learned_from)
        ),
    )
