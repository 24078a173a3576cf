"""Windowed ops. A program takes a small tile of queries and walks down its halo, one row of keys a step."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from aot_kernels.gpu.common import LOG2_E, NO_PEAK, arithmetic, block_for, load_rows, multiply, softmax_step

# 16 queries in a row see 30 keys of a row, which fill a block of 32; a window's row of 15 fills one of 16.
TILE_WIDTH = tl.constexpr(16)
HALO_WIDTH = tl.constexpr(32)


def local_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    relative_key: Tensor,
    relative_bias: Tensor,
    relative_value: Tensor | None,
    max_offset: int,
) -> Tensor:
    batch, height, width, heads, dim = query.shape
    value_dim = value.shape[-1]
    output = query.new_empty(value.shape)
    products = arithmetic(query, key, value)
    half = products == "fp16"
    # Taller tiles read fewer keys but more of the relative tables, and a 480p map has too few to fill a card.
    tile_height = 2 if half else 1
    value_block = block_for(value_dim, 256 if half else 128)
    tiles = math.ceil(height / tile_height) * math.ceil(width / TILE_WIDTH.value)
    with torch.cuda.device_of(query):
        _attend[batch * heads * tiles, math.ceil(value_dim / value_block)](
            query,
            key,
            value,
            relative_key.contiguous(),
            relative_bias.contiguous(),
            None if relative_value is None else relative_value.contiguous(),
            output,
            query.stride(),
            key.stride(),
            value.stride(),
            height,
            width,
            HEADS=heads,
            DIM=dim,
            VALUE_DIM=value_dim,
            MAX_OFFSET=max_offset,
            TILE_HEIGHT=tile_height,
            DIM_BLOCK=block_for(dim),
            VALUE_BLOCK=value_block,
            ARITHMETIC=products,
            num_warps=2 if value_block <= 64 and dim <= 64 else 4,
            num_stages=2 if half else 1,
            enable_fp_fusion=True,
        )
    return output


def local_correlation(first: Tensor, second: Tensor, max_offset: int) -> Tensor:
    batch, height, width, channels = first.shape
    side = 2 * max_offset + 1
    output = first.new_empty(batch, side, side, height, width)
    halo_blocks = math.ceil((TILE_WIDTH.value + side - 1) / HALO_WIDTH.value)
    with torch.cuda.device_of(first):
        _correlate[batch * height * math.ceil(width / TILE_WIDTH.value), side, halo_blocks](
            first,
            second,
            output,
            first.stride(),
            second.stride(),
            height,
            width,
            CHANNELS=channels,
            MAX_OFFSET=max_offset,
            CHANNEL_BLOCK=block_for(channels, 64),
            ARITHMETIC=arithmetic(first, second),
            num_warps=2,
            num_stages=2,
            enable_fp_fusion=True,
        )
    return output


@triton.jit(do_not_specialize=["height", "width"])
def _attend(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    relative_key: tl.tensor,
    relative_bias: tl.tensor,
    relative_value: tl.tensor,
    output: tl.tensor,
    query_strides: tl.tuple,
    key_strides: tl.tuple,
    value_strides: tl.tuple,
    height: tl.tensor,
    width: tl.tensor,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    MAX_OFFSET: tl.constexpr,
    TILE_HEIGHT: tl.constexpr,
    DIM_BLOCK: tl.constexpr,
    VALUE_BLOCK: tl.constexpr,
    ARITHMETIC: tl.constexpr,
) -> None:
    SIDE: tl.constexpr = 2 * MAX_OFFSET + 1
    QUERIES: tl.constexpr = TILE_HEIGHT * TILE_WIDTH
    across, down = tl.cdiv(width, TILE_WIDTH), tl.cdiv(height, TILE_HEIGHT)
    program = tl.program_id(0)
    left = program % across * TILE_WIDTH
    top = program // across % down * TILE_HEIGHT
    head = (program // (across * down) % HEADS).to(tl.int64)
    item = (program // (across * down * HEADS)).to(tl.int64)
    channels = tl.arange(0, DIM_BLOCK)
    value_channels = tl.program_id(1) * VALUE_BLOCK + tl.arange(0, VALUE_BLOCK)

    lanes = tl.arange(0, QUERIES)
    lane_y, lane_x = lanes // TILE_WIDTH, lanes % TILE_WIDTH
    y, x = (top + lane_y).to(tl.int64), (left + lane_x).to(tl.int64)
    in_map = (y < height) & (x < width)
    query += item * query_strides[0] + head * query_strides[3]
    queries = load_rows(
        query + y * query_strides[1] + x * query_strides[2], in_map, channels, query_strides[4], DIM
    )

    columns = tl.arange(0, HALO_WIDTH)
    key_x = (left - MAX_OFFSET + columns).to(tl.int64)
    key_in_map = (key_x >= 0) & (key_x < width)
    keys_at = key + item * key_strides[0] + head * key_strides[3] + key_x * key_strides[2]
    values_at = value + item * value_strides[0] + head * value_strides[3] + key_x * value_strides[2]

    # A row of keys meets each row of queries at one dy, so a step needs one row of the window for each:
    # QUERIES "taps" of the relative tables, tap t being dx = lane_x[t] for the queries of row lane_y[t].
    # Two gathers carry scores from taps to key columns, and weights back.
    dx = columns[None, :] - lane_x[:, None]
    in_reach = (dx >= 0) & (dx < SIDE) & key_in_map[None, :]
    tap_of_column = tl.where(in_reach, lane_y[:, None] * TILE_WIDTH + dx, 0)
    column_of_tap = lane_x[:, None] + lane_x[None, :]
    own_tap = lane_y[:, None] == lane_y[None, :]

    peak = tl.full([QUERIES], NO_PEAK, tl.float32)
    total = tl.zeros([QUERIES], tl.float32)
    mixed = tl.zeros([QUERIES, VALUE_BLOCK], tl.float32)
    for key_y in range(tl.maximum(top - MAX_OFFSET, 0), tl.minimum(top + TILE_HEIGHT + MAX_OFFSET, height)):
        row = tl.cast(key_y, tl.int64)
        dy = key_y - top - lane_y + MAX_OFFSET
        row_in_reach = (dy >= 0) & (dy < SIDE)
        taps = (head * SIDE + dy) * SIDE + lane_x
        is_tap = row_in_reach & (lane_x < SIDE)

        tap_keys = load_rows(relative_key + taps * DIM, is_tap, channels, 1, DIM)
        tap_scores = multiply(queries, tl.trans(tap_keys), None, ARITHMETIC)
        tap_scores += tl.load(relative_bias + taps, is_tap, other=0.0).to(tl.float32)[None, :]
        keys = load_rows(keys_at + row * key_strides[1], key_in_map, channels, key_strides[4], DIM)
        scores = multiply(queries, tl.trans(keys), None, ARITHMETIC) * DIM**-0.5
        scores += tl.gather(tap_scores, tap_of_column, 1)
        scores = tl.where(in_reach & row_in_reach[:, None], scores * LOG2_E, float("-inf"))
        weights, peak, total, mixed = softmax_step(scores, peak, total, mixed)

        values = load_rows(
            values_at + row * value_strides[1], key_in_map, value_channels, value_strides[4], VALUE_DIM
        )
        mixed = multiply(weights, values, mixed, ARITHMETIC)
        if relative_value is not None:
            tap_weights = tl.where(own_tap, tl.gather(weights, column_of_tap, 1), 0.0)
            tap_values = load_rows(relative_value + taps * VALUE_DIM, is_tap, value_channels, 1, VALUE_DIM)
            mixed = multiply(tap_weights, tap_values, mixed, ARITHMETIC)

    # The largest weight is 1, so only a query outside the map has a smaller total.
    mixed /= tl.maximum(total, 1.0)[:, None]
    output += (((item * height + y) * width + x) * HEADS + head)[:, None] * VALUE_DIM
    tl.store(output + value_channels[None, :], mixed, in_map[:, None] & (value_channels < VALUE_DIM)[None, :])


@triton.jit(do_not_specialize=["height", "width"])
def _correlate(
    first: tl.tensor,
    second: tl.tensor,
    output: tl.tensor,
    first_strides: tl.tuple,
    second_strides: tl.tuple,
    height: tl.tensor,
    width: tl.tensor,
    CHANNELS: tl.constexpr,
    MAX_OFFSET: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
    ARITHMETIC: tl.constexpr,
) -> None:
    SIDE: tl.constexpr = 2 * MAX_OFFSET + 1
    across = tl.cdiv(width, TILE_WIDTH)
    program, dy = tl.program_id(0).to(tl.int64), tl.program_id(1)
    left, y, item = program % across * TILE_WIDTH, program // across % height, program // across // height
    x = left + tl.arange(0, TILE_WIDTH)
    other_y = y + dy - MAX_OFFSET
    other_x = left - MAX_OFFSET + tl.program_id(2) * HALO_WIDTH + tl.arange(0, HALO_WIDTH)
    row_width = tl.where((other_y >= 0) & (other_y < height), width, 0)
    other_in_map = (other_x >= 0) & (other_x < row_width)
    firsts_at = first + item * first_strides[0] + y * first_strides[1] + x * first_strides[2]
    seconds_at = second + item * second_strides[0] + other_y * second_strides[1] + other_x * second_strides[2]

    products = tl.zeros([TILE_WIDTH, HALO_WIDTH], tl.float32)
    for start in range(0, CHANNELS, CHANNEL_BLOCK):
        channels = start + tl.arange(0, CHANNEL_BLOCK)
        firsts = load_rows(firsts_at, x < width, channels, first_strides[3], CHANNELS)
        seconds = load_rows(seconds_at, other_in_map, channels, second_strides[3], CHANNELS)
        products = multiply(firsts, tl.trans(seconds), products, ARITHMETIC)

    dx = other_x[None, :] - x[:, None] + MAX_OFFSET
    output += (((item * SIDE + dy) * SIDE + dx) * height + y) * width + x[:, None]
    tl.store(output, products, (dx >= 0) & (dx < SIDE) & (x < width)[:, None])
