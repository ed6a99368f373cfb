"""Fine-tuning a classifier on defended images.

The copy learns to give on T(x) what the original gives on x. That needs no labels, and a few
hundred photos are enough, because it matches whole feature maps rather than one class an image.
"""

import contextlib
import copy
import math
import os
import re
from collections.abc import Callable
from pathlib import PurePath

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..compute.device import device, training_precision
from ..compute.progress import Progress, part, silent
from ..compute.torch_settings import computing
from ..data.opening import open_training_set
from ..data.pixels import from_bytes, is_photo_sized, to_bytes
from ..defenses import assemble, parse_defense
from ..errors import InputError
from ..evaluation.labels import Labels, read_labels
from ..models.classifier import Classifier
from ..models.loading import as_classifier
from ..models.model_files import is_user_model
from ..models.trained import check_model_name, trainable_network
from ..models.tuned_own import remember_original
from ..pipeline.setup import Setup
from ..settings.options import DEFAULT_MODEL, Data, Model
from ..settings.user_code import absolute_reference
from ..storage import trained
from ..storage.cache import cached
from ..storage.digest import digest
from ..storage.files import check_writable
from ..storage.folders import data_folder
from .examples import check_count, provenance, read_examples, stored_weights
from .loop import forget_checkpoint, optimise

_PHOTOS, _SMALL_IMAGES = 1200, 10_000  # Views held in memory, unless `limit` asks for more.
_LABEL_WEIGHT = 0.02
_RATE = 2e-4
_UNDEFENDED_SHARE = 0.25  # Without these, it gets worse on images that skip the defense.


@computing()
def finetune(
    data: Data,
    model: Model = DEFAULT_MODEL,
    defense: str = "d3",
    *,
    name: str | None = None,
    epochs: int = 3,
    limit: int | None = None,
    seed: int = 0,
    ignore_labels: bool = False,
    labels_as: str | None = None,
    progress: Progress = silent,
) -> str:
    """Adapt `model` to `defense` on the images in `data`. Returns the new model's name."""
    parse_defense(defense)
    check_count("epochs", epochs)
    check_writable(data_folder() / "models")
    check_count("limit", limit)
    if name is not None:
        check_model_name(name)
    original = as_classifier(model, progress).unrestricted
    if base := original.history.base:
        start = base if isinstance(base, str) else base.name
        raise InputError(f"{original.name} is already fine-tuned. Start from {start}.")
    reference = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
    is_own, title = not reference or is_user_model(reference), PurePath(original.name).name
    if not any(weight.is_floating_point() for weight in original.parameters()):
        raise InputError(f"{title} has no weights to train.")
    shape = original.framing.shape
    is_photo = is_photo_sized(shape)
    limit = limit or (_PHOTOS if is_photo else _SMALL_IMAGES)
    images = open_training_set(data, progress, limit)
    examples = read_examples(
        images,
        original,
        limit=limit,
        at_least=_PHOTOS if is_photo else 0,
        seed=seed,
        labels=Labels() if ignore_labels else read_labels(images, original, labels_as),
        progress=progress,
    )
    defend = assemble(parse_defense(defense, shape), Setup(model=original, seed=seed), progress)
    key = digest(original.key, defend.key, examples.key, epochs, seed)
    methods = "-".join(stage.settings.name for stage in defend.stages)
    stem = re.sub(r"\.(toml|pt2)$", "", title, flags=re.I)
    name = name or trained.usable_name(f"{stem[:60]}-{methods[:30]}-{key[:6]}")
    if trained.exists(name):  # The name holds a digest of this very training.
        if not reference:
            remember_original(name, original)
        return name

    def defended() -> dict[str, Tensor]:
        parts = examples.images.split(64 if is_photo else 2048)
        done = [
            defend.over(from_bytes(each).to(device()), part(progress, i, len(parts)))
            for i, each in enumerate(parts)
        ]
        return {"images": torch.cat([to_bytes(each).cpu() for each in done])}

    damaged = cached("defended-images", (defend.key, examples.key), defended, progress)["images"]
    # The user's own network may rely on the usual layout, as `view` does.
    layout = torch.preserve_format if is_own else torch.channels_last
    student = copy.deepcopy(original.network) if is_own else trainable_network(reference, progress)
    student = student.to(device()).to(memory_format=layout)
    learn, teach = (
        _observer(original.with_network(each), layout) for each in (student, copy.deepcopy(student))
    )
    _freeze_last_stage(student)
    # A mirrored digit or road sign may be another one.
    may_mirror = shape[0] == 3 and original.classes.task not in ("", "mnist")

    def loss_of(rows: Tensor, random: torch.Generator) -> Tensor:
        clean, shown = examples.batch(rows), from_bytes(damaged[rows]).to(device())
        undefended = torch.rand(len(rows), 1, 1, 1, generator=random) < _UNDEFENDED_SHARE
        shown = clean.where(undefended.to(device()), shown)
        if may_mirror and torch.rand((), generator=random) < 0.5:
            clean, shown = clean.flip(3), shown.flip(3)
        with torch.no_grad():
            _, wanted = teach(clean)
        logits, features = learn(shown)
        pairs = zip(features, wanted, strict=True)
        loss = torch.stack(
            [functional.mse_loss(*pair) / pair[1].square().mean() for pair in pairs]
        ).mean()
        if examples.labels is None:
            return loss
        return loss + _LABEL_WEIGHT * functional.cross_entropy(
            logits, examples.labels[rows].to(device())
        )

    batch = 4 if is_photo else 64
    optimise(
        student,
        loss_of,
        examples=len(damaged),
        batch=batch,
        steps=math.ceil(epochs * len(damaged) / batch),
        rate=_RATE,
        key=key,
        title=f"Fine-tuning {title}",
        progress=progress,
    )
    architecture, task = trained.OWN if is_own else reference, ""
    if not is_own and trained.exists(reference):
        parent = trained.record(reference)
        architecture, task = parent.architecture, parent.task
    about = trained.Record(
        architecture,
        task,
        title,
        defend.spec,
        method=(
            f"Fine-tuned for {epochs} {'epoch' if epochs == 1 else 'epochs'}, "
            f"{'without' if examples.labels is None else 'with'} labels"
        ),
        **provenance(images, examples, seed),
    )
    seen = torch.cat([examples.fingerprints, *map(to_bytes, original.history.learned_from)])
    kept = stored_weights(student) | {"fingerprints": seen}
    if is_own:
        kept |= stored_weights(original.network, "base")
    trained.save(name, about, kept, absolute_reference(reference) if is_own else "")
    if not reference:
        remember_original(name, original)
    forget_checkpoint(key)
    return name


def _stages(network: nn.Module) -> list[nn.Module]:
    """A ResNet's third and fourth stages; nothing for any other network."""
    stages = [
        module for name, module in network.named_modules() if name.endswith(("layer3", "layer4"))
    ]
    # Other networks use these names too, and an exported one never calls its parts.
    return (
        stages if len(stages) == 2 and all(type(each) is nn.Sequential for each in stages) else []
    )


def _freeze_last_stage(network: nn.Module) -> None:
    """Train only a ResNet's early stages, so that it keeps its grasp of all classes."""
    late = {"layer4", "fc"} if _stages(network) else set()
    for name, weight in network.named_parameters():
        is_late = late & set(name.split("."))
        weight.requires_grad_(weight.is_floating_point() and not is_late)


def _observer(
    classifier: Classifier, layout: torch.memory_format
) -> Callable[[Tensor], tuple[Tensor, list[Tensor]]]:
    """The logits, and what to match: the last stages' feature maps, or else the logits too."""

    def run(images: Tensor) -> tuple[Tensor, list[Tensor]]:
        features: list[Tensor] = []
        with contextlib.ExitStack() as hooks, training_precision():
            for stage in _stages(classifier.network):
                hooks.enter_context(
                    stage.register_forward_hook(lambda _, __, out: features.append(out))
                )
            logits = classifier.unchecked(images.to(memory_format=layout))
        return logits.float(), [each.float() for each in features or [logits]]

    return run
