"""Two one-thread Dask workers against one, and one against the same work in this process."""

import torch

import core
from core.storage import cache
from tests.cluster import cluster

from .timing import report, timed

COUNT = 48
DEFENSES = [*(f"d3:sparsity={k}" for k in (1, 2, 3, 4)), "cp:rank=30", "cp", "tucker", "jpeg"]


def sweep(data, client=None):
    attacks = ["none", "pgd"]
    return core.evaluate(data, attacks=attacks, defenses=DEFENSES, limit=COUNT, cluster=client)


def run(data):
    core.build_defense("d3")
    seconds, rows = {}, {}
    for workers in (2, 1):
        with cluster(workers) as (client, _):
            # A worker's first task imports torch, which is not the cost of the work.
            core.evaluate(data, attacks="fgsm", defenses="none", limit=8, cluster=client)
            seconds[workers], rows[workers] = timed(sweep, data, client)
    for path, _ in cache.entries("attacks", "rows"):
        path.unlink()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    local, expected = timed(sweep, data)
    torch.set_num_threads(threads)

    images = expected["image"].nunique()
    same = (
        f"{(rows[2].prediction == expected.prediction).mean():.1%} of predictions are the "
        "local ones"
    )
    report(
        f"two workers, {images} photos × {len(DEFENSES)} settings",
        seconds[2],
        "one",
        seconds[1],
        same,
    )
    report("one worker", seconds[1], "one thread here", local)
    hours = seconds[2] * 2 / images / len(DEFENSES) * 50_000 * 50 / 3600
    print(f"  at that rate, 50,000 images × 50 such settings take {hours:.0f} core-hours")
