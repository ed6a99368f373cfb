"""Your own classifier. Try it with: defenselab --model examples/own_model.py:small_resnet"""

import timm
from defenselab import core


def small_resnet():
    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    # A bare module will do if it takes 224×224 pixels in [0, 1]. This one wants them normalised.
    return core.wrap_classifier(
        network, (3, 224, 224), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), crop=0.95
    )
