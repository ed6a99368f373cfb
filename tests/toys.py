"""Small images and models whose right answers are known."""

import functools
from copy import replace

import torch
from torch import nn

import core
from core.attacks.attacker import Attacker
from core.compute.device import device
from core.compute.progress import silent
from core.data.builtin import gallery
from core.data.framing import Framing
from core.data.pixels import round_to_8_bits
from core.evaluation.loop import Evaluation
from core.pipeline.case import CaseSpec
from core.pipeline.setup import Setup
from core.studies.saved_runs import execute, open_run
from core.studies.study import Study

SHAPE = (3, 32, 32)
GREY = 128 / 255


def photo_crops(shape=SHAPE, count=20):
    return torch.stack(
        [Framing(shape).load(each.name, each.read()) for each in gallery().samples[:count]]
    )


def noise(*shape, seed=0):
    return round_to_8_bits(torch.rand(*shape, generator=torch.Generator().manual_seed(seed)))


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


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
    setup = Setup(model=classifier, seed=seed, **options)
    attacker = Attacker(setup, CaseSpec(spec, defense, threat).parse(setup.shape))
    result = attacker.run(images.to(device()), torch.as_tensor(labels).to(device()))
    return replace(result, images=result.images.cpu(), succeeded=result.succeeded.cpu())


def opener(study):
    return functools.partial(Evaluation, study.plan)


def begin_run(store, name, study):
    """`study` may be a sweep's plan."""
    study = study if isinstance(study, Study) else Study("sweep", study)
    return open_run(store, name, study, opener(study))


def finish_run(store, run, progress=silent):
    execute(store, run, opener(Study.of(run)), progress)
    return store.get(run.id)


def saved_run(store, name, study):
    return finish_run(store, begin_run(store, name, study))
