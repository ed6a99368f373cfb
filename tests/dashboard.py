"""A real server on loopback, and Chromium to visit it."""

import contextlib
import shlex
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from core.cli.command_line import program_name

ROOT = Path(__file__).resolve().parents[1]
CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
PATIENCE_MS = 300_000  # The first visit downloads weights and learns a dictionary.
_FAKE_CAMERA = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


def arguments(command):
    """A printed command, as `main` takes it."""
    return shlex.split(command.removeprefix(program_name()), comments=True)


@contextlib.contextmanager
def server(command=(sys.executable, "-m", "core.cli"), cwd=ROOT, env=None):
    """Yields the address and the process."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--server.port", str(port), "--server.headless", "true"]
    process = subprocess.Popen([*command, *flags], cwd=cwd, env=env, stdout=subprocess.DEVNULL)
    try:
        address = f"http://127.0.0.1:{port}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(1200):
            assert process.poll() is None, "The server did not start."
            with contextlib.suppress(OSError), direct.open(f"{address}/_stcore/health"):
                break
            time.sleep(0.05)
        yield address, process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=_FAKE_CAMERA)
        context = chromium.new_context(viewport={"width": 1440, "height": 900})
        context.set_default_timeout(PATIENCE_MS)
        yield context
        chromium.close()


def settle(page, start_ms=700):
    """Wait until the run that the last action started has ended."""
    with contextlib.suppress(Exception):
        page.wait_for_selector('[data-test-script-state="running"]', timeout=start_ms)
    page.wait_for_selector('[data-test-script-state="notRunning"]')


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()
    settle(page)


def slider(page, label):
    return page.get_by_role("slider", name=label)


def picture(page, panel):
    return page.locator(f".st-key-panel-{panel} img")
