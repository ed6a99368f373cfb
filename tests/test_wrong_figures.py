"""Models and labels that would give a wrong figure get the right one, or a message."""

import pytest
import torch
from torch import nn

import core
from core.compute.progress import silent
from core.data.classes import Classes
from core.evaluation.rows import as_csv
from core.training.loop import optimise

from .toys import SHAPE, noise, write_set


class Front(nn.Module):
    def __init__(self, function, network):
        super().__init__()
        self.function, self.network = function, network

    def forward(self, images):
        return self.network(self.function(images))


@pytest.fixture
def black_edged(images, tmp_path):
    """Unlike the noise that a model is first tried on, these have black pixels."""
    edged = nn.functional.pad(images[:4, :, 2:], (0, 0, 2, 0))
    return write_set(tmp_path / "set", edged, range(4))


@pytest.mark.parametrize(
    ("attack", "defense"),
    [*((each, "none") for each in ("deepfool", "bim", "fgsm:minimal=true")), ("bim", "bit_depth")],
)
def test_a_gradient_that_is_not_finite_stops_the_attack(attack, defense, model, black_edged):
    gamma = core.wrap_classifier(Front(lambda x: x.pow(1 / 2.2), model.network), SHAPE)
    with pytest.raises(core.InputError, match="gradient of Front is NaN or infinite"):
        core.evaluate(black_edged, gamma, attack, defense, "white")
    with pytest.raises(core.InputError, match="gradient of Front is NaN or infinite"):
        core.build_defense("d3:atoms=100", model=gamma, train_data=black_edged)


def test_outputs_that_are_not_finite_are_not_class_0(model, black_edged):
    broken = core.wrap_classifier(Front(torch.log, model.network), SHAPE)
    with pytest.raises(core.InputError, match="output of Front is NaN or infinite"):
        core.evaluate(black_edged, broken, "none", "none", ignore_labels=True)


@pytest.mark.usefixtures("no_plugins")
def test_a_defenses_own_gradient_is_checked(model, black_edged):
    core.register_defense(lambda images: images.sqrt() ** 2, "root")
    with pytest.raises(core.InputError, match="gradient of root is NaN or infinite"):
        core.evaluate(black_edged, model, "bim:linf=1/255", "root", "white")


def test_training_stops_at_a_loss_that_is_not_finite():
    layer, plan = nn.Linear(1, 1), {"examples": 1, "batch": 1, "steps": 2, "rate": 1}
    with pytest.raises(core.InputError, match="training loss is NaN"):
        optimise(
            layer,
            lambda *_: layer.bias.sum() * torch.nan,
            **plan,
            key="nan",
            title="",
            progress=silent,
        )


@pytest.mark.parametrize(
    "names",
    [
        {"ant": 2, "bee": 0, "cat": 3, "dog": 1},
        {3: "cat", 0: "bee", 2: "ant", 1: "dog"},
        {"3": "cat", "0": "bee", "2": "ant", "1": "dog"},
    ],
)
def test_a_mapping_of_class_names_is_read_by_its_indices(names, model):
    classes = core.wrap_classifier(model.network, SHAPE, names).classes
    assert classes.descriptions == ("bee", "dog", "ant", "cat")


@pytest.mark.parametrize(
    ("names", "doubt"),
    [({"a": 1, "b": 2, "c": 3, "d": 4}, "from 0"), ({"1": 0, "2": 1, "3": 2, "0": 3}, "both ways")],
)
def test_a_doubtful_mapping_is_refused(names, doubt, model):
    with pytest.raises(core.InputError, match=doubt):
        core.wrap_classifier(model.network, SHAPE, names)


def test_classes_that_are_named_by_decimals_are_not_indices():
    classes = Classes(("-1", "0.5", "1.0", "2.0"))
    assert [classes.index(each) for each in ("-1.0", "0.5", "0,5", "1.0", "1", "2.0")] == [
        0,
        1,
        1,
        2,
        2,
        3,
    ]
    with pytest.raises(core.InputError, match="not a class"):
        classes.index("3")


def test_only_one_image_of_true_pixels_is_saved(tmp_path):
    image, path = noise(1, *SHAPE), tmp_path / "a.png"
    core.save_image(image, path)
    for wrong in (255 * image, image - 0.5, image * torch.nan, image.repeat(2, 1, 1, 1)):
        with pytest.raises(core.InputError, match=r"must lie in|one image"):
            core.save_image(wrong, path)
    assert torch.equal(core.load_image(path, keep_size=True), image[0])


def test_a_models_name_stays_text_in_a_spreadsheet(model, folder):
    rows = core.evaluate(folder, model, "none", "none", limit=1, timing=True)
    assert ",'=a.toml," in as_csv(rows.assign(model="=a.toml"))
