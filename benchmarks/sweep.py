"""Five κ and five CP ranks from stored attacks, against a careful script."""

import warnings

import timm
import torch

import core

from .peers import MEAN, STD, dense_d3, tensorly_fit
from .timing import attacked, photos, report, timed

COUNT = 8
RANKS = (10, 20, 40, 60, 90)


def careful_script(network, dictionaries, images, labels):
    """All κ from one pass, and one batch through the classifier for each image."""
    right = []
    for image, label in zip(images, labels, strict=True):
        defended = [
            each[0] for each in dense_d3(image[None], dictionaries, "numpy", every_level=True)
        ]
        defended += [tensorly_fit(image, "cp", rank, "numpy") for rank in RANKS]
        batch = ((torch.stack(defended) * 255).round() / 255 - MEAN) / STD
        with torch.inference_mode():
            right.append(
                network(batch.contiguous(memory_format=torch.channels_last)).argmax(1) == label
            )
    return torch.stack(right).double().mean()


def run(data):
    warnings.filterwarnings("ignore", module="tensorly")
    dictionaries = [level.cpu() for level in core.build_defense("d3:sparsity=5").dictionaries]
    images, labels = photos(data, COUNT)
    both = torch.cat([images, attacked("pgd", images, labels)]).cpu()
    core.evaluate(data, attacks="pgd", defenses="none", limit=COUNT)
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    network = network.to(memory_format=torch.channels_last)

    defenses = [*(f"d3:sparsity={k}" for k in range(1, 6)), *(f"cp:rank={rank}" for rank in RANKS)]
    ours, rows = timed(
        lambda: core.evaluate(data, attacks=["none", "pgd"], defenses=defenses, limit=COUNT)
    )
    theirs, accuracy = timed(careful_script, network, dictionaries, both, labels.cpu().repeat(2))
    condition = f"Mean accuracy {rows.correct.mean():.0%} and {accuracy:.0%}"
    report(f"{COUNT} photos", ours, "dense NumPy D3 and TensorLy", theirs, condition)
