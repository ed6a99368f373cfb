"""One computation behind every view and row, in which an image's result is its own."""

import os
import subprocess
import sys
import time
import weakref
from copy import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn

import core
from core.attacks import ATTACKS
from core.attacks.attacker import Attacker
from core.attacks.threats import THREATS
from core.compute import device
from core.compute.progress import silent
from core.data.pictures import make_picture
from core.data.training_images import TrainingImages
from core.defenses import known_defenses
from core.defenses.base import Defense
from core.evaluation.loop import Evaluation
from core.evaluation.plan import Plan
from core.evaluation.summary import wilson
from core.pipeline import measurement
from core.pipeline.case import CaseSpec
from core.pipeline.outcome import VIEW_TITLES
from core.pipeline.scene import Scene
from core.pipeline.setup import Setup
from core.storage import cache
from core.storage.digest import digest
from core.storage.store import Store

from .dashboard import ROOT
from .toys import SHAPE, attack, noise, write_set

SHORT_ATTACKS = {
    **{"pgd": "pgd:steps=3", "bim": "bim:steps=2,l2=1", "deepfool": "deepfool:steps=3,linf=8/255"},
    **{"cw": "cw:steps=3,rounds=1,l2=1", "uap": "uap:epochs=1", "square": "square:queries=5"},
}
SMALL_DEFENSES = {
    **{"d3": "d3:atoms=100,sparsity=2", "quilting": "quilting:patches=100"},
    "autoencoder": "tucker:randomized=true+autoencoder:steps=2",
}


class OneAtATime(nn.Module):
    """Rounds alike in any batch, so that any other difference is a fault."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return torch.cat([self.network(each.clone()) for each in images.split(1)])


@pytest.fixture(scope="module")
def steady(model):
    return core.wrap_classifier(OneAtATime(model.network), SHAPE)


@pytest.mark.parametrize("name", ATTACKS)
def test_an_images_view_is_its_row(name, steady, images, tmp_path, empty_cache, monkeypatch):
    """For every defense and threat: alone on the page, and last of three in a sweep."""
    monkeypatch.setattr(TrainingImages, "_count", 4)
    data = write_set(tmp_path / "set", images[:3], [0, 1, 2])
    other = core.wrap_classifier(OneAtATime(nn.Sequential(nn.Upsample(32), steady.network)), SHAPE)
    options = {
        "surrogate": other,
        "eot": 2,
        "seed": 3,
        "train_data": write_set(tmp_path / "t", images[9:13]),
    }
    defenses = [SMALL_DEFENSES.get(each, each) for each in known_defenses()]
    empty_cache()
    rows = core.evaluate(
        data,
        steady,
        SHORT_ATTACKS.get(name, name),
        defenses,
        list(THREATS),
        draws=1,
        first_draw=2,
        **options,
    )
    rows = rows[rows.image == rows.image.iloc[2]]
    assert len(rows) == len(defenses) * len(THREATS)

    for path, _ in cache.entries("attacks", "figures"):
        path.unlink()
    setup = Setup(model=steady, draws=1, first_draw=2, **options)
    for row in rows.itertuples():
        picture = make_picture(row.image, (data / row.image).read_bytes(), row.label, steady.name)
        case = CaseSpec(row.attack, row.defense, row.threat).parse(SHAPE)
        scene = Scene(lambda _, work: work(silent), setup, case, picture)
        clean, attacked, before, after = map(scene.view, VIEW_TITLES)
        shown = {
            "prediction": after.prediction,
            "confidence": float(steady(after.image[None]).softmax(1)[0, row.label]),
            "clean_correct": before.prediction == row.label,
            "l2": float((attacked.image - clean.image).norm()),
            "reconstruction_error": float((before.image - clean.image).norm() / clean.image.norm()),
            "matching_rate": float(scene.pictures.matches.float().mean()),
            "fooled": scene.figures.fooled,
        }
        # A defense may round a few pixels the other way in another batch.
        assert shown == pytest.approx({key: getattr(row, key) for key in shown}, abs=0.01), row


@pytest.mark.parametrize(
    "spec", ["square:queries=20", "pgd", "deepfool", "bim:minimal=true,steps=2"]
)
def test_an_attack_on_a_random_defense_does_not_depend_on_the_batch(spec, steady, images):
    alone, last = (
        attack(spec, steady, images[rows], torch.arange(4)[rows], "white", "random_crop", eot=2)
        for rows in (slice(3, 4), slice(4))
    )
    assert torch.equal(alone.images[0], last.images[3])
    assert (alone.succeeded[0], alone.confidence[0]) == (last.succeeded[3], last.confidence[3])


def test_each_draw_of_a_row_can_be_had_alone(model, folder):
    def rows(**draws):
        return core.evaluate(folder, model, "fgsm", "random_crop:size=0.6", **draws)

    together, alone = rows(draws=3), [rows(draws=1, first_draw=n).outcomes for n in range(3)]
    assert together.outcomes.tolist() == (alone[0] + alone[1] + alone[2]).tolist()
    assert set(together.outcomes) - {"yyy", "nnn"}


def test_a_larger_sample_computes_only_its_new_images(model, folder, empty_cache, count_calls):
    empty_cache()
    core.evaluate(folder, model, "fgsm", "jpeg", limit=3)
    attacked, defended = count_calls(Attacker, "run"), count_calls(Defense, "reconstruct")
    core.evaluate(folder, model, "fgsm", "jpeg", limit=5)
    assert [len(arguments[1]) for arguments in attacked + defended] == [2, 2, 2]


def test_every_option_is_part_of_the_digest(model, steady, images, folder, tmp_path):
    others = {
        **{"model": steady, "restricted_to": "0,2", "train_data": folder, "seed": 1, "draws": 2},
        **{"first_draw": 1, "eot": 1, "tolerance": 0.1, "quick": True},
        "surrogate": core.wrap_classifier(nn.Sequential(nn.Identity(), model.network), SHAPE),
    }
    assert set(others) == set(Setup.parameters())
    usual = Setup(model=model, surrogate=core.wrap_classifier(nn.Sequential(model.network), SHAPE))
    case = CaseSpec("pgd", "d3:randomized=true", "black").parse(SHAPE)
    changed = [replace(usual, **{key: value}) for key, value in others.items()]
    assert len({each.digest(case) for each in (usual, *changed)}) == 1 + len(others)

    copy = write_set(tmp_path / "elsewhere", images)
    assert len({replace(usual, train_data=each).digest(case) for each in (folder, copy)}) == 1


@pytest.mark.parametrize(
    "defense", ["d3:atoms=100", "quilting:patches=100", "cp:solver=tensorly,rank=2"]
)
def test_a_pause_is_not_part_of_the_defenses_time(defense, model, folder, empty_cache, monkeypatch):
    """Each report takes an hour by the clock."""
    hours, clock = [], time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 3600 * len(hours))
    empty_cache()
    rows = core.evaluate(
        folder, model, "none", defense, limit=1, timing=True, progress=lambda *_: hours.append(1)
    )
    assert 0 < rows.seconds[0] < 1800


def test_a_time_from_another_device_is_not_used(model, folder, monkeypatch, count_calls):
    core.evaluate(folder, model, "fgsm", "jpeg", timing=True)
    monkeypatch.setattr(device, "device_name", lambda: "Another")
    attacked, defended = count_calls(Attacker, "run"), count_calls(Defense, "reconstruct")
    core.evaluate(folder, model, "fgsm", "jpeg", timing=True)
    assert (len(attacked), len(defended)) == (0, 2)


def test_many_draws_keep_few_patches(model, folder, monkeypatch):
    alive, counts, defend = weakref.WeakValueDictionary(), [], measurement.defend

    def watched(*arguments):
        result = defend(*arguments)
        alive[len(counts)] = result.reconstruction.patches[0]
        counts.append(len(alive))
        return result

    monkeypatch.setattr(measurement, "defend", watched)
    core.evaluate(folder, model, "noise", "d3:atoms=100,randomized=true", limit=1, draws=40)
    assert (len(counts), max(counts) < 10) == (80, True)


def test_two_models_of_one_class_have_a_line_each(folder):
    networks = [nn.Sequential(nn.Flatten(), nn.Linear(3072, 4)) for _ in range(2)]
    rows = [
        core.evaluate(folder, core.wrap_classifier(each, SHAPE), "none", "none")
        for each in networks
    ]
    table = core.summarize(pd.concat(rows))
    assert table.images.tolist() == [20, 20]
    assert table.accuracy.tolist() == pytest.approx([each.correct.mean() for each in rows])


def test_seeds_on_one_sample_count_each_image_once(model, folder):
    rows = [
        core.evaluate(
            folder, model, "noise", "random_crop:size=0.6", limit=8, seed=seed, sample_seed=0
        )
        for seed in range(5)
    ]
    assert len({tuple(each.image) for each in rows}) == 1
    assert len({tuple(each.confidence) for each in rows}) == 5
    (line,) = core.summarize(pd.concat(rows)).itertuples()
    accuracy = pd.concat(rows).correct.mean()
    expected = (8, accuracy, *wilson(8 * accuracy, 8))
    assert (line.images, line.accuracy, line.accuracy_low, line.accuracy_high) == pytest.approx(
        expected
    )


def test_two_sets_with_the_same_file_names_are_not_taken_for_one(model, tmp_path):
    sets = [write_set(tmp_path / str(seed), noise(3, *SHAPE, seed=seed)) for seed in range(2)]
    rows = pd.concat([core.evaluate(each, model, "none", "none") for each in sets])
    assert core.summarize(rows).images.tolist() == [6]


def test_the_library_leaves_the_callers_process_settings_alone():
    script = """
import ctypes, os, warnings, torch
cudnn = torch.backends.cudnn
cudnn.benchmark = True
def settings():
    ours = [each for each in warnings.filters if "Bomb" in each[2].__name__]
    return cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32, dict(os.environ), ours
class Spy(ctypes.CDLL):
    def __getattr__(self, name):
        assert name != "mallopt"
        return super().__getattr__(name)
ctypes.CDLL, before, seen = Spy, settings(), set()
import core
network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 4))
model = core.wrap_classifier(network, (3, 32, 32))
core.evaluate("gallery", model, "pgd", "cp", limit=1, progress=lambda *_: seen.add(cudnn.benchmark))
assert (settings(), seen) == (before, {False})
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.mark.parametrize("has_links", [True, False])
def test_stored_images_are_found_in_any_order_and_company(has_links, empty_cache, monkeypatch):
    empty_cache()
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", lambda *_: os.link("", ""))
    asked = []

    def squares(*numbers):
        def compute(rows):
            asked.append([numbers[row] for row in rows])
            return {"square": torch.tensor(asked[-1]) ** 2}

        entries = Store().per_image("test", "key", [*map(digest, numbers)], compute)
        return [int(each["square"]) for each in entries]

    assert [squares(1, 2, 3, 2), squares(1, 2, 3), squares(4, 3)] == [
        [1, 4, 9, 4],
        [1, 4, 9],
        [16, 9],
    ]
    assert asked == [[1, 2, 3, 2], [4] if has_links else [4, 3]]


def test_a_batch_that_is_kept_holds_no_patches_once_its_rows_are_out(
    model, folder, empty_cache, count_calls
):
    empty_cache()
    plan = Plan(data=folder, model=model, attacks=["none", "fgsm"], defenses="d3:atoms=100")
    evaluation, defended = Evaluation(plan), count_calls(Defense, "reconstruct")
    batch = next(evaluation.batches())
    list(evaluation.rows(batch, plan.cases, silent))
    assert len(defended) == 2  # The clean images were defended once for both cases.
    assert (
        batch.last_defense.peek(
            evaluation.setup.defense_digest(evaluation.case(plan.cases[0]).defense)
        )
        is None
    )
