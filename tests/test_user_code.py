"""The user's own models and defenses."""

import importlib.metadata
import pickle
import random
import types

import pytest
import safetensors.torch
import timm
import torch
from torch import nn
from torchvision import models

import core
from core.cli import main
from core.compute.device import device
from core.compute.progress import silent
from core.defenses import known_defenses, parse_defense
from core.evaluation.plan import Plan
from core.hosting.host import Host
from core.models.loading import as_classifier
from core.studies.axes import axes_of

from .dashboard import ROOT
from .toys import SHAPE, attack, noise

BLUR = f"{ROOT}/examples/blur_defense.py:blur"


pytestmark = pytest.mark.usefixtures("no_plugins")


def describe(folder, text):
    (folder / "mine.toml").write_text(text)
    return str(folder / "mine.toml")


@pytest.mark.parametrize("library", ["timm", "torchvision"])
@pytest.mark.parametrize("saved", ["safetensors", "plain", "parallel", "lightning"])
def test_a_checkpoint_gives_its_networks_logits(library, saved, tmp_path):
    build = timm.create_model if library == "timm" else models.get_model
    network = build("resnet18", num_classes=3).eval()
    state, file = network.state_dict(), "w.safetensors" if saved == "safetensors" else "w.pt"
    if saved == "parallel":
        state = {f"module.{key}": value for key, value in state.items()}
    if saved == "lightning":
        state = {
            "epoch": 3,
            "state_dict": {f"net._orig_mod.{k}": value for k, value in state.items()},
        }
    (safetensors.torch.save_file if saved == "safetensors" else torch.save)(state, tmp_path / file)
    (tmp_path / "names.txt").write_bytes("\ufeffant\r\nbée\r\ncat\r\n\r\n".encode())
    text = f'{library} = "resnet18"\ncheckpoint = "{file}"\nclasses = "names.txt"\nsize = 32\n'
    model = core.load_classifier(
        describe(tmp_path, text + "mean = [0.5, 0.4, 0.3]\nstd = [1, 0.5, 0.25]")
    )
    images = noise(2, *SHAPE)
    normalised = (images - torch.tensor([0.5, 0.4, 0.3]).view(3, 1, 1)) * torch.tensor(
        [1, 2, 4]
    ).view(3, 1, 1)
    torch.testing.assert_close(model(images), network(normalised).detach(), atol=1e-3, rtol=1e-3)
    assert (model.framing.shape, model.classes.name(1)) == (SHAPE, "bée")


FACTORIES = """
from torch import nn
def good(): return nn.Sequential(nn.Flatten(), nn.Linear(3072, 4))
def soft(): return nn.Sequential(good(), nn.Softmax(1))
def number(): return 3
def squashed(): return nn.Sequential(good(), nn.Sigmoid())
class Noise(nn.Module):
    def forward(self, x): return nn.functional.dropout(x)
def noisy(): return nn.Sequential(Noise(), good())
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('factory = "nets.py:good"', r"does not take images of shape \[3, 224, 224\]"),
        ('factory = "nets.py:soft"\nsize = 32', "returns probabilities"),
        ('factory = "nets.py:good"\nsize = 32\nclasses = ["a", "b"]', "4 classes, but 2 names"),
        (
            'factory = "nets.py:good"\nsize = 32\nmean = [124, 116, 104]\nstd = [58, 57, 57]',
            "by 255",
        ),
        ('factory = "nets.py:number"', "returns int"),
        ('factory = "nets.py:missing"', "cannot be imported"),
        ('factory = "nets.py:good"\ncheckpoint = "whole.pt"', "more than weights"),
        ('timm = "resnet18"', "needs its weights"),
        ('timm = "resnet18"\ncheckpoint = "other.pt"', "does not fit"),
        ('timm = "resnet18"\ncheckpoint = "none.pt"', "cannot be opened"),
        ('tim = "resnet18"', "not understood"),
        ("size = ", "not TOML"),
        ('factory = "nets.py:good"\nclasses = []', "names no class"),
        ('factory = "nets.py:good"\nmean = [[0.5]]', "mean must be"),
        ('timm = "resnet18"\ncheckpoint = "C:\\new\\best.pt"', "backslash"),
        ('factory = "nets.py:squashed"\nsize = 32', "returns probabilities"),
        ('factory = "nets.py:noisy"\nsize = 32', "is random"),
    ],
)
def test_mistakes_in_a_model_file_are_named(text, message, tmp_path):
    (tmp_path / "nets.py").write_text(FACTORIES)
    torch.save(nn.Linear(2, 2), tmp_path / "whole.pt")
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "other.pt")
    with pytest.raises(core.InputError, match=message):
        core.load_classifier(describe(tmp_path, text))


def test_the_dashboard_runs_only_code_that_was_named_at_start_up(tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{FACTORIES}")
    name = describe(tmp_path, 'factory = "trap.py:good"\nsize = 32')
    for attempt in (name, f"{tmp_path}/trap.py:good"):
        with pytest.raises(core.InputError, match="name it at start-up"):
            Host().allowed_model(attempt)
        for key in ("model", "surrogate"):
            with pytest.raises(core.InputError, match="name it at start-up"):
                Host().evaluation(Plan(threats="black", **{key: attempt}), silent)
    assert not (tmp_path / "ran").exists()
    monkeypatch.setenv("DEFENSELAB_MODELS", name)
    assert len(Host().evaluation(Plan(model=name), silent).setup.classifier.classes) == 4


def test_a_plugin_gets_a_spec_an_axis_and_the_command_line(store, folder, capsys):
    words = "evaluate --attack none --defense blur:sigma=0.5 blur:sigma=4 --model toy --data"
    assert main([*words.split(), str(folder), "--plugin", BLUR]) == 0
    errors = [float(line.split()[-2]) for line in capsys.readouterr().out.splitlines()[1:3]]
    assert 0 < errors[0] < errors[1]
    assert [axis.title for axis in axes_of("defense", ["blur"], SHAPE)] == ["Width"]
    with pytest.raises(core.InputError, match=r"from 0\.5 to 4"):
        parse_defense("blur:sigma=9")


def test_an_entry_point_registers_a_defense_and_a_broken_one_is_skipped(monkeypatch, images):
    points = [
        types.SimpleNamespace(name="broken", value="x", load=lambda: 1 / 0),
        types.SimpleNamespace(name="negative", value="y", load=lambda: lambda images: 1 - images),
    ]
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: points)
    assert torch.equal(core.build_defense("negative")(images), 1 - images)


def test_a_numpy_defense_is_attacked_with_bpda(model, images):
    def coarse(images):
        return torch.from_numpy((images.cpu().numpy() * 15).round() / 15)

    core.register_defense(coarse)
    found = attack("pgd:linf=32/255,steps=20", model, images[:4], range(4), "white", "coarse")
    assert found.succeeded.all()


def test_a_changed_defense_is_not_served_from_the_cache(model, folder):
    errors, dim = [], nn.Conv2d(3, 3, 1, groups=3, bias=False).to(device())
    core.register_defense(dim, "dim")
    for factor in (0.9, 0.5):
        dim.weight.data.fill_(factor)
        errors.append(core.evaluate(folder, model, "none", "dim").reconstruction_error.mean())
    assert errors == pytest.approx([0.1, 0.5], abs=0.005)
    copy = pickle.loads(pickle.dumps(core.build_defense("dim")))
    torch.testing.assert_close(copy(noise(*SHAPE)), noise(*SHAPE) / 2)


def test_a_saved_run_does_not_resume_with_an_edited_defense(store, folder, tmp_path, capsys):
    words = f"evaluate --model toy --attack none --defense dim --save mine --data {folder}"
    for factor, status in ((0.9, 0), (0.9, 0), (0.0, 2)):
        (tmp_path / "mine.py").write_text(f"def dim(images): return images * {factor}")
        known_defenses.cache_clear()
        assert main([*words.split(), "--plugin", f"{tmp_path}/mine.py:dim"]) == status
    assert "your own defense" in capsys.readouterr().err


def test_files_of_one_name_and_edits_give_their_own_models(tmp_path):
    for folder, classes in (("a", 3), ("b", 5), ("a", 7)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "nets.py").write_text(FACTORIES.replace(", 4)", f", {classes})"))
        name = describe(tmp_path / folder, 'factory = "nets.py:good"\nsize = 32')
        assert len(as_classifier(name).classes) == classes


def test_a_loaders_workers_and_epochs_draw_differently(images):
    defend = core.build_defense("random_crop")
    loader = torch.utils.data.DataLoader([images[0]] * 2, None, num_workers=2, collate_fn=defend)
    if device().type != "cpu":
        pytest.skip("A forked process cannot use a GPU.")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert len({float(image.sum()) for _ in range(2) for image in loader}) == 4


def test_a_random_plugin_draws_for_each_image_alone(images):
    def grain(images, generator):
        return images + 0.1 * torch.randn(images.shape, generator=generator).to(images)

    core.register_defense(grain)
    defend = core.build_defense("grain")
    assert torch.equal(defend(images, draw=1)[3], defend(images[3], draw=1))
    assert not torch.equal(defend(images), defend(images))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: images + 0.1 * torch.rand_like(images), "Give it a `generator`"),
        (lambda images: images.mean(0, keepdim=True).expand_as(images), "each image alone"),
        (lambda images: images[..., :5], "must return a"),
        (lambda images: images.flip(3) if random.random() < 0.01 else images, "is random"),
        (lambda images: 2 * images - 1, "no normalisation"),
        (lambda images: images * 255, r"in \[0, 1\]"),
        (lambda images: images / 0 * 0, "NaN"),
        (lambda images: images.oops, "failed .AttributeError"),
    ],
)
def test_a_plugin_that_would_give_wrong_figures_is_refused(function, message):
    core.register_defense(function, "mine")
    with pytest.raises(core.InputError, match=message):
        core.build_defense("mine")
    with pytest.raises(core.InputError, match="built-in"):
        core.register_defense(function, "d3")
