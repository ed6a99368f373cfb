"""A saved run, a printed command and an output file always belong to their inputs."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from core.cli import main
from core.cli.command_line import repeat_command
from core.defenses.base import Defense
from core.storage.runs import RunStore
from core.studies.saved_runs import saved_rows
from core.studies.study import Study

from .dashboard import ROOT
from .toys import SHAPE, noise, write_set

pytestmark = pytest.mark.usefixtures("own_data", "no_plugins")

# It says class 0 for a bright image if SIGN is 1, and for a dark one if it is -1.
FACTORY = """
import torch, core
class Brightness(torch.nn.Module):
    def forward(self, images):
        score = SIGN * (images.mean((1, 2, 3)) - 0.5)
        return torch.stack([score, -score], 1)
def build(): return core.wrap_classifier(Brightness(), (3, 32, 32))
"""


def write_factory(path, sign):
    path.write_text(FACTORY.replace("SIGN", str(sign)))
    return f"{path}:build"


def bright_images(count):
    return 0.52 + 0.01 * noise(count, *SHAPE)


@pytest.fixture
def words(tmp_path, monkeypatch):
    """A saved sweep's command, with names that hold only in its own folder."""
    monkeypatch.chdir(tmp_path)
    write_set(tmp_path / "set", bright_images(10), [0] * 10)
    write_factory(tmp_path / "net.py", 1)
    return "evaluate --model net.py:build --data set --attack fgsm --defense none --save r".split()  # noqa: SIM905


def runs():
    store = RunStore()
    return [(run.status, len(saved_rows(store, run))) for run in store.all()]


def test_an_edited_surrogate_is_refused_and_the_run_stays(words, tmp_path, capsys):
    words += ["--threat", "black", "--surrogate", write_factory(tmp_path / "other.py", -1)]
    assert main([*words, "--out", "a.csv"]) == main(words) == 0
    write_factory(tmp_path / "other.py", 2)
    assert (main(words), runs()) == (2, [("done", 10)])
    assert "the surrogate" in capsys.readouterr().err
    assert main([*words, "--save", "s", "--out", "b.csv"]) == 0
    assert [pd.read_csv(name).correct.mean() for name in ("a.csv", "b.csv")] == [1, 0]


def test_a_run_holds_the_images_that_were_tested(words, tmp_path):
    write_set(tmp_path / "all", bright_images(40))
    words += ["--data", "all", "--limit", "20"]
    for kept in (slice(10, 40), slice(40), slice(15)):
        shutil.rmtree("all")
        write_set(tmp_path / "all", bright_images(40))
        for path in set(files := sorted(tmp_path.glob("all/*"))) - set(files[kept]):
            path.unlink()
        assert main([*words, "--out", "rows.csv"]) == 0
        newest = saved_rows(RunStore(), RunStore().all()[0])
        assert newest.image.tolist() == pd.read_csv("rows.csv").image.tolist()
    assert runs() == [("done", 15), ("done", 20), ("done", 20)]


@pytest.mark.parametrize("change", ["folder", "model", "version"])
def test_a_finished_run_outlives_a_repeat_that_is_refused(change, words, tmp_path, monkeypatch):
    assert main(words) == 0
    before = RunStore().all()
    {
        "folder": lambda: shutil.rmtree("set"),
        "model": lambda: write_factory(tmp_path / "net.py", -1),
        "version": lambda: monkeypatch.setattr("core.studies.saved_runs.RESULTS_VERSION", 99),
    }[change]()
    assert (main(words), RunStore().all()) == (2, before)


def test_a_finished_run_is_read_out_again_without_work(words, empty_cache, monkeypatch):
    assert main([*words, "--timing", "--out", "a.csv"]) == 0
    empty_cache()
    monkeypatch.setattr(Defense, "reconstruct", None)
    assert main([*words, "--timing", "--out", "b.csv"]) == 0
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


def test_a_timed_run_belongs_to_its_device(words, monkeypatch):
    assert main([*words, "--timing"]) == 0
    monkeypatch.setattr("core.studies.saved_runs.device_name", lambda: "Another")
    assert (main(words), len(runs()), main([*words, "--timing"]), len(runs())) == (0, 1, 0, 2)


@pytest.mark.parametrize(("file", "module"), [("my defense.py",) * 2, ("dimming.py", "dimming")])
def test_a_printed_command_gives_the_same_rows_in_another_shell(file, module, words, tmp_path):
    Path(file).write_text("def dim(images): return images * 0.97")
    more = ["--defense", "dim", "random_crop", "--plugin", f"{module}:dim", "--first-draw", "2"]
    assert main([*words, *more, "--limit", "4", "--sample-seed", "7", "--out", "a.csv"]) == 0
    (tmp_path / "elsewhere").mkdir()
    clean = {
        "DEFENSELAB_PLUGINS": "",
        "DEFENSELAB_CACHE": str(tmp_path / "cache"),
        "PYTHONPATH": str(ROOT),
    }
    command = repeat_command(RunStore().all()[0])
    subprocess.run(command, shell=True, check=True, cwd="elsewhere", env=os.environ | clean)
    pd.testing.assert_frame_equal(
        pd.read_csv("elsewhere/rows.csv").drop(columns="seconds"), pd.read_csv("a.csv")
    )


@pytest.mark.parametrize(
    "out", ["set.zip", "link.csv", "net.py", "set/000.png", "table.csv", "names.csv", "set"]
)
def test_rows_never_replace_an_input(out, words, tmp_path, capsys):
    shutil.make_archive("set", "zip", "set")
    Path("link.csv").symlink_to("set.zip")
    Path("table.csv").write_text("file,label\nset/000.png,0\n")
    Path("names.csv").write_text("0\n1")
    Path("own.toml").write_text('factory = "net.py:build"\nclasses = "names.csv"')
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    data = "table.csv" if out == "table.csv" else "set.zip"
    assert main([*words, "--model", "own.toml", "--data", data, "--out", out]) == 2
    assert "another name" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_earlier_rows_are_replaced_under_any_name_and_stay_private(words):
    assert main([*words, "--out", "rows.txt"]) == 0
    Path("rows.txt").chmod(0o600)
    assert main([*words, "--limit", "3", "--out", "rows.txt"]) == 0
    assert (len(pd.read_csv("rows.txt")), Path("rows.txt").stat().st_mode & 0o777) == (3, 0o600)


def test_two_commands_with_one_out_each_leave_a_whole_file(words, monkeypatch):
    words, seen, run = [*words[:-2], "--out", "rows.csv"], [], Study.run

    def with_another_meanwhile(*arguments):
        monkeypatch.setattr(Study, "run", run)
        assert main([*words, "--seed", "2"]) == 0
        seen.append(pd.read_csv("rows.csv").seed.tolist())
        return run(*arguments)

    monkeypatch.setattr(Study, "run", with_another_meanwhile)
    assert main([*words, "--seed", "1", "--limit", "3"]) == 0
    assert [*seen, pd.read_csv("rows.csv").seed.tolist()] == [[2] * 10, [1] * 3]


def test_a_full_disk_leaves_the_old_picture(words, monkeypatch, capsys):
    def half_written(picture, path, *_, **__):
        Path(path).write_bytes(b"\x89PNG")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {path: path.read_bytes() for path in Path("set").iterdir()}
    monkeypatch.setattr(Image.Image, "save", half_written)
    assert main(["defend", "set/000.png", "set/001.png", "--defense", "cp"]) == 2
    assert "No space left" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("set").iterdir()} == before
