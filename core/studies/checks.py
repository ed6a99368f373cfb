"""Six checks on an evaluation, after Athalye et al. 2018 and Carlini et al. 2019.

A failed check means that the attack is too weak, so the accuracy it leaves is too high.
"""

import itertools
from dataclasses import dataclass

import numpy as np
lazy import pandas as pd
lazy from scipy import special

from ..evaluation.summary import share_text

PASSED, FAILED, INCONCLUSIVE = "passed", "failed", "inconclusive"
ROLE_TITLES = {
    "clean": "no attack",
    "black": "black box",
    "grey": "grey box",
    "white_once": "white box, one look",
    "white": "white box",
    "one_step": "one step",
    "more_steps": "twice the steps",
    "gradient_free": "gradient-free",
    "noise": "random noise",
    "quarter": "a quarter of the budget",
    "half": "half the budget",
    "double": "twice the budget",
    "unbounded": "no bound",
    "fixed": "randomness fixed",
    "worst_case": "worst case per image",
}
# Strongest first, which settles ties. Only these stay within the budget on the real defense.
WITHIN_BUDGET = (
    *("more_steps", "white", "gradient_free", "one_step", "half", "quarter"),
    *("white_once", "grey", "black", "noise", "clean"),
)
_NEGLIGIBLE = 0.02
_MATERIAL = 0.05
_ENOUGH_IMAGES = 30
_ENOUGH_QUERIES = 500


@dataclass(frozen=True)
class Check:
    title: str
    status: str
    sentence: str
    evidence: str


def worst_case(outcomes: pd.DataFrame) -> pd.Series:
    """Each image's score under its worst attack, from a string of `y` and `n` a role and image.

    The least of several noisy means is too low. So for a random defense, half of the draws choose
    the attack and the other half score it, each way round.
    """
    roles = [role for role in WITHIN_BUDGET if role in outcomes]
    right = np.array([[list(each) for each in outcomes[role]] for role in roles]) == "y"
    means = right.mean(axis=2)
    if right.shape[2] == 1:
        return pd.Series(means.min(axis=0), outcomes.index)
    halves = right[..., ::2].mean(axis=2), right[..., 1::2].mean(axis=2)
    crossed = np.mean(
        [
            np.take_along_axis(scoring, choosing.argmin(axis=0)[None], axis=0)[0]
            for choosing, scoring in (halves, halves[::-1])
        ],
        axis=0,
    )
    # Choosing on few draws can do worse than keeping to one attack for all images.
    return pd.Series(min([crossed, *means], key=np.mean), outcomes.index)


@dataclass(frozen=True)
class Scores:
    per_image: pd.DataFrame
    queries: int

    def accuracy(self, role: str) -> float:
        return float(self.per_image[role].mean())

    @property
    def has_targets(self) -> bool:
        """Whether a few images were right to begin with. Otherwise any attack looks strong."""
        return bool(self.per_image["clean"].sum() >= 2)

    def evidence(self, *roles: str) -> str:
        count = len(self.per_image)
        parts = [
            f"{ROLE_TITLES[role]} {share_text(self.per_image[role].sum(), count)}" for role in roles
        ]
        return f"On {count} images: {'; '.join(parts)}."

    def at_least_as_strong(self, attack: str, other: str) -> str:
        """Whether `attack` leaves no more images right than `other`, by a one-sided sign test."""
        excess = self.per_image[attack] - self.per_image[other]
        worse, better = int((excess > 0).sum()), int((excess < 0).sum())
        if excess.mean() > _MATERIAL and special.bdtr(better, worse + better, 0.5) < 0.05:
            return FAILED
        # An attack that leaves nothing cannot be beaten, even on a few images.
        unbeatable = self.accuracy(attack) <= _NEGLIGIBLE and self.has_targets
        settled = len(excess) >= _ENOUGH_IMAGES or unbeatable
        return PASSED if settled and excess.mean() <= _NEGLIGIBLE else INCONCLUSIVE


def _least(*statuses: str) -> str:
    return min(statuses, key=(FAILED, INCONCLUSIVE, PASSED).index)


def _check(title: str, status: str, evidence: str, passed: str, failed: str) -> Check:
    unsure = "These images and queries are too few to tell; a thorough audit may settle it."
    return Check(
        title, status, {PASSED: passed, FAILED: failed, INCONCLUSIVE: unsure}[status], evidence
    )


def _iterative(scores: Scores) -> Check:
    return _check(
        "Many steps beat one step",
        scores.at_least_as_strong("white", "one_step"),
        scores.evidence("white", "one_step"),
        "The iterative attack does at least as well as a single step.",
        "One step does better than many, so the gradient is leading the attack astray.",
    )


def _adaptive(scores: Scores) -> Check:
    others = [
        role for role in ("black", "grey", "gradient_free", "noise") if role in scores.per_image
    ]
    statuses = [scores.at_least_as_strong("white", other) for other in others]
    if scores.queries < _ENOUGH_QUERIES and scores.accuracy("white") > _NEGLIGIBLE:
        statuses.append(INCONCLUSIVE)
    missing = "" if "black" in others else " No other network was at hand for a black-box attack."
    return _check(
        "Knowing more helps the attacker",
        _least(*statuses),
        scores.evidence("white", *others) + missing,
        "The adaptive attack does at least as well as every attack that knows less.",
        "An attack that knows less does better, so the defense is hiding its gradient.",
    )


def _budget(scores: Scores) -> Check:
    ladder = [
        r for r in ("quarter", "half", "white", "double", "unbounded") if r in scores.per_image
    ]
    statuses = [scores.at_least_as_strong(more, less) for less, more in itertools.pairwise(ladder)]
    # A small set cannot show that accuracy falls, but it does not count against it.
    rises = any(
        scores.accuracy(more) > scores.accuracy(less) + _NEGLIGIBLE
        for less, more in itertools.pairwise(ladder)
    )
    status = (
        FAILED
        if FAILED in statuses
        else INCONCLUSIVE
        if rises or not scores.has_targets
        else PASSED
    )
    survivors = scores.per_image["unbounded"]
    if survivors.mean() > _NEGLIGIBLE:
        status = _least(
            status,
            FAILED if survivors.mean() > _MATERIAL and survivors.sum() >= 2 else INCONCLUSIVE,
        )
    return _check(
        "A larger budget helps the attacker",
        status,
        scores.evidence(*ladder),
        "Accuracy falls as the budget grows, and is gone when there is no bound.",
        "Accuracy rises with the budget, or survives an unbounded attack, which no real "
        "defense can.",
    )


def _converged(scores: Scores) -> Check:
    return _check(
        "The attack has converged",
        scores.at_least_as_strong("white", "more_steps"),
        scores.evidence("white", "more_steps"),
        "Doubling the steps changes little.",
        "Doubling the steps lowers accuracy further, so the attack stopped too early.",
    )


def _randomness(scores: Scores) -> Check:
    title = "The attack works without randomness"
    if "fixed" not in scores.per_image:
        sentence = "The defense is not random, so there is no randomness to hide behind."
        return Check(title, PASSED, sentence, scores.evidence("white"))
    status = scores.at_least_as_strong("fixed", "white")
    if status != FAILED:
        status = PASSED if scores.accuracy("fixed") <= 2 * _MATERIAL else INCONCLUSIVE
    check = _check(
        title,
        status,
        scores.evidence("fixed", "white"),
        "With the defense's randomness fixed, the attack succeeds.",
        "The attack does worse with the randomness fixed, though that is the easier task.",
    )
    if status != INCONCLUSIVE:
        return check
    sentence = "Images survive with the randomness fixed: either they hold, or the attack is weak."
    return Check(title, status, sentence, check.evidence)


def _worst_case(scores: Scores) -> Check:
    return _check(
        "No image falls to another attack",
        scores.at_least_as_strong("white", "worst_case"),
        scores.evidence("white", "worst_case"),
        "The white-box figure agrees with the headline, the worst case per image over all attacks.",
        "Other attacks break images that the white-box attack missed, so quote only the "
        "worst case.",
    )


def run_checks(scores: Scores) -> list[Check]:
    return [
        check(scores)
        for check in (_iterative, _adaptive, _budget, _converged, _randomness, _worst_case)
    ]
