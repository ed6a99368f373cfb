"""The product as its user meets it: a real server, ResNet-50 and Chromium."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from playwright.sync_api import expect

import core
from core.data.builtin import gallery

from .dashboard import CHROMIUM, ROOT, browser, choose, picture, server, settle, slider
from .visitor import Visitor

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def context():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with browser() as opened:
        yield opened


@pytest.fixture(scope="module")
def address(context):
    with server() as (url, _):
        yield url


def download(page, button, path):
    with page.expect_download() as event:
        button.click()
    event.value.save_as(path)
    return path


def upload(page, path):
    page.locator("input[type=file]").set_input_files(path)
    expect(page.locator(".st-key-upload [data-selected] img")).to_have_attribute("alt", path.name)
    settle(page)


def test_the_first_screen_is_a_recovery_that_fits(context, address):
    page = context.new_page()
    page.goto(address)
    expect(page.locator(".verdict")).to_contain_text("and D3 brought it back; the attacker knows")
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    for element in (page.locator(".top-five").last, slider(page, "Atom diversity")):
        box = element.bounding_box()
        assert box["y"] + box["height"] < 900
    page.close()


def test_a_moved_sliders_pictures_are_sent_before_the_controls(address):
    def pictures(elements):
        return [each.imgs.imgs[0].url for each in elements if each.HasField("imgs")]

    visitor = Visitor(address).run()
    before = pictures(visitor.elements)[2:4]
    visitor.run(sparsity=2)
    assert not any(each.HasField("slider") for each in visitor.run_before)
    assert pictures(visitor.run_before) == pictures(visitor.elements)[2:4] != before
    assert visitor.all("slider")


def test_a_button_and_a_slider_at_once_leave_controls_link_and_result_agreeing(context, address):
    page = context.new_page()
    page.goto(f"{address}?defense=bit_depth&attack=fgsm")
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    page.wait_for_timeout(1200)
    slider(page, "Bits per channel").focus()
    page.get_by_role("button", name="Let the attacker adapt").dispatch_event("click")
    page.keyboard.press("ArrowRight")
    page.wait_for_timeout(1000)
    settle(page)
    is_white = "runs it at every step" in page.locator(".verdict").inner_text()
    box = page.get_by_role("combobox", name="What the attacker knows")
    expect(box).to_have_value("White box" if is_white else "Grey box", timeout=5000)
    assert ("threat=White" in page.url) == is_white
    page.close()


def test_upload_attack_slide_and_download(context, address, tmp_path):
    photo = tmp_path / "Пёс_*1*.JPG"
    photo.write_bytes(gallery().samples[0].read())
    page = context.new_page()
    page.goto(address)
    page.wait_for_selector(".verdict")
    upload(page, photo)
    choose(page, "Attack", "BIM")
    expect(page.locator(".verdict")).to_contain_text("BIM (L∞ 4/255) turned “bull mastiff”")

    before = {
        panel: picture(page, panel).get_attribute("src")
        for panel in ("attacked", "attacked-defended")
    }
    slider(page, "Atoms per patch").press("ArrowLeft")
    expect(picture(page, "attacked-defended")).not_to_have_attribute(
        "src", before["attacked-defended"]
    )
    settle(page)
    assert picture(page, "attacked").get_attribute("src") == before["attacked"]
    assert "d3.sparsity=3" in page.url

    panel = page.locator(".st-key-panel-attacked")
    saved = download(
        page, panel.get_by_role("button", name="Download PNG"), tmp_path / "attacked.png"
    )
    shown = context.request.get(picture(page, "attacked").evaluate("image => image.src")).body()
    assert torch.equal(core.load_image(saved), core.load_image(shown))
    assert round(float((core.load_image(saved) - core.load_image(photo)).abs().max()) * 255) == 4

    answer = panel.locator(".top-five").inner_text()
    upload(page, saved)
    expect(page.locator(".st-key-panel-clean .top-five li").first).to_contain_text(
        answer.splitlines()[0]
    )
    page.close()


def test_a_sweep_survives_a_reload_and_leads_to_the_playground(context, address, tmp_path):
    page = context.new_page()
    page.goto(
        f"{address}/tradeoffs?limit=12&defenses=tucker&attacks=pgd&values.rank=20&values.rank=40"
    )
    page.get_by_role("button", name="Cancel").wait_for()
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Manage").click()
    page.get_by_role("textbox", name="Name").fill("*Mine*")
    page.keyboard.press("Enter")
    expect(page.get_by_role("combobox", name="Saved run")).to_have_value("*Mine* · 1")
    page.keyboard.press("Escape")
    expect(page.get_by_text("on 12 images").first).to_be_visible()
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    page.get_by_role("tab", name="Pareto front").click()
    expect(page.get_by_text("Clean against attacked: PGD")).to_be_visible()
    settle(page)
    assert (
        b"<svg"
        in download(page, page.get_by_role("button", name="SVG"), tmp_path / "a.svg").read_bytes()
    )
    page.locator(".scatterlayer .point").last.click(force=True)
    page.locator("[class*=st-key-examples-] button:visible").first.click()
    expect(page.locator(".verdict")).to_contain_text("PGD (L∞ 4/255)")
    expect(slider(page, "Rank")).to_have_attribute("aria-valuetext", "40")
    assert "tucker.rank=40" in page.url
    page.close()


def test_an_installed_wheel_runs_from_any_folder_on_loopback(context, tmp_path):
    ignored = shutil.ignore_patterns(
        ".venv", ".git", "cache", "build", "*.egg-info", "__pycache__", ".*_cache"
    )
    source, site = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored), tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, source], check=True)
    modules = {
        path.relative_to(ROOT) for top in ("core", "pages") for path in (ROOT / top).rglob("*.py")
    }
    assert all((site / "defenselab" / path).exists() for path in modules)
    assert not (site / "core").exists()

    environment = os.environ | {"PYTHONPATH": str(site)}
    with server([sys.executable, Path(site, "bin/defenselab")], tmp_path, environment) as (
        url,
        process,
    ):
        page, hosts = context.new_page(), set()
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        page.goto(url)
        expect(page.locator(".verdict")).to_contain_text("Recovered")
        listening = [
            each
            for each in psutil.Process(process.pid).net_connections()
            if each.status == "LISTEN"
        ]
        assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
        assert hosts == {url.split("/")[2]}
        page.close()


def test_a_lesson_from_prediction_to_takeaway(context, address):
    page = context.new_page()
    page.goto(f"{address}/learn?lesson=random-noise")
    takeaway = page.locator(".st-key-takeaway")
    page.get_by_text("No: a larger change must fool it too").wait_for()
    expect(takeaway).to_have_count(0)
    page.get_by_text("No: a larger change must fool it too").click()
    expect(page.locator(".verdict")).to_contain_text("Not this time")
    expect(takeaway).to_contain_text("up to 8 out of 255, and the answer is still “cannon”")
    page.get_by_role("radio", name="Aimed").click()
    expect(takeaway).to_contain_text("PGD (L∞ 8/255) turned “cannon” into")
    settle(page)
    text = takeaway.inner_text()
    page.goto(page.url)
    expect(takeaway).to_have_text(text)
    page.get_by_role("button", name="Next: 3.").click()
    expect(page.get_by_role("heading", name="Why does rebuilding")).to_be_visible()
    assert "lesson=projection" in page.url
    page.close()


def test_the_presentation_fits_a_projector(context, address):
    page = context.new_page()
    page.set_viewport_size({"width": 1024, "height": 768})
    page.goto(f"{address}/present")
    headlines = ("A computer looks", "fools it", "brings the answer back", "Too much", "gets past")
    for step, words in enumerate(headlines, start=1):
        expect(page.locator("h2.headline")).to_contain_text(words)
        box = page.locator(".st-key-picker").bounding_box()
        assert box["y"] + box["height"] < 768
        assert not page.locator("img:not([alt]), img[alt='']").count()
        if step == 2:
            page.get_by_role("slider", name="Wipe").fill("20")
            expect(page.locator(".wipe img").last).to_have_css(
                "clip-path", "inset(0px 0px 0px 20%)"
            )
            page.locator(".wipe").click()
            page.keyboard.press("PageDown")
        elif step < 5:
            page.get_by_role("button", name="Next").click()
    page.get_by_role("button", name="Back").click()
    expect(page.locator(".strengths img")).to_have_count(5)
    page.get_by_role("button", name="Webcam").click()
    expect(page.get_by_role("button", name="Take Photo")).to_be_enabled()
    page.wait_for_function("document.querySelector('video').readyState > 2")
    page.get_by_role("button", name="Take Photo").click()
    expect(page.locator(".st-key-upload [data-selected] img")).to_have_count(1)
    page.close()


def test_a_report_opens_offline_and_keeps_names_as_text(context, address, tmp_path):
    name = "<img src=x onerror=alert(1)>&.jpg"
    page = context.new_page()
    page.goto(f"{address}/?defense=jpeg")
    page.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": "image/jpeg", "buffer": gallery().samples[0].read()}
    )
    expect(page.locator(".verdict")).to_contain_text("bull mastiff")
    settle(page)
    report = download(page, page.get_by_role("button", name="Report as HTML"), tmp_path / "r.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url.partition(":")[0]))
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_contain_text(name)
    expect(page.locator(".js-plotly-plot .scatterlayer")).to_have_count(3)
    assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)") == [224] * 8
    assert "Grey box: the attacker knows" in page.locator("body").inner_text()
    assert "--defense jpeg:quality=75 --threat grey" in page.locator("pre").inner_text()
    assert set(asked) <= {"file", "data"}
    page.close()


def test_a_clicked_patch_is_followed_through_its_levels(context, address):
    page = context.new_page()
    page.goto(f"{address}/inside")
    page.locator(".scatterlayer .point").nth(2 * 53 + 7).click(force=True)
    expect(page.get_by_role("spinbutton", name="Patch column")).to_have_value("7")
    expect(page.get_by_role("spinbutton", name="Patch row")).to_have_value("2")
    page.close()


def test_a_visitors_runs_survive_a_reload_and_stay_theirs(context):
    with server([sys.executable, "-m", "core.cli", "--shared"]) as (address, _):
        mine, theirs = context.new_page(), context.browser.new_context().new_page()
        mine.goto(f"{address}/tradeoffs?limit=2&defenses=jpeg&attacks=noise")
        mine.get_by_text("on 2 images").first.wait_for()
        for page in (mine, theirs):
            page.goto(f"{address}/tradeoffs?task=Find+the+best+setting&run=1")
        expect(mine.get_by_role("combobox", name="Saved run")).to_be_visible()
        expect(theirs.get_by_text("There are no saved runs")).to_be_visible()
        mine.close()
        theirs.close()
