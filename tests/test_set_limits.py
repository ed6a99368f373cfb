"""Sets are read in proportion to their content, or refused."""

import gzip
import io
import os
import pickle
import subprocess
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch

import core
from core.data import files
from core.data.images import to_png
from core.data.opening import open_set

from .toys import make, noise

PNG = to_png(noise(3, 8, 8))


@pytest.mark.parametrize("blank", ["\n", ",\n", "\r"])
def test_a_table_of_blank_lines_costs_little_memory(blank, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", PNG)
        archive.writestr("labels.csv", "file,label\na.png,1\n" + blank * 12_000_000)
    tracemalloc.start()
    doubt = open_set(tmp_path / "a.zip").doubt
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "limit" in doubt
    assert peak < 100 * 2**20


@pytest.mark.parametrize("name", ["a.png", "labels.csv", "a.npz", "a.tar", "a.parquet", "a.pt"])
def test_a_pipe_is_never_opened(name, tmp_path):
    os.mkfifo(tmp_path / name)
    with pytest.raises(core.InputError, match="not an ordinary file"):
        open_set(tmp_path / name)


def test_a_pipe_among_images_is_left_out(model, tmp_path):
    os.mkfifo(make(tmp_path, {"b.png": PNG}) / "a.png")
    assert core.evaluate(tmp_path, model, "none", "none").image.tolist() == ["b.png"]


def test_a_very_deep_folder_is_refused_and_a_loop_is_walked_once(tmp_path):
    (make(tmp_path / "loop", {"a.png": PNG}) / "again").symlink_to(tmp_path / "loop")
    assert len(open_set(tmp_path / "loop").samples) == 1
    subprocess.run(["mkdir", "-p", "deep" + "/a" * 1500], cwd=tmp_path, check=True)
    try:
        with pytest.raises(core.InputError, match="100 deep"):
            open_set(tmp_path / "deep")
    finally:
        subprocess.run(["rm", "-r", "deep"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["a.tar.gz", "a.npz"])
def test_what_unpacks_a_thousandfold_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 2**10)
    np.savez_compressed(tmp_path / "a.npz", images=np.zeros((400, 3, 128, 128), np.uint8))
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(bytes(20 * 2**20)))
    with pytest.raises(core.InputError, match="unpacks to more"):
        open_set(tmp_path / name)


class _Code:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_set_runs_code(tmp_path):
    code = _Code(tmp_path / "ran")
    np.save(tmp_path / "a.npy", np.full((2, 8, 8), code, object))
    torch.save({"images": code}, tmp_path / "b.pt")
    (tmp_path / "c.npz").write_bytes(pickle.dumps(code))
    for name in ("a.npy", "b.pt", "c.npz"):
        with pytest.raises(core.InputError):
            open_set(tmp_path / name)
    assert not code.path.exists()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt", "a.parquet", "a.tar", "a.tgz"])
def test_a_file_that_is_cut_off_is_named(name, tmp_path):
    np.save(whole := io.BytesIO(), np.ones((4, 8, 8, 3), np.uint8))
    make(tmp_path, {name: whole.getvalue()[:300]})
    with pytest.raises(core.InputError, match=name):
        open_set(tmp_path / name)
