"""Right gradients through BatchNorm.

For one image, torch 2.14 to 2.16 misread a gradient that arrives transposed, as it does in LeViT
and XCiT. The input's gradient is then noise, and attacks fail.
"""

from typing import Any

import torch
from torch import Tensor, fx, nn


def guard_batch_norms(network: nn.Module) -> None:
    for layer in network.modules():
        is_batch_norm = isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.SyncBatchNorm)
        if is_batch_norm and not vars(layer).get("is_guarded"):
            layer.register_forward_hook(_after_layer)
            vars(layer)["is_guarded"] = True
        elif isinstance(layer, fx.GraphModule):
            exported = torch.ops.aten.batch_norm.default
            for node in layer.graph.find_nodes(op="call_function", target=exported):
                node.target = _batch_norm
            layer.recompile()


def _after_layer(layer: nn.Module, given: object, features: Tensor) -> None:
    _keep_layout(features)


def _batch_norm(*arguments: Any) -> Tensor:
    return _keep_layout(torch.ops.aten.batch_norm.default(*arguments))


def _keep_layout(features: Tensor) -> Tensor:
    def in_that_layout(gradient: Tensor) -> Tensor:
        if gradient.stride() == strides:
            return gradient
        return gradient.new_empty_strided(gradient.shape, strides).copy_(gradient)

    strides = features.stride()
    if features.requires_grad and features.shape[0] == 1:
        features.register_hook(in_that_layout)
    return features
