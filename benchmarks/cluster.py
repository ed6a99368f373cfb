"""Two one-thread Dask workers against one, and one against the same work in this process."""

import os
import subprocess
import sys

import torch

import core
from tests.cluster import cluster

from .timing import forget_results, report, timed

COUNT, COUNT_HERE = 80, 24
_FORWARD_PASSES = """
import core, timeit, torch
model, images = core.load_classifier(), torch.rand(4, 3, 224, 224)
classify = lambda: model.probabilities(images)
print(timeit.timeit(classify, setup=classify, number=40))
"""
DEFENSES = [*(f"d3:sparsity={k}" for k in (1, 2, 3, 4)), "cp:rank=30", "cp", "tucker", "jpeg"]


def sweep(data, client=None, count=COUNT):
    attacks = ["none", "pgd"]
    return core.evaluate(data, attacks=attacks, defenses=DEFENSES, limit=count, cluster=client)


def bare_speed_up():
    """What two processes that never talk gain over one: the most that this machine allows."""
    command = [sys.executable, "-c", _FORWARD_PASSES]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    rates = []
    for count in (1, 2):
        started = [
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(count)
        ]
        rates.append(sum(1 / float(each.communicate()[0]) for each in started))
    return rates[1] / rates[0]


def run(data):
    print(f"  two processes that only classify, against one: {bare_speed_up():.2f}×")
    core.build_defense("d3")
    seconds, rows = {}, {}
    for workers in (2, 1):
        with cluster(workers) as (client, _):
            # A worker's first task imports torch, which is not the cost of the work.
            core.evaluate(data, attacks="fgsm", defenses="none", limit=8, cluster=client)
            seconds[workers], rows[workers] = timed(sweep, data, client)
    forget_results()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    local, expected = timed(sweep, data, None, COUNT_HERE)
    torch.set_num_threads(threads)

    images = rows[2]["image"].nunique()
    local *= images / expected["image"].nunique()
    agree = rows[2].prediction[: len(expected)] == expected.prediction
    same = f"{agree.mean():.1%} of predictions are the local ones"
    report(
        f"two workers, {images} photos × {len(DEFENSES)} settings",
        seconds[2],
        "one",
        seconds[1],
        same,
    )
    report("one worker", seconds[1], "one thread here, scaled up from fewer photos", local)
    hours = seconds[2] * 2 / images / len(DEFENSES) * 50_000 * 50 / 3600
    print(f"  at that rate, 50,000 images × 50 such settings take {hours:.0f} core-hours")
