"""The white-box attack against ART's PGD through the same preprocessor, with equal steps."""

import numpy as np
import timm
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.defences.preprocessor import FeatureSqueezing, JpegCompression
from art.estimators.classification import PyTorchClassifier

import core
from core.compute.device import device

from .peers import MEAN, STD
from .timing import photos, report, timed

COUNT, STEPS, BUDGET = 16, 15, 4 / 255


class Squeezing(FeatureSqueezing):
    """Under NumPy 2, ART's own gives float64, which its classifier then refuses."""

    def __call__(self, x, y=None):
        return super().__call__(x, y)[0].astype(np.float32), y


# ART leaves a preprocessor out of the gradient's forward pass unless apply_predict is set.
PREPROCESSORS = {
    "jpeg:quality=75": JpegCompression((0, 1), 75, channels_first=True, apply_predict=True),
    "bit_depth:bits=3": Squeezing((0, 1), 3, apply_predict=True),
}


def art_accuracy(network, preprocessor, images, labels):
    classifier = PyTorchClassifier(
        network,
        torch.nn.CrossEntropyLoss(),
        (3, 224, 224),
        1000,
        clip_values=(0, 1),
        preprocessing_defences=preprocessor,
        preprocessing=(MEAN.numpy(), STD.numpy()),
        device_type="gpu" if device().type == "cuda" else "cpu",
    )
    attack = ProjectedGradientDescent(
        classifier,
        np.inf,
        BUDGET,
        2.5 * BUDGET / STEPS,
        None,
        STEPS,
        num_random_init=1,
        batch_size=4,
        verbose=False,
    )
    saved = np.round(attack.generate(images, labels) * 255) / 255
    return (classifier.predict(saved, batch_size=4).argmax(1) == labels).mean()


def run(data):
    images, labels = (each.cpu().numpy() for each in photos(data, COUNT))
    network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval().requires_grad_(False)
    np.random.seed(0)
    for spec, preprocessor in PREPROCESSORS.items():
        ours, rows = timed(
            core.evaluate, data, "resnet50.a1_in1k", f"pgd:steps={STEPS}", spec, "white", COUNT
        )
        theirs, accuracy = timed(art_accuracy, network, preprocessor, images, labels)
        condition = f"Accuracy left: {rows.correct.mean():.0%} and {accuracy:.0%}"
        report(f"{spec}, {len(images)} photos", ours, "ART", theirs, condition)
