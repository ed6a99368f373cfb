import math

import numpy as np
import pytest
import torch
from torch import nn

import core
from core.compute.device import device
from core.compute.progress import silent
from core.defenses import parse_defense
from core.inside.components import components, shares_kept
from core.inside.decisions import attention, decision_plane
from core.inside.patches import Pursuit, mosaic, nearest_angles, parting_levels, sampled_patches
from core.pipeline.setup import Setup

from .toys import GREY, SHAPE, Linear, noise


@pytest.mark.parametrize("options", ["keep_mean=false", "keep_mean=true", "shared=true"])
def test_the_steps_of_every_patch_add_up_to_the_defense(options, model, images):
    defend = core.build_defense(f"d3:atoms=300,{options}", model=model)
    pursuit = Pursuit.of(defend.stages[0], images[0].to(device()))
    rebuilt = torch.stack([pursuit.rebuilt(patch, 4) for patch in range(len(pursuit.grid))])
    averaged = pursuit.grid.average(rebuilt.view(1, 13, 13, -1))[0] * model.std + model.mean
    torch.testing.assert_close(averaged.clamp(0, 1).cpu(), defend(images[0]), atol=1e-4, rtol=0)

    other = Pursuit.of(defend.stages[0], images[0].to(device()))
    other.indices[2, 5] += 1
    assert parting_levels(pursuit, other)[4:7].tolist() == [4, 2, 4]


def test_kept_candidates_lie_where_their_atoms_were_cut(model):
    (stage,) = core.build_defense("d3:atoms=300,sparsity=1", model=model).stages
    samples = sampled_patches(stage, Setup(model=model), silent, count=200)
    atoms, checked = stage.dictionaries[0].cpu(), 0
    for sample in samples:
        for top, left in (sample.centres[sample.kept] - 3.5).long().tolist():
            patch = sample.image[:, top : top + 8, left : left + 8]
            orders = ([0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0])
            variants = torch.stack(
                [each[order] for each in (patch, patch.flip(2)) for order in orders]
            )
            rows = nn.functional.normalize(
                ((variants - model.mean.cpu()) / model.std.cpu()).flatten(1)
            )
            assert (rows @ atoms.T).max() > 0.9999
            checked += 1
    assert checked > 10
    assert mosaic(atoms, 3).shape == (3, 71, 71)


def test_diversity_is_the_sine_of_the_least_angle(model):
    (settings,) = parse_defense("d3", SHAPE)
    loose, strict = (
        nearest_angles(settings, Setup(model=model), each, silent) for each in (0, 0.85)
    )
    assert float(strict.min()) == pytest.approx(math.degrees(math.asin(0.85)), abs=0.2)
    assert loose.median() < 40


@pytest.mark.parametrize("name", ["cp", "tucker"])
def test_all_the_components_are_the_defense(name, images):
    parts = components(parse_defense(f"{name}:rank=9")[0], images[1].to(device()))
    expected = core.build_defense(f"{name}:rank=9")(images[1])
    torch.testing.assert_close(parts.first(9).clamp(0, 1), expected, atol=1e-4, rtol=0)
    assert (parts.first(1) - images[1]).norm() > (parts.first(5) - images[1]).norm()


def test_what_a_rank_keeps_of_a_grey_image_follows_from_its_singular_values():
    image, change = noise(1, 28, 28), 0.01 * noise(1, 28, 28, seed=1)
    kept, survived = shares_kept(parse_defense("tucker")[0], image, image + change, [5, 28], silent)
    lost = np.square(np.linalg.svd(image[0].double(), compute_uv=False)[5:]).sum()
    assert kept == pytest.approx([1 - lost / (784 * image.numpy().var()), 1], abs=1e-3)
    assert survived[1] == pytest.approx(1, abs=1e-3)


def test_attention_is_the_class_activation_map_of_a_resnet():
    model = core.load_classifier("resnet18.a1_in1k")
    image, features = noise(3, 224, 224), []
    resnet = model.network[1]
    resnet.layer4.register_forward_hook(lambda _, __, out: features.append(out.detach()))
    found = attention(model, image)
    weights = resnet.fc.layer.weight[model(image[None]).argmax()]
    activation = torch.einsum("c,nchw->nhw", weights, features[0]).relu()[None]
    expected = nn.functional.interpolate(activation, 224, mode="bilinear")[0, 0].cpu()
    torch.testing.assert_close(found, expected / expected.max(), atol=1e-4, rtol=0)


def test_a_linear_models_regions_are_split_by_a_straight_line():
    weights = (noise(*SHAPE) - 0.5).sign()
    model = core.wrap_classifier(Linear(weights, bias=3072 * 3 / 255), SHAPE)
    clean = torch.full(SHAPE, GREY, device=device())
    attacked, steps = clean - 4 / 255 * weights.to(clean), torch.tensor([0, 0.5, 1, 2])
    plane = decision_plane(
        model,
        core.build_defense("none"),
        clean,
        attacked,
        steps,
        torch.tensor([-3.0, 3]),
        0,
        silent,
    )
    assert plane.tolist() == [[0, 0, 1, 1]] * 2
