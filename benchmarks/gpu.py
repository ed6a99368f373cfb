"""D3, CP and Tucker on CUDA at batch 64, against cuBLAS and TensorLy on the same GPU."""

import functools
import warnings

import torch

import core
from core.compute.device import device

from .d3 import agreement
from .low_rank import excess_error
from .peers import dense_d3, tensorly_fit
from .timing import attacked, photos, race, report

BATCH = 64
PEER_IMAGES = 6  # TensorLy takes one image at a time, so a few give its time for the batch.


def run(data):
    if device().type != "cuda":
        print("  skipped: there is no CUDA device")
        return
    warnings.filterwarnings("ignore", module="tensorly")
    images, labels = (torch.cat([each] * 4)[:BATCH] for each in photos(data, BATCH))
    defend = core.build_defense("d3")
    dense = functools.partial(dense_d3, dictionaries=defend.dictionaries, library="torch")
    for spec in ("none", "pgd"):
        batch = attacked(spec, images, labels)
        seconds, _ = race({"ours": defend, "dense": dense}, [batch] * 5)
        condition = agreement(defend, batch[:32])
        report(f"D3, attack {spec}", seconds["ours"], "cuBLAS", seconds["dense"], condition)

    few = images[:PEER_IMAGES]
    for name, rank in ((name, rank) for name in ("cp", "tucker") for rank in (20, 60, 90)):
        ours, results = race({name: core.build_defense(f"{name}:rank={rank}")}, [images] * 5)
        fit = functools.partial(tensorly_fit, name=name, rank=rank, backend="pytorch")
        theirs, fits = race({name: fit}, few, rounds=1)
        condition = excess_error(few, results[name][0][:PEER_IMAGES], torch.stack(fits[name]))
        report(f"{name} at rank {rank}", ours[name], "TensorLy", BATCH * theirs[name], condition)
