"""A user's module is judged by what it computes."""

import copy
from typing import NamedTuple

import pytest
import torch
from torch import nn

import core
from core.data.builtin import gallery
from core.data.tasks import TASKS
from core.hosting.host import Host
from core.models import loading, tuned_own
from core.models.trained import import_model
from core.pipeline.setup import Setup
from core.storage import trained

from .toys import SHAPE, make, noise

PIXELS = noise(3, *SHAPE)


class Then(nn.Module):
    def __init__(self, network, finish):
        super().__init__()
        self.network, self.finish = copy.deepcopy(network).cpu(), finish

    def forward(self, images):
        return self.finish(self.network, images)


class Pair(NamedTuple):
    features: torch.Tensor
    logits: torch.Tensor


def with_features(net, x):
    features = net[:-1](x)
    return features, net[-1](features)


@pytest.mark.parametrize(
    "finish",
    [
        lambda net, x: (net(x), None),
        lambda net, x: {"embedding": x.flatten(1), "logits": net(x)},
        lambda net, x: Pair(*with_features(net, x)),
        with_features,
        lambda net, x: with_features(net, x)[::-1],
        lambda net, x: ((logits := net(x)).softmax(1), logits),
        lambda net, x: net(x)[..., None, None],
        lambda net, x: net(x).squeeze(),
    ],
)
def test_logits_are_found_among_outputs(finish, model):
    classifier = core.wrap_classifier(Then(model.network, finish), SHAPE)
    torch.testing.assert_close(classifier(PIXELS), model(PIXELS))


def test_two_heads_are_a_doubt(model):
    heads = Then(model.network, lambda net, x: (net(x.flip(3)), net(x)))
    with pytest.raises(core.InputError, match="Which of the model's outputs"):
        core.wrap_classifier(heads, SHAPE)
    torch.testing.assert_close(core.wrap_classifier(heads, SHAPE, output=1)(PIXELS), model(PIXELS))


@pytest.mark.parametrize("column", [0, slice(1)])
def test_one_logit_is_the_log_odds_of_class_1(column, model):
    classifier = core.wrap_classifier(Then(model.network, lambda net, x: net(x)[:, column]), SHAPE)
    torch.testing.assert_close(classifier(PIXELS).softmax(1)[:, 1], model(PIXELS)[:, 0].sigmoid())


class WrongAlone(torch.autograd.Function):
    @staticmethod
    def forward(_, images):
        return images.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient.transpose(2, 3) if len(gradient) == 1 else gradient


class WrongInABatch(WrongAlone):
    @staticmethod
    def backward(_, gradient):
        return gradient.flip(0, 1) if len(gradient) > 1 else gradient


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda net, x: net(x).sigmoid().view(-1, 4), "probabilities"),
        (lambda net, x: 1 / (1 + (-net(x)[:, 0]).exp()), "probabilities"),
        (lambda net, x: net(x).softmax(1).clone(), "probabilities"),
        (lambda net, x: net(WrongAlone.apply(x)), "for one image"),
        (lambda net, x: net(WrongInABatch.apply(x)), "in a batch"),
        (lambda net, x: net(x.detach()) + 0.1 * net(x), "finite difference"),
        (lambda net, x: net(x - x.mean(0)), "others in its batch"),
    ],
)
def test_a_model_that_would_mislead_attacks_is_refused(finish, message, model):
    with pytest.raises(core.InputError, match=message):
        core.wrap_classifier(Then(model.network, finish), SHAPE)


class Tokens(nn.Module):
    """The layers in which torch loses the gradient of a single image."""

    def __init__(self):
        super().__init__()
        self.stem, self.head = (
            nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.BatchNorm2d(16)),
            nn.Linear(16, 4),
        )

    def forward(self, images):
        return self.head(self.stem(images).flatten(2).transpose(1, 2).contiguous()).tanh().sum(1)


@pytest.mark.parametrize("exported", [False, True])
def test_one_image_has_the_gradient_that_it_has_in_a_batch(exported, tmp_path):
    torch.manual_seed(0)
    module, batch = Tokens().eval(), PIXELS.double().requires_grad_()
    classifier, one = core.wrap_classifier(module, SHAPE), PIXELS[:1].clone().requires_grad_()
    if exported:
        torch.export.save(torch.export.export(module, (PIXELS[:1],)), tmp_path / "a.pt2")
        classifier = core.load_classifier(tmp_path / "a.pt2")
    (found,) = torch.autograd.grad(classifier(one)[:, 0].sum(), one)
    (expected,) = torch.autograd.grad(module.double()(batch)[:, 0].sum(), batch)
    assert (found - expected[:1]).norm() < 0.02 * expected[:1].norm()


def test_the_gradient_check_can_be_turned_off(model):
    masked = Then(model.network, lambda net, x: net(WrongAlone.apply(x)))
    classifier = core.wrap_classifier(masked, SHAPE, check_gradient=False)
    torch.testing.assert_close(classifier(PIXELS), model(PIXELS))


@pytest.mark.parametrize("pixels", [PIXELS * 255, (PIXELS - 0.45) / 0.22])
def test_a_classifier_takes_only_pixels_from_0_to_1(pixels, model):
    with pytest.raises(core.InputError, match=r"\[0, 1\]"):
        model(pixels)


def test_small_images_are_not_enlarged_for_a_model_of_unknown_size(images):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1))
    with pytest.raises(core.InputError, match=r"\(3, 32, 32\) as they are"):
        core.evaluate(images, module, "none", "none")
    assert (
        len(core.evaluate(images, core.wrap_classifier(module, (3, 224, 224)), "none", "none"))
        == 20
    )


def nearest_in_gallery(task, scaled=lambda pixels: pixels):
    """A linear model that knows its task's gallery, for pixels that are `scaled` so."""
    samples, framing = gallery(task).samples, TASKS[task].framing
    known = scaled(torch.stack([framing.load(each.name, each.read()) for each in samples])).flatten(
        1
    )
    distances = nn.Linear(known.shape[1], 20)
    distances.weight.data, distances.bias.data = known, -known.square().sum(1) / 2
    is_other = torch.arange(10)[:, None] != torch.tensor([int(each.label) for each in samples])
    return Then(
        distances, lambda net, x: (net(x.flatten(1))[:, None] - 1e3 * is_other.to(x)).amax(2)
    )


@pytest.mark.parametrize("task", ["mnist", "cifar10"])
def test_a_models_task_is_recognised_or_stated(task):
    module, shape = nearest_in_gallery(task), TASKS[task].framing.shape
    rows = core.evaluate("gallery", core.wrap_classifier(module, shape), "none", "none")
    assert set(rows.score) == {"accuracy"}
    assert rows.label.tolist() == rows.prediction.tolist()
    assert core.wrap_classifier(module, shape, task="none").classes.task == ""
    unrelated = Then(module, lambda net, x: net(x).roll(1, 1))
    assert core.wrap_classifier(unrelated, shape).classes.task == ""
    assert core.wrap_classifier(unrelated, shape, task=task).classes.task == task


def test_a_digit_models_defenses_learn_from_digits_even_offline(empty_cache):
    empty_cache()
    training = Setup(model=core.wrap_classifier(nearest_in_gallery("mnist"), (1, 28, 28))).training
    assert "digits drawn from a font" in training.images.notes[0]
    assert training.views().median() == 0


def test_a_model_that_lacks_its_normalisation_is_refused():
    task = TASKS["cifar10"]
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (task.mean, task.std))
    module = nearest_in_gallery("cifar10", lambda pixels: (pixels - mean) / std)
    with pytest.raises(core.InputError, match="Give its mean and std"):
        core.wrap_classifier(module, SHAPE, list("abcdefghij"))
    assert (
        core.wrap_classifier(module, SHAPE, mean=task.mean, std=task.std).classes.task == "cifar10"
    )


def error_behind(defense, tuned, model, images):
    with torch.no_grad():
        return (
            (tuned(core.build_defense(defense, model=model)(images)) - model(images))
            .square()
            .mean()
        )


def test_a_module_is_fine_tuned_and_opens_again_with_its_base(model, folder, images, own_data):
    before, defense = copy.deepcopy(model.state_dict()), "bit_depth:bits=1"
    name = core.finetune(folder, model, defense, epochs=100)
    tuned = core.load_classifier(name)
    assert error_behind(defense, tuned, model, images) < 0.7 * error_behind(
        defense, model, model, images
    )
    torch.testing.assert_close(model.state_dict(), before)
    assert Setup(model=tuned).original.key == model.key
    tuned_own._modules.clear()
    with pytest.raises(core.InputError, match="base=your_model"):
        core.load_classifier(name)
    torch.testing.assert_close(core.load_classifier(name, base=model)(images), tuned(images))


def test_a_tuned_model_file_names_its_code_only_here(folder, own_data, tmp_path, monkeypatch):
    code = (
        "from torch import nn\ndef build(): return nn.Sequential(nn.Flatten(), nn.Linear(3072, 4))"
    )
    file = make(tmp_path, {"net.py": code, "Net.toml": 'factory = "net.py:build"\nsize = 32'})
    monkeypatch.chdir(file)
    name = core.finetune(folder, "Net.toml", "jpeg", epochs=1)
    monkeypatch.chdir(folder)
    first, second = (core.load_classifier(name) for _ in range(2))
    assert first.key == second.key
    assert str(tmp_path).encode() not in trained.export(name)
    with pytest.raises(core.InputError, match="someone's own model"):
        import_model("theirs.safetensors", trained.export(name))
    with pytest.raises(core.InputError, match="at start-up"):
        Host().allowed_model(name)
    monkeypatch.setenv("DEFENSELAB_MODELS", str(file / "Net.toml"))
    assert Host().allowed_model(name) == name
    loading._shared.clear()


def test_ten_classes_that_are_named_by_decimals_have_no_task():
    module = nn.Sequential(nn.Flatten(), nn.Linear(3072, 10))
    classes = core.wrap_classifier(module, SHAPE, [f"{i}.5" for i in range(10)]).classes
    assert (classes.task, classes.index("3.5")) == ("", 3)


def test_a_file_name_becomes_a_tidy_model_name():
    assert trained.usable_name("My net - Copy (2)") == "my-net-copy-2"
