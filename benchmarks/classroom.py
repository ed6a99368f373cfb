"""Twenty visitors on one shared server, two of them in Chromium, while a sweep runs.

It fails if anyone sees an error or a picture that is not theirs, or if memory passes its bounds.
"""

import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from core.compute.progress import silent
from core.data.images import to_png
from core.data.pictures import gallery_pictures, make_picture
from core.pipeline.case import CaseSpec
from core.pipeline.scene import Scene
from core.pipeline.setup import Setup
from tests.dashboard import browser, picture, server, settle, slider
from tests.visitor import Visitor

from .timing import MemoryWatch, photos, timed

WITHOUT_BROWSER, FURTHER = 18, 500
COUNTING = """
import os, sys
from core.cli import main
from core.defenses.d3.dictionary import Learner
learn = Learner._learn
def counted(self, earlier, progress):
    result = learn(self, earlier, progress)
    print(self.key, len(earlier), file=open(os.environ["LEARNED"], "a"), flush=True)
    return result
Learner._learn = counted
main(["--shared", *sys.argv[1:]])
"""


def alone(photo, defense, seed=0):
    """The defended attack as this process computes it, with a cache of its own."""
    setup = Setup(seed=seed, draws=1)
    case = CaseSpec("pgd", defense, "grey").parse(setup.shape)
    scene = Scene(lambda _, work: work(silent), setup, case, photo)
    return to_png(scene.view("defended_attacked").image)


def first_moves(visitor):
    """Open the playground on D3, and move κ. Returns whether they were told to wait."""
    waited = any("Waiting" in bar.text for bar in visitor.run().all("progress"))
    for sparsity in (3, 2):
        assert not visitor.errors, visitor.errors
        visitor.run(sparsity=sparsity)
    return waited


def rank_moves(visitor, ranks):
    seconds = []
    for rank in ranks:
        seconds.append(timed(lambda rank=rank: visitor.run(rank=rank))[0])
        assert not visitor.errors, visitor.errors
    return seconds


def in_chromium(context, address, upload):
    page = context.browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
    page.set_default_timeout(600_000)
    page.goto(address)
    page.locator("input[type=file]").set_input_files(upload)
    return page


def run(data):
    gallery = gallery_pictures("")
    uploads = [
        {"name": f"private{index}.png", "mimeType": "image/png", "buffer": to_png(image)}
        for index, image in enumerate(photos(data, 2)[0].flip(3))
    ]
    with tempfile.TemporaryDirectory() as home, browser() as context:
        names = {"DEFENSELAB_CACHE": "cache", "DEFENSELAB_DATA": "data", "LEARNED": "learned"}
        environment = os.environ | {key: f"{home}/{name}" for key, name in names.items()}
        with (
            server([sys.executable, "-c", COUNTING], env=environment) as (address, process),
            ThreadPoolExecutor(WITHOUT_BROWSER) as pool,
            MemoryWatch(process) as watch,
        ):
            memory = watch.gigabytes
            sweep = context.new_page()
            sweep.goto(f"{address}/tradeoffs?limit=8&defenses=tucker&attacks=pgd")
            sweep.get_by_role("button", name="Cancel").wait_for()

            start = time.perf_counter()
            visitors = [Visitor(address, photo=each.name) for each in gallery[:WITHOUT_BROWSER]]
            waited = pool.map(first_moves, visitors)
            pages = [in_chromium(context, address, upload) for upload in uploads]
            for page in pages:
                page.get_by_text("has no label").wait_for()
                settle(page)
                slider(page, "Atoms per patch").press("ArrowLeft")
                settle(page)
            told = sum(waited)
            print(f"  told to wait: {told} of {WITHOUT_BROWSER}", end="; ")
            print(f"all had opened D3 and moved κ after {time.perf_counter() - start:.0f} s")
            seen = [
                (v.picture(3), each, "d3:sparsity=2", 0)
                for v, each in zip(visitors, gallery, strict=False)
            ]
            for page, upload in zip(pages, uploads, strict=True):
                source = picture(page, "attacked-defended").evaluate("image => image.src")
                photo = make_picture(upload["name"], upload["buffer"])
                seen.append((page.request.get(source).body(), photo, "d3:sparsity=3", 0))
                assert page.locator("img[alt^=private]").count() == 1

            visitors = [
                Visitor(address, photo=each.name, defense="CP (low rank)", seed=index % 3)
                for index, each in enumerate(gallery[:WITHOUT_BROWSER])
            ]
            list(pool.map(Visitor.run, visitors))
            ranks, settled = range(30, 31 + FURTHER // WITHOUT_BROWSER), len(memory)
            seconds = [s for each in pool.map(rank_moves, visitors, [ranks] * 99) for s in each]
            further = memory[settled:]
            for index, visitor in enumerate(visitors[:6]):
                seen.append((visitor.picture(3), gallery[index], f"cp:rank={ranks[-1]}", index % 3))
            sweep.get_by_role("button", name="Cancel").wait_for(state="detached")
            sweep.get_by_text("on 8 images").first.wait_for()

        learned = Path(home, "learned").read_text().splitlines()
    early, late = max(further[: len(further) // 4]), max(further[-len(further) // 4 :])
    same = sum(content == alone(*settings) for content, *settings in seen)
    print(f"  {len(seconds)} further moves, all at once: {statistics.median(seconds):.1f} s each")
    print(f"  memory: peak {max(memory):.2f} GB; {early:.2f} GB early in them, {late:.2f} GB late")
    print(f"  {same} of {len(seen)} pictures are those of the same visitor alone")
    print(
        f"  {len(set(learned))} dictionary levels took {len(learned)} learnings; the sweep finished"
    )
    assert (same, len(learned)) == (len(seen), len(set(learned)))
    assert told
    assert max(memory) < 6
    assert late < 1.1 * early
