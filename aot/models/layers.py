"""Layers on channels-last maps, `[batch, height, width, channels]`, which every network here uses."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aot.types import Size

Activation = Literal["none", "relu", "relu6"]

# oneDNN's name and arguments for each activation.
_POST_OPS: dict[Activation, tuple[str | None, list[float]]] = {
    "none": (None, []),
    "relu": ("relu", []),
    "relu6": ("hardtanh", [0.0, 6.0]),
}
_PACKINGS = 4  # kept for each convolution


def channels_first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def size_of(x: Tensor) -> Size:
    return Size(x.shape[1], x.shape[2])


def resize(x: Tensor, size: Size, align_corners: bool) -> Tensor:
    if size_of(x) == size:
        return x
    return channels_last(
        F.interpolate(channels_first(x), tuple(size), mode="bilinear", align_corners=align_corners)
    )


class FrozenBatchNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.running_mean = nn.Parameter(torch.zeros(channels))
        self.running_var = nn.Parameter(torch.ones(channels))

    def affine(self) -> tuple[Tensor, Tensor]:
        scale = self.weight * torch.rsqrt(self.running_var + 1e-5)
        return scale, self.bias - self.running_mean * scale

    def forward(self, x: Tensor) -> Tensor:
        scale, shift = self.affine()
        return torch.addcmul(shift, x, scale)


class Conv(nn.Module):
    """activation(norm(convolution(x)) + residual), padded to keep the size at stride 1.

    After `fold` and `pack`, all of that is one oneDNN call on a CPU.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
        batch_norm: bool = False,
        activation: Activation = "none",
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs // groups, kernel, kernel))
        self.bias = nn.Parameter(torch.empty(outputs)) if bias and not batch_norm else None
        self.norm = FrozenBatchNorm(outputs) if batch_norm else None
        self.stride, self.dilation, self.groups = [stride] * 2, [dilation] * 2, groups
        self.padding = [dilation * (kernel // 2) if kernel % 2 else 0] * 2
        self.activation = activation
        self._packed: Callable[[torch.Size], Tensor] | None = None

    def fold(self) -> None:
        """Fold the batch norm into the weights, in fp32 before any cast."""
        weight = self.weight.data
        if self.norm is not None:
            scale, shift = self.norm.affine()
            weight = weight * scale[:, None, None, None]
            self.bias, self.norm = nn.Parameter(shift, requires_grad=False), None
        self.weight.data = weight.contiguous(memory_format=torch.channels_last)

    def pack(self) -> None:
        """Lay folded weights out for oneDNN once for each shape of input, and not on every call.

        Weights that were packed for another shape can send oneDNN to a kernel that is many times slower.
        """
        if self.weight.is_cpu and self.weight.dtype == torch.float32 and torch.backends.mkldnn.is_available():
            layer = self.weight, self.padding, self.stride, self.dilation, self.groups
            self._packed = lru_cache(_PACKINGS)(partial(torch.ops.mkldnn._reorder_convolution_weight, *layer))

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = channels_first(x.contiguous())
        if not torch.compiler.is_compiling() and self._packed is not None:  # packed weights do not trace
            return channels_last(self._fused(x, self._packed(x.shape), residual))
        x = F.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
        x = channels_last(x)
        if self.norm is not None:
            x = self.norm(x)
        if residual is not None:
            x = x + residual
        if self.activation == "relu":
            return x.relu_()
        return x.clamp_(0, 6) if self.activation == "relu6" else x

    def _fused(self, x: Tensor, packed: Tensor, residual: Tensor | None) -> Tensor:
        conv = packed, self.bias, self.padding, self.stride, self.dilation, self.groups
        op = torch.ops.mkldnn._convolution_pointwise
        name, limits = _POST_OPS[self.activation]
        if residual is None:
            return op.default(x, *conv, name or "none", limits, "")
        return op.binary(x, channels_first(residual.contiguous()), *conv, "add", None, name, limits, "")


def place_layers(network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Move a network, with its convolutions folded and packed."""
    convs = [module for module in network.modules() if isinstance(module, Conv)]
    for conv in convs:
        conv.fold()
    network.to(device, dtype)
    for conv in convs:
        conv.pack()


class GroupNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        return channels_last(super().forward(channels_first(x.contiguous())))


class ConvNorm(nn.Module):
    """A same-size convolution, GroupNorm with 8 groups, and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv = Conv(inputs, outputs, kernel)
        self.norm = GroupNorm(8, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()
