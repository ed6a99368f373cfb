"""Means and 95% intervals for each case, from sums that do not grow with the number of images."""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import special

from .rows import CASE

_KEYS = [*CASE, "attack_settings", "defense_settings", "model", "model_digest", "split", "score"]
_IMAGE = ["image", "image_digest"]
_PLAIN = ("confidence", "undefended_correct")
_SHARES = {"accuracy": "correct", "clean_accuracy": "clean_correct"}
_MEANS = ("matching_rate", "reconstruction_error", "psnr", "ssim", "linf", "l2", "seconds")
_Z = 1.959964

type Values = Any  # A number, or a Series of them.


def wilson(successes: Values, count: Values, z: Values = _Z) -> tuple[Values, Values]:
    """Wilson's 95% interval. For means over draws, which vary less, it errs on the wide side."""
    centre = (successes + z**2 / 2) / (count + z**2)
    spread = z * (successes * (count - successes) / count + z**2 / 4) ** 0.5 / (count + z**2)
    return (centre - spread) * (successes > 0), np.minimum(
        centre + spread + (successes >= count), 1
    )


def share_text(successes: float, count: int) -> str:
    """Such as "62% (52–71%)"."""
    low, high = wilson(successes, count)
    return f"{successes / count:.0%} ({100 * low:.0f}–{high:.0%})"


class Summary:
    def __init__(self) -> None:
        self._sums: pd.DataFrame | None = None

    def add(self, rows: pd.DataFrame) -> Summary:
        """Rows of images that it has not had yet. Repeats of one image are averaged."""
        if rows.empty:
            return self
        correct, clean = rows["correct"], rows["clean_correct"]
        names = rows.reindex(columns=[*_KEYS, *_IMAGE]).astype("str").fillna("")
        values = rows.reindex(columns=[*_MEANS, *_SHARES.values(), *_PLAIN]).astype(float)
        values = values.assign(
            flipped=(clean - correct).clip(lower=0), disagreement=(correct - clean).abs()
        )
        by_image = pd.concat([names, values], axis=1).groupby([*_KEYS, *_IMAGE], sort=False).mean()
        means = by_image[list(_MEANS)]
        squares, counts = means.pow(2).add_suffix("_squared"), means.notna().add_suffix("_count")
        terms = pd.concat([by_image, squares, counts], axis=1).assign(images=1).droplevel([*_IMAGE])
        both = pd.concat([self._sums, terms.reset_index()])
        self._sums = both.groupby(_KEYS, sort=False, as_index=False).sum(min_count=1)
        return self

    def table(self) -> pd.DataFrame:
        """A row for each case. Every figure `x` comes with `x_low` and `x_high`."""
        if self._sums is None:
            return pd.DataFrame()
        sums, count = self._sums, self._sums["images"]
        figures: dict[str, tuple[Values, Values, Values]] = {
            name: (sums[column] / count, *wilson(sums[column], count))
            for name, column in _SHARES.items()
        }
        # Only images that were right before the attack can count as its successes.
        right_before = sums["clean_correct"].where(sums["clean_correct"] > 0)
        figures["attack_success"] = (
            sums["flipped"] / right_before,
            *wilson(sums["flipped"], right_before),
        )
        figures["defense_ratio"] = _ratio(sums["correct"], right_before, sums["disagreement"])
        for name in _MEANS:
            known = sums[f"{name}_count"].astype(float)
            mean = sums[name] / known
            variance = ((sums[f"{name}_squared"] - known * mean**2) / (known - 1)).clip(lower=0)
            spread = special.stdtrit(known - 1, 0.975) * (variance / known) ** 0.5
            top = 1 if name in ("matching_rate", "ssim") else np.inf
            figures[name] = (mean, (mean - spread).clip(lower=0), (mean + spread).clip(upper=top))
        columns = {
            f"{name}{suffix}": values
            for name, triple in figures.items()
            for suffix, values in zip(("", "_low", "_high"), triple, strict=True)
        }
        plain = {name: sums[name] / count for name in _PLAIN}
        return pd.concat([sums[[*_KEYS, "images"]], pd.DataFrame(columns | plain)], axis=1)


def _ratio(
    attacked: pd.Series, clean: pd.Series, disagreement: pd.Series
) -> tuple[Values, Values, Values]:
    """A ratio of paired shares, with Bonett and Price's hybrid of two Wilson intervals."""
    either = (attacked + clean + disagreement) / 2
    paired = ((disagreement + 2) / ((attacked + 1) * (clean + 1))) ** 0.5
    apart = sum(((1 - (n + 1) / (either + 2)) / (n + 1)) ** 0.5 for n in (attacked, clean))
    (attacked_low, attacked_high), (clean_low, clean_high) = (
        wilson(n, either, _Z * paired / apart) for n in (attacked, clean)
    )
    return attacked / clean, attacked_low / clean_high, attacked_high / clean_low


def summarize(rows: pd.DataFrame) -> pd.DataFrame:
    """Accuracy, defense ratio and the other means of `evaluate`'s rows, with 95% intervals.

    Each model has its own lines. An image that was tested with several seeds counts once.
    """
    return Summary().add(rows).table()


def pareto_front(clean: pd.Series, attacked: pd.Series) -> pd.Series:
    """Which points no other point beats on one axis without losing on the other."""
    x, y = clean.to_numpy(), attacked.to_numpy()
    at_least = (x >= x[:, None]) & (y >= y[:, None])
    return pd.Series(~(at_least & ((x > x[:, None]) | (y > y[:, None]))).any(axis=1), clean.index)


def label_warning(table: pd.DataFrame) -> str | None:
    """Labels made for other classes give no error, only figures that mean nothing."""
    if table.empty or table["images"].max() < 4 or not table["undefended_correct"].max() < 0.15:
        return None
    return (
        f"The model gets only {table['undefended_correct'].max():.0%} of the clean images right. "
        "Check that the labels are its classes, and that indices count from 0."
    )
