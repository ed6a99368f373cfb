import huggingface_hub
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import core
from core.models.convolutions import QuickConvolutions
from core.models.loading import as_classifier

from .toys import SHAPE, attack, photo_crops

SMALL_RESNET = "resnet18.a1_in1k"


def test_the_fast_classifier_is_timms():
    images = photo_crops((3, 224, 224), 2)
    ours = core.load_classifier(SMALL_RESNET)
    stock = timm.create_model(SMALL_RESNET, pretrained=True).eval()
    mean, std = (torch.tensor(stock.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(ours(images), stock((images - mean) / std), atol=1e-3, rtol=0)
    assert ours.classes.name(int(ours(images).argmax(1)[0])) == "bull mastiff"


def test_a_second_load_needs_no_network(monkeypatch):
    key = core.load_classifier(SMALL_RESNET).key
    monkeypatch.setattr("socket.socket.connect", None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    assert core.load_classifier(SMALL_RESNET).key == key


def test_a_failed_download_says_so(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(core.InputError, match="could not be downloaded"):
        core.load_classifier(SMALL_RESNET)


@pytest.mark.parametrize("name", ["resnet50.a1_in1", "resnte50", "", "a.b.c"])
def test_an_unknown_name_gets_a_suggestion(name):
    with pytest.raises(core.InputError, match=r"no pretrained model named.*(Did you mean|Try)"):
        core.load_classifier(name)


def test_a_callers_module_is_left_as_it_was(images):
    module = nn.Sequential(nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(3072, 2))
    attack("pgd", core.wrap_classifier(module, SHAPE), images[:2], [0, 1])
    assert module.training
    assert all(each.requires_grad and each.grad is None for each in module.parameters())
    assert module[0].num_batches_tracked == 0


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([nn.Linear(10, 2)], "does not take images"),
        ([nn.Linear(3072, 3), nn.Softmax(1)], "probabilities"),
        ([nn.Linear(3072, 4), nn.Unflatten(1, (2, 2))], "logits"),
    ],
)
def test_unfit_modules_are_refused(layers, message):
    with pytest.raises(core.InputError, match=message):
        core.wrap_classifier(nn.Sequential(nn.Flatten(), *layers), SHAPE)


def test_the_quick_convolutions_give_the_same_answers_and_nearly_the_same_gradient():
    model, results = core.load_classifier(SMALL_RESNET), []
    for forward in (model, model.logits):
        images = photo_crops((3, 224, 224), 2).requires_grad_()
        logits = forward(images)
        results.append((logits.detach(), torch.autograd.grad(logits[:, 243].sum(), images)[0]))
    torch.testing.assert_close(results[1][0], results[0][0], atol=1e-4, rtol=0)
    assert (results[1][1] - results[0][1]).norm() < 0.02 * results[0][1].norm()

    model.network[1].layer1[0].conv1.weight.data.mul_(0)
    images = images.detach()
    torch.testing.assert_close(
        as_classifier(model).logits(images), model(images), atol=1e-4, rtol=0
    )


@given(*[st.tuples(*[st.integers(*ends)] * 2) for ends in ((1, 4), (1, 3), (0, 4), (5, 12))])
def test_the_quick_gradient_is_torchs_for_any_kernel_stride_padding_and_size(
    kernel, stride, padding, size
):
    random = torch.Generator().manual_seed(0)
    layer = nn.Conv2d(16, 24, kernel, stride, padding).requires_grad_(False)
    layer.weight.normal_(generator=random)
    features = torch.randn(2, 16, *size, generator=random).to(memory_format=torch.channels_last)
    expected = layer(features.requires_grad_())
    with QuickConvolutions({}):
        found = layer(features)
    upstream = torch.randn(expected.shape, generator=random)
    ours, theirs = (torch.autograd.grad(each, features, upstream)[0] for each in (found, expected))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert (ours - theirs).norm() <= 0.01 * theirs.norm()
