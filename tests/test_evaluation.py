import shutil

import pandas as pd
import pytest
import torch
from PIL import Image

import core
from core.attacks.attacker import Attacker
from core.data.framing import Framing
from core.data.pixels import round_to_8_bits
from core.defenses.base import Defense
from core.evaluation.loop import Evaluation
from core.evaluation.plan import Plan
from core.evaluation.rows import as_csv

from .toys import SHAPE, Linear, attack, noise, write_set


def test_rows_are_what_the_stages_give_by_hand(model, images, folder):
    rows = core.evaluate(folder, model, ["none", "fgsm:linf=6/255"], ["none", "tucker:rank=5"])
    assert len(rows) == 20 * 2 * 2
    case = rows[(rows.attack == "fgsm:linf=6/255") & (rows.defense == "tucker:rank=5")].sort_values(
        "image"
    )
    labels, defend = torch.arange(20) % 4, core.build_defense("tucker:rank=5")
    attacked = attack("fgsm:linf=6/255", model, images, labels).images
    predictions = model(round_to_8_bits(defend(attacked))).argmax(1)
    errors = (round_to_8_bits(defend(images)) - images).flatten(1).norm(dim=1) / images.flatten(
        1
    ).norm(dim=1)
    assert case.label.tolist() == labels.tolist()
    assert case.prediction.tolist() == predictions.tolist()
    assert case.correct.tolist() == (predictions == labels).tolist()
    assert case.reconstruction_error.tolist() == pytest.approx(errors.tolist(), abs=1e-4)
    assert case.l2.tolist() == pytest.approx(
        (attacked - images).flatten(1).norm(dim=1).tolist(), rel=1e-3
    )
    assert set(case.linf) == {6 / 255}


def test_a_seed_gives_the_same_rows_without_the_cache(model, folder, empty_cache):
    def run(seed):
        empty_cache()
        return core.evaluate(folder, model, "pgd:steps=2", ["random_crop", "cp"], "white", 6, seed)

    first = run(0)
    pd.testing.assert_frame_equal(first, run(0), check_exact=True)
    assert set(first.image) != set(run(1).image)


def test_work_is_not_repeated(model, folder, empty_cache, count_calls):
    empty_cache()
    attacks, defenses = count_calls(Attacker, "run"), count_calls(Defense, "reconstruct")
    first = core.evaluate(folder, model, ["none", "pgd"], ["jpeg", "tucker", "bit_depth"], limit=4)
    assert (len(attacks), len(defenses)) == (1, 6)
    again = core.evaluate(
        folder, model, ["none", "pgd"], ["jpeg", "tucker", "bit_depth", "cp"], limit=4
    )
    assert (len(attacks), len(defenses)) == (1, 8)
    pd.testing.assert_frame_equal(first, again[again.defense != "cp"])


def test_changed_weights_are_not_served_old_rows(folder, tmp_path):
    data = write_set(tmp_path / "set", noise(2, *SHAPE), [0, 0])
    classifier = core.wrap_classifier(Linear(torch.zeros(SHAPE), bias=0.5), SHAPE)
    assert classifier.key
    assert core.evaluate(data, classifier, "none", "none").correct.tolist() == [1, 1]
    classifier.network.weights.data -= (core.load_image(data / "000.png", classifier) - 0.5).to(
        classifier.mean
    )
    assert core.evaluate(data, classifier, "none", "none").correct.min() == 0


def test_it_streams(model, tmp_path, count_calls):
    data = write_set(tmp_path / "set", noise(200, *SHAPE))
    decoded = count_calls(Framing, "load")
    plan = Plan(data=data, model=model)
    rows = next(Evaluation(plan).run(plan.cases))
    assert len(decoded) == len(rows)


def test_a_limit_samples_every_class(model, tmp_path):
    data = write_set(tmp_path / "set", noise(80, *SHAPE), sorted([0, 1, 2, 3] * 20))
    few, more = (core.evaluate(data, model, "none", "none", limit=limit) for limit in (16, 30))
    assert set(few.label) == {0, 1, 2, 3}
    assert few.image.tolist() == more.image.tolist()[:16]


def test_an_unlabelled_set_is_scored_as_agreement(model, images, tmp_path):
    rows = core.evaluate(
        write_set(tmp_path / "set", images[:4]), model, "none", "none"
    ).sort_values("image")
    assert rows.label.tolist() == model(images[:4]).argmax(1).tolist()
    assert set(rows.score) == {"agreement"}


def test_another_tasks_labels_are_not_used(model):
    assert set(core.evaluate("gallery", model, "none", "none", limit=2).score) == {"agreement"}


def test_unreadable_images_are_listed_and_not_counted(model, folder, tmp_path):
    data = shutil.copytree(folder, tmp_path / "set")
    (data / "003.png").write_bytes(b"")
    (data / "004.png").unlink()
    shutil.copy(data / "000.png", data / "extra.png")
    rows = core.evaluate(data, model, "none", "none")
    assert len(rows) == 18
    assert sorted(rows.attrs["left_out"]) == ["003.png", "004.png", "extra.png"]


def test_training_images_are_kept_out_by_content(model, folder, tmp_path):
    (tmp_path / "train").mkdir()
    shutil.copy(folder / "001.png", tmp_path / "train/renamed.png")
    Image.open(folder / "002.png").save(tmp_path / "train/resaved.jpg", quality=98, subsampling=0)
    rows = core.evaluate(
        folder, model, "none", ["none", "d3:atoms=100"], train_data=tmp_path / "train"
    )
    assert sorted(rows.attrs["left_out"]) == ["001.png", "002.png"]
    assert len(rows) == 2 * 18
    with pytest.raises(core.InputError, match="no image is left"):
        core.evaluate(folder, model, "uap", "none", train_data=folder)


def test_quick_mode_has_the_same_proxies_and_no_accuracy(model, folder):
    quick, full = (
        core.evaluate(folder, model, "fgsm", "cp", limit=4, quick=each) for each in (True, False)
    )
    assert quick.correct.isna().all()
    columns = ["matching_rate", "reconstruction_error"]
    pd.testing.assert_frame_equal(quick[columns], full[columns])


def test_names_stay_text_in_a_spreadsheet(model, images, tmp_path):
    core.save_image(images[0], tmp_path / "=1+1.png")
    rows = core.evaluate(tmp_path, model, "none", "none", timing=True)
    assert as_csv(rows).splitlines()[1].startswith("'=1+1.png,")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": 0}, "limit"),
        ({"threat": "pink"}, "black, grey"),
        ({"attacks": []}, "empty"),
        ({"data": "nowhere"}, "no such"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(core.InputError, match=message):
        core.evaluate(**options)


def test_a_random_defense_matches_on_the_attack_alone(model, folder):
    rows = core.evaluate(folder, model, "noise:linf=1/255", "random_crop", limit=4)
    assert rows.matching_rate.tolist() == [1] * 4
