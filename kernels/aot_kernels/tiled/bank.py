"""Attention over a bank, a block of keys at a time: scratch memory does not grow with the bank."""

import math

import torch
from torch import Tensor

from aot_kernels import private

QUERY_BLOCK = 2048
KEY_BLOCK = 1024
FUSED_KEY_BLOCK = 4096  # the fused kernel tiles a block further, so this only bounds the fp32 copy
# Weights stop at 2⁻⁶⁰ of the largest, which an fp32 sum cannot see: subnormal ones slow exp2 and the product.
LOWEST_EXPONENT = -60.0


def bank_attention(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor | None) -> Tensor:
    batch, capacity, _, dim = key.shape
    live = [capacity] * batch if lengths is None else lengths.tolist()
    if not all(1 <= length <= capacity for length in live):
        raise ValueError(f"lengths must be from 1 to the capacity, {capacity}, not {live}")
    # Torch's CPU flash kernel keeps its scores in cache, but takes only keys and values of one width.
    fused = query.is_cpu and dim == value.shape[-1] and private.works("flash attention")
    attend = _attend_fused if fused else _attend_by_products
    queries, keys, values = (tensor.transpose(1, 2) for tensor in (query.float(), key, value))
    outputs = [
        attend(queries[item], keys[item, :, :length], values[item, :, :length]).transpose(0, 1)
        for item, length in enumerate(live)
    ]
    output = outputs[0][None] if batch == 1 else torch.stack(outputs)  # stack would copy even one
    return output.to(query.dtype).contiguous()


def _attend_fused(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """[heads, tokens, dim] throughout. Blocks are merged by their shares of the softmax's denominator."""
    size = _even_block(key.shape[1], FUSED_KEY_BLOCK)
    parts = (
        private.flash_attention(*map(_as_flash_input, (query, keys, values)))
        for keys, values in zip(key.split(size, 1), value.split(size, 1), strict=True)
    )
    output, log_total = next(parts)
    for part, log_sum in parts:
        output.lerp_(part, (log_sum - log_total).sigmoid_()[..., None])
        log_total = torch.logaddexp(log_total, log_sum)
    return output[0]


def _as_flash_input(block: Tensor) -> Tensor:
    """The kernel takes for granted that channels are adjacent, and that rows do not overlap."""
    return block.transpose(0, 1).float().contiguous().transpose(0, 1)[None]


def _attend_by_products(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """[heads, tokens, dim] throughout. An online softmax in base 2, as exp2 is twice as fast as exp."""
    scale = math.log2(math.e) / math.sqrt(query.shape[-1])
    rows, size = _even_block(query.shape[1], QUERY_BLOCK), _even_block(key.shape[1], KEY_BLOCK)
    outputs = []
    for tile in (query * scale).split(rows, 1):
        peak = tile.new_full((*tile.shape[:2], 1), -math.inf)
        total, mixed = torch.zeros_like(peak), None
        for keys, values in zip(key.split(size, 1), value.split(size, 1), strict=True):
            scores = _product(tile, keys.float().mT)
            previous, peak = peak, torch.maximum(peak, scores.amax(-1, keepdim=True))
            weights = scores.sub_(peak).clamp_min_(LOWEST_EXPONENT).exp2_()
            decay = previous.sub_(peak).clamp_min_(LOWEST_EXPONENT).exp2_()
            total = torch.addcmul(weights.sum(-1, keepdim=True), total, decay)
            part = _product(weights, values.float())
            mixed = part if mixed is None else part.addcmul_(mixed, decay)
        assert mixed is not None
        outputs.append(mixed.div_(total))
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs, 1)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for `[heads, rows, columns]`."""
    dense = right.is_contiguous() or right.mT.is_contiguous()
    if len(left) == 1 and dense and left.is_cpu and private.prefers_linear():
        return private.linear(left, right[0].T)
    return left @ right


def _even_block(count: int, largest: int) -> int:
    """The block size that covers `count` in the fewest blocks, with no runt at the end."""
    return math.ceil(count / math.ceil(count / largest))
