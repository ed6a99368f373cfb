"""The playground in Chromium, from releasing a slider to the new picture on screen."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil
import timm
import torch

from tests.dashboard import ROOT, browser, choose, picture, server, settle

from .timing import race, report, timed

_PAINTED = """old => {
    const image = document.querySelector(".st-key-panel-attacked-defended img");
    return image && image.src !== old && image.complete;
}"""
_BARE_START = (
    "import streamlit, timm, torch; timm.create_model('resnet50.a1_in1k', pretrained=True)"
)
SEEN = [k / 9 for k in (2, 1, 0, 3)]
NEW = {
    "d3.sparsity": [k / 9 for k in (4, 5, 6)],
    "cp.rank": [0.1, 0.15, 0.23, 0.34, 0.38],
    "tucker.rank": [0.1, 0.15, 0.23, 0.34, 0.38],
}
# The slider, the stop's name and place, and the default's place.
STOPS = (
    ("atoms", 3000, 3 / 5, 4 / 5),
    ("patch", 8, 1 / 4, 2 / 4),
    ("patch", 4, 0, 2 / 4),
    ("diversity", 0.7, 2 / 6, 4 / 6),
    ("diversity", 0.9, 5 / 6, 4 / 6),
    ("diversity", 0.95, 1, 4 / 6),
)


def painted(page, action, pause=0.5):
    """The seconds from `action` to the new picture."""
    old = picture(page, "attacked-defended").evaluate("image => image.src")
    start = time.perf_counter()
    action()
    page.wait_for_function(_PAINTED, arg=old)
    seconds = time.perf_counter() - start
    page.wait_for_timeout(200)  # The rest of the page follows in a run of its own.
    settle(page, start_ms=100)
    page.wait_for_timeout(1000 * pause)
    return seconds


def move(page, key, share, pause=0.5):
    """Click a slider at `share` of its length."""
    track = page.locator(f'.st-key-{key.replace(".", "-")} [role="group"]').bounding_box()
    page.mouse.move(
        track["x"] + 6 + share * (track["width"] - 12), track["y"] + track["height"] / 2
    )
    page.mouse.down()
    return painted(page, page.mouse.up, pause)


def moves(page, key, shares, pause=0.5):
    return statistics.median(move(page, key, share, pause) for share in shares)


def seen_values(page):
    moves(page, "d3.sparsity", SEEN)
    return moves(page, "d3.sparsity", SEEN * 3)


def first_result(context, address):
    page = context.new_page()
    page.goto(address)
    page.wait_for_function(_PAINTED, arg="")
    return page


def peers(context, environment):
    """Seconds for each slider in the plain script, and for a seen value in the bare one."""
    command = [sys.executable, "-m", "streamlit", "run", "benchmarks/plain_page.py"]
    seconds = {}
    with server(command, env=environment) as (address, _):
        for key, shares in NEW.items():
            with first_result(context, f"{address}?defense={key.partition('.')[0]}") as page:
                seconds[key] = moves(page, key, shares, pause=0.1)
        with first_result(context, f"{address}?defense=d3&bare=1") as page:
            seconds["seen"] = seen_values(page)
    return seconds


def forward_passes(count):
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    with torch.inference_mode():
        return count * race({"": network}, torch.rand(10, 1, 3, 224, 224))[0][""]


def run(data):
    passes, ours = forward_passes(150), {}
    with tempfile.TemporaryDirectory() as cache, browser() as context:
        environment = os.environ | {"DEFENSELAB_CACHE": cache, "PYTHONPATH": str(ROOT)}
        start = time.perf_counter()
        with server(env=environment) as (address, process), first_result(context, address) as page:
            print(f"  first start, weights already downloaded: {time.perf_counter() - start:.1f} s")
            settle(page)
            page.wait_for_timeout(4000)
            ours["seen"] = seen_values(page)
            for key, stop, new, back in STOPS:
                seconds = move(page, f"d3.{key}", new, pause=0)
                report(f"a new stop, {key}={stop}", seconds, "150 forward passes", passes)
                move(page, f"d3.{key}", back)
            ours["d3.sparsity"] = moves(page, "d3.sparsity", NEW["d3.sparsity"], pause=4)
            move(page, "d3.sparsity", 7 / 9, pause=0)
            print(f"  κ up two levels at once, with no pause: {move(page, 'd3.sparsity', 1):.1f} s")
            for title, key in (("CP (low rank)", "cp.rank"), ("Tucker (low rank)", "tucker.rank")):
                choose(page, "Defense", title)
                ours[key] = moves(page, key, NEW[key])
            memory = psutil.Process(process.pid).memory_info().rss
            print(f"  the server's memory: {memory / 2**30:.2f} GB")

        theirs = peers(context, environment)
        report("κ back to a value seen", ours["seen"], "a bare page", theirs["seen"])
        for key in NEW:
            report(f"{key} to a new value", ours[key], "a plain script", theirs[key])
        offline = environment | {"HF_HUB_OFFLINE": "1"}
        bare = timed(lambda: subprocess.run([sys.executable, "-c", _BARE_START], env=offline))[0]
        start = time.perf_counter()
        with server(env=environment) as (address, _), first_result(context, address):
            report("a warm start", time.perf_counter() - start, "imports and the model", bare)
