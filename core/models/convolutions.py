"""A frozen network's convolutions on an x86 CPU, a third quicker than torch runs them by itself.

Torch rearranges every weight on every call, and with one thread it leaves oneDNN altogether. Here
weights are rearranged once. Answers stay float32; gradients are bfloat16 where that is quicker,
which is ample for choosing an attack's direction.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..compute.device import has_fast_bfloat16
from ..compute.linalg import HAS_ONEDNN

_FEWEST_CHANNELS = 16
_ONES = (1, 1)


class _Kernel:
    """One convolution's weights, in each layout that oneDNN has asked for."""

    def __init__(self, weight: Callable[[], Tensor], *geometry: Sequence[int]) -> None:
        """`geometry` is the padding, the output's padding if it is transposed, and the stride."""
        self._weight, self._geometry = weight, (*geometry, _ONES, 1)
        kind = "convolution_transpose" if len(geometry) == 3 else "convolution"
        self._pack = getattr(torch.ops.mkldnn, f"_reorder_{kind}_weight")
        self._convolve = getattr(torch.ops.mkldnn, f"_{kind}_pointwise")
        self._by_shape: dict[torch.Size, Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def __call__(self, features: Tensor, bias: Tensor | None) -> Tensor:
        shape = features.shape
        if shape not in self._by_shape:
            packed = self._pack(self._weight(), *self._geometry, shape)
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self._by_shape[shape] = self._by_layout.setdefault(layout, packed)
        result: Tensor = self._convolve(
            features, self._by_shape[shape], bias, *self._geometry, "none", [], ""
        )
        return result


class _Layer:
    def __init__(self, weight: Tensor, stride: Sequence[int], padding: Sequence[int]) -> None:
        self.weight, self.stride, self.padding = weight, stride, padding
        self.dtype = torch.bfloat16 if has_fast_bfloat16() else torch.float32
        self.forward = _Kernel(weight.detach, padding, stride)
        self._backward: dict[tuple[int, ...], _Kernel] = {}

    def backward(self, gradient: Tensor, shape: torch.Size) -> Tensor:
        sides = zip(shape[2:], self.padding, self.weight.shape[2:], self.stride, strict=True)
        unread = tuple((side + 2 * pad - size) % step for side, pad, size, step in sides)
        if unread not in self._backward:
            self._backward[unread] = self._gradient_kernel(unread)
        gradient = gradient.to(self.dtype, memory_format=torch.channels_last)
        return self._backward[unread](gradient, None).float()

    def _gradient_kernel(self, unread: Sequence[int]) -> _Kernel:
        """`unread` is how many rows and columns are left over after the last stride."""
        weight = self.weight.detach()
        spare = [size - 1 - pad for size, pad in zip(weight.shape[2:], self.padding, strict=True)]
        if tuple(self.stride) == _ONES and min(spare) >= 0:
            # The gradient is then a plain convolution, with the kernel turned round.
            return _Kernel(lambda: weight.transpose(0, 1).flip(2, 3).to(self.dtype), spare, _ONES)
        return _Kernel(lambda: weight.to(self.dtype), self.padding, unread, self.stride)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, bias: Tensor | None, layer: _Layer) -> Tensor:
        ctx.layer, ctx.shape = layer, features.shape
        return layer.forward(features, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.layer.backward(gradient, ctx.shape), None, None


type Layers = dict[tuple[object, ...], _Layer]


class QuickConvolutions(TorchFunctionMode):
    """Takes over this thread's convolutions. `layers` must not outlive a change of the weights."""

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self._layers = layers

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function is torch.conv2d and len(arguments) == 7 and _suits(*arguments):
            features, weight, bias, stride, padding, *_ = arguments
            key = (id(weight), stride, padding)
            if key not in self._layers:
                self._layers[key] = _Layer(weight, stride, padding)
            return _Convolve.apply(features, bias, self._layers[key])
        return function(*arguments, **(options or {}))


def _suits(
    features: Tensor, weight: Tensor, _: object, stride: object, padding: object, *rest: object
) -> bool:
    return (
        HAS_ONEDNN
        and rest == (_ONES, 1)  # No dilation, and no groups.
        and isinstance(stride, tuple)
        and isinstance(padding, tuple)
        and isinstance(weight, nn.Parameter)
        and not weight.requires_grad
        and weight.shape[1] >= _FEWEST_CHANNELS
        and features.is_cpu
        and features.dtype == torch.float32
        and features.is_contiguous(memory_format=torch.channels_last)
        and features.numel() > 0
    )
