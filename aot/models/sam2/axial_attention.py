"""`CrossAttention` for a CPU, with no keys and half the products a score.

Half of a key's channels are rotated by its column alone, and half by its row. So a score is
`(aim[column] + aim[row]) · coded`, where an aim is half of the query taken back through that rotation and
the key layer. Aims are as narrow as memory is, and one serves a whole column or row of every map.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from aot.models.sam2.cross_attention import CrossAttention, Tokens
from aot.models.sam2.parts import MEMORY_WIDTH, WIDTH
from aot.models.sam2.positions import rotate_

# Small enough for a strip's scores to stay in the cache, and large enough for its products to run well.
_QUERY_BLOCK = 344
_TOKENS_A_STRIP_ROW = 56

# Trained scores lie within about ±32 in base 2, so the softmax skips its three passes for the maximum.
# A sum of weights outside these bounds may have left the range of fp32, which bf16 shares.
_SAFE_TOTALS = (2.0**-80, 2.0**100)


class _Strip(NamedTuple):
    """Some whole columns of all of an object's maps. Tokens have a last channel of ones."""

    columns: slice
    by_row: Tensor
    """Coded, `[side, maps × columns, channels]`."""
    by_column: Tensor
    """The same as `[columns, side × maps, channels]`."""
    values: Tensor
    """`[2, channels, tokens / 2]`: as two products, they keep two threads busy."""


class _Object:
    """One object's live tokens. Their channel of ones brings in the key's bias, and sums the weights."""

    def __init__(self, maps: Tokens, pointers: Tokens, index: int, side: int) -> None:
        def live(tokens: Tokens) -> list[Tensor]:
            rows = slice(int(tokens.lengths[index]))
            return [nn.functional.pad(x[index, rows], (0, 1), value=1) for x in tokens[:2]]

        self.pointer_values, self.coded_pointers = live(pointers)
        values, coded = (x.unflatten(0, (-1, side, side)).transpose(0, 1) for x in live(maps))
        width = math.ceil(_TOKENS_A_STRIP_ROW / coded.shape[1])
        self.strips = [
            _Strip(
                columns,
                by_row=coded[:, :, columns].flatten(1, 2).contiguous(),
                by_column=coded[:, :, columns].permute(2, 0, 1, 3).flatten(1, 2).contiguous(),
                values=values[:, :, columns].reshape(2, -1, MEMORY_WIDTH + 1).mT,
            )
            for columns in (slice(start, start + width) for start in range(0, side, width))
        ]

    def weighted_sum(self, column_aims: Tensor, row_aims: Tensor, pointer_aim: Tensor) -> Tensor:
        """Aims are `[side, channels, queries]`, the last without `side`. Returns `[channels, queries]`."""
        halves = pointer_aim.new_zeros(2, *pointer_aim.shape)
        for strip in self.strips:
            scores = strip.by_row @ row_aims
            by_column = scores.view(-1, len(strip.by_column), scores.shape[2]).transpose(0, 1)
            by_column.baddbmm_(strip.by_column, column_aims[strip.columns])
            halves.baddbmm_(strip.values, scores.exp2_().view(2, -1, scores.shape[2]))
        return halves.sum(0).addmm_(self.pointer_values.T, (self.coded_pointers @ pointer_aim).exp2_())


class AxialCrossAttention:
    """Attention to memory on a CPU. It reads the tokens' lengths on the host, so it cannot be traced."""

    def __init__(self, maps: Tokens, pointers: Tokens, rope: Tensor) -> None:
        self.given = maps, pointers, rope
        self.side = math.isqrt(len(rope))
        self.diagonal = rope[:: self.side + 1, None]  # token (i, i) is rotated as column i and row i are
        self.objects = [_Object(maps, pointers, index, self.side) for index in range(len(maps.lengths))]

    def __call__(self, query: Tensor, project: nn.Linear) -> Tensor:
        back = torch.cat((project.weight.T, project.bias[None])).float() * (math.log2(math.e) / WIDTH**0.5)
        rotated = rotate_(back.repeat(self.side, 1, 1), self.diagonal)
        back, (column_back, row_back) = back.to(query.dtype), rotated.to(query.dtype).chunk(2, -1)
        sums = back.new_empty(len(self.objects), query.shape[1], MEMORY_WIDTH + 1)
        for block, results in zip(query.split(_QUERY_BLOCK, 1), sums.split(_QUERY_BLOCK, 1), strict=True):
            for index, remembered in enumerate(self.objects):
                if index < len(block):  # objects that share their queries share their aims
                    across, down = block[index].T.chunk(2)
                    aims = _aims(column_back, across), _aims(row_back, down), back @ block[index].T
                results[index] = remembered.weighted_sum(*aims).T
        values, totals = sums.split(MEMORY_WIDTH, 2)
        if not totals.equal(totals.clamp(*_SAFE_TOTALS)):
            return CrossAttention(*self.given)(query, project)
        return values / totals


def _aims(back: Tensor, queries: Tensor) -> Tensor:
    return (back.flatten(0, 1) @ queries).unflatten(0, back.shape[:2])
