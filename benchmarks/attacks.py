"""PGD, DeepFool and C&W against Foolbox on the stock timm model, with the same settings."""

import timm

from core.attacks.attacker import Attacker
from core.attacks.foolbox_bridge import foolbox
from core.compute.device import device
from core.data.pixels import l2_norms, round_to_8_bits
from core.pipeline.case import CaseSpec
from core.pipeline.setup import Setup

from .peers import MEAN, STD
from .timing import photos, race, report

# Foolbox's early stop for C&W is off, as ours is: it saves time, but leaves larger perturbations.
ATTACKS = {
    "pgd": (foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=10), 4 / 255),
    "deepfool": (foolbox.attacks.L2DeepFoolAttack(), None),
    "cw": (
        foolbox.attacks.L2CarliniWagnerAttack(2, 50, 0.002, initial_const=0.2, abort_early=False),
        None,
    ),
}


def outcome(classifier, images, labels, attacked):
    fooled = classifier.probabilities(attacked).argmax(1) != labels
    size = l2_norms(attacked - images)[fooled].mean()
    return f"{int(fooled.sum())} of {len(images)} at L2 {size:.2f}"


def run(data):
    stock = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    normalising = {"mean": MEAN.flatten(), "std": STD.flatten(), "axis": -3}
    model = foolbox.PyTorchModel(stock, (0, 1), device(), normalising)
    setup = Setup()
    images, labels = photos(data, 4)
    for spec, (attack, budget) in ATTACKS.items():
        attacker = Attacker(setup, CaseSpec(spec, "none", "grey").parse(setup.shape))
        for count in (1, 4):
            batch = images[:count], labels[:count]
            # Both compile their kernels for this batch before the clock starts.
            for network in (model, setup.classifier.logits):
                network(batch[0].clone().requires_grad_()).sum().backward()
            contenders = {
                "ours": lambda batch, a=attacker: a.run(*batch).images,
                "theirs": lambda batch, a=attack, e=budget: a(model, *batch, epsilons=e)[
                    1
                ].detach(),
            }
            seconds, outputs = race(contenders, [batch], rounds=3 if spec == "pgd" else 1)
            (ours, theirs), ((found,), (floats,)) = seconds.values(), outputs.values()
            results = (found, floats, round_to_8_bits(floats))
            condition = "Fooled: ours {}; theirs {}, or {} once saved".format(
                *(outcome(setup.classifier, *batch, each) for each in results)
            )
            report(f"{spec} on {count}", ours, "Foolbox", theirs, condition)
