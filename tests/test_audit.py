import numpy as np
import pandas as pd
import pytest
import torch

import core
from core.data.pixels import round_to_8_bits
from core.studies.checks import ROLE_TITLES, WITHIN_BUDGET, Scores, run_checks, worst_case

from .test_threats import RightOnSeventyPercent
from .toys import GREY, SHAPE, Linear, noise, write_set

WEIGHTS = torch.full(SHAPE, 0.01)
SURROGATE = core.wrap_classifier(Linear(2 * WEIGHTS), SHAPE)


class Masked(Linear):
    """The same answers on 8-bit images, with a gradient of zero everywhere."""

    def forward(self, images):
        return super().forward((images * 255).round() / 255)


def with_margin(levels, folder, count=32):
    """Images that a linear model provably keeps right under any L∞ attack of fewer levels."""
    texture = round_to_8_bits(0.2 * noise(count, 3, 32, 16))
    images = GREY + levels / 255 + torch.cat([texture, -texture], 3)
    return write_set(folder / "set", images, [0] * count)


def statuses(audit):
    return [check.status for check in audit.checks]


def test_gradient_masking_fails_the_checks(tmp_path):
    masked = core.wrap_classifier(Masked(WEIGHTS), SHAPE)
    audit = core.audit(
        "none", with_margin(2, tmp_path), masked, "pgd:linf=4/255", surrogate=SURROGATE
    )
    accuracy = audit.accuracies.accuracy
    assert (accuracy["white"], accuracy["black"], audit.worst_case) == (1, 0, 0)
    assert statuses(audit) == ["passed", "failed", "failed", "passed", "passed", "failed"]


def test_a_provable_margin_is_kept(tmp_path):
    model = core.wrap_classifier(Linear(WEIGHTS), SHAPE)
    audit = core.audit(
        "none",
        with_margin(5, tmp_path, 30),
        model,
        "pgd:linf=4/255",
        "thorough",
        surrogate=SURROGATE,
    )
    accuracy = audit.accuracies.accuracy
    assert (audit.worst_case, accuracy["double"], accuracy["unbounded"]) == (1, 0, 0)
    assert statuses(audit) == ["passed"] * 6


def test_a_quick_audit_does_not_pass_what_it_cannot_tell(tmp_path):
    model = core.wrap_classifier(Linear(WEIGHTS), SHAPE)
    audit = core.audit("none", with_margin(5, tmp_path), model, "pgd:linf=4/255", limit=8)
    assert statuses(audit).count("inconclusive") == 4
    assert "No other network" in audit.checks[1].evidence


def test_the_worst_case_of_a_random_defense_is_not_its_unluckiest_draws(register, tmp_path):
    register(RightOnSeventyPercent)
    model = core.wrap_classifier(Linear(WEIGHTS), SHAPE)
    audit = core.audit(
        "seventy", with_margin(5, tmp_path, 64), model, "pgd:steps=3", limit=64, draws=10
    )
    assert audit.worst_case == pytest.approx(0.7, abs=0.06)
    assert audit.per_image["fixed"].isin([0, 1]).all()


@pytest.mark.parametrize(
    ("check", "accuracies"),
    [
        (0, {"one_step": 10}),
        (1, {"noise": 10}),
        (2, {"double": 35}),
        (2, {"unbounded": 8}),
        (3, {"more_steps": 10}),
        (4, {"fixed": 35}),
        (5, {"worst_case": 10}),
    ],
)
def test_each_check_fails_on_its_own_evidence(check, accuracies):
    counts = dict.fromkeys(ROLE_TITLES, 20) | {"unbounded": 0, "fixed": 0} | accuracies
    per_image = pd.DataFrame(
        {role: [float(i < count) for i in range(40)] for role, count in counts.items()}
    )
    found = [each.status for each in run_checks(Scores(per_image, queries=1000))]
    assert found == ["failed" if number == check else "passed" for number in range(6)]


def test_choosing_the_worst_of_equal_attacks_does_not_lower_the_score():
    random = np.random.default_rng(0)
    draws = {role: random.choice(["y", "n"], (400, 4), p=[0.7, 0.3]) for role in WITHIN_BUDGET}
    outcomes = pd.DataFrame({role: ["".join(row) for row in each] for role, each in draws.items()})
    assert outcomes.map(lambda each: each.count("y") / 4).min(axis=1).mean() < 0.4
    assert worst_case(outcomes).mean() == pytest.approx(0.7, abs=0.04)
