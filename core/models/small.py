"""The networks that DefenseLab trains for MNIST and CIFAR-10."""

from torch import nn

CIFAR_BACKBONE = "resnet18.tv_in1k"


def digits_network() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 5, 2, 2), nn.ReLU(), nn.Conv2d(32, 64, 5, 2, 2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 256), nn.ReLU(), nn.Linear(256, 10)),
    )


def cifar_network(backbone: nn.Module) -> nn.Sequential:
    """An ImageNet ResNet shrinks its input 32 times, so small images are enlarged first."""
    return nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), backbone)
