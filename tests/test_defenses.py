"""The contract that every defense keeps, and the baselines' own definitions."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

import core
from core.compute.device import device
from core.defenses import leading_defenses
from core.defenses.quilting import sew

from .toys import noise

RANDOM = [
    *("d3:atoms=300,randomized=true", "cp:randomized=true", "tucker:randomized=true"),
    *("random_crop", "resize_pad", "tucker+random_crop"),
]
SPECS = list(
    dict.fromkeys([*leading_defenses(), "tucker+autoencoder:steps=5", "jpeg+d3:atoms=300", *RANDOM])
)


@pytest.mark.parametrize("spec", SPECS)
def test_an_image_does_not_depend_on_its_batch_or_on_global_state(spec, model, images):
    defend, before = core.build_defense(spec, model=model), images.clone()
    state = torch.get_rng_state()
    together = defend(images[:4], draw=0)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(images, before)
    torch.testing.assert_close(defend(images[2:3], draw=0), together[2:3], atol=0.5 / 255, rtol=0)


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("size", [(33, 47), (5, 3), (1, 1)])
def test_any_size_and_flat_images(spec, size, model):
    batch = torch.cat(
        [noise(1, 3, *size), torch.zeros(1, 3, *size), torch.ones(1, 3, *size)]
    ).double()
    result = core.build_defense(spec, model=model)(batch)
    assert (result.shape, result.dtype) == (batch.shape, batch.dtype)
    assert 0 <= result.min() <= result.max() <= 1


@pytest.mark.parametrize("spec", SPECS)
def test_only_random_defenses_draw_afresh_and_a_seed_repeats_them(spec, model, images):
    first, again, other = (core.build_defense(spec, model=model, seed=seed) for seed in (0, 0, 1))
    draws = [first(images[:3]), first(images[:3])]
    assert torch.equal(*draws) == (spec not in RANDOM)
    assert all(torch.equal(again(images[:3]), draw) for draw in draws)
    assert spec not in RANDOM or not torch.equal(other(images[:3]), draws[0])


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (torch.full((1, 3, 8, 8), 255.0), r"\[0, 1\]"),
        (torch.full((1, 3, 8, 8), torch.nan), r"\[0, 1\]"),
        (torch.zeros(1, 3, 8, 8, dtype=torch.uint8), "float tensor"),
        (np.zeros((1, 3, 8, 8)), "float tensor"),
        (torch.zeros(1, 8, 8, 3), "N, C, H, W"),
    ],
)
def test_bad_batches_are_refused(batch, message):
    with pytest.raises(core.InputError, match=message):
        core.build_defense("tucker")(batch)


@pytest.mark.parametrize("spec", ["d3:atoms=300", "quilting"])
def test_learned_defenses_refuse_other_channels(spec, model):
    with pytest.raises(core.InputError, match="3 channels"):
        core.build_defense(spec, model=model)(noise(1, 1, 32, 32))


def test_a_chain_runs_in_order(images):
    jpeg, depth = core.build_defense("jpeg"), core.build_defense("bit_depth")
    assert torch.equal(core.build_defense("jpeg+bit_depth")(images), depth(jpeg(images)))


def test_bpda_passes_the_gradient_through_unchanged(images):
    source, upstream = images.clone().requires_grad_(), noise(*images.shape)
    defend = core.build_defense("jpeg+tucker:rank=4")
    result = defend(source)
    assert torch.equal(result, defend(images))
    assert torch.equal(torch.autograd.grad(result, source, upstream)[0], upstream)


@pytest.mark.parametrize("spec", ["random_crop", "resize_pad"])
def test_moving_pixels_moves_their_gradient(spec, images):
    """For a linear map, the gradient of g·T(x), applied to x, gives g·T(x) back."""
    source, upstream = images.clone().requires_grad_(), noise(*images.shape) - 0.5
    total = (core.build_defense(spec)(source) * upstream).sum()
    torch.testing.assert_close(
        (torch.autograd.grad(total, source)[0] * images).sum(), total, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("spec", ["random_crop:size=0.4", "resize_pad", "d3:atoms=300", "cp"])
def test_a_gradient_repeats_to_the_last_digit(spec, model):
    defend, source = core.build_defense(spec, model=model), noise(4, 3, 96, 96).to(device())
    source.requires_grad_()
    results = (defend.reconstruct(source, true_gradient=True).images for _ in range(2))
    assert torch.equal(*(torch.autograd.grad(each, source, source)[0] for each in results))


def test_jpeg_is_a_real_jpeg(images):
    file = io.BytesIO()
    Image.fromarray((images[0].permute(1, 2, 0) * 255).round().byte().numpy()).save(
        file, "JPEG", quality=30
    )
    expected = core.load_image(file.getvalue(), keep_size=True)
    assert torch.equal(core.build_defense("jpeg:quality=30")(images[0]), expected)


def test_bit_depth_takes_the_nearest_level():
    result = core.build_defense("bit_depth:bits=2")(
        torch.tensor([0.16, 0.17, 0.6, 0.9]).view(1, 2, 2)
    )
    assert result.flatten().tolist() == pytest.approx([0, 1 / 3, 2 / 3, 1])


def test_total_variation_removes_noise_and_keeps_an_edge():
    edge = torch.full((3, 32, 32), 0.2)
    edge[..., 16:] = 0.8
    noisy = edge + 0.1 * (noise(3, 32, 32) - 0.5)
    assert (core.build_defense("tv")(noisy) - edge).norm() < 0.4 * (noisy - edge).norm()


def test_quilting_takes_the_nearest_clean_patch(model, images):
    (stage,) = core.build_defense("quilting:patches=2000", model=model).stages
    patches = images[:, :, 10:15, 10:15].flatten(1).to(device())
    nearest = torch.cdist(patches.cpu().double(), stage.library.cpu().double()).argmin(1)
    assert torch.equal(stage.nearest(patches), stage.library[nearest])


def test_seams_run_where_the_pieces_agree():
    left, right = [[1, 2, 3, 4], [1, 2, 3, 4]], [[3.1, 9, 5, 6], [9, 4.1, 5, 6]]
    joined = sew(torch.tensor([left, right]).view(1, 2, 1, 2, 4))
    torch.testing.assert_close(
        joined[0, 0], torch.tensor([[1, 2, 3.1, 9, 5, 6], [1, 2, 3, 4.1, 5, 6]])
    )


def test_a_callers_torch_modes_change_nothing(model, images, folder):
    defend = core.build_defense("tucker+d3:atoms=300", model=model)
    expected = defend(images)
    with torch.autocast(device().type, torch.bfloat16), torch.inference_mode():
        assert torch.equal(defend(images), expected)
    with torch.inference_mode():
        rows = core.evaluate(folder, model, "pgd:linf=0.3", "none", limit=3, seed=7)
    assert rows.fooled.all()
