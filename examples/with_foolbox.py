"""Foolbox attacks a model behind a defense. The gradient passes through the defense (BPDA)."""

import foolbox
import torch
from defenselab import core

model = core.load_classifier("resnet18.a1_in1k")
defended = torch.nn.Sequential(core.build_defense("jpeg:quality=75"), model).eval()
victim = foolbox.PyTorchModel(defended, bounds=(0, 1), device=model.mean.device)
images, labels = foolbox.samples(victim, dataset="imagenet", batchsize=4)

attack = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=10)
_, attacked, _ = attack(victim, images, labels, epsilons=4 / 255)
print("clean:", foolbox.accuracy(victim, images, labels))
print("attacked:", foolbox.accuracy(victim, attacked, labels))
