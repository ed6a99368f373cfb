"""The presentation after `defenselab prepare`, on a new server with no network."""

import os
import statistics
import subprocess
import sys
import time

from core.data.images import to_png
from core.data.pictures import gallery_pictures
from tests.dashboard import browser, server, settle

from .timing import photos, timed

_SHOWN = """old => {
    const headline = document.querySelector("h2.headline");
    const images = [...document.querySelectorAll(".st-key-slide img")];
    return headline && headline.innerText !== old && images.every(image => image.complete);
}"""


def steps(page, pause):
    """The seconds from each click on Next to its slide, with `pause` for talking before it."""
    seconds = []
    for _ in range(4):
        page.wait_for_timeout(1000 * pause)
        old = page.locator("h2.headline").inner_text()
        page.get_by_role("button", name="Next").hover()
        page.mouse.down()
        start = time.perf_counter()
        page.mouse.up()
        page.wait_for_function(_SHOWN, arg=old)
        seconds.append(time.perf_counter() - start)
        settle(page, start_ms=50)
    return seconds


def run(data):
    command = [sys.executable, "-m", "core.cli", "prepare", "demo"]
    print(f"  prepare demo: {timed(lambda: subprocess.run(command, check=True))[0]:.0f} s")
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    with browser() as context, server(env=offline) as (address, _):
        page, seconds = context.new_page(), []
        for photo in gallery_pictures("")[::4]:
            page.goto(f"{address}/present?photo={photo.name}")
            page.wait_for_selector("h2.headline")
            seconds += steps(page, pause=1)
        print(
            f"  {len(seconds)} steps on gallery photos: median "
            f"{statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"
        )
        page.goto(f"{address}/present")
        content = to_png(photos(data, 1)[0][0].flip(2))
        page.locator("input[type=file]").set_input_files(
            {"name": "new.png", "mimeType": "image/png", "buffer": content}
        )
        page.wait_for_selector("img[alt='new.png']")
        print(
            "  a new photo, with 3 s of talk a step:",
            *(f"{s:.2f}" for s in steps(page, pause=3)),
            "s",
        )
