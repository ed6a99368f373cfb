import os
import sys
import urllib.request
from urllib.error import URLError
from urllib.parse import urlsplit

import pytest
import torch
from hypothesis import settings
from torch import nn

import core
from core.compute.scheduler import scheduler
from core.defenses import known_defenses
from core.models import loading
from core.pipeline import scene
from core.storage.runs import RunStore

from .toys import SHAPE, photo_crops, write_set

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    os.environ["DEFENSELAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["DEFENSELAB_DATA"] = str(tmp_path_factory.mktemp("data"))
    os.environ["DEFENSELAB_DEBUG"] = "1"  # A page's faults are raised, not just shown.


@pytest.fixture(autouse=True)
def _no_data_sets_from_the_internet(monkeypatch):
    """Torchvision downloads through urllib, and only a test's own server may answer."""
    opened = urllib.request.OpenerDirector.open

    def open_locally(opener, request, *args, **options):
        if urlsplit(getattr(request, "full_url", request)).hostname not in (
            "127.0.0.1",
            "localhost",
        ):
            raise URLError("tests download no data set")
        return opened(opener, request, *args, **options)

    monkeypatch.setattr(urllib.request.OpenerDirector, "open", open_locally)


@pytest.fixture(autouse=True)
def _own_main_module(monkeypatch):
    """A page's run replaces it, and a DataLoader's worker would then run the page."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture
def count_calls(monkeypatch):
    """Call it on a function, for a list that gets the arguments of each call."""

    def watch(owner, name):
        calls, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or original(*a, **k))
        return calls

    return watch


@pytest.fixture
def no_plugins(monkeypatch):
    monkeypatch.setenv("DEFENSELAB_PLUGINS", "")
    known_defenses.cache_clear()
    yield
    known_defenses.cache_clear()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """Call it to start over with nothing stored."""

    def reset():
        folder = tmp_path / f"cache{len(list(tmp_path.glob('cache*')))}"
        folder.mkdir()
        monkeypatch.setenv("DEFENSELAB_CACHE", str(folder))
        scene._batches.clear()
        scheduler.results.clear()
        return folder

    return reset


@pytest.fixture
def own_data(tmp_path, monkeypatch):
    monkeypatch.setenv("DEFENSELAB_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def register(monkeypatch):
    return lambda kind: monkeypatch.setitem(known_defenses(), kind.name, kind)


@pytest.fixture(scope="session")
def images():
    return photo_crops()


@pytest.fixture(scope="session")
def model(images):
    """A small network on 32×32 images that has learned to put image i in class i mod 4."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(1352, 4),
        )
    optimiser = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(120):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images), torch.arange(len(images)) % 4).backward()
        optimiser.step()
    return core.wrap_classifier(network, SHAPE, ["ant", "bee", "cat", "dog"])


@pytest.fixture(scope="session")
def folder(images, tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("set"), images, [i % 4 for i in range(len(images))])


@pytest.fixture
def store(own_data, model, monkeypatch):
    """No saved runs yet, and any model name loads the toy model."""
    loading._shared.clear()
    monkeypatch.setattr(loading, "load_classifier", lambda name, progress: model)
    yield RunStore()
    loading._shared.clear()
