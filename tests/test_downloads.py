"""Torchvision's downloads, from a local server."""

import functools
import gzip
import hashlib
import pickle
import struct
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from torchvision.datasets import CIFAR10, MNIST, Imagenette

import core
from core.data.classes import imagenet_classes
from core.data.opening import open_set

from .test_containers import PNGS, tar
from .toys import make


def md5(content):
    return hashlib.md5(content).hexdigest()


def labels(source):
    return [sample.label for sample in open_set(source).samples]


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Call it with files by name, for the address that they lie under."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield (
            lambda files: (
                make(tmp_path / "served", files) and f"http://127.0.0.1:{server.server_port}/"
            )
        )
        server.shutdown()


def test_mnist(serve, empty_cache, monkeypatch):
    def idx(header, body):
        return gzip.compress(struct.pack(f">{len(header)}I", *header) + bytes(body))

    files = {}
    for part, digits in (("train", [1, 5]), ("t10k", [7, 2])):
        files[f"{part}-images-idx3-ubyte.gz"] = idx((2051, 2, 28, 28), [9] * 784 + [200] * 784)
        files[f"{part}-labels-idx1-ubyte.gz"] = idx((2049, 2), digits)
    empty_cache()
    monkeypatch.setattr(MNIST, "mirrors", [serve(files)])
    monkeypatch.setattr(MNIST, "resources", [(name, md5(each)) for name, each in files.items()])
    assert (labels("mnist"), labels("mnist-train")) == (["7", "2"], ["1", "5"])
    second = core.load_image(open_set("mnist").samples[1].read(), keep_size=True)
    assert second.unique().tolist() == [np.float32(200 / 255)]


def test_cifar(serve, empty_cache, monkeypatch):
    batch = pickle.dumps({"data": np.arange(3, dtype=np.uint8).repeat(1024)[None], "labels": [8]})
    meta = pickle.dumps({"label_names": list("0123456789")})
    files = {"test_batch": batch, "data_batch_1": batch, "batches.meta": meta}
    archive = tar({f"{CIFAR10.base_folder}/{name}": each for name, each in files.items()}, "w:gz")
    empty_cache()
    for key, value in {
        "url": serve({CIFAR10.filename: archive}) + CIFAR10.filename,
        "tgz_md5": md5(archive),
        "train_list": [["data_batch_1", md5(batch)]],
        "test_list": [["test_batch", md5(batch)]],
        "meta": CIFAR10.meta | {"md5": md5(meta)},
    }.items():
        monkeypatch.setattr(CIFAR10, key, value)
    (sample,) = open_set("cifar10").samples
    assert sample.label == "8"
    assert (core.load_image(sample.read(), keep_size=True)[:, 0, 0] * 255).tolist() == [0, 1, 2]


@pytest.fixture
def imagenette(serve, monkeypatch):
    """Call it to serve the archive, or only its first bytes."""
    names = ("val/n01440764/a.JPEG", "val/n03888257/b.JPEG", "train/n01440764/c.JPEG")
    archive = tar({f"imagenette2-320/{name}": PNGS[0] for name in names}, "w:gz")

    def publish(length=None):
        url = serve({"imagenette2-320.tgz": archive[:length]}) + "imagenette2-320.tgz"
        monkeypatch.setitem(Imagenette._ARCHIVES, "320px", (url, md5(archive)))

    return publish


def test_imagenette_has_imagenets_classes_and_is_never_half_there(imagenette, empty_cache):
    cache = empty_cache()
    imagenette(100)
    with pytest.raises(core.InputError, match="Imagenette could not be downloaded"):
        open_set("imagenette")
    imagenette()
    assert [imagenet_classes().index(label) for label in labels("imagenette")] == [0, 701]
    imagenette(0)
    next(cache.rglob("b.JPEG")).unlink()
    assert len(labels("imagenette")) == 2
