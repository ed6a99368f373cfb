"""The Adversarial Robustness Toolbox attacks a model behind a defense, with the BPDA gradient."""

import numpy as np
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from defenselab import core
from skimage import data
from torchvision.transforms.v2.functional import resize, to_image

defended = torch.nn.Sequential(core.build_defense("cp"), core.load_classifier("resnet18.a1_in1k"))
victim = PyTorchClassifier(
    defended, torch.nn.CrossEntropyLoss(), (3, 224, 224), nb_classes=1000, clip_values=(0, 1)
)
photos = [resize(to_image(each), [224, 224]) / 255 for each in (data.coffee(), data.chelsea())]
images = torch.stack(photos).numpy()
labels = victim.predict(images).argmax(1)

attack = ProjectedGradientDescent(victim, np.inf, 4 / 255, 1 / 255, max_iter=15, verbose=False)
attacked = attack.generate(images, labels)
print("attacked:", (victim.predict(attacked).argmax(1) == labels).mean())
