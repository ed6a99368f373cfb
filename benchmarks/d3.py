"""D3 against dense float32, at the paper's settings and the sliders' corners."""

from unittest import mock

import torch

import core
from core.compute.device import device
from core.defenses.d3 import search
from core.defenses.d3.patches import PatchGrid

from .peers import MEAN, STD, dense_d3
from .timing import attacked, photos, race, report, resized

PAPER = ("d3:sparsity=5", "d3:sparsity=5,atoms=40000", "d3:randomized=true")
CORNERS = ("d3:patch=4", "d3:patch=32", "d3:atoms=100", "d3:sparsity=10")
SMALL = "d3:patch=8,atoms=3000"
SIZES = (
    (SMALL, 28, 1),
    (SMALL, 28, 64),
    (SMALL, 32, 1),
    (SMALL, 32, 64),
    ("d3", 224, 4),
    ("d3", 1024, 1),
)


def agreement(defend, images):
    """On a GPU the whole batch is searched at once, as the defense does it."""
    (stage,), same = defend.stages, []
    grid = PatchGrid(*images.shape[2:], stage.settings.patch, stage.settings.stride)
    for batch in images.split(1 if images.is_cpu else len(images)):
        residuals = grid.cut((batch - MEAN.to(batch)) / STD.to(batch)).flatten(0, 2)
        for level in stage.levels:
            index, coefficient = level.best(residuals)
            if images.is_cpu:
                exact = abs(residuals.double().numpy() @ level.atoms.double().numpy().T).argmax(1)
            else:
                exact = (residuals.double() @ level.atoms.double().T).abs().argmax(1)
            same.append(index == torch.as_tensor(exact))
            residuals = residuals - coefficient[:, None] * level.atoms[index]
    return f"{torch.cat(same).double().mean():.3%} of choices are float64's"


def compare(what, defend, batches, condition="", rounds=2):
    settings, levels = defend.stages[0].settings, defend.dictionaries
    on_cpu = [level.cpu() for level in levels]
    layout = {"patch": settings.patch, "stride": settings.stride, "randomized": defend.is_random}
    contenders = {
        "ours": defend,
        "NumPy": lambda images: dense_d3(images.cpu(), on_cpu, "numpy", **layout)[0],
        "torch": lambda images: dense_d3(images, levels, "torch", **layout)[0],
    }
    seconds, results = race(contenders, batches, rounds)
    gap = (torch.cat(results["ours"]).cpu() - torch.cat(results["NumPy"])).abs().mean()
    peer = min(("NumPy", "torch"), key=seconds.get)
    report(what, seconds["ours"], f"dense {peer}", seconds[peer], f"Pixels ±{gap:.0e}. {condition}")
    return seconds["ours"]


def product_limit(defend, seconds):
    """How long the screening products alone take, and the dense ones, at this machine's best."""
    if search.screening_dtype(device()) != torch.int8:
        return
    left, right = (torch.randint(-127, 128, (2048, 2048), dtype=torch.int8) for _ in range(2))
    floats, others = left.float().numpy(), right.float().numpy()
    products = {
        "int8": lambda _: torch._int_mm(left, right.T),
        "float32": lambda _: floats @ others,
    }
    rates = {name: 2 * 2048**3 / time for name, time in race(products, range(5))[0].items()}
    pairs = 2 * 53**2 * sum(map(len, defend.dictionaries))
    kept = len(search.screening_basis(defend.dictionaries[0]))
    limit = pairs * kept / rates["int8"]
    print(
        f"  at {rates['int8'] / 1e9:,.0f} GOP/s the int8 products need {limit:.3f} s, "
        "which D3 takes "
        f"{seconds / limit:.1f}×; at {rates['float32'] / 1e9:.0f} GFLOP/s dense ones need "
        f"{pairs * 768 / rates['float32']:.2f} s"
    )


def run(data):
    defend, (images, labels) = core.build_defense("d3"), photos(data, 4)
    print(f"  screening in {search.screening_dtype(device())}")
    for spec in ("none", "fgsm:relative=0.06", "pgd"):
        batch = attacked(spec, images, labels)
        seconds = compare(f"attack {spec}", defend, batch.split(1), agreement(defend, batch))
    product_limit(defend, seconds)
    for spec in (*PAPER, *CORNERS):
        other = core.build_defense(spec)
        condition = "" if other.is_random else agreement(other, batch[:2])
        compare(spec, other, batch[:3].split(1), condition, rounds=1)
    for spec, side, count in SIZES:
        batches = [resized(batch, side, count)] * (5 if side < 100 else 1)
        compare(f"{spec} on {count} of {side}²", core.build_defense(spec), batches, rounds=1)
    if search.screening_dtype(device()) == torch.int8:
        with mock.patch.object(search, "screening_dtype", return_value=torch.float32):
            defend.stages[0].levels = [
                search.AtomSearch(each, search.screening_basis(each), level)
                for level, each in enumerate(defend.dictionaries)
            ]
        compare("as on a CPU without int8", defend, batch.split(1), agreement(defend, batch), 1)
