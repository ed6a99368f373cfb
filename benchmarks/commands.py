"""The same work through the command line and through Python, on small and large images."""

import subprocess
import sys
import tempfile
from pathlib import Path

import core

from .timing import photos, report, resized, timed


def python(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def run(data):
    print(f"  defenselab --help: {timed(python, '-m', 'core.cli', '--help')[0]:.2f} s")
    imports = timed(python, "-c", "import torch")[0]
    print(f"  for comparison, importing torch: {imports:.1f} s")
    images, _ = photos(data, 4)
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.png"), Path(folder, "out.png")
        for spec, side in ((spec, side) for spec in ("d3", "cp") for side in (32, 224, 1024)):
            core.save_image(resized(images, side, 1)[0], source)
            defend = core.build_defense(spec)

            def in_python(defend=defend):
                core.save_image(defend(core.load_image(source, keep_size=True)), result)

            words = ("defend", source, result, "--defense", spec, "--keep-size")
            seconds = timed(python, "-m", "core.cli", *words)[0]
            report(
                f"{spec}, file to file at {side}², in Python",
                timed(in_python)[0],
                "the command",
                seconds,
            )
