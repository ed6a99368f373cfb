"""Every defense through Python, on small and large images, alone and in batches."""

import pandas as pd

import core
from core.defenses import leading_defenses

from . import small_models
from .timing import photos, race, resized

SIZES = ((28, 1), (28, 64), (32, 1), (32, 64), (224, 1), (224, 4), (1024, 1))


def run(data):
    images, models = photos(data, 4)[0], {28: small_models.digits(), 32: small_models.cifar()}
    specs = [*(name for name in leading_defenses() if name != "none"), "cp+autoencoder:steps=1"]
    milliseconds = {}
    for side, count in SIZES:
        batch = resized(images, side, count)
        batch = batch.mean(1, keepdim=True) if side == 28 else batch
        defenses = {spec: core.build_defense(spec, model=models.get(side)) for spec in specs}
        seconds, _ = race(defenses, [batch] * (1 if side > 224 else 3), rounds=1)
        milliseconds[f"{count} × {side}²"] = 1000 * pd.Series(seconds) / count
    print("  milliseconds an image")
    print(pd.DataFrame(milliseconds).round(1).to_string())
