"""Killed processes, full disks and exhausted memory."""

import errno
import os
import signal
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
import safetensors.torch
import torch

import core
from core.cli import main
from core.compute import device
from core.defenses.base import Defense
from core.storage import cache, inventory, trained
from core.storage.runs import RunStore

from .dashboard import ROOT
from .test_training import bars
from .toys import write_set

# Runs a command, and dies with no chance to tidy up at the given call of one function.
DYING = """
import itertools, os, pkgutil, signal, sys
from core.training import loop
from core.cli import main
loop._CHECKPOINT_SECONDS = 0
place, name = sys.argv[1].rsplit(".", 1)
owner, calls = pkgutil.resolve_name(place), itertools.count(1)
original = getattr(owner, name)
def dying(*arguments, **options):
    result = original(*arguments, **options)
    if next(calls) == int(sys.argv[2]):
        if name == "save_file":
            os.truncate(arguments[1], 100)
        os.kill(os.getpid(), signal.SIGKILL)
    return result
setattr(owner, name, dying)
main(sys.argv[3:])
"""


def kill_during(function, call, words):
    done = subprocess.run([sys.executable, "-c", DYING, function, str(call), *words], cwd=ROOT)
    assert done.returncode == -signal.SIGKILL


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    return [write_set(tmp_path_factory.mktemp("bars"), *bars(n, n)) for n in (128, 70)]


@pytest.fixture
def digits(own_data, sets):
    return core.train("mnist", sets[0], epochs=10)


@pytest.mark.parametrize(
    ("command", "function", "call"),
    [
        ("evaluate --attack fgsm pgd --defense cp jpeg", "core.storage.runs.RunStore.add_rows", 3),
        ("audit --defense jpeg --limit 3", "core.storage.runs.RunStore.add_rows", 4),
        ("evaluate --attack fgsm --defense d3:atoms=100", "safetensors.torch.save_file", 4),
    ],
    ids=["sweep", "audit", "cache write"],
)
def test_a_killed_run_resumes_to_the_same_rows(
    command, function, call, digits, sets, empty_cache, tmp_path
):
    words = [*command.split(), "--model", digits, "--data", str(sets[1]), "--out"]
    resumable = [*words, f"{tmp_path}/resumed.csv", "--save", "mine"]
    empty_cache()
    kill_during(function, call, resumable)
    assert ([run.status for run in RunStore().all()], (tmp_path / "resumed.csv").exists()) == (
        ["unfinished"],
        False,
    )
    assert main(resumable) == 0
    empty_cache()
    assert main([*words, f"{tmp_path}/whole.csv"]) == 0
    assert (tmp_path / "resumed.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert [run.status for run in RunStore().all()] == ["done"]


def test_killed_training_resumes_to_the_same_weights(digits, sets, empty_cache):
    folder = empty_cache()
    words = ["train", "mnist", "--data", str(sets[0]), "--epochs", "10", "--name", "again"]
    kill_during("core.training.loop._save", 7, words)
    assert (len(list(folder.glob("checkpoints/*.safetensors"))), trained.names()) == (1, [digits])
    assert main(words) == 0
    assert core.load_classifier("again").key == core.load_classifier(digits).key


def full(*arguments, **options):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_cache_disk_changes_no_result(model, folder, empty_cache, monkeypatch):
    expected, place = core.evaluate(folder, model, "fgsm", "quilting"), empty_cache()
    monkeypatch.setattr(safetensors.torch, "save_file", full)
    pd.testing.assert_frame_equal(core.evaluate(folder, model, "fgsm", "quilting"), expected)
    assert not list(place.rglob("*.*"))


def test_folders_that_cannot_be_written(model, folder, sets, tmp_path, monkeypatch):
    expected = core.evaluate(folder, model, "fgsm", "cp")
    (tmp_path / "file").touch()  # Not even root can make a folder in it.
    for variable in ("DEFENSELAB_CACHE", "DEFENSELAB_DATA"):
        monkeypatch.setenv(variable, str(tmp_path / "file" / "inside"))
    pd.testing.assert_frame_equal(core.evaluate(folder, model, "fgsm", "cp"), expected)
    with pytest.raises(core.InputError, match="cannot be written"):
        core.train("mnist", sets[0], progress=pytest.fail)
    with pytest.raises(core.InputError, match="cannot be read or written"):
        RunStore().all()


def test_a_model_that_could_not_be_saved_is_not_trained_again(
    own_data, sets, empty_cache, monkeypatch
):
    empty_cache()
    with monkeypatch.context() as patch, pytest.raises(core.InputError, match="No space left"):
        core.train("mnist", sets[0], epochs=3, progress=lambda *_: patch.setattr(os, "fsync", full))
    messages = []
    core.train("mnist", sets[0], epochs=3, progress=lambda _, message: messages.append(message))
    assert not any("step" in message for message in messages)


def test_clearing_the_cache_spares_what_shares_its_folder(digits, own_data, sets, monkeypatch):
    monkeypatch.setenv("DEFENSELAB_CACHE", str(own_data))
    assert main(f"evaluate --model {digits} --defense cp --data {sets[1]} --save mine".split()) == 0
    assert cache.entries()
    inventory.clear()
    assert (cache.entries(), trained.names(), len(RunStore().all())) == ([], [digits], 1)


def test_exhausted_memory_shrinks_the_batch(model, folder, empty_cache, monkeypatch):
    options = (folder, model, ["none", "fgsm"], ["none", "cp"])
    expected, reconstruct, room = core.evaluate(*options), Defense.reconstruct, 6

    def cramped(self, images, *rest, **more):
        if len(images) > room and self.spec != "none":
            raise torch.OutOfMemoryError
        return reconstruct(self, images, *rest, **more)

    monkeypatch.setattr(Defense, "reconstruct", cramped)
    monkeypatch.setattr(device, "_largest_batches", {})
    empty_cache()
    pd.testing.assert_frame_equal(core.evaluate(*options), expected, atol=0.02, rtol=0.01)
    assert device.batch_size((3, 32, 32)) == 5
    room = 0
    empty_cache()
    with pytest.raises(core.InputError, match="even one image"):
        core.evaluate(*options)


def test_an_unexpected_fault_is_one_line(monkeypatch, capsys):
    monkeypatch.delenv("DEFENSELAB_DEBUG")
    monkeypatch.setattr("core.cli.evaluate.run_study", lambda *_: {}["oops"])
    assert main(["evaluate"]) == 3
    assert capsys.readouterr().err.startswith("defenselab: Unexpected error (KeyError: 'oops').")


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak memory from /proc.")
def test_bombs_are_refused_without_being_unpacked(tmp_path):
    for name, method in (("deflated", zipfile.ZIP_DEFLATED), ("lzma", zipfile.ZIP_LZMA)):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w", method, compresslevel=1) as archive:
            archive.writestr("a.png", bytes(210 * 2**20 if name == "deflated" else 2**20))
    script = f"""
import io, pathlib, re
from PIL import Image
from core import InputError
from core.data.images import decode
from core.data.opening import open_set
file = io.BytesIO()
Image.new("L", (8, 8)).save(file, "BMP")
huge = file.getvalue()[:18] + (12000).to_bytes(4, "little") * 2 + file.getvalue()[26:]
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
zips = pathlib.Path({str(tmp_path)!r}).glob("*")
for read in [lambda: huge, *(open_set(each).samples[0].read for each in zips)]:
    try:
        decode("image", read())
    except InputError as error:
        print(error)
assert peak() - before < 50_000
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert all(text in output for text in ("120 megapixels", "200 MB", "ordinary zip"))


def test_leaving_while_a_job_is_at_work_ends_cleanly():
    script = """
import threading, torch
from core.compute.scheduler import scheduler
began = threading.Event()
def work(progress):
    while True:
        progress(0, "Multiplying")
        began.set()
        torch.rand(400, 400) @ torch.rand(400, 400)
scheduler.start("job", "Endless", work)
began.wait()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, timeout=120).returncode == 0
