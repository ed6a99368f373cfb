import os
import subprocess
import sys
import threading
import time

import pytest
import torch

from core.storage.cache import cached, entries

from .dashboard import ROOT


def build(value, size=1000):
    return lambda: {"x": torch.full((size,), float(value))}


def test_an_entry_is_built_once_for_many_threads(empty_cache):
    empty_cache()
    builds = []

    def slow():
        builds.append(1)
        time.sleep(0.2)
        return build(1)()

    threads = [threading.Thread(target=cached, args=("test", "key", slow)) for _ in range(5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(builds) == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-10], lambda b: b[:-100] + b"\x01" + b[-99:]]
)
def test_a_damaged_entry_is_rebuilt(damage, empty_cache):
    empty_cache()
    cached("test", "key", build(1))
    ((path, _),) = entries()
    path.write_bytes(damage(path.read_bytes()))
    assert cached("test", "key", build(2))["x"][0] == 2
    assert cached("test", "key", build(3))["x"][0] == 2


def test_the_least_recently_used_entry_goes_first(empty_cache, monkeypatch):
    empty_cache()
    monkeypatch.setenv("DEFENSELAB_CACHE_GB", str(10_000 / 2**30))
    for key in "ab":
        cached("test", key, build(1))
    for path, _ in entries():
        os.utime(path, (0, 0))
    cached("test", "a", build(2))
    cached("test", "c", build(1))
    assert [int(cached("test", key, build(2))["x"][0]) for key in "acb"] == [1, 1, 2]


def test_a_cache_that_cannot_be_written_still_gives_the_result(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("DEFENSELAB_CACHE", str(tmp_path / "file"))
    assert cached("test", "key", build(5))["x"][0] == 5


def test_two_processes_on_one_cache_build_an_entry_once(empty_cache):
    script = """
import sys, time, torch
from core.storage.cache import cached
def build():
    print("built", end=" ")
    time.sleep(0.5)
    return {"value": torch.arange(5)}
print("ready", flush=True)
sys.stdin.readline()
print(int(cached("test", "shared", build)["value"].sum()))
"""
    empty_cache()
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    processes = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0] for process in processes) == ["10\n", "built 10\n"]


def test_entries_may_be_built_inside_one_another(empty_cache):
    """Among 40 nested entries, some share the first two letters of their names."""

    def nested(depth):
        return cached(
            "test", depth, lambda: nested(depth - 1) if depth else build(7)(), pytest.fail
        )

    folder = empty_cache()
    assert nested(40)["x"][0] == 7
    assert len({path.name[:2] for path, _ in entries()}) < 41
    assert not list(folder.rglob("*.lock"))
