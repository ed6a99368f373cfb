import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import core
from core.attacks import ATTACKS
from core.attacks.budget import Ball
from core.attacks.foolbox_bridge import foolbox
from core.data.pixels import l2_norms, linf_norms, round_to_8_bits

from .toys import GREY, SHAPE, Linear, attack, noise

QUICK = {"square": ",queries=20", "uap": ",epochs=1", "cw": ",steps=15,rounds=2"}
NAMES = [name for name in ATTACKS if name != "none"]
LABELS = [0, 1, 2, 3]
WEIGHTS = torch.randn(SHAPE, generator=torch.Generator().manual_seed(0))
MIDDLE = torch.full((1, *SHAPE), GREY)


def linear(bias):
    return core.wrap_classifier(Linear(WEIGHTS, bias), SHAPE)


@given(
    st.sampled_from(["linf", "l2", "relative"]),
    st.floats(0, 1),
    st.floats(1e-4, 3),
    st.integers(0, 99),
)
def test_rounding_never_leaves_the_budget(key, size, scale, seed):
    images, wanted = noise(2, 3, 9, 9, seed=seed), scale * (noise(2, 3, 9, 9, seed=seed + 1) - 0.5)
    result = Ball.around(images, key, size).apply(images, wanted)
    assert torch.equal(result, round_to_8_bits(result))
    change = ((result - images) * 255).round().double() / 255
    sizes = linf_norms(change) if key == "linf" else l2_norms(change)
    assert (sizes <= size * (l2_norms(images.double()) if key == "relative" else 1) + 1e-6).all()


@pytest.mark.parametrize("size", [0.05, 0.3, 1.0, 3.0])
@pytest.mark.parametrize("direction", [WEIGHTS, WEIGHTS.sign()], ids=["gradient", "sign"])
def test_rounding_spends_an_l2_budget(size, direction):
    ball = Ball.around(MIDDLE, "l2", size)
    assert float((ball.apply(MIDDLE, ball.fill(direction[None])) - MIDDLE).norm()) == pytest.approx(
        size, rel=0.01
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("key", "size"), [("linf", 0.03), ("l2", 0.8), ("relative", 0.06)])
def test_every_attack_keeps_the_contract(name, key, size, model, images):
    clean, spec = images[:4], f"{name}:{key}={size}{QUICK.get(name, '')}"
    result = attack(spec, model, clean, LABELS)
    change = result.images - clean
    used = (
        linf_norms(change)
        if key == "linf"
        else l2_norms(change) / (l2_norms(clean) if key == "relative" else 1)
    )
    assert torch.equal(result.images, round_to_8_bits(result.images))
    assert 0.85 * size < used.max() <= size * (1 + 1e-5)
    assert torch.equal(result.succeeded, model(result.images).argmax(1) != torch.tensor(LABELS))


@pytest.mark.parametrize(
    "spec", ["pgd:steps=1,step_size=0.01", "noise", "square:queries=9", "square:queries=9,l2=1"]
)
def test_random_starts_belong_to_the_image_and_the_seed(spec, model, images):
    together = attack(spec, model, images[:4], LABELS).images[2]
    torch.manual_seed(123)
    alone, other = (attack(spec, model, images[2:3], [2], seed=seed).images[0] for seed in (0, 1))
    assert (alone != together).float().mean() < 0.01
    assert (other != together).float().mean() > 0.3


@pytest.mark.parametrize("spec", ["fgsm", "bim", "pgd", "deepfool"])
def test_linf_optimum_of_a_linear_model(spec):
    result = attack(f"{spec}:linf=4/255", linear(10), MIDDLE, [0])
    torch.testing.assert_close(result.images, MIDDLE - 4 / 255 * WEIGHTS.sign())


@pytest.mark.parametrize("spec", ["fgsm", "bim", "pgd:steps=20", "deepfool", "cw"])
def test_l2_optimum_of_a_linear_model(spec):
    change = (
        attack(f"{spec}{',' if ':' in spec else ':'}l2=2", linear(30), MIDDLE, [0]).images - MIDDLE
    )
    assert float((change * WEIGHTS).sum()) == pytest.approx(-2 * float(WEIGHTS.norm()), rel=0.03)


@pytest.mark.parametrize("spec", ["fgsm:minimal=true", "bim:minimal=true", "deepfool:norm=linf"])
@pytest.mark.parametrize("levels", [0.1, 6.5])
def test_minimal_linf_is_the_first_whole_level_past_the_boundary(spec, levels):
    result = attack(spec, linear(levels / 255 * float(WEIGHTS.abs().sum())), MIDDLE, [0])
    assert result.succeeded
    assert round(float((result.images - MIDDLE).abs().max()) * 255) == int(levels) + 1


@pytest.mark.parametrize(
    "spec", ["deepfool", "cw", "fgsm:minimal=true,norm=l2", "bim:minimal=true,norm=l2"]
)
def test_minimal_l2_is_the_distance_to_the_boundary(spec):
    result = attack(spec, linear(float(WEIGHTS.norm())), MIDDLE, [0])
    assert result.succeeded
    assert 1 <= float((result.images - MIDDLE).norm()) <= 1.06


def test_a_perturbation_far_below_one_level_survives_rounding():
    result = attack("deepfool", linear(0.01 * float(WEIGHTS.norm())), MIDDLE, [0])
    assert result.succeeded
    assert float((result.images - MIDDLE).norm()) < 0.05


@pytest.mark.parametrize(
    "spec", ["cw:steps=5", "deepfool:steps=2", "fgsm:minimal=true", "bim:minimal=true,steps=1"]
)
def test_a_minimal_attack_that_cannot_win_fails_and_leaves_the_image(spec):
    result = attack(spec, linear(1e4), MIDDLE, [0])
    assert not result.succeeded
    assert torch.equal(result.images, MIDDLE)


def test_a_wrong_image_needs_no_minimal_perturbation(model, images):
    assert torch.equal(attack("deepfool", model, images[:1], [1]).images, images[:1])


@pytest.mark.parametrize(
    "spec", ["pgd:linf=0.2,steps=30", "bim:minimal=true,steps=20", "cw:weight=5"]
)
def test_targets_are_reached(spec, model, images):
    result = attack(f"{spec},target=3", model, images[:3], [0, 1, 2])
    assert model(result.images).argmax(1).tolist() == [3, 3, 3]
    with pytest.raises(core.InputError, match="0 to 3"):
        attack(f"{spec},target=4", model, images[:3], [0, 1, 2])


def test_deepfool_goes_where_plain_foolbox_goes(model, images):
    stock = foolbox.PyTorchModel(model, (0, 1), device=model.mean.device)
    clean, labels = images[:8].to(stock.device), torch.arange(8, device=stock.device) % 4
    theirs = (foolbox.attacks.L2DeepFoolAttack().run(stock, clean, labels) - clean).cpu()
    ours = attack("deepfool:l2=2", model, images[:8], labels).images - images[:8]
    assert torch.cosine_similarity(ours.flatten(1), theirs.flatten(1)).min() > 0.9


def test_bim_is_at_least_as_strong_as_plain_foolbox(model, images):
    stock = foolbox.PyTorchModel(model, (0, 1), device=model.mean.device)
    labels = torch.arange(20) % 4
    plain = foolbox.attacks.LinfBasicIterativeAttack(rel_stepsize=0.25, steps=10)
    theirs = plain.run(
        stock, images.to(stock.device), labels.to(stock.device), epsilon=4 / 255
    ).cpu()
    ours = attack("bim:linf=4/255,steps=10", model, images, labels).images
    ours, theirs = (
        torch.nn.functional.cross_entropy(model(each), labels) for each in (ours, theirs)
    )
    assert ours >= 0.99 * theirs


def test_the_universal_pattern_is_one_for_all_and_beats_noise():
    classifier, clean = linear(1000), round_to_8_bits(0.4 + 0.2 * noise(3, *SHAPE))
    change = attack("uap:linf=8/255,epochs=2", classifier, clean, [0, 0, 0]).images - clean
    torch.testing.assert_close(change[0], change[2])
    assert (change[0] * WEIGHTS).sum() < -0.9 * 8 / 255 * WEIGHTS.abs().sum()


def test_the_universal_pattern_fools_photos_that_it_never_saw():
    attacks = ["noise:relative=0.06", "uap:relative=0.06"]
    rows = core.evaluate("gallery", "resnet18.a1_in1k", attacks, "none")
    noisy, universal = (rows[rows.attack == each].correct.mean() for each in attacks)
    assert universal < noisy - 0.2  # Four of the 20 photos. CPUs round differently, by one or two.
