"""A set of images with or without labels, as every reader gives it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ..storage.digest import digest

type Label = str | int
"""Text as someone wrote it, or a position among the classes, as arrays and Datasets have it."""


@dataclass(frozen=True)
class Sample:
    """One image, which `read` gives as a file's content. `origin` is where its label stands."""

    name: str
    read: Callable[[], bytes]
    label: Label | None = None
    origin: str = ""
    checksum: str = ""  # The file's digest, where that is known without reading it.


@dataclass(frozen=True)
class ImageSet:
    """`source` opens the set again. `task` names the labels' list of classes, if it is known."""

    source: str
    samples: Sequence[Sample]
    task: str = ""
    class_names: Mapping[Label, str] = field(default_factory=dict)  # The set's own, by label.
    only_folder: str = ""  # The one folder that holds all images: a class, or just a wrapper.
    doubt: str = ""  # Why its labels cannot be used. Its images still can.
    is_lazy: bool = False  # Whether a label costs as much to read as its image.
    left_out: Mapping[str, str] = field(default_factory=dict)  # The reason, by the image's name.
    notes: Sequence[str] = ()
    training: Callable[[], ImageSet] | None = None  # Opens the part that is meant for learning.

    @property
    def labelled(self) -> bool:
        known = self.samples[:1] if self.is_lazy else self.samples
        return bool(self.doubt) or any(sample.label is not None for sample in known)

    def shuffled(self, seed: int) -> list[Sample]:
        """A seeded order that does not depend on how the files were listed."""
        return sorted(self.samples, key=lambda sample: digest(seed, sample.name))
