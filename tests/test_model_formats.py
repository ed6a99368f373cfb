"""A model as people have saved it gives the logits of the module that they saved."""

import argparse
import io
import json
import os
import zipfile
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from torch import nn
from tqdm import tqdm

import core
from core.data.builtin import gallery
from core.hosting.host import Host
from core.models import hub, pretrained
from core.models.class_lists import read_class_names
from core.models.model_files import is_user_model

from .toys import SHAPE, make, noise

PIXELS = noise(3, *SHAPE)


class Normalize(nn.Module):
    def __init__(self, mean=0.5, std=0.25, names=("mean", "std")):
        super().__init__()
        self.names = names
        for name, value in zip(names, (mean, std), strict=True):
            self.register_buffer(name, torch.full((1, 3, 1, 1), value))

    def forward(self, images):
        mean, std = map(self.get_buffer, self.names)
        return (images - mean) / std


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    return torchvision.models.resnet18(num_classes=4).eval()


def described(folder, saved, **keys):
    torch.save(saved, folder / "best.pt")
    keys = {"torchvision": "resnet18", "checkpoint": "best.pt", "size": 32} | keys
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value)
    return core.load_classifier(make(folder, {"a.toml": text}) / "a.toml")


def under(prefix, module):
    return {prefix + key: value for key, value in module.state_dict().items()}


def assert_same(classifier, module, pixels=PIXELS):
    with torch.no_grad():
        torch.testing.assert_close(classifier(pixels), module(pixels), atol=2e-3, rtol=1e-3)


CHECKPOINTS = {
    "an input layer": lambda net: nn.Sequential(
        OrderedDict(norm=Normalize(), model=net)
    ).state_dict(),
    "robustness": lambda net: {
        "model": under("module.model.", net)
        | under("module.attacker.model.", net)
        | under("module.normalizer.", Normalize(names=("new_mean", "new_std")))
        | under("module.attacker.normalize.", Normalize(names=("new_mean", "new_std"))),
        "epoch": 3,
    },
    "noted": lambda net: {
        "state_dict": net.state_dict(),
        "args": argparse.Namespace(mean=[0.5] * 3, std=[0.25] * 3, out=Path("runs")),
        "best": np.float64(0.7),
        "history": np.arange(3),
    },
    "old BatchNorm keys": lambda net: (
        {key: each for key, each in under("module.", net).items() if "tracked" not in key}
        | under("", Normalize(127.5, 63.75))
    ),
}


@pytest.mark.parametrize("kind", CHECKPOINTS)
def test_a_checkpoints_own_scaling_is_kept(kind, resnet, tmp_path):
    assert_same(described(tmp_path, CHECKPOINTS[kind](resnet)), nn.Sequential(Normalize(), resnet))


def test_doubts_about_a_checkpoint_are_named(resnet, tmp_path):
    with pytest.raises(core.InputError, match="has its own mean"):
        described(tmp_path, CHECKPOINTS["robustness"](resnet), mean=0.4, std=0.2)
    with pytest.raises(core.InputError, match=r"also holds denoiser\.weight"):
        described(tmp_path, under("net.", resnet) | under("denoiser.", nn.Conv2d(3, 3, 1)))
    other = torchvision.models.resnet18(num_classes=4).eval()
    both = {"first": resnet.state_dict(), "second": other.state_dict()}
    with pytest.raises(core.InputError, match="Name one of them as prefix"):
        described(tmp_path, both)
    chosen = described(tmp_path, both, prefix="second", mean=0.5, std=0.25)
    assert_same(chosen, nn.Sequential(Normalize(), other))


def test_formats_that_torch_no_longer_loads_say_how_to_convert(tmp_path):
    make(tmp_path, {"a.toml": 'torchvision = "resnet18"\ncheckpoint = "a.pt"'})
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/constants.pkl", b"")
    with pytest.raises(core.InputError, match=r"TorchScript.*convert"):
        core.load_classifier(tmp_path / "a.toml")
    make(tmp_path, {"a.pt": b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.\x80\x02M\xe9\x03."})
    with pytest.raises(core.InputError, match=r"before torch 1\.6.*convert"):
        core.load_classifier(tmp_path / "a.toml")


def photo():
    content = gallery().samples[0].read()
    file = io.BytesIO()
    (picture := Image.open(io.BytesIO(content)).convert("RGB").resize((500, 340))).save(file, "PNG")
    return picture, file.getvalue()


def assert_prepares_like(classifier, transform):
    """Within the half pixel by which the libraries round a crop."""
    picture, content = photo()
    ours = (core.load_image(content, classifier) - classifier.mean.cpu()) / classifier.std.cpu()
    theirs = transform(picture)
    assert ours.shape == theirs.shape
    assert nn.functional.avg_pool2d(ours - theirs, 8).abs().mean() < 0.04 * theirs.std()


@pytest.mark.parametrize("name", ["inception_v3", "googlenet"])
def test_torchvisions_own_preprocessing(name, tmp_path):
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, init_weights=False, transform_input=True).eval()
    classifier = described(tmp_path, network.state_dict(), torchvision=name, size=None)
    assert_prepares_like(
        classifier, torchvision.models.get_model_weights(name).DEFAULT.transforms()
    )
    assert classifier.network.transform_input
    assert classifier.framing.interpolation == "bilinear"


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
def test_a_timm_module_gets_its_own_preprocessing(crop_mode):
    overlay = {"crop_mode": crop_mode, "crop_pct": 0.8}
    module = timm.create_model("test_resnet", num_classes=5, pretrained_cfg_overlay=overlay)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    assert_prepares_like(core.wrap_classifier(module), transform)
    assert_prepares_like(core.wrap_classifier(nn.Sequential(module)), transform)
    assert not core.wrap_classifier(nn.Sequential(Normalize(), module)).normalize


@pytest.mark.parametrize("name", ["vit_base_patch32_clip_224.openai", "convnext_base.clip_laion2b"])
def test_a_clip_tower_is_no_classifier(name):
    with pytest.raises(core.InputError, match="features, not classes"):
        core.load_classifier(name)


@pytest.mark.parametrize("dynamic", [True, False])
def test_an_exported_program(dynamic, model, folder, tmp_path):
    module = nn.Sequential(Normalize(), model.network).cpu().eval()
    shapes = ({0: torch.export.Dim("batch")},) if dynamic else None
    program = torch.export.export(module, (PIXELS[:2],), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "a.pt2")
    assert_same(core.load_classifier(tmp_path / "a.pt2"), module)
    found, expected = (
        core.evaluate(folder, each, "fgsm", "none", ignore_labels=True).prediction.tolist()
        for each in (tmp_path / "a.pt2", core.wrap_classifier(module, SHAPE))
    )
    assert found == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"use_pickle": false', '"use_pickle": true'),
        ("torch.ops.aten.relu.default", "torch.os.mkdir"),
    ],
)
def test_an_exported_program_with_code_is_refused(old, new, model, tmp_path):
    torch.export.save(
        torch.export.export(model.network, (PIXELS.to(model.mean),)), tmp_path / "a.pt2"
    )
    with (
        zipfile.ZipFile(tmp_path / "a.pt2") as given,
        zipfile.ZipFile(tmp_path / "b.pt2", "w") as out,
    ):
        for name in given.namelist():
            content = given.read(name)
            out.writestr(
                name, content.replace(old.encode(), new.encode()) if "json" in name else content
            )
    with pytest.raises(core.InputError, match=r"would run code|more than torch's own"):
        core.load_classifier(tmp_path / "b.pt2")


def test_a_folder_that_timm_has_saved(tmp_path):
    module = timm.create_model("test_resnet", num_classes=2).eval()
    timm.models._hub.save_for_hf(module, tmp_path, {"label_names": ["no", "yes"]})
    classifier = core.load_classifier(tmp_path)
    assert classifier.classes.name(1) == "yes"
    assert_same(classifier, nn.Sequential(Normalize(0.5, 0.5), module), noise(1, 3, 160, 160))


TRANSFORMERS = {
    "ViT": {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2},
    "ConvNext": {"hidden_sizes": [8] * 4, "depths": [1] * 4},
    "MobileViT": {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3},
}


@pytest.mark.parametrize("family", TRANSFORMERS)
def test_a_transformers_classifier(family, tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        **TRANSFORMERS[family], id2label={0: "b", 1: "a", 2: "c"}
    )
    module = getattr(transformers, f"{family}ForImageClassification")(config).eval()
    options = {"size": {"shortest_edge": 224}} if family == "ConvNext" else {}
    if family == "MobileViT":
        options = {"size": {"shortest_edge": 288}}
    processor = getattr(transformers, f"{family}ImageProcessor")(**options)
    module.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    classifier = core.load_classifier(tmp_path)
    order = [2, 1, 0] if family == "MobileViT" else [0, 1, 2]
    assert_prepares_like(
        classifier, lambda x: processor(x, return_tensors="pt").pixel_values[0, order]
    )
    assert classifier.classes.descriptions == ("b", "a", "c")
    pixels = noise(1, *classifier.framing.shape)
    normalised = (pixels - classifier.mean.cpu()) / classifier.std.cpu()
    assert_same(classifier, lambda _: module(normalised[:, order]).logits, pixels)


@pytest.mark.parametrize("name", ["hf-hub:owner/net", "owner/net", "net.pt2"])
def test_only_the_host_names_a_repository_or_a_program(name):
    with pytest.raises(core.InputError, match="at start-up"):
        Host().allowed_model(name)


def test_a_path_to_weights_is_not_sent_to_the_hub():
    assert not is_user_model("runs/best.pt")
    with pytest.raises(core.InputError, match="model file"):
        core.load_classifier("runs/best.pt")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '["tabby", "beagle"]'),
        ("a.json", '{"beagle": 1, "tabby": 0}'),
        ("a.json", '{"id2label": {"1": "beagle", "0": "tabby"}, "size": 3}'),
        ("a.txt", "\ufefftabby\r\nbeagle\r\n\r\n"),
        ("a.txt", "1: beagle\n0: tabby"),
        ("a.txt", "1 tabby\n2 beagle"),
    ],
)
def test_class_lists(name, text, tmp_path):
    assert read_class_names(name, make(tmp_path, {name: text})) == ["tabby", "beagle"]


def test_classes_with_wordnet_ids_answer_to_both(resnet, tmp_path):
    make(tmp_path, {"a.txt": "".join(f"n0000000{i} name{i}, other{i}\n" for i in range(4))})
    classes = described(tmp_path, resnet.state_dict(), classes="a.txt").classes
    assert [classes.index(each) for each in ("n00000002", "other3")] == [2, 3]
    assert classes.name(1) == "name1"


def test_the_advice_for_damaged_weights_names_the_file_behind_the_link(tmp_path, monkeypatch):
    (link := tmp_path / "model.safetensors").symlink_to(make(tmp_path, {"blob": "cut"}) / "blob")
    monkeypatch.setattr(pretrained, "hub_file", lambda *_: str(link))
    with pytest.raises(core.InputError, match=f"delete {os.path.realpath(link)}"):
        core.load_classifier("resnet18.a1_in1k")


def test_a_cancelled_download_leaves_no_lock_held(monkeypatch):
    def download(*_, tqdm_class, **__):
        with tqdm_class(total=10) as bar:
            bar.update(5)

    def cancel(done, _):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(hub.huggingface_hub, "hf_hub_download", download)
    with pytest.raises(KeyboardInterrupt):
        hub.hub_file("owner/net", "a", cancel)
    lock = tqdm.get_lock()
    with ThreadPoolExecutor(1) as other:
        was_free = wait([other.submit(lambda: (lock.acquire(), lock.release()))], timeout=5).done
        if not was_free:
            lock.release()
    assert was_free
