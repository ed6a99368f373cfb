import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import core
from core.compute.device import device
from core.defenses import parse_defense
from core.defenses.base import SharedWork
from core.defenses.d3 import dictionary, search
from core.defenses.d3.candidates import PatchSampler, saliency
from core.defenses.d3.patches import PatchGrid
from core.pipeline.setup import Setup

from . import oracles
from .toys import SHAPE, Linear, noise, photo_crops, write_set

SMALL = "d3:patch=8,atoms=300"


def doubles(tensor):
    return tensor.cpu().double().numpy()


@given(st.integers(1, 40), st.integers(1, 40), st.integers(4, 16), st.integers(1, 16))
def test_patches_go_back_together(height, width, patch, stride):
    grid, images = PatchGrid(height, width, patch, min(stride, patch)), noise(2, 3, height, width)
    torch.testing.assert_close(grid.average(grid.cut(images)), images)


def test_patches_are_in_unfold_order(images):
    patches = PatchGrid(32, 32, 8, 2).cut(images).flatten(1, 2)
    assert torch.equal(patches, functional.unfold(images, 8, stride=2).mT)


@pytest.mark.parametrize(
    "spec", [SMALL, f"{SMALL},shared=true", "d3:patch=6,atoms=2000,overlap=0.5,diversity=0.5"]
)
def test_the_defense_is_algorithm_1(spec, model):
    defend, (settings,) = core.build_defense(spec, model=model), parse_defense(spec)
    image = photo_crops((3, 37, 30), 1)[0]
    expected = oracles.d3(
        [doubles(level) for level in defend.dictionaries],
        *(doubles(image), settings.patch, settings.stride, doubles(model.mean), doubles(model.std)),
    )
    np.testing.assert_allclose(defend(image), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("atoms", "patch", "diversity"), [(1300, 8, 0.7), (150, 4, 0.95), (100, 8, 0.0)]
)
def test_learning_is_algorithm_2(atoms, patch, diversity, model):
    learner = dictionary.Learner(
        dictionary.Recipe(atoms, patch, diversity, True, False), Setup(model=model)
    )
    expected = []
    for number, level in enumerate(learner.levels(3)):
        patches = itertools.chain.from_iterable(map(doubles, learner.patches(number)))
        expected.append(oracles.algorithm_2_level(expected, patches, atoms, diversity))
        np.testing.assert_allclose(doubles(level.atoms), expected[-1], atol=2e-3)
    assert (len(expected[0]) < atoms) == (diversity == 0.95)


@pytest.fixture(scope="module")
def large(model):
    return core.build_defense(
        "d3:patch=16,atoms=6500,sparsity=3,diversity=0.7", model=model
    ).dictionaries


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.float32])
def test_screening_keeps_the_choices_of_float64(dtype, large, model, monkeypatch):
    if dtype == torch.int8 and search.screening_dtype(device()) != dtype:
        pytest.skip("This device has no fast int8.")
    monkeypatch.setattr(search, "screening_dtype", lambda _: dtype)
    monkeypatch.setattr(search, "_FEWEST_ROWS_ON_CUDA", 0)
    clean = photo_crops((3, 224, 224), 2)
    images = torch.cat([clean, (clean + 8 / 255 * (noise(*clean.shape) - 0.5).sign()).clamp(0, 1)])
    residuals = (
        PatchGrid(224, 224, 16, 9).cut((images.to(device()) - model.mean) / model.std).flatten(0, 2)
    )
    agreement = []
    for atoms in large:
        index, coefficient = search.AtomSearch(atoms, search.screening_basis(atoms)).best(residuals)
        exact = torch.from_numpy(doubles(residuals) @ doubles(atoms).T)
        agreement.append(index.cpu() == exact.abs().argmax(1))
        np.testing.assert_allclose(
            coefficient.cpu(), exact.gather(1, index.cpu()[:, None])[:, 0], atol=1e-4
        )
        residuals = residuals - coefficient[:, None] * atoms[index]
    assert torch.cat(agreement).double().mean() >= 0.999


def test_screening_copes_with_ties_everywhere(large):
    finder = search.AtomSearch(large[0], search.screening_basis(large[0]))
    residuals = torch.cat([torch.zeros_like(large[0][:2]), -3 * large[0][7:8]])
    index, coefficient = finder.best(residuals)
    assert index[2] == 7
    assert coefficient.tolist() == pytest.approx([0, 0, -3], abs=1e-5)
    assert finder.best(residuals[:2])[1].tolist() == [0, 0]


@pytest.mark.parametrize("count", [500, 6500], ids=["dense", "screened"])
def test_randomised_choice_has_the_papers_distribution(count, large):
    """One of the best two of a random fifth is the overall k-th best with a known probability."""
    atoms, random = large[1][:count], torch.Generator().manual_seed(0)
    finder = search.AtomSearch(atoms, search.screening_basis(atoms))
    residuals = large[2][:600]
    sizes = (residuals @ atoms.T).abs()
    places = torch.cat(
        [
            (sizes > sizes.gather(1, finder.randomized(residuals, random)[0][:, None])).sum(1)
            for _ in range(10)
        ]
    )
    for place in range(6):
        best, runner_up = 0.2 * 0.8**place, place * 0.2**2 * 0.8 ** (place - 1)
        assert float((places == place).float().mean()) == pytest.approx(
            (best + runner_up) / 2, abs=0.015
        )


def test_levels_are_learned_once_and_only_when_asked_for(model, empty_cache, monkeypatch):
    folder = empty_cache()
    dictionary._in_memory.clear()
    two = core.build_defense(f"{SMALL},sparsity=2", model=model).dictionaries
    assert len(list(folder.glob("dictionaries/*.safetensors"))) == 2
    three = core.build_defense(f"{SMALL},sparsity=3", model=model).dictionaries
    assert all(map(torch.equal, two, three[:2], strict=True))

    dictionary._in_memory.clear()
    monkeypatch.setattr(dictionary, "select_atoms", None)
    assert all(
        map(
            torch.equal,
            three,
            core.build_defense(f"{SMALL},sparsity=3", model=model).dictionaries,
            strict=True,
        )
    )


def test_whatever_it_learns_from_changes_the_dictionary(model, folder):
    other = core.wrap_classifier(Linear(noise(*SHAPE)), SHAPE)
    variants = [{}, {"seed": 1}, {"train_data": folder}, {"model": other}]
    built = [
        core.build_defense(f"{SMALL},sparsity=1", **{"model": model} | each) for each in variants
    ]
    built.append(core.build_defense(f"{SMALL},sparsity=1,saliency=false", model=model))
    for first, second in itertools.combinations(built, 2):
        assert first.key != second.key
        assert not torch.equal(first.dictionaries[0][:20], second.dictionaries[0][:20])


def test_every_sparsity_comes_from_one_pass(model, images, monkeypatch):
    defenses = [core.build_defense(f"{SMALL},sparsity={k}", model=model) for k in (2, 4, 1, 3)]
    batch = images[:2].to(device())
    alone = [defend(batch) for defend in defenses]
    searches, best = [], search.AtomSearch.best
    monkeypatch.setattr(
        search.AtomSearch, "best", lambda *given: searches.append(1) or best(*given)
    )
    shared = SharedWork()
    for defend, expected in zip(defenses, alone, strict=True):
        assert torch.equal(defend.reconstruct(batch, shared=shared).images, expected)
    assert len(searches) == 4


def test_patches_are_drawn_in_proportion_to_saliency():
    weights = torch.ones(SHAPE)
    weights[:, :, 16:] = 3
    classifier = core.wrap_classifier(Linear(weights, bias=1e4), SHAPE)
    views = noise(2, *SHAPE)
    maps = saliency(classifier, views).cpu()
    torch.testing.assert_close(maps[0], weights.norm(dim=0))
    image, _, left = PatchSampler(views, maps, classifier, 4).positions(
        40_000, torch.Generator().manual_seed(0)
    )
    assert float((left >= 16).sum() / (left <= 12).sum()) == pytest.approx(3, rel=0.05)
    assert float(image.float().mean()) == pytest.approx(0.5, abs=0.02)


def test_keeping_the_mean_keeps_a_flat_image(model):
    flat = torch.tensor([0.9, 0.2, 0.4]).view(3, 1, 1).expand(SHAPE)
    torch.testing.assert_close(
        core.build_defense(f"{SMALL},keep_mean=true", model=model)(flat), flat
    )


def test_flat_training_images_end_with_what_they_hold(model, tmp_path):
    flat = write_set(tmp_path / "flat", torch.full((1, *SHAPE), 0.8))
    defend = core.build_defense(f"{SMALL},sparsity=2", model=model, train_data=flat)
    assert [len(level) for level in defend.dictionaries] == [1, 1]
    assert defend(noise(*SHAPE)).isfinite().all()
