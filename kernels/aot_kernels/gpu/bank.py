"""Flash attention over the live part of a bank, whose length is read on the device.

A frame has few queries and often one head: too few tiles to fill a card. So wide values are split among
programs, and so are the keys, with a second kernel to merge the parts in a fixed order.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from aot_kernels.gpu.common import (
    LOG2_E,
    NO_PEAK,
    arithmetic,
    block_for,
    card_of,
    load_rows,
    multiply,
    softmax_step,
)

# A part must cover enough keys to repay writing it out in fp32 and reading it back.
SMALLEST_PART = 512
MERGE_ROWS = 16


def bank_attention(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor | None) -> Tensor:
    batch, queries, heads, dim = query.shape
    capacity, value_dim = key.shape[1], value.shape[-1]
    card = card_of(query.device)
    products = arithmetic(query, key, value)
    dim_block = block_for(dim)
    if products == "fp16":
        query_block, key_block, stages = 128, 64, 2
        value_block = block_for(value_dim, card.widest_values)
        # Shared memory holds the queries, and keys and values for each stage, at two bytes each.
        while (
            2 * (query_block * dim_block + stages * key_block * (dim_block + value_block))
            > card.shared_memory
        ):
            key_block //= 2
    else:
        query_block, key_block, value_block, stages = 32, 16 if dim > 64 else 32, block_for(value_dim, 128), 1
    tiles, slices = batch * heads * math.ceil(queries / query_block), math.ceil(value_dim / value_block)
    parts = max(1, min(card.processors // (tiles * slices), capacity // SMALLEST_PART))

    output = query.new_empty(batch, queries, heads, value_dim)
    rows = batch * queries * heads
    partial, log_totals = output, None
    if parts > 1:
        partial = query.new_empty(parts, rows, value_dim, dtype=torch.float32)
        log_totals = query.new_empty(parts, rows, dtype=torch.float32)
    with torch.cuda.device_of(query):
        _attend[tiles, slices, parts](
            query,
            key,
            value,
            None if lengths is None else lengths.contiguous(),
            partial,
            log_totals,
            query.stride(),
            key.stride(),
            value.stride(),
            queries,
            capacity,
            rows,
            HEADS=heads,
            DIM=dim,
            VALUE_DIM=value_dim,
            QUERY_BLOCK=query_block,
            KEY_BLOCK=key_block,
            DIM_BLOCK=dim_block,
            VALUE_BLOCK=value_block,
            ARITHMETIC=products,
            num_warps=8 if products == "fp16" else 4,
            num_stages=stages,
            enable_fp_fusion=True,
        )
        if parts > 1:
            _merge[math.ceil(rows / MERGE_ROWS), slices](
                partial,
                log_totals,
                output,
                rows,
                parts,
                value_dim,
                MERGE_ROWS,
                value_block,
                enable_fp_fusion=True,
            )
    return output


@triton.jit(do_not_specialize=["queries", "capacity", "rows"])
def _attend(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    lengths: tl.tensor,
    output: tl.tensor,
    log_totals: tl.tensor,
    query_strides: tl.tuple,
    key_strides: tl.tuple,
    value_strides: tl.tuple,
    queries: tl.tensor,
    capacity: tl.tensor,
    rows: tl.tensor,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    QUERY_BLOCK: tl.constexpr,
    KEY_BLOCK: tl.constexpr,
    DIM_BLOCK: tl.constexpr,
    VALUE_BLOCK: tl.constexpr,
    ARITHMETIC: tl.constexpr,
) -> None:
    program, part = tl.program_id(0).to(tl.int64), tl.program_id(2)
    tiles = tl.cdiv(queries, QUERY_BLOCK)
    head, item = program // tiles % HEADS, program // tiles // HEADS
    lanes = program % tiles * QUERY_BLOCK + tl.arange(0, QUERY_BLOCK)
    channels = tl.arange(0, DIM_BLOCK)
    value_channels = tl.program_id(1) * VALUE_BLOCK + tl.arange(0, VALUE_BLOCK)
    query += item * query_strides[0] + head * query_strides[2]
    key += item * key_strides[0] + head * key_strides[2]
    value += item * value_strides[0] + head * value_strides[2]
    tile = load_rows(query + lanes * query_strides[1], lanes < queries, channels, query_strides[3], DIM)

    length = capacity
    if lengths is not None:
        length = tl.minimum(tl.load(lengths + item), capacity)
    share = tl.cdiv(length, tl.num_programs(2) * KEY_BLOCK) * KEY_BLOCK
    stop = tl.minimum((part + 1) * share, length)

    peak = tl.full([QUERY_BLOCK], NO_PEAK, tl.float32)
    total = tl.zeros([QUERY_BLOCK], tl.float32)
    mixed = tl.zeros([QUERY_BLOCK, VALUE_BLOCK], tl.float32)
    for start in range(part * share, stop, KEY_BLOCK):
        tokens = start + tl.arange(0, KEY_BLOCK)
        live = tokens < stop
        keys = load_rows(key + tokens.to(tl.int64) * key_strides[1], live, channels, key_strides[3], DIM)
        scores = multiply(tile, tl.trans(keys), None, ARITHMETIC) * (LOG2_E * DIM**-0.5)
        scores = tl.where(live[None, :], scores, float("-inf"))
        weights, peak, total, mixed = softmax_step(scores, peak, total, mixed)
        values_at = value + tokens.to(tl.int64) * value_strides[1]
        values = load_rows(values_at, live, value_channels, value_strides[3], VALUE_DIM)
        mixed = multiply(weights, values, mixed, ARITHMETIC)

    total = tl.maximum(total, 1.0)  # the largest weight is 1, so this changes only a part with no live key
    row = part.to(tl.int64) * rows + (item * queries + lanes) * HEADS + head
    wanted = (lanes < queries)[:, None] & (value_channels < VALUE_DIM)[None, :]
    tl.store(output + row[:, None] * VALUE_DIM + value_channels[None, :], mixed / total[:, None], wanted)
    if log_totals is not None and tl.program_id(1) == 0:
        tl.store(log_totals + row, peak + tl.log2(total), lanes < queries)


@triton.jit(do_not_specialize=["rows", "parts"])
def _merge(
    partial: tl.tensor,
    log_totals: tl.tensor,
    output: tl.tensor,
    rows: tl.tensor,
    parts: tl.tensor,
    VALUE_DIM: tl.constexpr,
    ROW_BLOCK: tl.constexpr,
    VALUE_BLOCK: tl.constexpr,
) -> None:
    """The parts' outputs, weighted by the softmax of their log totals."""
    row = tl.program_id(0).to(tl.int64) * ROW_BLOCK + tl.arange(0, ROW_BLOCK)
    channels = tl.program_id(1) * VALUE_BLOCK + tl.arange(0, VALUE_BLOCK)
    peak = tl.full([ROW_BLOCK], NO_PEAK, tl.float32)
    total = tl.zeros([ROW_BLOCK], tl.float32)
    mixed = tl.zeros([ROW_BLOCK, VALUE_BLOCK], tl.float32)
    for part in range(parts):
        source = tl.cast(part, tl.int64) * rows + row
        scores = tl.load(log_totals + source, row < rows, other=0.0)[:, None]
        weights, peak, total, mixed = softmax_step(scores, peak, total, mixed)
        mixed += weights * load_rows(partial + source * VALUE_DIM, row < rows, channels, 1, VALUE_DIM)
    wanted = (row < rows)[:, None] & (channels < VALUE_DIM)[None, :]
    tl.store(output + row[:, None] * VALUE_DIM + channels[None, :], mixed / total[:, None], wanted)
