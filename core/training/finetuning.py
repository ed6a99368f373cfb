"""Fine-tuning a classifier on defended images.

The copy learns to give on T(x) what the original gives on x. That needs no labels, and a few
hundred photos are enough, because it matches whole feature maps rather than one class an image.
"""

import contextlib
import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..compute.device import device, training_precision
from ..compute.progress import Progress, part, silent
from ..compute.torch_settings import computing
from ..data.opening import open_set
from ..data.pixels import from_bytes, is_photo_sized, to_bytes
from ..defenses import assemble, parse_defense
from ..errors import InputError
from ..models.loading import as_classifier
from ..models.model_files import is_user_model
from ..models.trained import check_model_name, trainable_network
from ..pipeline.setup import Setup
from ..settings.options import DEFAULT_MODEL, Data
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
    model: str = DEFAULT_MODEL,
    defense: str = "d3",
    *,
    name: str | None = None,
    epochs: int = 3,
    limit: int | None = None,
    seed: int = 0,
    ignore_labels: bool = False,
    progress: Progress = silent,
) -> str:
    """Adapt `model` to `defense` on the images in `data`. Returns the new model's name."""
    parse_defense(defense)
    check_count("epochs", epochs)
    check_writable(data_folder() / "models")
    check_count("limit", limit)
    if not isinstance(model, str) or is_user_model(model):
        raise InputError("Only a timm model, or one trained here, can be fine-tuned.")
    if name is not None:
        check_model_name(name)
    images, original = open_set(data, progress), as_classifier(model, progress)
    if original.history.base:
        raise InputError(f"{model} is already fine-tuned. Start from {original.history.base}.")
    shape = original.framing.shape
    is_photo = is_photo_sized(shape)
    examples = read_examples(
        images,
        original,
        limit=limit or (_PHOTOS if is_photo else _SMALL_IMAGES),
        at_least=_PHOTOS if is_photo else 0,
        seed=seed,
        ignore_labels=ignore_labels,
        progress=progress,
    )
    defend = assemble(parse_defense(defense, shape), Setup(model=original, seed=seed), progress)
    key = digest(original.key, defend.key, examples.key, epochs, seed)
    name = (
        name
        or f"{model[:60]}-{'-'.join(stage.settings.name for stage in defend.stages)[:30]}-{key[:6]}"
    )
    if trained.exists(name):
        return name  # The name holds a digest of this very training.

    def defended() -> dict[str, Tensor]:
        parts = examples.images.split(64 if is_photo else 2048)
        done = [
            defend.over(from_bytes(each).to(device()), part(progress, i, len(parts)))
            for i, each in enumerate(parts)
        ]
        return {"images": torch.cat([to_bytes(each).cpu() for each in done])}

    damaged = cached("defended-images", (defend.key, examples.key), defended, progress)["images"]
    student = trainable_network(model, progress).to(device()).to(memory_format=torch.channels_last)
    learn, teach = _observer(student), _observer(copy.deepcopy(student))
    _freeze_last_stage(student)

    def loss_of(rows: Tensor, random: torch.Generator) -> Tensor:
        clean, shown = examples.batch(rows), from_bytes(damaged[rows]).to(device())
        undefended = torch.rand(len(rows), 1, 1, 1, generator=random) < _UNDEFENDED_SHARE
        shown = clean.where(undefended.to(device()), shown)
        if shape[0] == 3 and torch.rand((), generator=random) < 0.5:
            clean, shown = clean.flip(3), shown.flip(3)
        with torch.no_grad():
            _, wanted = teach((clean - original.mean) / original.std)
        logits, features = learn((shown - original.mean) / original.std)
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
        title=f"Fine-tuning {model}",
        progress=progress,
    )
    parent = trained.record(model) if trained.exists(model) else None
    about = trained.Record(
        parent.architecture if parent else model,
        parent.task if parent else "",
        model,
        defend.spec,
        method=(
            f"Fine-tuned for {epochs} {'epoch' if epochs == 1 else 'epochs'}, "
            f"{'without' if examples.labels is None else 'with'} labels"
        ),
        **provenance(images, examples, seed),
    )
    seen = torch.cat([examples.fingerprints, *map(to_bytes, original.history.learned_from)])
    trained.save(name, about, stored_weights(student) | {"fingerprints": seen})
    forget_checkpoint(key)
    return name


def _stages(network: nn.Module) -> list[nn.Module]:
    """A ResNet's third and fourth stages; nothing for any other network."""
    return [
        module for name, module in network.named_modules() if name.endswith(("layer3", "layer4"))
    ]


def _freeze_last_stage(network: nn.Module) -> None:
    """Train only a ResNet's early stages, so that it keeps its grasp of all classes."""
    for name, weight in network.named_parameters():
        weight.requires_grad_(not (_stages(network) and {"layer4", "fc"} & set(name.split("."))))


def _observer(network: nn.Module) -> Callable[[Tensor], tuple[Tensor, list[Tensor]]]:
    """The logits, and what to match: the last stages' feature maps, or else the logits too."""

    def run(images: Tensor) -> tuple[Tensor, list[Tensor]]:
        features: list[Tensor] = []
        with contextlib.ExitStack() as hooks, training_precision():
            for stage in _stages(network):
                hooks.enter_context(
                    stage.register_forward_hook(lambda _, __, out: features.append(out))
                )
            logits = network(images.contiguous(memory_format=torch.channels_last))
        return logits.float(), [each.float() for each in features or [logits]]

    return run
