import numpy as np
import pytest
import torch
from tensorly.decomposition import parafac, tucker

import core
from core.compute.device import device
from core.compute.purification import directions_by_purification, span_by_purification
from core.defenses import parse_defense
from core.defenses.base import DefenseContext
from core.defenses.low_rank import side_by_side

from .toys import noise, photo_crops


def errors(spec, images):
    """Before clipping, as TensorLy's are."""
    generators = [torch.Generator().manual_seed(0) for _ in images]
    result = parse_defense(spec)[0].apply(images.to(device()), DefenseContext(generators))
    return (result.cpu() - images).flatten(1).norm(dim=1).numpy()


def tensorly_errors(decompose, rank, images):
    arrays = images.permute(0, 2, 3, 1).double().numpy()
    return np.array(
        [np.linalg.norm(decompose(a, rank, random_state=0).to_tensor() - a) for a in arrays]
    )


@pytest.mark.parametrize("rank", [1, 4, 17, 40])
@pytest.mark.parametrize("randomized", [False, True])
def test_cp_is_as_close_as_tensorly(rank, randomized):
    images = photo_crops((3, 64, 56), 4)
    ratios = errors(f"cp:rank={rank},randomized={randomized}", images) / tensorly_errors(
        parafac, rank, images
    )
    assert 0.9 < ratios.mean() <= 1.03


@pytest.mark.parametrize("rank", [1, 4, 12, 26, 50])
@pytest.mark.parametrize("randomized", [False, True])
def test_tucker_is_as_close_as_tensorly(rank, randomized):
    images = photo_crops((3, 64, 56), 4)
    ours = errors(f"tucker:rank={rank},randomized={randomized}", images)
    assert 0.98 < (ours / tensorly_errors(tucker, [rank, rank, 3], images)).mean() <= 1.02


@pytest.mark.parametrize("name", ["cp", "tucker"])
@pytest.mark.parametrize("solver", ["fast", "tensorly"])
def test_a_grey_image_gets_its_truncated_svd(name, solver):
    image = photo_crops((1, 28, 28), 1)
    best = np.linalg.norm(np.linalg.svd(image[0, 0].double(), compute_uv=False)[7:])
    assert errors(f"{name}:rank=7,solver={solver}", image)[0] == pytest.approx(best, rel=0.005)


def test_tucker_keeps_faint_detail_at_a_high_rank():
    ramp = torch.linspace(0.5, 0.9, 224)
    image = (
        ramp * ramp[:, None] + 0.0005 * noise(1, 3, 224, 1) * noise(1, 1, 1, 224, seed=1)
    ).float()
    assert errors("tucker:rank=90", image)[0] < 0.002
    assert errors("tucker:rank=90", image.expand(4, -1, -1, -1)).max() < 0.002


@pytest.mark.parametrize(
    "spec", ["cp:rank=1024", "tucker:rank=500", "tucker:rank=500,solver=tensorly"]
)
def test_a_rank_beyond_the_size_keeps_the_image(spec, images):
    torch.testing.assert_close(core.build_defense(spec)(images[:2]), images[:2], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["cp", "tucker"])
@pytest.mark.parametrize(
    "options", ["rank=1", "rank=60", "randomized=true", "rank=5,solver=tensorly"]
)
def test_flat_images_stay_as_they_are(name, options):
    colours = torch.tensor([[0, 0, 0], [1, 1, 1], [1, 0, 0], [0.2, 0.5, 0.7], [1 / 255] * 3])
    flat = colours.view(-1, 3, 1, 1).expand(-1, -1, 64, 64)
    torch.testing.assert_close(
        core.build_defense(f"{name}:{options}")(flat), flat, atol=0.5 / 255, rtol=0
    )


@pytest.mark.parametrize("rank", [1, 20, 90, 200])
def test_purification_spans_what_the_svd_does(rank):
    flat = torch.tensor([0, 0.5]).view(2, 1, 1, 1).expand(2, 3, 224, 224)
    matrices = side_by_side(torch.cat([photo_crops((3, 224, 224), 2), flat]))
    basis = span_by_purification(matrices.to(device()), rank).cpu()
    torch.testing.assert_close(
        basis.mT @ basis, torch.eye(rank).expand(4, -1, -1), atol=1e-4, rtol=0
    )
    lost = (matrices - basis @ (basis.mT @ matrices)).flatten(1).norm(dim=1)
    best = np.linalg.norm(np.linalg.svd(matrices.double(), compute_uv=False)[:, rank:], axis=1)
    np.testing.assert_allclose(lost, best, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("rank", [1, 32, 33, 48])
def test_purification_finds_the_singular_vectors_in_order(rank):
    flat = torch.tensor([0, 0.5]).view(2, 1, 1, 1).expand(2, 3, 96, 96)
    matrices = side_by_side(torch.cat([photo_crops((3, 96, 96), 2), flat]))
    found = directions_by_purification(matrices.to(device()), rank).cpu()
    torch.testing.assert_close(
        found.mT @ found, torch.eye(rank).expand(4, -1, -1), atol=1e-4, rtol=0
    )
    exact = np.linalg.svd(matrices[:2].double().numpy()).U[..., :rank]
    np.testing.assert_allclose(abs((found[:2].numpy() * exact).sum(1)), 1, atol=1e-4)


@pytest.mark.parametrize("spec", ["cp:rank=40", "tucker:rank=40"])
def test_a_photo_comes_out_the_same_in_a_batch_as_alone(spec):
    """On CUDA, a batch and one image take different solvers."""
    images, defend = photo_crops((3, 96, 96), 4), core.build_defense(spec)
    alone = torch.stack([defend(image) for image in images])
    torch.testing.assert_close(defend(images), alone, atol=0.5 / 255, rtol=0)
