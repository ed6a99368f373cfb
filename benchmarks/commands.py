"""The same work through the command line and through Python, on small and large images."""

import subprocess
import sys
import tempfile
from pathlib import Path

import core

from .timing import forget_results, photos, resized, timed

SWEEP = {"attacks": ["none", "pgd"], "defenses": ["none", "d3", "cp", "tucker"], "limit": 8}


def python(*words):
    """The seconds that a new process takes."""
    command = [sys.executable, *map(str, words)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def compare(what, in_python, *words):
    seconds = []
    for work in (lambda: timed(in_python)[0], lambda: python("-m", "core.cli", *words)):
        forget_results()
        seconds.append(work())
    print(f"  {what}: {seconds[0]:.3g} s in Python; {seconds[1]:.1f} s as a command", flush=True)


def run(data):
    print(f"  defenselab --help: {python('-m', 'core.cli', '--help'):.2f} s")
    print(f"  importing torch: {python('-c', 'import torch'):.1f} s", end="; ")
    print(f"and timm: {python('-c', 'import timm'):.1f} s")
    images, _ = photos(data, 4)
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.png"), Path(folder, "out.png")
        for spec, side in ((spec, side) for spec in ("d3", "cp") for side in (32, 224, 1024)):
            core.save_image(resized(images, side, 1)[0], source)
            defend = core.build_defense(spec)

            def in_python(defend=defend):
                core.save_image(defend(core.load_image(source, keep_size=True)), result)

            words = ("defend", source, result, "--defense", spec, "--keep-size")
            compare(f"{spec}, file to file at {side}²", in_python, *words)
    words = (
        "--attack",
        *SWEEP["attacks"],
        "--defense",
        *SWEEP["defenses"],
        "--limit",
        SWEEP["limit"],
    )
    compare("evaluate", lambda: core.evaluate(data, **SWEEP), "evaluate", "--data", data, *words)
