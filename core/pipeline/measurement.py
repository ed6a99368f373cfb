"""`measure`: attack, defend, classify and compare. Every figure and picture comes from here."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..attacks.base import NoAttack
from ..compute.device import device, hardware
from ..compute.progress import Progress, silent
from ..compute.torch_settings import computing
from ..data.pixels import from_bytes, l2_norms, linf_norms, to_bytes
from ..data.training_images import are_copies
from ..defenses import assemble
from ..defenses.base import Defense
from ..storage.cache import Entry
from ..storage.digest import digest
from .batch import Batch, Images, classify
from .case import Case
from .defending import Defended, defend
from .metrics import matching_patches
from .outcome import Figures, Outcome, as_text_rows
from .setup import Setup
lazy from ..attacks.attacker import Attacker

_DRAWS_KEPT = 4  # Of the defended clean images, for the next attack. More would fill the memory.


@computing()
def measure(
    setup: Setup, batch: Batch, case: Case, progress: Progress = silent, *, pictures: bool = False
) -> list[Outcome]:
    """Each image's outcome, from the store where it is there. Pictures need `quick` off."""
    setup.attacked_network(case, progress)  # A surrogate may have to be downloaded.
    # A row's `seconds` hold only for the hardware that they were measured on.
    kind, variant = ("pictures", None) if pictures else ("figures", hardware())
    entries = setup.store.per_image(
        kind,
        (setup.digest(case), variant),
        batch.digests,
        lambda rows: _compute(setup, batch[rows], case, progress, pictures),
    )
    return [Outcome.of(entry) for entry in entries]


class _Attack(NamedTuple):
    images: Images
    succeeded: Tensor
    confidence: Tensor  # [N, steps], with NaN after an image's last step.


def _compute(setup: Setup, batch: Batch, case: Case, progress: Progress, pictures: bool) -> Entry:
    def build() -> tuple[Defense, dict[int, Defended]]:
        return assemble(case.defense, setup, progress, case.is_fixed), {}

    # A page keeps its batch for long, so that one must not hold on to dictionaries and patches.
    key = setup.defense_digest(case.defense, case.is_fixed)
    defense, clean_draws = build() if pictures else batch.last_defense.get(key, build)
    labels = batch.labels(setup.classifier)
    attack: _Attack = batch.attacks.get(
        (setup.attack_digest(case), setup.classifier.key),
        lambda: _attack(setup, batch, labels, case, progress),
    )
    draws: list[dict[str, Tensor]] = []
    shown: Entry = {}
    for draw in setup.draw_numbers(case):
        before = clean_draws.get(draw) or defend(defense, batch.clean, batch.clean, draw, progress)
        after = before
        if attack.images is not batch.clean:
            after = defend(defense, attack.images, batch.clean, draw, progress)
        if len(clean_draws) < _DRAWS_KEPT:
            clean_draws[draw] = before
        matches = matching_patches(before.reconstruction, after.reconstruction, setup.tolerance)
        progress(1, "Classifying")
        if pictures and not draws:
            shown = _pictures(setup, defense, attack, before, after, matches)
        draws.append(_score(setup, labels, before, after, matches))
    return shown | {"figures": as_text_rows(_figures(setup, batch, labels, attack, draws))}


def _attack(setup: Setup, batch: Batch, labels: Tensor, case: Case, progress: Progress) -> _Attack:
    if isinstance(case.attack, NoAttack):
        return _Attack(batch.clean, torch.zeros(len(batch)).bool(), torch.empty(len(batch), 0))

    def run(rows: list[int]) -> Entry:
        attacker = Attacker(setup, case, progress)
        found = attacker.run(batch.clean.pixels[rows], labels[rows], progress)
        confidence = _padded(map(torch.tensor, found.confidence))
        return {
            "image": to_bytes(found.images),
            "succeeded": found.succeeded,
            "confidence": confidence,
        }

    keys = list(map(digest, batch.clean.digests, labels.tolist(), strict=True))
    entries = setup.store.per_image("attacks", setup.attack_digest(case), keys, run)
    return _Attack(
        Images(from_bytes(torch.stack([each["image"] for each in entries]).to(device()))),
        torch.stack([each["succeeded"] for each in entries]),
        _padded(each["confidence"] for each in entries),
    )


def _padded(rows: Iterable[Tensor]) -> Tensor:
    return pad_sequence(list(rows), batch_first=True, padding_value=torch.nan)


def _score(
    setup: Setup, labels: Tensor, before: Defended, after: Defended, matches: Tensor
) -> dict[str, Tensor]:
    """All that is kept of one draw: a few numbers an image."""
    scores = before.fidelity | {
        "matching_rate": matches.float().mean((1, 2)),
        "seconds": torch.full((len(labels),), after.seconds / len(labels)),
    }
    if setup.quick:
        return scores
    # Apart, since last digits depend on the size of a pass, and a resumed run knows other images.
    clean, attacked = (classify(setup.classifier, each.images)[0] for each in (before, after))
    return scores | {
        "confidence": attacked.gather(1, labels[:, None])[:, 0],
        "predictions": attacked.argmax(1),
        "clean_predictions": clean.argmax(1),
    }


def _figures(
    setup: Setup, batch: Batch, labels: Tensor, attack: _Attack, draws: list[dict[str, Tensor]]
) -> list[Figures]:
    by_draw = {name: torch.stack([each[name] for each in draws]).cpu() for name in draws[0]}
    perturbations, labels = attack.images.pixels - batch.clean.pixels, labels.cpu()
    tensors = {name: each.mean(0) for name, each in by_draw.items() if each.is_floating_point()} | {
        "label": labels,
        "linf": (linf_norms(perturbations).flatten() * 255).round().cpu().double() / 255,
        "l2": l2_norms(perturbations).flatten(),
        "fooled": attack.succeeded,
    }
    columns = {name: each.tolist() for name, each in tensors.items()}
    if not setup.quick:
        undefended = classify(setup.classifier, batch.clean)[0].argmax(1).cpu()
        columns["undefended_correct"] = (undefended == labels).tolist()
        columns["prediction"] = by_draw["predictions"].mode(0).values.tolist()
        for prefix in ("", "clean_"):
            right = (by_draw[f"{prefix}predictions"] == labels).T.tolist()
            columns[f"{prefix}correct"] = [sum(each) / len(each) for each in right]
            columns[f"{prefix}outcomes"] = [
                "".join("y" if r else "n" for r in each) for each in right
            ]
    return [
        Figures(**{name: each[row] for name, each in columns.items()}) for row in range(len(batch))
    ]


def _pictures(
    setup: Setup,
    defense: Defense,
    attack: _Attack,
    before: Defended,
    after: Defended,
    matches: Tensor,
) -> Entry:
    views = before.source, attack.images, before.images, after.images
    learned = defense.learned_from + setup.classifier.history.learned_from
    return {
        "views": torch.stack([to_bytes(each.pixels) for each in views], 1),
        "probabilities": torch.stack(classify(setup.classifier, *views), 1),
        "matches": matches,
        "has_patches": torch.full([len(matches)], before.reconstruction.patches is not None),
        "confidence_by_step": attack.confidence,
        "level_sizes": torch.tensor([[*map(len, defense.dictionaries)]] * len(matches)).long(),
        "was_learned_from": are_copies(before.source.pixels, learned),
    }
