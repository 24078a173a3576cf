"""Windowed ops as matrix products of tiles of queries against their halos.

A tile's halo is every position that one of its queries can see. The product of the two is dense, and each
query's window is a strided view of it (`_windows`). Tiles are taken a band of rows at a time, as one batch.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

TILE_HEIGHT = 8
TILE_WIDTH = 6
# An fp32 sum cannot see smaller weights, and subnormal ones slow the products down.
SMALLEST_WEIGHT = 2.0**-60


def local_correlation(first: Tensor, second: Tensor, max_offset: int) -> Tensor:
    batch, height, width, _ = first.shape
    side = 2 * max_offset + 1
    output = first.new_empty(batch, side, side, height, width)
    for item in range(batch):
        firsts, seconds = _pad(first[item, :, :, None], 0), _pad(second[item, :, :, None], max_offset)
        for top in range(0, height, TILE_HEIGHT):
            bottom = min(top + TILE_HEIGHT, height)
            products = _tiles(firsts[top:bottom]) @ _halos(seconds[top : bottom + side - 1], side).mT
            windows = _windows(products, side, side).flatten(0, 1)[:width]
            output[item, :, :, top:bottom] = windows.permute(2, 3, 1, 0)
    return output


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
    side = 2 * max_offset + 1
    halo_width = TILE_WIDTH + side - 1
    relative_key = _widen_rows(relative_key, side, 0).mT
    relative_bias = _widen_rows(relative_bias[..., None], side, -math.inf).mT
    if relative_value is not None:
        relative_value = _widen_rows(relative_value, side, 0)
    borders = _pad(relative_key.new_zeros(height, width, heads, 1), max_offset, -math.inf)

    output = query.new_empty(value.shape)
    for item in range(batch):
        queries, keys, values = _pad(query[item], 0), _pad(key[item], max_offset), _pad(value[item], max_offset)
        for top in range(0, height, TILE_HEIGHT):
            bottom = min(top + TILE_HEIGHT, height)
            halo = slice(top, bottom + side - 1)
            tiles = _tiles(queries[top:bottom])
            dense = torch.baddbmm(
                _halos(borders[halo], side).mT, tiles, _halos(keys[halo], side).mT, alpha=dim**-0.5
            )
            windows = _windows(dense, side, side)
            scores = torch.baddbmm(relative_bias, tiles.view(heads, -1, dim), relative_key)
            scores.view(windows.shape).add_(windows)
            weights = functional.threshold_(torch.softmax(scores, -1, out=scores), SMALLEST_WEIGHT, 0)
            dense.zero_()
            windows.copy_(weights.view(windows.shape))
            first, last = max(top, max_offset), min(halo.stop, height + max_offset)
            mixed = dense[..., (first - top) * halo_width : (last - top) * halo_width] @ _halos(values[first:last], side)
            mixed = mixed.view(heads, -1, mixed.shape[-1])
            if relative_value is not None:
                mixed.baddbmm_(weights, relative_value)
            output[item, top:bottom] = mixed.unflatten(1, (-1, bottom - top))[:, :width].permute(2, 1, 0, 3)
    return output


def _widen_rows(t, side, fill):
    return t.float()


def _pad(image: Tensor, margin: int, fill: float = 0) -> Tensor:
    """[height, width, heads, dim] with a margin all round, and widened to whole tiles."""
    spare = -image.shape[1] % TILE_WIDTH
    return functional.pad(image, (0, 0, 0, 0, margin, margin + spare, margin, margin), value=fill)


def _tiles(band: Tensor) -> Tensor:
    """[rows, columns, heads, dim] to fp32 [heads·tiles, queries, dim], a tile's queries column by column."""
    rows, _, _, dim = band.shape
    return _gather(band.permute(2, 1, 0, 3)).view(-1, TILE_WIDTH * rows, dim)


def _halos(band: Tensor, side: int) -> Tensor:
    """Padded [rows, columns, heads, dim] to fp32 [heads·tiles, positions, dim], a halo's row by row."""
    halos = band.unfold(1, TILE_WIDTH + side - 1, TILE_WIDTH).permute(2, 1, 0, 4, 3)
    return _gather(halos).flatten(2, 3).flatten(0, 1)


def _gather(view: Tensor) -> Tensor:
    return view.new_empty(view.shape, dtype=torch.float32).copy_(view)


def _windows(dense: Tensor, side: int, columns: int) -> Tensor:
    """Each query's window in [tiles, queries, halo positions], as a view [tiles, x, y, dy, dx]."""
    tiles, queries, positions = dense.shape
    rows, halo_width = queries // TILE_WIDTH, TILE_WIDTH + side - 1
    return dense.as_strided(
        (tiles, TILE_WIDTH, rows, side, columns),
        (queries * positions, rows * positions + 1, positions + halo_width, halo_width, 1),
    )
