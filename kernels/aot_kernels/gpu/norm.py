"""GroupNorm and its activation on a channels-last map, in two launches that each fill the card.

Torch's kernel gives each group to one block, so 2 to 8 processors work, and it takes only channels-first
maps. Here each program sums a share of the positions, and the shares are merged in a fixed order.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from aot_kernels.gpu.common import card_of

TILE_VALUES = 4096
MOST_SHARES = tl.constexpr(256)
PROGRAMS_A_PROCESSOR = 4  # of 4 warps each: enough loads in flight to hide the memory's latency


def group_norm(
    x: Tensor, groups: int, weight: Tensor, bias: Tensor, epsilon: float, activation: str
) -> Tensor:
    x = x.contiguous()
    batch, height, width, channels = x.shape
    positions, lanes = height * width, triton.next_power_of_2(channels // groups)
    rows = max(1, TILE_VALUES // lanes)
    wanted = PROGRAMS_A_PROCESSOR * card_of(x.device).processors // groups
    share = rows * math.ceil(positions / rows / min(max(wanted, 1), MOST_SHARES.value))
    # Neighbouring programs take the groups of the same positions, which lie in the same cache lines.
    grid = groups, math.ceil(positions / share), batch
    moments, output = x.new_empty(batch, groups, grid[1], 2, dtype=torch.float32), torch.empty_like(x)
    layout = {"CHANNELS": channels, "WIDTH": channels // groups, "ROWS": rows, "LANES": lanes}
    with torch.cuda.device_of(x):
        _measure[grid](x, moments, positions, share, **layout)
        _normalise[grid](
            x,
            moments,
            weight.contiguous(),
            bias.contiguous(),
            output,
            positions,
            share,
            epsilon,
            activation,
            **layout,
        )
    return output


@triton.jit
def _tile(
    start: tl.tensor,
    stop: tl.tensor,
    positions: tl.tensor,
    CHANNELS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> tl.tuple:
    """The offsets of this program's group at ROWS positions from `start`, and which of them exist."""
    rows, lanes = start + tl.arange(0, ROWS), tl.arange(0, LANES)
    firsts = (tl.program_id(2).to(tl.int64) * positions + rows) * CHANNELS + tl.program_id(0) * WIDTH
    return firsts[:, None] + lanes[None, :], (rows < stop)[:, None] & (lanes < WIDTH)[None, :]


@triton.jit(do_not_specialize=["positions", "share"])
def _measure(
    x: tl.tensor,
    moments: tl.tensor,
    positions: tl.tensor,
    share: tl.tensor,
    CHANNELS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A share's mean, and its summed squares about that mean. Raw squares would cancel under a large mean."""
    first = tl.program_id(1) * share
    stop = tl.minimum(first + share, positions)
    count, mean, squares = 0.0, 0.0, 0.0
    for start in range(first, stop, ROWS):
        offsets, exists = _tile(start, stop, positions, CHANNELS, WIDTH, ROWS, LANES)
        values = tl.load(x + offsets, exists, other=0.0).to(tl.float32)
        added = tl.minimum(stop - start, ROWS).to(tl.float32) * WIDTH
        own_mean = tl.sum(values) / added
        centred = tl.where(exists, values - own_mean, 0.0)
        shift, portion = own_mean - mean, added / (count + added)
        squares += tl.sum(centred * centred) + shift * shift * count * portion
        mean += shift * portion
        count += added
    group = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    moments += (group * tl.num_programs(1) + tl.program_id(1)) * 2
    tl.store(moments, mean)
    tl.store(moments + 1, squares)


@triton.jit(do_not_specialize=["positions", "share"])
def _normalise(
    x: tl.tensor,
    moments: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    output: tl.tensor,
    positions: tl.tensor,
    share: tl.tensor,
    epsilon: tl.tensor,
    ACTIVATION: tl.constexpr,
    CHANNELS: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    shares = tl.arange(0, MOST_SHARES)
    group = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    moments += group * tl.num_programs(1) * 2
    means = tl.load(moments + shares * 2, shares < tl.num_programs(1), other=0.0)
    squares = tl.load(moments + shares * 2 + 1, shares < tl.num_programs(1), other=0.0)
    sizes = tl.minimum(tl.maximum(positions - shares.to(tl.int64) * share, 0), share).to(tl.float32)
    mean = tl.sum(means * sizes) / positions
    variance = tl.sum(squares / WIDTH + sizes * (means - mean) * (means - mean)) / positions

    lanes = tl.arange(0, LANES)
    channels = tl.program_id(0) * WIDTH + lanes
    scale = tl.load(weight + channels, lanes < WIDTH, other=0.0).to(tl.float32) / tl.sqrt(variance + epsilon)
    shift = tl.load(bias + channels, lanes < WIDTH, other=0.0).to(tl.float32)
    first = tl.program_id(1) * share
    stop = tl.minimum(first + share, positions)
    for start in range(first, stop, ROWS):
        offsets, exists = _tile(start, stop, positions, CHANNELS, WIDTH, ROWS, LANES)
        values = tl.load(x + offsets, exists, other=0.0).to(tl.float32)
        values = (values - mean) * scale[None, :] + shift[None, :]
        if ACTIVATION == "relu":
            values = tl.where(values < 0, 0.0, values)  # unlike `maximum`, this keeps an overflow's NaN
        elif ACTIVATION == "gelu":
            values *= 0.5 + 0.5 * tl.erf(values * 0.5**0.5)
        tl.store(output + offsets, values, exists)
