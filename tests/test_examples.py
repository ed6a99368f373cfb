"""The examples, as someone who has installed the package runs them."""

import os
import runpy
import subprocess
import sys
import types

import pytest
import torch
from torchvision.transforms import v2

import core
from core.defenses import known_defenses, leading_defenses

from .dashboard import ROOT


@pytest.fixture
def example(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "defenselab", types.SimpleNamespace(core=core))

    def run(name):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        return capsys.readouterr().out.splitlines()

    yield run
    known_defenses.cache_clear()


def test_the_torchvision_example(example):
    assert example("torchvision_pipeline") == ["label: espresso", "prediction: espresso"]


def test_the_foolbox_example_breaks_the_defense(example):
    clean, attacked = (float(line.split()[1]) for line in example("with_foolbox"))
    assert (clean >= 0.5, attacked) == (True, 0)


def test_the_art_example_breaks_the_defense(example):
    assert example("with_art") == ["attacked: 0.0"]


def test_the_walkthrough(example):
    assert {"clean: espresso", "worst case: 0.0"} <= set(example("walkthrough"))


@pytest.mark.parametrize("name", leading_defenses())
def test_every_defense_fits_a_pipeline_with_labels(name, model, images):
    defend = core.build_defense(name, model=model)
    pipeline = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), defend])
    image, label = pipeline(v2.functional.to_pil_image(images[0]), 7)
    torch.testing.assert_close(image, defend(images[0], draw=0), atol=1e-4, rtol=0)
    assert label == 7


def test_a_factory_may_know_the_package_by_its_other_name(tmp_path):
    (tmp_path / "defenselab").symlink_to(ROOT)
    script = (
        "import sys, core; model = core.load_classifier('examples/own_model.py:small_resnet');"
        "print(model.normalize, model.framing.crop, model.classes.name(1), 'streamlit' "
        "in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert output.split() == [b"True", b"0.95", b"goldfish", b"False"]
