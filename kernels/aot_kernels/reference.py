"""The definitions: plain fp32 arithmetic that the fast paths are tested against. Shapes are in `ops`."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from aot_kernels.private import PLAIN_ACTIVATIONS, Activation


def local_correlation(first: Tensor, second: Tensor, max_offset: int) -> Tensor:
    side = 2 * max_offset + 1
    products = [(first.float() * moved).sum(-1) for moved in _neighbours(second.float(), max_offset)]
    return torch.stack(products, 1).unflatten(1, (side, side)).to(first.dtype)


def local_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    relative_key: Tensor,
    relative_bias: Tensor,
    relative_value: Tensor | None,
    max_offset: int,
) -> Tensor:
    wide = query.float()
    scores = torch.stack([(wide * moved).sum(-1) for moved in _neighbours(key.float(), max_offset)], -1)
    scores = scores / math.sqrt(query.shape[-1])
    scores = scores + torch.einsum("byxhd,hod->byxho", wide, relative_key.float()) + relative_bias.float()
    inside = torch.stack(list(_neighbours(torch.ones_like(wide[..., 0]), max_offset)), -1)
    weights = scores.masked_fill(inside == 0, -math.inf).softmax(-1)

    output = wide.new_zeros(value.shape)
    for offset, moved in enumerate(_neighbours(value.float(), max_offset)):
        output += weights[..., offset, None] * moved
    if relative_value is not None:
        output += torch.einsum("byxho,hod->byxhd", weights, relative_value.float())
    return output.to(query.dtype)


def bank_attention(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor | None) -> Tensor:
    scores = torch.einsum("bqhd,bkhd->bhqk", query.float() / math.sqrt(query.shape[-1]), key.float())
    if lengths is not None:
        dead = torch.arange(key.shape[1], device=key.device) >= lengths[:, None]
        scores = scores.masked_fill(dead[:, None, None, :], -math.inf)
        value = value.masked_fill(dead[:, :, None, None], 0)  # unwritten memory may hold NaN
    output = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), value.float())
    return output.to(query.dtype).contiguous()


def group_norm(
    x: Tensor, groups: int, weight: Tensor, bias: Tensor, epsilon: float, activation: Activation
) -> Tensor:
    normed = functional.group_norm(x.contiguous().permute(0, 3, 1, 2), groups, weight, bias, epsilon)
    return PLAIN_ACTIVATIONS[activation](normed.permute(0, 2, 3, 1).contiguous())


def _neighbours(maps: Tensor, max_offset: int) -> Iterator[Tensor]:
    """For each offset in row-major order, `maps[:, y + dy, x + dx]` at (y, x), and zero outside the map."""
    height, width = maps.shape[1:3]
    padded = functional.pad(maps, (0, 0) * (maps.ndim - 3) + (max_offset,) * 4)
    for top in range(2 * max_offset + 1):
        for left in range(2 * max_offset + 1):
            yield padded[:, top : top + height, left : left + width]
