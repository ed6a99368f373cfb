"""The playground in Chromium, from releasing a slider to the new picture on screen."""

import os
import statistics
import tempfile
import time

import psutil

from tests.dashboard import browser, choose, picture, server, settle

_LOADED = """old => {
    const image = document.querySelector(".st-key-panel-attacked-defended img");
    return image && image.src !== old && image.complete;
}"""


def move(page, key, share):
    """Click a slider at `share` of its length. Returns the seconds to the new picture."""
    old = picture(page, "attacked-defended").evaluate("image => image.src")
    track = page.locator(f'.st-key-{key.replace(".", "-")} [role="group"]').bounding_box()
    page.mouse.move(
        track["x"] + 6 + share * (track["width"] - 12), track["y"] + track["height"] / 2
    )
    page.mouse.down()
    start = time.perf_counter()
    page.mouse.up()
    page.wait_for_function(_LOADED, arg=old)
    seconds = time.perf_counter() - start
    settle(page)
    page.wait_for_timeout(500)
    return seconds


def first_result(context, address):
    page = context.new_page()
    page.goto(address)
    page.wait_for_function(_LOADED, arg="")
    return page


def show(what, *seconds):
    print(f"  {what}: {statistics.median(seconds):.2f} s", flush=True)


def run(data):
    with tempfile.TemporaryDirectory() as cache, browser() as context:
        environment = os.environ | {"DEFENSELAB_CACHE": cache}
        start = time.perf_counter()
        with server(env=environment) as (address, process):
            page = first_result(context, address)
            show("first start, weights already downloaded", time.perf_counter() - start)
            settle(page)
            show(
                "κ to a value already seen",
                *(move(page, "d3.sparsity", k / 9) for k in (2, 1, 0, 3)),
            )
            for key, new, back in (
                ("atoms", 3 / 5, 4 / 5),
                ("patch", 1 / 4, 2 / 4),
                ("diversity", 5 / 6, 4 / 6),
            ):
                show(f"a new stop of {key}", move(page, f"d3.{key}", new))
                move(page, f"d3.{key}", back)
            show("κ to a level not learned yet", move(page, "d3.sparsity", 4 / 9))
            for title, name in (("CP (low rank)", "cp"), ("Tucker (low rank)", "tucker")):
                choose(page, "Defense", title)
                show(
                    f"{name} to a new rank",
                    *(move(page, f"{name}.rank", s) for s in (0.1, 0.15, 0.23, 0.34, 0.38)),
                )
            print(
                "  the server's memory: "
                f"{psutil.Process(process.pid).memory_info().rss / 2**30:.2f} GB"
            )
            page.close()
        start = time.perf_counter()
        with server(env=environment) as (address, _):
            first_result(context, address)
            show("a later start", time.perf_counter() - start)
