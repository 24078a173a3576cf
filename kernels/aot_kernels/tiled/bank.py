"""Attention over a bank, a block of keys at a time: scratch memory does not grow with the bank."""

import math

import torch
from torch import Tensor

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
    attend = _attend_fused if query.is_cpu and dim == value.shape[-1] else _attend_by_products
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
        # What `scaled_dot_product_attention` calls; only this form returns the log of the denominator.
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
            *map(_as_flash_input, (query, keys, values))
        )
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
    heads, queries, dim = query.shape
    scale = math.log2(math.e) / math.sqrt(dim)
    output = query.new_empty(heads, queries, value.shape[-1])
    rows, size = _even_block(queries, QUERY_BLOCK), _even_block(key.shape[1], KEY_BLOCK)
    scratch = query.new_empty(heads * rows * size)
    for tile, mixed in zip(query.split(rows, 1), output.split(rows, 1), strict=True):
        peak = tile.new_full((*tile.shape[:2], 1), -math.inf)
        total = torch.zeros_like(peak)
        for block, (keys, values) in enumerate(zip(key.split(size, 1), value.split(size, 1), strict=True)):
            scores = scratch[: peak.numel() * keys.shape[1]].view(heads, -1, keys.shape[1])
            scores.baddbmm_(tile, keys.float().mT, beta=0, alpha=scale)
            previous, peak = peak, torch.maximum(peak, scores.amax(-1, keepdim=True))
            weights = scores.sub_(peak).clamp_min_(LOWEST_EXPONENT).exp2_()
            decay = previous.sub_(peak).clamp_min_(LOWEST_EXPONENT).exp2_()
            total = torch.addcmul(weights.sum(-1, keepdim=True), total, decay)
            if block == 0:
                torch.bmm(weights, values.float(), out=mixed)
            else:
                mixed.mul_(decay).baddbmm_(weights, values.float())
        mixed.div_(total)
    return output


def _even_block(count: int, largest: int) -> int:
    """The block size that covers `count` in the fewest blocks, with no runt at the end."""
    return math.ceil(count / math.ceil(count / largest))
