"""The images under test, decoded a batch at a time in a seeded order."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..compute.device import batch_size, device
from ..data.images import decode
from ..data.sets import ImageSet, Sample
from ..data.training_images import are_copies
from ..errors import InputError, printable
from ..models.classifier import Classifier
from ..pipeline.batch import Batch, Images
from .labels import Labels

_MOST_LISTED = 20
SPLITS = ("searched", "held_out")  # A search's two disjoint halves of the images.


class ImageStream:
    """`left_out` collects, by name, why an image that the stream came to was not tested."""

    def __init__(
        self,
        images: ImageSet,
        classifier: Classifier,
        labels: Labels,
        learned_from: Sequence[Tensor] = (),
        seed: int = 0,
    ) -> None:
        self.images, self._classifier, self._learned = images, classifier, learned_from
        self._order, self._class_of = images.shuffled(seed), labels.class_of
        self.left_out = dict(images.left_out)
        if classifier.is_size_assumed:
            self._check_size()
        self.notes = [*images.notes, *labels.notes]

    def _check_size(self) -> None:
        """A network with global pooling takes any size, and would silently get the wrong one."""
        sizes, (channels, *sides) = [], self._classifier.framing.shape
        for sample in self._order[:8]:
            with contextlib.suppress(InputError):
                sizes.append(decode(sample.name, sample.read(), 4 * max(sides)).size[::-1])
        if sizes and all(2 * max(size) <= min(sides) for size in sizes):
            raise InputError(
                f"The images are small, and the model has not been given a size. Give its size in "
                f"a model file, or its shape to wrap_classifier: {(channels, *sizes[0])} as they "
                f"are, or {(channels, *sides)} to enlarge them."
            )

    @property
    def labelled(self) -> bool:
        return self._class_of is not None

    def messages(self) -> list[str]:
        """What the user should know about the images that were tested."""
        notes = list(self.notes)
        if not self.labelled:
            notes.append(
                "Without labels, the score is agreement with the clean prediction, not accuracy."
            )
        left_out = [f"Left out {reason}" for reason in self.left_out.values()]
        if len(left_out) > _MOST_LISTED:
            left_out[_MOST_LISTED:] = [f"Left out {len(left_out) - _MOST_LISTED:,} more."]
        return [*map(printable, notes + left_out)]

    def batches(self, limit: int | None, split: str = "", size: int = 0) -> Iterator[Batch]:
        """The first `limit` usable images, of all or of one of the `SPLITS`."""
        order = self._order[SPLITS.index(split) :: 2] if split else self._order
        usable = itertools.islice(self._usable(order), limit)
        shape, found_any = self._classifier.framing.shape, False
        while group := list(itertools.islice(usable, size or batch_size(shape))):
            found_any = True
            yield Batch(
                [sample.name for sample, _ in group],
                Images(torch.stack([image for _, image in group]).to(device())),
                [self._class_of(sample) for sample, _ in group] if self._class_of else None,
                split,
            )
        if not found_any:
            reasons = " ".join(itertools.islice(self.left_out.values(), 3))
            raise InputError(f"{self.images.source}: no image is left to test. {reasons}")

    def _usable(self, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Tensor]]:
        for sample in samples:
            try:
                image = self._classifier.framing.load(sample.name, sample.read())
            except InputError as error:
                self.left_out[sample.name] = str(error)
                continue
            if self._learned and are_copies(image[None], self._learned):
                self.left_out[sample.name] = f"{sample.name}: is one of the training images."
            else:
                yield sample, image
