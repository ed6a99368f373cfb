import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from skimage import metrics as reference

import core
from core.defenses.base import Reconstruction
from core.evaluation.rows import COLUMNS
from core.evaluation.summary import Summary, pareto_front, wilson
from core.inside import differences
from core.pipeline import metrics

from .toys import noise


def test_fidelity_agrees_with_scikit_image(images):
    changed = core.build_defense("jpeg:quality=20")(images)
    pairs = list(zip(images.double().numpy(), changed.double().numpy(), strict=True))
    expected = {
        metrics.psnr: [reference.peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs],
        metrics.ssim: [
            reference.structural_similarity(*p, data_range=1, channel_axis=0) for p in pairs
        ],
        metrics.reconstruction_error: [reference.normalized_root_mse(*pair) for pair in pairs],
    }
    for metric, values in expected.items():
        np.testing.assert_allclose(metric(images, changed), values, rtol=1e-4)


def test_reconstruction_error_of_black():
    black = torch.zeros(2, 3, 4, 4)
    assert metrics.reconstruction_error(
        black, torch.stack([black[0], black[1] + 0.1])
    ).tolist() == [0, 1]


def test_tiles_match_up_to_the_tolerance():
    clean = torch.full((1, 3, 32, 40), 100 / 255)
    attacked = clean.clone()
    attacked[0, 0, 0, 0], attacked[0, 2, 31, 39] = 108 / 255, 91 / 255
    matches = metrics.matching_patches(Reconstruction(clean), Reconstruction(attacked))
    assert matches[0].tolist() == [[True, True, True], [True, True, False]]


def test_d3_is_matched_on_patches_in_pixel_units(model, images):
    defend = core.build_defense("d3:atoms=300,overlap=0,keep_mean=true", model=model)
    clean = (0.25 + 0.5 * images).to(model.mean.device)
    attacked = clean + (noise(*clean.shape).to(clean) - 0.5) * 0.1
    before, after = (defend.reconstruct(each, keep_patches=True) for each in (clean, attacked))
    expected = (
        torch.nn.functional.max_pool2d((before.images - after.images).abs(), 8).amax(1) <= 8 / 255
    )
    assert 0.1 < expected.float().mean() < 0.9
    assert torch.equal(metrics.matching_patches(before, after), expected)


def test_a_stripe_shows_at_its_frequency_and_gains_do_not_clip():
    stripes = (4 / 255 * torch.cos(torch.arange(32) * torch.pi / 2)).expand(3, 32, 32)
    assert (differences.spectra([stripes])[0, 0] > 0.9).nonzero().tolist() == [[16, 8], [16, 24]]
    assert differences.amplification(stripes) == 30
    assert differences.amplification(0 * stripes) == 1


@pytest.mark.parametrize("successes", [0, 1, 13, 20])
def test_wilson_agrees_with_scipy(successes):
    assert wilson(successes, 20) == pytest.approx(
        stats.binomtest(successes, 20).proportion_ci(method="wilson")
    )


def rows_of(**columns):
    rows = pd.DataFrame(dict.fromkeys(COLUMNS, 0.0) | columns)
    return rows.assign(image=rows.index)


def test_a_summary_in_parts_equals_scipy_on_the_whole():
    errors = np.random.default_rng(0).random(10)
    rows = rows_of(
        reconstruction_error=errors,
        clean_correct=[1] * 8 + [0] * 2,
        correct=[1] * 5 + [0] * 4 + [1],
    )
    case = Summary().add(rows[:3]).add(rows[3:]).table().iloc[0]
    interval = stats.ttest_1samp(errors, 0).confidence_interval()
    assert (case.reconstruction_error_low, case.reconstruction_error_high) == pytest.approx(
        interval
    )
    assert (case.images, case.accuracy, case.defense_ratio, case.attack_success) == (
        10,
        0.6,
        0.75,
        3 / 8,
    )


def test_the_defense_ratios_interval_covers_the_truth():
    random = np.random.default_rng(0)
    clean = random.random(40 * 1000) < 0.8
    attacked = random.random(len(clean)) < np.where(clean, 0.7, 0.1)
    table = core.summarize(
        rows_of(
            defense=np.arange(len(clean)) // 40, clean_correct=clean * 1.0, correct=attacked * 1.0
        )
    )
    truth = (0.8 * 0.7 + 0.2 * 0.1) / 0.8
    assert (
        0.93
        < ((table.defense_ratio_low <= truth) & (truth <= table.defense_ratio_high)).mean()
        < 0.98
    )


def test_pareto_front():
    front = pareto_front(pd.Series([0.9, 0.8, 0.8, 0.5, 0.9]), pd.Series([0.1, 0.6, 0.5, 0.6, 0.1]))
    assert front.tolist() == [True, True, False, False, True]
