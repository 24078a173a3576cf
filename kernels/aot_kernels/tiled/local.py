"""Windowed ops as matrix products of tiles of queries against their halos.

A tile's halo is every position that one of its queries can see. The product of the two is dense, and each
query's window is a strided view of it. Tiles are taken a band of rows at a time, as one batch. A band is laid
out column by column, which makes each halo one run of memory that overlaps the next: no halo is gathered.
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
        for top, bottom in _bands(height):
            tiles = _tiles(first[item, :, :, None], top, bottom)
            halos = _tiles(second[item, :, :, None], top - max_offset, bottom + max_offset, max_offset)
            windows = _windows(tiles @ halos.mT, side).flatten(0, 1)[:width]
            output[item, :, :, top:bottom] = windows.permute(3, 2, 1, 0)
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
    relative_key = _by_columns(relative_key, side).mT
    relative_bias = _by_columns(relative_bias, side)[:, None]
    if relative_value is not None:
        relative_value = _by_columns(relative_value, side)
    inside = relative_key.new_zeros(height, width, heads, 1)

    output = query.new_empty(value.shape)
    for top, bottom in _bands(height):
        above, below = top - max_offset, bottom + max_offset
        first, last = max(above, 0), min(below, height)
        border = _tiles(inside, above, below, max_offset, outside=-math.inf).mT
        for item in range(batch):
            tiles = _tiles(query[item], top, bottom)
            keys = _tiles(key[item], above, below, max_offset)
            dense = torch.baddbmm(border, tiles, keys.mT, alpha=dim**-0.5)
            windows = _windows(dense, side)

            weights = torch.baddbmm(relative_bias, tiles.view(heads, -1, dim), relative_key)
            weights.view(windows.shape).add_(windows)
            torch.softmax(weights, -1, out=weights)
            functional.threshold_(weights, SMALLEST_WEIGHT, 0)

            dense.zero_()
            windows.copy_(weights.view(windows.shape))
            # Rows outside the map have no weight, and are left out of the largest product.
            dense = dense.unflatten(2, (-1, below - above))[..., first - above : last - above].flatten(2)
            mixed = (dense @ _tiles(value[item], first, last, max_offset)).view(heads, -1, value.shape[-1])
            if relative_value is not None:
                mixed.baddbmm_(weights, relative_value)
            output[item, top:bottom] = mixed.unflatten(1, (-1, bottom - top))[:, :width].permute(2, 1, 0, 3)
    return output


def _bands(height: int) -> list[tuple[int, int]]:
    return [(top, min(top + TILE_HEIGHT, height)) for top in range(0, height, TILE_HEIGHT)]


def _tiles(image: Tensor, top: int, bottom: int, margin: int = 0, outside: float = 0) -> Tensor:
    """Rows of [height, width, heads, dim] as fp32 [heads·tiles, positions, dim], column by column.

    Each tile takes `margin` more columns on both sides. The rows may reach past the map.
    """
    height, width, heads, dim = image.shape
    count, rows = math.ceil(width / TILE_WIDTH), bottom - top
    band = image.new_full((heads, count * TILE_WIDTH + 2 * margin, rows, dim), outside, dtype=torch.float32)
    first, last = max(top, 0), min(bottom, height)
    band[:, margin : margin + width, first - top : last - top] = image[first:last].permute(2, 1, 0, 3)
    tiles = band.flatten(1, 2).unfold(1, (TILE_WIDTH + 2 * margin) * rows, TILE_WIDTH * rows).mT
    return tiles.flatten(0, 1)


def _windows(dense: Tensor, side: int) -> Tensor:
    """Each query's window in [tiles, queries, halo positions], as a view [tiles, x, y, dx, dy]."""
    tiles, queries, positions = dense.shape
    rows = queries // TILE_WIDTH
    halo_rows = rows + side - 1
    return dense.as_strided(
        (tiles, TILE_WIDTH, rows, side, side),
        (queries * positions, rows * positions + halo_rows, positions + 1, halo_rows, 1),
    )


def _by_columns(table: Tensor, side: int) -> Tensor:
    """A relative table [heads, offsets, …] in fp32, its offsets in the order of `_windows`."""
    return table.float().unflatten(1, (side, side)).transpose(1, 2).flatten(1, 2)
