import shutil
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import core
from core.data.classes import Classes, imagenet_classes
from core.data.images import to_png
from core.data.opening import open_set
from core.data.uploads import store_upload

from .toys import make, noise

PNG = to_png(noise(3, 8, 8))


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
        ("a.png,3,4\n", "header row"),
        ("file,label\na.png,\n", "row 2: has no label"),
        ("file,label\na.png,3\n\na.png,4\n", "row 4.*row 2"),
        ("file,label\na.png,tench, Tinca\n", "row 2: has more cells"),
        ("file,label,label\na.png,1,2\n", "two columns"),
        ("file,label\nb.png,3\n", "none of the images"),
        ("file,label\né.png,3\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_bad_table_names_its_row(table, message, model, tmp_path):
    make(tmp_path, {"a.png": PNG, "labels.csv": table})
    with pytest.raises(core.InputError, match=message):
        core.evaluate(tmp_path, model, "none", "none")
    assert len(core.evaluate(tmp_path, model, "none", "none", ignore_labels=True)) == 1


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
    loose = make(tmp_path / "b", {"dog/a.png": PNG, "loose.png": PNG})
    with pytest.raises(core.InputError, match=r"loose\.png lies beside"):
        core.evaluate(loose, model, "none", "none")


def test_zip_paths_reach_nothing_outside(tmp_path):
    make(tmp_path, {"secret.png": PNG})
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in/set.zip", "w") as archive:
        archive.writestr("a.png", PNG)
        archive.writestr("labels.csv", "file,label\na.png,1\n../secret.png,2\n")
    images = open_set(tmp_path / "in/set.zip")
    assert [sample.name for sample in images.samples] == ["a.png"]
    assert "no such file" in images.left_out["../secret.png"]


def test_uploads_become_a_set(own_data):
    source = store_upload([("a.png", PNG), ("Book1.csv", b"file,label\na.png,3\n")])
    assert labels(source) == {"a.png": "3"}
    with pytest.raises(core.InputError, match="not a whole zip"):
        store_upload([("set.zip", b"PK")])
