"""The same network, made faster for inference and attack."""

import itertools

import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class _ChannelsLast(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=torch.channels_last)


class _RowByRow(nn.Module):
    """A CPU's convolutions round alike in any batch, but its matrix products do not.

    An attack magnifies the last digit, so this keeps an image's attack the same alone as in a set.
    """

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        rows = features.split(1) if features.is_cpu else [features]
        return torch.cat([self.layer(row.clone()) for row in rows])


def speed_up(network: nn.Module) -> nn.Module:
    """The same function in the faster memory layout, with a ResNet's BatchNorms folded away."""
    for resnet in [each for each in network.modules() if isinstance(each, ResNet)]:
        resnet.fc = _RowByRow(resnet.fc)
        # In this family, a BatchNorm registered right after a convolution also runs right after it.
        for parent in list(resnet.modules()):
            for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, second, nn.Identity())
    network.to(memory_format=torch.channels_last)
    return nn.Sequential(_ChannelsLast(), network)
