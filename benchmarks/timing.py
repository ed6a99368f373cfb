"""What the benchmarks share."""

import statistics
import threading
import time

import psutil
import torch

from core.attacks.attacker import Attacker
from core.compute.device import device
from core.data.opening import open_set
from core.data.pixels import PHOTO, round_to_8_bits
from core.evaluation.labels import read_labels
from core.evaluation.stream import ImageStream
from core.pipeline.case import CaseSpec
from core.pipeline.setup import Setup
from core.storage import cache


def photos(data, count):
    """Images and labels, on the device."""
    classifier = Setup().classifier
    images = open_set(data)
    stream = ImageStream(images, classifier, read_labels(images, classifier))
    batch = next(stream.batches(count, size=count))
    return batch.clean.pixels, batch.labels(classifier)


def forget_results():
    """Dictionaries stay, but every attack and row has to be computed again."""
    for path, _ in cache.entries("attacks", "figures"):
        path.unlink()


def resized(images, side, count):
    """`count` images of another size, no two alike."""
    scaled = torch.nn.functional.interpolate(images, side, mode="bicubic", antialias=True)
    copies = [scaled[index % len(images)].roll(index // len(images), 2) for index in range(count)]
    return round_to_8_bits(torch.stack(copies))


def attacked(spec, images, labels):
    case = CaseSpec(spec, "none", "grey").parse(PHOTO)
    return Attacker(Setup(), case).run(images, labels).images


def timed(function, *arguments):
    """Seconds and result."""
    start = time.perf_counter()
    result = function(*arguments)
    if device().type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def race(contenders, inputs, rounds=2):
    """Each contender's median seconds on one input, in its best round, and its results."""
    seconds, results = {}, {}
    for _ in range(rounds):
        for name, function in contenders.items():
            time.sleep(0.3)  # The last contender's BLAS threads keep spinning for a moment.
            times, results[name] = zip(*(timed(function, each) for each in inputs), strict=True)
            seconds[name] = min(seconds.get(name, float("inf")), statistics.median(times))
    return seconds, results


class MemoryWatch:
    """Samples a process's memory, for as long as its `with` block lasts."""

    def __init__(self, process):
        self.gigabytes, self._process, self._stop = (
            [],
            psutil.Process(process.pid),
            threading.Event(),
        )

    def _watch(self):
        while not self._stop.wait(0.1):
            self.gigabytes.append(self._process.memory_info().rss / 2**30)

    def __enter__(self):
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stop.set()


def report(what, ours, peer, theirs, condition=""):
    print(
        f"  {what}: {ours:.3g} s; {peer}: {theirs:.3g} s; {theirs / ours:.3g}×. {condition}",
        flush=True,
    )
