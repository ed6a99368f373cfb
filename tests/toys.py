"""Small images and models whose right answers are known."""

import torch
from torch import nn

import core
from core.attacks import parse_attack
from core.attacks.threats import Attacker
from core.compute.device import device
from core.compute.progress import silent
from core.data.builtin import gallery
from core.data.framing import Framing
from core.data.pixels import round_to_8_bits
from core.pipeline.setup import Setup

SHAPE = (3, 32, 32)
GREY = 128 / 255


def photo_crops(shape=SHAPE, count=20):
    return torch.stack(
        [Framing(shape).load(each.name, each.read()) for each in gallery().samples[:count]]
    )


def noise(*shape, seed=0):
    return round_to_8_bits(torch.rand(*shape, generator=torch.Generator().manual_seed(seed)))


def write_set(folder, images, labels=None):
    folder.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        core.save_image(image, folder / f"{index:03}.png")
    if labels is not None:
        lines = [f"{index:03}.png,{label}\n" for index, label in enumerate(labels)]
        (folder / "labels.csv").write_text("file,label\n" + "".join(lines))
    return folder


class Linear(nn.Module):
    """Class 0 where weights · (x - grey) + bias > 0, so every optimum has a closed form."""

    def __init__(self, weights, bias=0.0):
        super().__init__()
        self.weights, self.bias = nn.Parameter(weights), bias

    def forward(self, images):
        score = ((images - GREY) * self.weights).sum((1, 2, 3)) + self.bias
        return torch.stack([score, torch.zeros_like(score)], 1)


def attack(spec, classifier, images, labels, threat="grey", defense="none", seed=0, **options):
    """The attack itself, without the cache."""
    settings = parse_attack(spec, classifier.framing.shape)
    attacker = Attacker(settings, threat, Setup(classifier, seed=seed), **options)
    built = core.build_defense(defense, model=classifier)
    result = attacker.run(images.to(device()), torch.as_tensor(labels).to(device()), built, silent)
    return type(result)(*(value.cpu() for value in vars(result).values()))
