"""What has been understood of a set, to be shown before a long run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..data.images import to_picture
from ..data.pictures import thumbnail_url
from ..data.sets import ImageSet
from ..errors import InputError
from ..models.classifier import Classifier
from .labels import Labels, read_labels
from .stream import ImageStream

_SHOWN = 6


@dataclass(frozen=True)
class Overview:
    """`classes` counts the images of each of the model's classes, by its name."""

    count: int
    classes: Counter[str]
    examples: Sequence[tuple[str, str]]  # Thumbnails as data URLs, with a label or else a name.
    notes: Sequence[str]
    doubt: str = ""  # Why a run would stop at the labels.


def overview(
    images: ImageSet, classifier: Classifier, labels_as: str | None, ignore_labels: bool
) -> Overview:
    labels, doubt, name = Labels(), "", classifier.classes.name
    try:
        labels = labels if ignore_labels else read_labels(images, classifier, labels_as)
    except InputError as error:
        doubt = str(error)
    stream = ImageStream(images, classifier, labels)
    batch = next(stream.batches(_SHOWN, size=_SHOWN))
    captions = [*map(name, batch.given_labels)] if batch.given_labels else batch.names
    counts = Counter(map(labels.class_of, images.samples)) if labels.class_of else Counter()
    return Overview(
        len(images.samples),
        Counter({classifier.classes.title(index): count for index, count in counts.items()}),
        list(zip(map(thumbnail_url, map(to_picture, batch.clean.pixels)), captions, strict=True)),
        [] if doubt else stream.messages(),
        doubt,
    )
