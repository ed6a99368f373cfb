"""CP and Tucker against TensorLy's faster back end."""

import warnings

import torch

import core

from .peers import tensorly_fit
from .timing import photos, race, report, resized

# Side, images in a batch, rank.
CORNERS = (
    (224, 1, 1),
    (224, 1, 224),
    (28, 1, 7),
    (32, 1, 8),
    (32, 64, 8),
    (224, 4, 60),
    (1024, 1, 90),
)


def excess_error(images, ours, theirs):
    ours, theirs = ((each - images).flatten(1).norm(dim=1) + 1e-2 for each in (ours, theirs))
    excess = ours / theirs - 1
    return f"Error {excess.mean():+.1%} on average, {excess.max():+.1%} at worst"


def compare(name, rank, batches, rounds):
    def peer_on(backend):
        return lambda batch: torch.stack([tensorly_fit(x, name, rank, backend) for x in batch])

    peers = {backend: peer_on(backend) for backend in ("numpy", "pytorch")}
    ours = core.build_defense(f"{name}:rank={rank}")
    seconds, results = race(peers | {"ours": ours}, batches, rounds)
    peer = min(peers, key=seconds.get)
    condition = excess_error(*map(torch.cat, (batches, results["ours"], results[peer])))
    what = f"{name} at rank {rank} on {len(batches[0])} of {batches[0].shape[-1]}²"
    report(what, seconds["ours"], f"TensorLy on {peer}", seconds[peer], condition)


def run(data):
    warnings.filterwarnings("ignore", module="tensorly")
    images, _ = photos(data, 6)
    for name in ("cp", "tucker"):
        for rank in (20, 60, 90):
            compare(name, rank, images.split(1), rounds=2 if name == "cp" else 5)
        for side, count, rank in CORNERS:
            batch = resized(images, side, count)
            compare(
                name,
                rank,
                [batch.mean(1, keepdim=True) if side == 28 else batch],
                rounds=1 if side * count > 500 else 2,
            )
