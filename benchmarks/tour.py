"""The rest of the dashboard in Chromium: the sliders' ends, other sizes, and the other pages."""

import sys

from core.data.images import to_png
from tests.dashboard import browser, choose, server, settle

from .page import first_result, move, moves, painted
from .timing import MemoryWatch, photos, resized, timed

SMALL = {side: f"benchmarks.small_models:{name}" for side, name in ((28, "digits"), (32, "cifar"))}
# The slider, the end's name and place, and the default's place.
ENDS = (
    ("d3.atoms", "η = 100", 0, 4 / 5),
    ("d3.patch", "P = 32", 1, 2 / 4),
    ("d3.sparsity", "κ = 10", 1, 3 / 9),
)


def show(what, seconds):
    print(f"  {what}: {seconds:.2f} s", flush=True)


def slider_ends(page, process):
    for key, name, end, back in ENDS:
        show(f"{name}, learning included", move(page, key, end))
        move(page, key, back)
    move(page, "d3.sparsity", 4 / 9)
    with MemoryWatch(process) as memory:
        show("η = 40,000 at κ = 5, learning included", move(page, "d3.atoms", 1, pause=0))
    print(f"  the server's peak memory meanwhile: {max(memory.gigabytes):.2f} GB")
    assert max(memory.gigabytes) < 4
    for name in ("CP", "Tucker"):
        choose(page, "Defense", f"{name} (low rank)")
        # The curves have computed the very ends, so these are the ranks beside them.
        for share in (0.005, 0.995):
            show(f"{name} at rank {1 + 223 * share:.0f}", move(page, f"{name.lower()}.rank", share))


def uploads(page, data):
    images, _ = photos(data, 1)
    for side in (28, 32, 224, 1024):
        content = to_png(resized(images, side, 1)[0])
        file = {"name": f"{side}.png", "mimeType": "image/png", "buffer": content}
        box = page.locator("input[type=file]")
        show(
            f"an upload of {side}², under PGD",
            painted(page, lambda b=box, f=file: b.set_input_files(f)),
        )


def other_pages(page):
    def visit(role, name):
        page.get_by_role(role, name=name, exact=True).click()
        settle(page, start_ms=200)

    show("Inside", timed(visit, "link", "Inside")[0])
    for tab in page.get_by_role("tab").all_inner_texts()[1:]:
        show(f"Inside, {tab}", timed(visit, "tab", tab)[0])
    for name in ("Learn", "Papers", "Workshop", "Tradeoffs"):
        show(name, timed(visit, "link", name)[0])
    show("Tradeoffs' first curve", timed(page.wait_for_selector, ".js-plotly-plot")[0])
    cancel = page.get_by_role("button", name="Cancel")
    show("its sweep's end", timed(lambda: cancel.wait_for(state="detached"))[0])


def run(data):
    command = [sys.executable, "-m", "core.cli"]
    for model in ("resnet50.a1_in1k", *SMALL.values()):
        command += ["--model", model]
    with browser() as context, server(command) as (address, process):
        with first_result(context, address) as page:
            settle(page)
            slider_ends(page, process)
            uploads(page, data)
        for side, model in SMALL.items():
            with first_result(context, f"{address}?model={model}") as page:
                settle(page)
                show(f"{side}², a new κ, learning included", move(page, "d3.sparsity", 6 / 9))
                choose(page, "Defense", "CP (low rank)")
                show(f"{side}², a new CP rank", moves(page, "cp.rank", (0.4, 0.55, 0.7)))
        with first_result(context, address) as page:
            settle(page)
            other_pages(page)
