"""A frame's tokens, changed by what memory holds of each object."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from aot.models.base import Memory
from aot.models.sam2.parts import MEMORY_WIDTH, WIDTH, Foldable, Perceptron, Projections, attend, chained, in_bands
from aot.models.sam2.positions import rotate_, rotations, sine_code, time_code
from aot_kernels import bank_attention

MAP_FRAMES = 6
"""Past frames whose maps are remembered."""
POINTER_FRAMES = 15
"""Past frames whose object pointers are remembered."""
OBJECTS_AT_ONCE = 8
"""Objects that attend together. Their keys are most of a step's scratch memory, which this bounds."""

_FEED_WIDTH = 2048
_POINTER_TOKENS = WIDTH // MEMORY_WIDTH


class _Recollection(NamedTuple):
    """Each object's memory as one row of tokens, the live ones first."""

    values: Tensor
    """`[objects, tokens, MEMORY_WIDTH]`."""
    coded: Tensor
    """The same with their place and age added: what keys are made from."""
    turns: Tensor
    """`[objects, tokens, WIDTH / 2, 2]`: the rotation of each key."""
    lengths: Tensor
    """`[objects]` int32."""


class _Layer(Foldable):
    def __init__(self) -> None:
        super().__init__()
        self.own_norm, self.own = nn.LayerNorm(WIDTH), Projections()
        self.recall_norm, self.recall = nn.LayerNorm(WIDTH), Projections(source=MEMORY_WIDTH)
        self.feed_norm, self.feed = nn.LayerNorm(WIDTH), Perceptron(WIDTH, _FEED_WIDTH, WIDTH)

    def fold(self) -> None:
        """With one head, the value and output layers commute with the attention between them.

        So they become one, and on memory it comes last: the weighted sum runs over 64 channels, not 256.
        """
        self.own.value = chained(self.own.value, self.own.out)
        self.recall.out = chained(self.recall.value, self.recall.out)
        del self.own.out, self.recall.value

    def look_around(self, x: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        """The half that needs no memory: `x` after self-attention, and its queries for memory."""
        normed = self.own_norm(x)
        query, key = rotate_(self.own.query(normed), turns), rotate_(self.own.key(normed), turns)
        x = x + attend(query, key, self.own.value(normed), heads=1)
        return x, rotate_(self.recall.query(self.recall_norm(x)), turns)

    def look_back(self, x: Tensor, query: Tensor, past: _Recollection) -> Tensor:
        """The other half. `x` and `query` may be one for all objects."""
        key = rotate_(self.recall.key(past.coded), past.turns)
        query = query.expand(key.shape[0], -1, -1)
        found = bank_attention(query[:, :, None], key[:, :, None], past.values[:, :, None], past.lengths)
        x = self.recall.out(found[:, :, 0]).add_(x)
        return in_bands(self.feed, self.feed_norm(x), _FEED_WIDTH).add_(x)


class MemoryAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer() for _ in range(4))
        self.norm = nn.LayerNorm(WIDTH)
        # A row for each age from 1, and a last one for references of any age.
        self.map_ages = nn.Parameter(torch.empty(MAP_FRAMES + 1, 1, 1, MEMORY_WIDTH))
        self.pointer_ages = nn.Linear(WIDTH, MEMORY_WIDTH)

    def forward(self, coarse: Tensor, memory: Memory) -> Tensor:
        """One frame's map at stride 16 to `[objects, tokens, WIDTH]`."""
        side = coarse.shape[1]
        turns = rotations(side, coarse.device)
        x = coarse.flatten(1, 2).add(sine_code(side, WIDTH, coarse.device), alpha=0.1).to(coarse.dtype)
        first, *others = self.layers
        shared = first.look_around(x, turns)  # objects differ only once they have read their memory
        results = []
        for start in range(0, memory.long_lengths.shape[0], OBJECTS_AT_ONCE):
            past = self._recollect(memory, slice(start, start + OBJECTS_AT_ONCE), side, coarse.dtype)
            x = first.look_back(*shared, past)
            for layer in others:
                x = layer.look_back(*layer.look_around(x, turns), past)
            results.append(x)
        return self.norm(torch.cat(results))

    def _recollect(self, memory: Memory, objects: slice, side: int, dtype: torch.dtype) -> _Recollection:
        def joined(long: Tensor, short: Tensor) -> Tensor:
            return torch.cat((long[objects], short[objects]), 1)

        def by_token(of_maps: Tensor, of_pointers: Tensor) -> Tensor:
            """Something of each entry, `[objects, entries, …]`, repeated for each of its tokens."""
            return torch.cat(
                (of_maps.repeat_interleave(side * side, 1), of_pointers.repeat_interleave(_POINTER_TOKENS, 1)), 1
            )

        maps, pointers = (joined(*parts).to(dtype) for parts in zip(memory.long, memory.short, strict=True))
        map_ages, pointer_ages = (joined(memory.long_ages, ages) for ages in memory.short_ages)
        device, count = maps.device, maps.shape[0]

        age_rows = joined(torch.full_like(memory.long_ages, MAP_FRAMES), (memory.short_ages[0] - 1).clamp(min=0))
        map_codes = self.map_ages[:, 0][age_rows] + sine_code(side, MEMORY_WIDTH, device).to(dtype)
        pointer_codes = self.pointer_ages(time_code(pointer_ages / POINTER_FRAMES).to(dtype))
        pointers = pointers.unflatten(2, (_POINTER_TOKENS, MEMORY_WIDTH))
        values = torch.cat((maps.flatten(1, 2), pointers.flatten(1, 2)), 1)
        coded = torch.cat(((maps + map_codes).flatten(1, 2), (pointers + pointer_codes[:, :, None]).flatten(1, 2)), 1)

        # Sorting gives every shape in advance, as a graph needs, wherever the empty places are.
        live = by_token(map_ages > 0, pointer_ages > 0)
        order = live.to(torch.uint8).argsort(dim=1, descending=True, stable=True)
        # A pointer has no place in the picture; the first token's rotation is by no angle.
        places = torch.where(order < maps.shape[1] * side * side, order % (side * side), 0)
        rows = order + torch.arange(count, device=device)[:, None] * order.shape[1]
        return _Recollection(
            _take(values.flatten(0, 1), rows),
            _take(coded.flatten(0, 1), rows),
            _take(rotations(side, device), places),
            live.sum(1, dtype=torch.int32),
        )


def _take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, which copies whole rows at a time this way."""
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)
