"""The one training loop. It saves checkpoints, so that the same call goes on where it stopped."""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..compute.finite import require_finite
from ..compute.progress import Progress, TrainingStatus
from ..storage import cache
from ..storage.digest import generator

_CHECKPOINT_SECONDS = 30
_WARM_UP = 0.05


def optimise(
    network: nn.Module,
    loss_of: Callable[[Tensor, torch.Generator], Tensor],
    *,
    examples: int,
    batch: int,
    steps: int,
    rate: float,
    key: str,
    title: str,
    progress: Progress,
) -> list[float]:
    """Adam with a cosine schedule, on the network's trainable parameters. Returns the losses.

    `loss_of` gets the indices of a batch and a generator, both fixed by `key` and the step.
    """
    optimiser = torch.optim.Adam(
        [each for each in network.parameters() if each.requires_grad], rate
    )
    losses = _restore(network, optimiser, key)
    per_epoch, saved_at = max(1, examples // batch), time.monotonic()
    for step in range(len(losses), steps):
        try:
            progress(
                step / steps, TrainingStatus(f"{title}: step {step + 1:,} of {steps:,}", losses)
            )
        except BaseException:
            _save(network, optimiser, losses, key)
            raise
        epoch, position = divmod(step, per_epoch)
        order = torch.randperm(examples, generator=generator(key, "epoch", epoch))
        share = min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.param_groups[0]["lr"] = rate * share
        optimiser.zero_grad()
        with torch.enable_grad():
            loss = loss_of(order[position * batch :][:batch], generator(key, "step", step))
        require_finite(loss, "The training loss", "Lower the rate, or check the model.").backward()
        optimiser.step()
        losses.append(loss.item())
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            _save(network, optimiser, losses, key)
            saved_at = time.monotonic()
    _save(network, optimiser, losses, key)
    return losses


def forget_checkpoint(key: str) -> None:
    """Once the result is safely stored."""
    cache.discard("checkpoints", key)


def _save(network: nn.Module, optimiser: torch.optim.Adam, losses: list[float], key: str) -> None:
    entry = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        entry |= {f"adam/{index}/{name}": value for name, value in state.items()}
    cache.store("checkpoints", key, entry | {"losses": torch.tensor(losses)})


def _restore(network: nn.Module, optimiser: torch.optim.Adam, key: str) -> list[float]:
    entry = cache.load("checkpoints", key)
    if entry is None:
        return []
    network.load_state_dict({name: entry[f"network/{name}"] for name in network.state_dict()})
    saved = optimiser.state_dict()
    for name, value in entry.items():
        if name.startswith("adam/"):
            _, index, field = name.split("/")
            saved["state"].setdefault(int(index), {})[field] = value
    optimiser.load_state_dict(saved)
    return [float(loss) for loss in entry["losses"]]


def initialise(network: nn.Module, seed: int) -> None:
    """Seeded He weights and zero biases, without touching torch's global generator."""
    random = generator(seed, "weights")
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, generator=random)
            nn.init.zeros_(layer.bias)
