"""What a new user meets: the set-up, printed commands, other packages' files, and the exit."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest

import core
from core.cli.command_line import program_name
from core.data.builtin import training_photos
from core.data.images import decode
from core.storage.digest import digest
from pages.ui.text import html, markdown

from .dashboard import ROOT


def test_the_built_in_photos_keep_the_pixels_that_fine_tuned_models_rely_on():
    pixels = [decode(each.name, each.read()).tobytes() for each in training_photos().samples]
    assert digest(*pixels) == "5a59f48d59cc619e6c6c997266f8ff19"


@pytest.mark.parametrize("state", ["on the path", "off the path", "not installed"])
def test_a_printed_command_works_from_any_folder(state, tmp_path, monkeypatch):
    scripts = sysconfig.get_path("scripts")
    monkeypatch.setenv("PATH", scripts if state == "on the path" else os.defpath)
    if state == "not installed":
        monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    words = [*shlex.split(program_name.__wrapped__()), "--version"]
    assert subprocess.check_output(words, cwd=tmp_path).split()[1].decode() == core.__version__


@pytest.mark.skipif(not shutil.which("make"), reason="It needs make.")
def test_make_refuses_an_older_python_before_it_installs_anything(tmp_path):
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 14, 0)")
    done = subprocess.run(
        ["make", "run", f"PYTHON={sys.executable}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "needs Python 3.15, and" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_the_dashboard_ends_quietly():
    script = (
        "import timm, pages.ui.computation as computation; computation._freeze_start_up_objects()"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_interpolated_values_are_text_and_nested_templates_are_markup():
    name = '<b "x">*'
    items = [t"<i>{name}</i>", None, t"{0.5:.0%}"]
    assert html(t"<p>{items}</p>") == "<p><i>&lt;b &quot;x&quot;&gt;*</i>50%</p>"
    assert markdown(t"**{'*a*'}**") == r"**\*a\***"
