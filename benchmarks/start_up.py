"""How long a command takes to start, against importing the libraries that it cannot do without."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import core

from .timing import photos, timed

ROUNDS = 7


def compare(what, libraries, words, status):
    def seconds(*arguments, status=0):
        command = [sys.executable, *map(str, arguments)]
        elapsed, done = timed(lambda: subprocess.run(command, capture_output=True))
        assert done.returncode == status, done.stderr
        return elapsed

    pairs = [
        (seconds("-m", "core.cli", *words, status=status), seconds("-c", f"import {libraries}"))
        for _ in range(1 + ROUNDS)
    ]
    ours, imports = map(statistics.median, zip(*pairs[1:], strict=True))
    print(f"  {what}: {ours:.2f} s, {ours / imports:.2f}× importing {libraries}", flush=True)


def run(data):
    with tempfile.TemporaryDirectory() as folder:
        source, empty = Path(folder, "in.png"), Path(folder, "empty.png")
        core.save_image(photos(data, 1)[0][0], source)
        words = ("defend", source, Path(folder, "out.png"), "--defense", "cp")
        compare("defend with CP, to its end", "torch, PIL.Image", words, 0)
        empty.touch()  # The command then ends as it opens its first image.
        compare("evaluate, to its first image", "torch, timm", ("evaluate", "--data", empty), 2)
