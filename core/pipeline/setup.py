"""All that a case is measured with, and the digests that identify what is computed from it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from ..compute.progress import Progress, silent
from ..data.pixels import PHOTO, Shape
from ..errors import InputError
from ..settings.options import DEFAULT_MODEL, SetupOptions
from ..storage.digest import digest
from ..storage.lru import LRUCache
from ..storage.store import Store
lazy from ..data.builtin import set_of
lazy from ..data.opening import default_training_set, open_training_set
lazy from ..data.training_images import MOST_IMAGES, TrainingImages
lazy from ..defenses import Chain
lazy from ..defenses.base import DefenseSettings
lazy from ..models.classifier import Classifier
lazy from ..models.loading import as_classifier, default_surrogate
lazy from .case import Case

_default_sets: LRUCache[TrainingImages] = LRUCache(limit=4)
_ONLY_IF_RANDOM = ("draws", "first_draw", "eot")


@dataclass(frozen=True, kw_only=True)
class Setup(SetupOptions):
    """The classifier, what may be learned from, and how a case is scored.

    Names are opened on first use, and stand for the same content from then on.
    """

    store: Store = Store()
    # Trying a plug-in costs a call, so a page shares these between its Setups.
    identities: dict[object, object] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, options: SetupOptions, store: Store, progress: Progress) -> Setup:
        """A Setup with the networks as they are now, which an earlier one may not have seen."""
        values = options.setup_options()
        if isinstance(options.surrogate, Classifier):
            values["surrogate"] = as_classifier(options.surrogate)
        values["model"] = as_classifier(options.model, progress)
        return cls(**values, store=store)

    @cached_property
    def classifier(self) -> Classifier:
        whole = self.model if isinstance(self.model, Classifier) else as_classifier(self.model)
        return whole.restricted(self.class_indices)

    @property
    def shape(self) -> Shape:
        return PHOTO if self.model == DEFAULT_MODEL else self.classifier.framing.shape

    @cached_property
    def original(self) -> Classifier:
        """What defenses learn from. A fine-tuned model keeps the defense that it was tuned on."""
        base = self.classifier.history.base
        return as_classifier(base) if base else self.classifier.unrestricted

    @cached_property
    def training(self) -> TrainingImages:
        """The images of `train_data`, or some that the model has kept, or those for its task."""
        original, framing = self.original, self.classifier.framing
        if self.train_data is not None:
            return TrainingImages(
                open_training_set(self.train_data, most=MOST_IMAGES), framing, self.seed
            )
        examples, task = original.history.examples, original.classes.task

        def default() -> TrainingImages:
            images = (
                default_training_set(task) if examples is None else set_of(original.name, examples)
            )
            return TrainingImages(images, framing, self.seed)

        return _default_sets.get(
            (task if examples is None else original.key, framing, self.seed), default
        )

    @property
    def origin(self) -> str:
        """Where it learns from, in words, for lists of what has been learned."""
        return f"from the images of {PurePath(self.training.images.source).name}, seed {self.seed}"

    def attacked_network(self, case: Case, progress: Progress = silent) -> Classifier:
        """The network whose weights the attacker has."""
        if not case.is_black_box:
            return self.classifier
        if "_surrogate" not in vars(self):  # A cached property, but for its progress.
            vars(self)["_surrogate"] = self._load_surrogate(progress)
        surrogate: Classifier = vars(self)["_surrogate"]
        return surrogate

    def _load_surrogate(self, progress: Progress) -> Classifier:
        own = self.classifier
        chosen = default_surrogate(own) if self.surrogate is None else self.surrogate
        if chosen is None:
            raise InputError(
                f"A black-box attack on {own.name} needs another network as surrogate."
            )
        other = chosen if isinstance(chosen, Classifier) else as_classifier(chosen, progress)
        if len(other.classes) != len(own.classes) or other.key == own.unrestricted.key:
            raise InputError(
                f"The surrogate must be another network with the classes of {own.name}."
            )
        return other.restricted(own.restricted_to)

    def draw_numbers(self, case: Case) -> range:
        return range(self.first_draw, self.first_draw + self.draws) if case.is_random else range(1)

    def digest(self, case: Case) -> str:
        """What an image's outcome depends on. It is made from content, never from names."""
        numbers = {
            key: getattr(self, key)
            for key, declared in self.parameters().items()
            if not declared.metavar and (case.is_random or key not in _ONLY_IF_RANDOM)
        }
        defense = self.defense_digest(case.defense, case.is_fixed)
        return digest(self.classifier.key, self.attack_digest(case), defense, numbers)

    def attack_digest(self, case: Case) -> str:
        """The part of `digest` that the attacked image depends on."""
        parts = [case.attack.spec, self.attacked_network(case).key, self.seed]
        if case.attack.learns:
            parts.append(self.training.key)
        if known := case.known_defense:
            eot = self.eot if any(settings.is_random for settings in known) else None
            parts += [case.threat, self.defense_digest(known, case.is_fixed), eot]
        return digest(parts)

    def defense_digest(self, chain: Chain, fixed: bool = False) -> str:
        """The part that the defense depends on. Nothing has to be learned to know it."""
        parts = [*map(self.identity_of, chain), self.seed]
        if any(settings.is_random for settings in chain):
            parts.append(fixed)
        if any(settings.learns for settings in chain):
            parts += [self.training.key, self.original.key]
        return digest(parts)

    def identity_of(self, settings: DefenseSettings) -> object:
        if (settings, self.shape) not in self.identities:
            self.identities[settings, self.shape] = settings.identity(self.shape)
        return self.identities[settings, self.shape]
