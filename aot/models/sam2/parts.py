"""What SAM's networks share. Every map is `[batch, height, width, channels]`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from aot.models.layers import Conv, Linear

WIDTH = 256
"""Channels of a token, and of an object pointer."""
MEMORY_WIDTH = 64
"""Channels of a remembered token."""
STRIDE = 16
"""Pixels along a token's side."""

_BAND_VALUES = 2**21
_QUERY_BLOCK = 256


def gelu_(x: Tensor) -> Tensor:
    """GELU in place: on a CPU, fresh pages for a wide layer's output cost as much as the function."""
    return torch.ops.aten.gelu_(x) if hasattr(torch.ops.aten, "gelu_") else nn.functional.gelu(x)


def in_bands(apply: Callable[[Tensor], Tensor], x: Tensor, widest: int, step: int = 1) -> Tensor:
    """`apply(x)`, for a function that treats each `step` rows (dimension 1) alone.

    A CPU takes a few rows at a time, so that a layer of `widest` channels stays in its cache, and in memory
    that the allocator reuses: a page fault costs more than a narrow layer's arithmetic on that page.
    """
    rows = step * max(1, _BAND_VALUES // (step * widest * x[:, 0, ..., 0].numel()))
    if not x.is_cpu or rows >= x.shape[1]:
        return apply(x)
    return torch.cat([apply(band) for band in x.split(rows, 1)], 1)


def fine_norm(channels: int) -> nn.LayerNorm:
    """The normalisation of SAM's convolutional parts and its image encoder; the rest use torch's epsilon."""
    return nn.LayerNorm(channels, eps=1e-6)


def as_linear(weight: Tensor, bias: Tensor | None = None) -> Linear:
    with torch.device("meta"):
        layer = Linear(weight.shape[1], weight.shape[0], bias is not None)
    values = {"weight": weight} if bias is None else {"weight": weight, "bias": bias}
    layer.load_state_dict({name: value.float().contiguous() for name, value in values.items()}, assign=True)
    return layer.requires_grad_(False)


def chained(first: nn.Linear | Conv, second: nn.Linear | Conv) -> Linear:
    """One linear layer that does what two pointwise layers do in turn."""
    outer = second.weight.flatten(1).double()
    bias = outer.new_zeros(len(outer)) if first.bias is None else outer @ first.bias.double()
    return as_linear(
        outer @ first.weight.flatten(1).double(), bias if second.bias is None else bias + second.bias
    )


class Foldable(nn.Module, ABC):
    """A module that is built in its checkpoint's shape, and runs only in a cheaper one."""

    @abstractmethod
    def fold(self) -> None:
        """Called once, with the weights loaded in fp32."""


class Shrink(nn.Module):
    """Halves a map."""

    def __init__(self, channels: int, out: int, kernel: int) -> None:
        super().__init__()
        self.conv = Conv(channels, out, kernel, stride=2)
        self.norm = fine_norm(out)

    def forward(self, x: Tensor) -> Tensor:
        return gelu_(self.norm(self.conv(x)))


class Perceptron(nn.ModuleList):
    """Linear layers through these widths, with a ReLU between each two."""

    def __init__(self, *widths: int) -> None:
        hidden = (Linear(channels, out, activation="relu") for channels, out in pairwise(widths[:-1]))
        super().__init__([*hidden, Linear(widths[-2], widths[-1])])

    def forward(self, x: Tensor) -> Tensor:
        for layer in self:
            x = layer(x)
        return x


class Projections(nn.Module):
    """The four linear layers of an attention, for queries of `WIDTH` channels."""

    def __init__(self, source: int = WIDTH, inner: int = WIDTH) -> None:
        super().__init__()
        self.query = Linear(WIDTH, inner)
        self.key = Linear(source, inner)
        self.value = Linear(source, inner)
        self.out = Linear(inner, WIDTH)


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Plain attention. Each tensor, and the result, is `[batch, tokens, heads × dim]`."""
    query, key, value = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    if query.is_cpu and query.dtype == torch.bfloat16:  # torch's fused kernel is no faster than in fp32
        key, value = key.mT.mul(key.shape[3] ** -0.5).contiguous(), value.contiguous()
        blocks = [(block @ key).softmax(-1) @ value for block in query.split(_QUERY_BLOCK, 2)]
        return torch.cat([block.transpose(1, 2) for block in blocks], 1).flatten(2)
    return nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
