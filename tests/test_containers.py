"""The same images and labels give the same rows, however they are kept."""

import io
import json
import os
import shutil
import tarfile
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import Compose, Normalize, ToTensor

import core
from core.cli import main
from core.data.images import to_picture, to_png
from core.data.opening import open_set, open_training_set
from core.data.uploads import store_upload

from .toys import make, photo_crops

IMAGES = torch.stack([core.load_image(to_png(x), keep_size=True) for x in photo_crops(count=8)])
LABELS = [0, 1, 2, 3, 0, 1, 3, 2]  # The model is wrong on the last two.
NAMES = ["ant", "bee", "cat", "dog"]
PIXELS = (IMAGES * 255).round().byte().permute(0, 2, 3, 1).numpy()
PNGS = [*map(to_png, IMAGES)]
FACTS = [
    {"i": i, "y": y, "name": NAMES[y], "shard": i % 2, "turned": 3 - y}
    for i, y in enumerate(LABELS)
]


def pictures(pattern):
    return {pattern.format(**facts): png for facts, png in zip(FACTS, PNGS, strict=True)}


def lines(pattern, header=""):
    return header + "".join(pattern.format(**facts) + "\n" for facts in FACTS)


def saved(save, *values, **named):
    save(file := io.BytesIO(), *values, **named)
    return file.getvalue()


def torch_file(value):
    return saved(lambda file: torch.save(value, file))


def tar(files, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def table(rows=slice(None), labels=LABELS, names=None):
    cells = [{"bytes": png, "path": None} for png in PNGS[rows]]
    about = {"info": {"features": {"label": {"names": names}}}}
    metadata = {"huggingface": json.dumps(about)} if names else None
    content = pa.table({"image": cells, "label": labels[rows]}, metadata=metadata)
    return saved(lambda file: parquet.write_table(content, file, row_group_size=3))


def shard(numbers):
    files = {f"{i}.png": PNGS[i] for i in numbers}
    return tar(files | {f"{i}.cls": b"%d" % LABELS[i] for i in numbers})


OTHER = to_png(IMAGES[0].flip(1))
LAYOUTS = {
    "class folders": pictures("{name}/{i}.png"),
    "paperwork": pictures("{name}/{i}.png")
    | {"labels.json": json.dumps({"labels": NAMES}), "dataset_info.json": '{"citation": ""}'},
    "ppm": {
        f"{NAMES[y]}/{i}.ppm": saved(to_picture(IMAGES[i]).save, "PPM")
        for i, y in enumerate(LABELS)
    },
    "list": pictures("{i}.png") | {"val.txt": lines("{i}.png {y}")},
    "boxes": pictures("val/p_{i}.png")
    | {"LOC_val_solution.csv": lines("p_{i},{name} 1 2 9 9", "ImageId,PredictionString\n")},
    "shards": pictures("{shard}/{i}.png")
    | {"metadata.csv": lines("{shard}/{i}.png,{y}", "file_name,label\n")},
    "contest": pictures("train/{i}.png") | {"trainLabels.csv": lines("{i},{name}", "id,label\n")},
    "target": pictures("images/p{i}.png")
    | {"images.csv": lines("p{i},3,{y}", "ImageId,TargetClass,TrueLabel\n")},
    "json lines": pictures("{i}.png")
    | {"metadata.jsonl": lines('{{"file_name": "{i}.png", "label": "{name}"}}')},
    "no header": pictures("{i}.png") | {"truth.tsv": lines("{i}.png\t{name}")},
    "split column": pictures("{i}.png")
    | {"x.png": OTHER, "a.csv": lines("{i}.png,{y},test", "path,class,split\nx.png,1,train\n")},
    "splits": pictures("val/{name}/{i}.png") | {"train/ant/x.png": OTHER, "test/y.png": OTHER},
    "a flag column": pictures("{i}.png")
    | {"x.png": OTHER, "a.csv": lines("{i}.png,{y},True", "path,label,is_valid\nx.png,1,False\n")},
    "split lists": pictures("images/{name}/{i}.png")
    | {"images/ant/x.png": OTHER, "meta/train.txt": "ant/x", "meta/test.txt": lines("{name}/{i}")},
    "birds": pictures("images/00{y}.{name}/{i}.png")
    | {
        "images/000.ant/x.png": OTHER,
        "images.txt": lines("1{i} 00{y}.{name}/{i}.png", "9 000.ant/x.png\n"),
        "train_test_split.txt": lines("1{i} 0", "9 1\n"),
    },
    "predictions beside the truth": pictures("{i}.png")
    | {"a.csv": lines("{i}.png,0,{y}", "file,label,true_label\n")},
    "a list of classes": pictures("{i}.png")
    | {"labels.csv": lines("{i}.png,{turned}"), "classes.txt": "\n".join(NAMES[::-1])},
    "a column of names": pictures("{i}.png")
    | {"a.csv": lines("{i}.png,{turned},{name}", "file,label,class_name\n")},
    "pairs": pictures("{shard}/{i}.png")
    | {
        "dataset.json": json.dumps(
            {"labels": [[f"{i % 2}/{i}.png", y] for i, y in enumerate(LABELS)]}
        )
    },
    "coco": pictures("{i}.png")
    | {
        "annotations.json": json.dumps(
            {
                "images": [{"id": i, "file_name": f"{i}.png"} for i in range(8)],
                "categories": [{"id": 1 + y, "name": name} for y, name in enumerate(NAMES)],
                "annotations": [
                    {"image_id": i, "category_id": 1 + y} for i, y in enumerate(LABELS)
                ],
            }
        )
    },
    "npz with names": {
        "a.npz": saved(np.savez, x=PIXELS, y=3 - np.array(LABELS), class_names=NAMES[::-1])
    },
    "parquet with a split column": {
        "a.parquet": saved(
            lambda file: parquet.write_table(
                pa.table(
                    {
                        "image": [*PNGS, OTHER],
                        "label": [*LABELS, 0],
                        "split": ["test"] * 8 + ["train"],
                    }
                ),
                file,
            )
        )
    },
    "npz": {"a.npz": saved(np.savez, x_test=PIXELS, y_test=np.array(LABELS)[:, None])},
    "packed npz": {"a.npz": saved(np.savez_compressed, IMAGES.numpy(), np.eye(4)[LABELS])},
    "npy": {"images.npy": saved(np.save, PIXELS), "labels.npy": saved(np.save, LABELS)},
    "pt": {"a.pt": torch_file({"images": IMAGES, "labels": torch.tensor(LABELS)})},
    "pt pair": {"a.pt": torch_file((IMAGES * 255, torch.tensor(LABELS)))},
    "parquet": {"test.parquet": table()},
    "parquet with its own order": {
        "a.parquet": table(labels=[3 - y for y in LABELS], names=NAMES[::-1])
    },
    "parquet shards": {
        "data/test-0.parquet": table(slice(5)),
        "data/test-1.parquet": table(slice(5, None)),
        "data/train-0.parquet": table(slice(2)),
    },
    "tar": {"a.tar.gz": tar(pictures("val/{name}/{i}.png"), "w:gz")},
    "webdataset": {"s-000.tar": shard(range(4)), "s-001.tar": shard(range(4, 8))},
}


def rows(data, model, **options):
    frame = core.evaluate(data, model, "fgsm", "jpeg", **options)
    frame = frame.drop(columns=["image", *frame.filter(regex="seconds|_ms$")])
    return frame.sort_values("image_digest").to_csv(index=False)


@pytest.fixture(scope="module")
def expected(model, tmp_path_factory):
    files = pictures("{i}.png") | {"labels.csv": lines("{i}.png,{y}", "file,label\n")}
    folder = make(tmp_path_factory.mktemp("plain"), files)
    assert (
        core.evaluate(folder, model, "none", "none").sort_values("image").label.tolist() == LABELS
    )
    return rows(folder, model)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_rows(layout, model, expected, tmp_path, own_data):
    folder = make(tmp_path / "set", files := LAYOUTS[layout])
    sources = [folder, shutil.make_archive(tmp_path / "set", "zip", folder)]
    if len(files) == 1:
        sources += [folder / next(iter(files)), store_upload([*files.items()])]
    for source in sources:
        assert rows(source, model) == expected


class Stream(IterableDataset):
    def __iter__(self):
        return ({"image": x, "label": y} for x, y in zip(IMAGES, LABELS, strict=True))


PAIRS = TensorDataset(IMAGES, torch.tensor(LABELS))
OBJECTS = {
    "tensors": (IMAGES, torch.tensor(LABELS)),
    "arrays": (PIXELS, np.array(LABELS)),
    "pictures and names": ([*map(Image.fromarray, PIXELS)], [NAMES[y] for y in LABELS]),
    "dataset": PAIRS,
    "subset": Subset(PAIRS, range(7, -1, -1)),
    "loader": DataLoader(PAIRS, 3, shuffle=True, drop_last=True),
    "iterable": Stream(),
    "iterable loader": DataLoader(Stream(), 3),
}


@pytest.mark.parametrize("kind", OBJECTS)
def test_python_objects_give_the_same_rows(kind, model, expected):
    assert rows(OBJECTS[kind], model) == expected


def test_an_image_folder_is_read_by_its_names_and_never_normalised(model, expected, tmp_path):
    make(tmp_path, LAYOUTS["class folders"])
    assert rows(ImageFolder(tmp_path, ToTensor()), model) == expected
    with pytest.raises(core.InputError, match="normalised"):
        rows(ImageFolder(tmp_path, Compose([ToTensor(), Normalize(0.5, 0.2)])), model)
    shutil.rmtree(tmp_path / "ant")
    for data in (ImageFolder(tmp_path), ImageFolder(tmp_path) + ImageFolder(tmp_path)):
        assert set(core.evaluate(data, model, "none", "none").label) == {1, 2, 3}


def test_a_dataset_is_read_only_as_far_as_needed(model):
    asked = []

    class Large:
        def __len__(self):
            return 50_000

        def __getitem__(self, index):
            asked.append(index)
            return IMAGES[index % 8], LABELS[index % 8]

    assert len(core.evaluate(Large(), model, "none", "none", limit=4)) == 4
    assert len(set(asked)) < 100


def test_defenses_learn_from_the_train_part_and_the_run_says_so(model, tmp_path, caplog):
    make(tmp_path, LAYOUTS["splits"])
    spec = "d3:patch=4,atoms=100"
    with caplog.at_level("INFO"):
        found = core.evaluate(tmp_path, model, "none", spec)
    assert "val part is tested" in caplog.text
    assert "learn from its train part" in caplog.text
    named = core.evaluate(tmp_path / "val", model, "none", spec, train_data=tmp_path / "train")
    assert found.reconstruction_error.tolist() == named.reconstruction_error.tolist()
    assert [sample.read() for sample in open_training_set(tmp_path).samples] == [OTHER]


@pytest.mark.parametrize("count", [3, 8], ids=["all in range", "one past the last class"])
def test_labels_that_count_from_1_are_named_as_a_doubt(count, model, images, tmp_path):
    kept = [i for i in range(20) if i % 4 < count]
    data = images[kept], [i % 4 + 1 for i in kept]
    with pytest.raises(core.InputError, match="from_1"):
        core.evaluate(data, model, "none", "none")
    found = core.evaluate(data, model, "none", "none", labels_as="from_1")
    assert found.prediction.tolist() == found.label.tolist()


def test_a_model_that_learned_numbered_folders_in_text_order(tmp_path):
    order, images = sorted(range(12), key=str), photo_crops(count=12)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 12))
    network[1].weight.data, network[1].bias.data = (
        images.flatten(1),
        -(images**2).sum((1, 2, 3)) / 2,
    )
    nearest = core.wrap_classifier(network, (3, 32, 32))
    make(tmp_path, {f"{name}/a.png": to_png(x) for name, x in zip(order, images, strict=True)})
    with pytest.raises(core.InputError, match="--labels-as sorted"):
        core.evaluate(tmp_path, nearest, "none", "none")
    for data, options in ((tmp_path, {"labels_as": "sorted"}), (ImageFolder(tmp_path), {})):
        found = core.evaluate(data, nearest, "none", "none", **options)
        assert found.prediction.tolist() == found.label.tolist()


def test_odd_file_names_stop_nothing(model, tmp_path):
    names = [os.fsdecode(b"ant/caf\xe9.png"), "bee/a\\b.png", "cat/\x1b[2J.png"]
    found = core.evaluate(
        make(tmp_path, dict(zip(names, PNGS, strict=False))), model, "none", "none"
    )
    assert sorted(found.label) == [0, 1, 2]
    assert found.to_csv().encode()


def test_class_names_differ_by_case_and_not_by_how_accents_are_stored(model, tmp_path):
    named = core.wrap_classifier(model.network, (3, 32, 32), ["A", "a", "é", "other"])
    cells = ["A", "a", unicodedata.normalize("NFD", "é"), "OTHER"]
    found = core.evaluate((IMAGES[:4], cells), named, "none", "none")
    assert found.sort_values("image").label.tolist() == [0, 1, 2, 3]


def test_files_that_are_not_read_are_mentioned(tmp_path):
    images = open_set(make(tmp_path, {"a.png": PNGS[0], "b.dcm": "", "README.md": ""}))
    assert images.notes == ["Files of these kinds are not read as images: .dcm (1)."]


def test_a_name_cannot_steer_the_terminal(store, tmp_path, capsys):
    make(tmp_path, {"a.png": PNGS[0], "\x1b[2J.png": "damaged"})
    assert main(["evaluate", "--data", str(tmp_path), "--attack", "none", "--defense", "none"]) == 0
    printed = "".join(capsys.readouterr())
    assert "[2J.png" in printed
    assert "\x1b[2J" not in printed


def test_bytes_that_are_0_or_1_are_black_or_white():
    (sample,) = open_set(np.eye(8, dtype=np.uint8)[None]).samples
    assert core.load_image(sample.read(), keep_size=True).max() == 1


def test_unclear_parts_and_labels_are_named(model, tmp_path):
    make(
        tmp_path,
        pictures("{i}.png") | {"a.csv": lines("{i}.png,{y},{shard}", "file,label,split\n")},
    )
    with pytest.raises(core.InputError, match="which part is split 0"):
        core.evaluate(tmp_path / "a.csv", model, "none", "none")
    with pytest.raises(core.InputError, match="-1"):
        core.evaluate((IMAGES, [-1, 1] * 4), model, "none", "none")


def test_a_column_of_unknown_meaning_gives_labels_only_if_it_holds_names(model, expected, tmp_path):
    make(tmp_path, pictures("{i}.png") | {"a.csv": lines("{i}.png,{shard}", "file,fold\n")})
    with pytest.raises(core.InputError, match="which column holds their labels"):
        core.evaluate(tmp_path, model, "none", "none")
    make(tmp_path, {"a.csv": lines("{i}.png,{name}", "file,breed\n")})
    assert rows(tmp_path, model) == expected


def test_rows_never_replace_another_table_of_the_set(store, tmp_path):
    make(tmp_path, pictures("{i}.png") | {"Test.csv": lines("{i}.png,{y}"), "Train.csv": "mine"})
    assert (
        main(["evaluate", "--data", f"{tmp_path}/Test.csv", "--out", f"{tmp_path}/Train.csv"]) == 2
    )
    assert (tmp_path / "Train.csv").read_text() == "mine"
