"""A seeded sample of a set, held in memory as 8-bit pixels to be trained on."""

import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import torch
from torch import Tensor, nn

from ..compute.device import device
from ..compute.progress import Progress
from ..data.images import decode
from ..data.pixels import from_bytes, to_bytes
from ..data.sets import ImageSet
from ..data.training_images import fingerprints, random_crop
from ..errors import InputError, printable
from ..evaluation.labels import Labels
from ..evaluation.stream import ImageStream
from ..models.classifier import Classifier
from ..storage.digest import digest, generator

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examples:
    """`images` may hold several views of each file. `fingerprints` has a row for each file."""

    images: Tensor
    labels: Tensor | None
    fingerprints: Tensor

    @property
    def key(self) -> str:
        return digest(self.images, self.labels)

    def batch(self, rows: Tensor) -> Tensor:
        return from_bytes(self.images[rows]).to(device())


def read_examples(
    images: ImageSet,
    classifier: Classifier,
    *,
    limit: int,
    seed: int,
    progress: Progress,
    labels: Labels,
    at_least: int = 0,
) -> Examples:
    """Up to `limit` files, and then up to four random crops of each until there are `at_least`."""
    stream = ImageStream(images, classifier, labels, seed=seed)
    expected, by_name = (
        min(limit, len(images.samples)),
        {each.name: each for each in images.samples},
    )
    crops, random = min(4, max(0, at_least // expected - 1)), generator(seed, "examples")
    views, classes, prints = [], list[int](), []
    for batch in stream.batches(limit):
        progress(len(classes) / (expected * (1 + crops)), "Reading the training images")
        whole = batch.clean.pixels.cpu()
        prints.append(to_bytes(fingerprints(whole)))
        for image, name, label in zip(
            whole, batch.names, batch.given_labels or [0] * len(whole), strict=True
        ):
            views.append(to_bytes(image))
            if crops:
                picture = decode(name, by_name[name].read(), 4 * max(image.shape))
                views += [
                    to_bytes(random_crop(picture, classifier.framing, random)) for _ in range(crops)
                ]
            classes += [label] * (1 + crops)
    known = torch.tensor(classes) if stream.labelled else None
    for reason in stream.left_out.values():
        _log.warning("Left out %s", printable(reason))
    return Examples(torch.stack(views), known, torch.cat(prints))


def stored_weights(network: nn.Module, part: str = "weights") -> dict[str, Tensor]:
    return {f"{part}/{name}": value for name, value in network.state_dict().items()}


def provenance(images: ImageSet, examples: Examples, seed: int) -> dict[str, Any]:
    """Where a model came from, without the user's folders, since it may be exported."""
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {
        "data": PurePath(images.source).name,
        "images": len(examples.fingerprints),
        "seed": seed,
        "created": created,
    }


def check_count(what: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, int) and 1 <= value <= 10**6):
        raise InputError(f"{what} must be a whole number from 1 to 1,000,000, not {value}.")
