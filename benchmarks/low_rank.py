"""CP and Tucker against TensorLy's faster back end."""

import functools
import warnings

import torch

import core

from .peers import tensorly_fit
from .timing import photos, race, report


def run(data):
    warnings.filterwarnings("ignore", module="tensorly")
    images, _ = photos(data, 6)
    for name, rank in ((name, rank) for name in ("cp", "tucker") for rank in (20, 60, 90)):
        contenders = {
            backend: functools.partial(tensorly_fit, name=name, rank=rank, backend=backend)
            for backend in ("numpy", "pytorch")
        }
        contenders["ours"] = core.build_defense(f"{name}:rank={rank}")
        seconds, results = race(contenders, images, rounds=1 if name == "cp" else 3)
        peer = min(("numpy", "pytorch"), key=seconds.get)
        ours, theirs = (
            (torch.stack(results[each]) - images).flatten(1).norm(dim=1) for each in ("ours", peer)
        )
        excess = ours / theirs - 1
        condition = f"Error {excess.mean():+.1%} on average, {excess.max():+.1%} at worst"
        report(
            f"{name} at rank {rank}",
            seconds["ours"],
            f"TensorLy on {peer}",
            seconds[peer],
            condition,
        )
