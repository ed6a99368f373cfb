import gzip
import shutil
import struct
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import core
from core.data.classes import Classes, imagenet_classes
from core.data.images import to_png
from core.data.opening import open_set
from core.data.uploads import store_upload

from .toys import noise

PNG = to_png(noise(3, 8, 8))


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def labels(source):
    return {sample.name: sample.label for sample in open_set(source).samples}


@pytest.mark.parametrize(
    ("label", "index"),
    [
        *[
            (text, 1)
            for text in (
                "1",
                "001",
                "1.0",
                "n01443537",
                "Goldfish",
                "carassius_auratus",
                "n01443537-goldfish",
            )
        ],
        ("Great-White Shark", 2),
        ("maillot, tank suit", 639),
    ],
)
def test_labels_by_index_id_or_name(label, index):
    assert imagenet_classes().index(label) == index


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("crane", "ambiguous.*134.*517"),
        ("cardigan", "ambiguous"),
        ("1000", "0 to 999"),
        ("-1", "not a class"),
        ("1.5", "not a class"),
    ],
)
def test_labels_are_never_guessed(label, message):
    with pytest.raises(core.InputError, match=message):
        imagenet_classes().index(label)


@given(st.integers(0, 999))
def test_every_class_can_be_named(index):
    classes = imagenet_classes()
    assert classes.index(str(index)) == classes.index(classes.wordnet_ids[index].upper()) == index


def test_classes_named_by_numbers_are_not_positions():
    assert Classes(("10", "20", "1")).index("1") == 2
    grades = Classes(("1", "02", "other"))
    assert [grades.index(label) for label in ("1", "02", "2", "other")] == [0, 1, 1, 2]
    with pytest.raises(core.InputError, match="Use a name"):
        grades.index("0")
    assert Classes(("0", "1", "blank")).index("2") == 2


@pytest.mark.parametrize(
    "table",
    [
        "file,label\na.png,3\né.JPG,7\n",
        "\ufeffFile;Label;Note\r\na.png;3;x, y\r\n;;\r\né.JPG;7;\r\n",
        'My photos\n\nlabel\tfile\n3\t"a.png"\n 7 \t é.jpg\n',
        "sep=,\nfile,label\nC:\\Users\\me\\a.png,3\n./é,7\na.png,3\n",
    ],
)
def test_a_table_as_spreadsheets_save_it(table, tmp_path):
    make(tmp_path, {"a.png": PNG, unicodedata.normalize("NFD", "é.JPG"): PNG, "Labels.CSV": table})
    assert labels(tmp_path) == {"a.png": "3", "é.JPG": "7"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a.png,3\n", "header row"),
        ("file,label\na.png,\n", "row 2: has no label"),
        ("file,label\na.png,3\n\na.png,4\n", "row 4.*row 2"),
        ("file,label\na.png,tench, Tinca\n", "row 2: has more cells"),
        ("file,label,label\na.png,1,2\n", "two columns"),
        ("file,label\nb.png,3\n", "none of the images"),
        ("file,label\né.png,3\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_bad_table_names_its_row(table, message, tmp_path):
    with pytest.raises(core.InputError, match=message):
        open_set(make(tmp_path, {"a.png": PNG, "labels.csv": table}))


def test_a_zip_from_a_mac_equals_its_folder(tmp_path):
    files = {
        "set/dog/a.png": PNG,
        "set/ant/deep/b.png": PNG,
        "set/.DS_Store": "",
        "set/notes.txt": "",
    }
    root = make(tmp_path / "root", files | {"__MACOSX/set/dog/._a.png": "fork"})
    archive = shutil.make_archive(tmp_path / "set", "zip", root)
    assert labels(archive) == labels(root) == {"ant/deep/b.png": "ant", "dog/a.png": "dog"}


def test_folders_are_labels_by_name_not_by_order(model, tmp_path):
    rows = core.evaluate(
        make(tmp_path, {"dog/a.png": PNG, "Cat/b.png": PNG}), model, "none", "none"
    )
    assert dict(zip(rows.image, rows.label, strict=True)) == {"dog/a.png": 3, "Cat/b.png": 2}
    shutil.rmtree(tmp_path / "Cat")
    assert core.evaluate(tmp_path, model, "none", "none").label.tolist() == [3]


def test_unknown_labels_and_loose_images_are_named(model, tmp_path):
    make(
        tmp_path / "a",
        {"a.png": PNG, "b.png": PNG, "labels.csv": "file,label\na.png,ant\nb.png,eel\n"},
    )
    with pytest.raises(core.InputError, match=r"row 3.*'eel'"):
        core.evaluate(tmp_path / "a", model, "none", "none", limit=1)
    with pytest.raises(core.InputError, match=r"loose\.png lies beside"):
        open_set(make(tmp_path / "b", {"dog/a.png": PNG, "loose.png": PNG}))


def test_zip_paths_reach_nothing_outside(tmp_path):
    make(tmp_path, {"secret.png": PNG})
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in/set.zip", "w") as archive:
        archive.writestr("a.png", PNG)
        archive.writestr("labels.csv", "file,label\na.png,1\n../secret.png,2\n")
    with pytest.raises(core.InputError, match="no such file"):
        open_set(tmp_path / "in/set.zip").samples[1].read()


def test_uploads_become_a_set(own_data):
    source = store_upload([("a.png", PNG), ("Book1.csv", b"file,label\na.png,3\n")])
    assert labels(source) == {"a.png": "3"}
    with pytest.raises(core.InputError, match="not a whole zip"):
        store_upload([("set.zip", b"PK")])


def test_mnist_through_torchvision(empty_cache, monkeypatch):
    from torchvision.datasets import mnist

    def download(url, download_root, filename, md5):
        header, body = (
            ((2051, 2, 28, 28), [9] * 784 + [200] * 784) if "images" in url else ((2049, 2), [7, 2])
        )
        content = struct.pack(f">{len(header)}I", *header) + bytes(body)
        make(root, {f"datasets/mnist/MNIST/raw/{filename}": gzip.compress(content)})
        make(root, {f"datasets/mnist/MNIST/raw/{filename.removesuffix('.gz')}": content})

    root = empty_cache()
    monkeypatch.setattr(mnist, "download_and_extract_archive", download)
    assert labels("mnist") == {"00000.png": "7", "00001.png": "2"}
    assert core.load_image(
        open_set("mnist").samples[1].read(), keep_size=True
    ).unique().tolist() == [np.float32(200 / 255)]


def test_cifar_through_torchvision(empty_cache, monkeypatch):
    import pickle

    from torchvision.datasets import cifar

    batch = {"data": np.arange(3, dtype=np.uint8).repeat(1024)[None], "labels": [8]}
    files = {
        "test_batch": pickle.dumps(batch),
        "batches.meta": pickle.dumps({"label_names": list("0123456789")}),
    }
    make(empty_cache() / "datasets/cifar10/cifar-10-batches-py", files)
    monkeypatch.setattr(cifar, "check_integrity", lambda *_: True)
    (sample,) = open_set("cifar10").samples
    assert sample.label == "8"
    assert (core.load_image(sample.read(), keep_size=True)[:, 0, 0] * 255).tolist() == [0, 1, 2]


def test_imagenette_is_labelled_with_imagenets_classes(empty_cache):
    make(
        empty_cache() / "datasets/imagenette/imagenette2-320/val",
        {"n01440764/a.JPEG": PNG, "n03888257/b.JPEG": PNG},
    )
    assert [imagenet_classes().index(label) for label in labels("imagenette").values()] == [0, 701]


def test_a_failed_download_says_so(empty_cache, monkeypatch):
    from torchvision.datasets import imagenette

    def offline(*_, **__):
        raise OSError("no route")

    empty_cache()
    monkeypatch.setattr(imagenette, "download_and_extract_archive", offline)
    with pytest.raises(core.InputError, match="Imagenette could not be downloaded"):
        open_set("imagenette")
