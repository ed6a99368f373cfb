"""A defense as a step of a torchvision pipeline."""

import torch
from defenselab import core
from skimage import data
from torchvision.transforms import v2

pipeline = v2.Compose(
    [
        v2.ToImage(),
        v2.Resize(235),
        v2.CenterCrop(224),
        v2.ToDtype(torch.float32, scale=True),
        core.build_defense("tucker:rank=60"),  # Before any Normalize: it takes pixels in [0, 1].
    ]
)
image, label = pipeline(data.coffee(), 967)  # A label passes through untouched.

model = core.load_classifier("resnet18.a1_in1k")
print("label:", model.classes.name(label))
print("prediction:", model.classes.name(int(model(image[None]).argmax())))
