"""D3 at P=16, η=10,000, κ=4 against dense float32, and its choices against float64's."""

from unittest import mock

import torch

import core
from core.defenses.d3 import search
from core.defenses.d3.patches import PatchGrid
from core.device import device

from .peers import MEAN, STD, dense_d3
from .timing import attacked, photos, race, report


def agreement(defend, images):
    same = []
    for image in images:
        normalised = (image - MEAN.to(image)) / STD.to(image)
        residuals = PatchGrid(224, 224, 16, 4).cut(normalised[None]).flatten(0, 2)
        for level in defend.stages[0].levels:
            index, coefficient = level.best(residuals)
            exact = residuals.cpu().double().numpy() @ level.atoms.cpu().double().numpy().T
            same.append(index.cpu() == torch.from_numpy(abs(exact).argmax(1)))
            residuals = residuals - coefficient[:, None] * level.atoms[index]
    return float(torch.cat(same).double().mean())


def run(data):
    defend = core.build_defense("d3")
    print(f"  screening in {search.screening_dtype(device())}")
    compare(defend, data, ("none", "pgd", "fgsm:relative=0.06"))
    if search.screening_dtype(device()) == torch.int8:
        print("  screening in float32, as on a CPU without fast int8")
        (stage,) = defend.stages
        with mock.patch.object(search, "screening_dtype", return_value=torch.float32):
            stage.levels = [
                search.AtomSearch(each, search.screening_basis(each))
                for each in defend.dictionaries
            ]
        compare(defend, data, ("pgd",))


def compare(defend, data, attacks):
    images, labels = photos(data, 6)
    levels, on_cpu = defend.dictionaries, [level.cpu() for level in defend.dictionaries]
    contenders = {
        "ours": defend,
        "NumPy": lambda image: dense_d3(image.cpu(), on_cpu, "numpy")[0],
        "torch": lambda image: dense_d3(image, levels, "torch")[0],
    }
    for spec in attacks:
        batch = attacked(spec, images, labels)
        seconds, results = race(contenders, batch)
        gap = (torch.stack(results["ours"]).cpu() - torch.stack(results["NumPy"])).abs().mean()
        peer = min(("NumPy", "torch"), key=seconds.get)
        condition = (
            f"{agreement(defend, batch):.3%} of choices are float64's; pixels differ by {gap:.1e}"
        )
        report(f"attack {spec}", seconds["ours"], f"dense {peer}", seconds[peer], condition)
