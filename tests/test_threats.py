from dataclasses import dataclass

import pytest
import torch

import core
from core.defenses.base import DefenseSettings

from .toys import GREY, SHAPE, Linear, attack, noise, write_set

WEIGHTS = torch.randn(SHAPE, generator=torch.Generator().manual_seed(0))
MIDDLE = torch.full((1, *SHAPE), GREY)


def linear(weights=WEIGHTS, bias=1000.0):
    return core.wrap_classifier(Linear(weights, bias), SHAPE)


def signs(result):
    return (result.images - MIDDLE)[0].sign()


def test_a_black_box_follows_the_other_network():
    other = WEIGHTS.flip(1)
    result = attack("fgsm", linear(bias=5), MIDDLE, [0], "black", surrogate=linear(other, 5))
    assert torch.equal(signs(result), -other.sign())
    for surrogate in (None, linear()):
        with pytest.raises(core.InputError, match="surrogate"):
            attack("fgsm", linear(), MIDDLE, [0], "black", surrogate=surrogate)


def test_a_grey_box_ignores_the_defense(model, images):
    plain = attack("pgd", model, images[:2], [0, 1]).images
    assert torch.equal(attack("pgd", model, images[:2], [0, 1], "grey", "jpeg").images, plain)


def test_white_once_adds_the_perturbation_of_the_defended_image(model, images):
    defended = core.build_defense("jpeg:quality=10")(images[:2])
    change = attack("bim", model, defended, [0, 1]).images - defended
    result = attack("bim", model, images[:2], [0, 1], "white_once", "jpeg:quality=10")
    torch.testing.assert_close(result.images, (images[:2] + change).clamp(0, 1))


@pytest.mark.parametrize(
    "defense", ["d3:atoms=1000,patch=8,saliency=false", "cp", "tucker:rank=50", "jpeg:quality=25"]
)
def test_a_white_box_undoes_what_a_defense_wins_from_a_grey_box(defense):
    rows = core.evaluate("gallery", "resnet18.a1_in1k", "pgd", defense, ["grey", "white"], limit=4)
    grey, white = (rows[rows.threat == threat] for threat in ("grey", "white"))
    assert grey.fooled.all()
    assert grey.correct.sum() >= 2
    assert white.fooled.all()
    assert white.correct.sum() == 0


@pytest.mark.parametrize("spec", ["d3:atoms=300", "tucker:rank=6"])
def test_the_true_gradient_is_that_of_the_local_linear_map(spec, model, images):
    """With the atoms or factors held still, g·T(x) equals its gradient applied to x."""
    mean = model.mean * spec.startswith("d3")
    source = (0.3 + 0.4 * images[:2]).to(mean).requires_grad_()
    upstream = noise(2, *SHAPE).to(mean) - 0.5
    result = core.build_defense(spec, model=model).reconstruct(source, true_gradient=True).images
    (gradient,) = torch.autograd.grad(result, source, upstream)
    assert not torch.allclose(gradient, upstream, atol=0.1)
    expected = (upstream * (result - mean)).sum()
    torch.testing.assert_close((gradient * (source - mean)).sum(), expected, atol=1e-3, rtol=0)


def test_the_true_gradient_is_used_where_it_is_stronger(register):
    @dataclass(frozen=True)
    class Negative(DefenseSettings):
        name = title = "negative"
        gradient = "both"

        def apply(self, images, context):
            return 2 * GREY - images

    register(Negative)
    result = attack("bim", linear(bias=5), MIDDLE, [0], "white", "negative")
    assert result.succeeded
    assert torch.equal(signs(result), WEIGHTS.sign())


def test_eot_averages_the_gradient_over_draws(register):
    @dataclass(frozen=True)
    class Mirror(DefenseSettings):
        name = title = "mirror"
        gradient = "true"
        is_random = True

        def apply(self, images, context):
            flips = [torch.rand((), generator=each) < 0.5 for each in context.generators]
            return torch.stack(
                [x.flip(2) if flip else x for x, flip in zip(images, flips, strict=True)]
            )

    register(Mirror)
    best = -(WEIGHTS + WEIGHTS.flip(2)).sign()
    one, many = (
        signs(attack("fgsm", linear(bias=-20), MIDDLE, [0], "white", "mirror", eot=n))
        for n in (1, 64)
    )
    assert (one == best).float().mean() < 0.8
    assert (many == best).float().mean() > 0.93


@dataclass(frozen=True)
class RightOnSeventyPercent(DefenseSettings):
    name = title = "seventy"
    is_random = True

    def apply(self, images, context):
        draws = torch.stack([torch.rand(1, 1, 1, generator=each) for each in context.generators])
        return (draws < 0.7).to(images).expand_as(images)


@pytest.mark.parametrize("steps", [1, 40])
def test_a_lucky_draw_is_not_a_successful_attack(steps, register, tmp_path):
    register(RightOnSeventyPercent)
    data = write_set(tmp_path / "set", noise(60, *SHAPE), [0] * 60)
    classifier = linear(torch.full(SHAPE, 0.001), bias=0)
    rows = core.evaluate(
        data, classifier, f"pgd:steps={steps}", "seventy", "white", draws=10, eot=1
    )
    assert rows.correct.mean() == pytest.approx(0.7, abs=0.06)
    assert rows.correct.between(0.05, 0.95).mean() > 0.9
