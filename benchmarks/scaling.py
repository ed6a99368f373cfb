"""Time and peak memory of `defenselab evaluate` on ten times the images."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import core

from .timing import forget_results, photos

FEW = 12


def evaluate(folder, limit):
    """Seconds, and peak memory in bytes."""
    forget_results()
    words = f"evaluate --attack none fgsm --defense d3 tucker --limit {limit}".split()
    command = [
        sys.executable,
        "-m",
        "core.cli",
        *words,
        "--data",
        folder,
        "--out",
        f"{folder}/rows.out",
    ]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def run(data):
    core.build_defense("d3")
    images, _ = photos(data, 10 * FEW)
    with tempfile.TemporaryDirectory() as folder:
        for index in range(10 * FEW):
            shifted = images[index % len(images)].roll(index // len(images), 2)
            core.save_image(shifted, Path(folder, f"{index}.png"))
        (few_time, few_memory), (time_, memory) = evaluate(folder, FEW), evaluate(folder, 10 * FEW)
    print(
        f"  {10 * FEW} photos against {FEW}: {time_:.0f} s and {few_time:.0f} s, "
        f"{time_ / few_time:.1f}×; "
        f"peak {memory / 2**30:.2f} GB and {few_memory / 2**30:.2f} GB, {memory / few_memory:.2f}×"
    )
