import argparse
import importlib
import os
import tempfile

NAMES = (
    "d3",
    "learning",
    "low_rank",
    "attacks",
    "sweep",
    "scaling",
    "white_box",
    "sizes",
    "commands",
    "start_up",
    "page",
    "tour",
    "demo",
    "classroom",
    "cluster",
    "gpu",
)

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)} (default: all)")
parser.add_argument("--data", default="gallery", help="a labelled set of photos")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"unknown benchmark: {', '.join(unknown)}")

# A stored result must never stand in for the work that is being timed.
with tempfile.TemporaryDirectory() as scratch:
    os.environ["DEFENSELAB_CACHE"] = os.path.join(scratch, "cache")
    os.environ["DEFENSELAB_DATA"] = os.path.join(scratch, "data")
    from core.compute.device import device_name

    print(f"On {device_name()}, with {options.data}")
    for name in options.names or NAMES:
        print(f"\n{name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").run(options.data)
