"""Windowed ops as matrix products of tiles of queries against their halos.

A tile's halo is every position that one of its queries can see. The product of the two is dense, and each
query's window is a strided view of it. Tiles are taken a band of rows at a time, as one batch. A band is laid
out column by column, which makes each halo one run of memory that overlaps the next: no halo is gathered.
"""

import itertools
import math

import torch
from torch import Tensor

TILE_HEIGHT = 8
TILE_WIDTH = 6
HEADS_AT_ONCE = 4  # keeps a band's scratch to a few megabytes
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
    batch, _, _, heads, _ = query.shape
    relative = (relative_key, relative_bias, relative_value)
    tables = [_by_columns(table, 2 * max_offset + 1) for table in relative if table is not None]
    output = query.new_empty(value.shape)
    for item, head in itertools.product(range(batch), range(0, heads, HEADS_AT_ONCE)):
        some = slice(head, head + HEADS_AT_ONCE)
        maps = (tensor[item, :, :, some] for tensor in (output, query, key, value))
        _attend(max_offset, *maps, *(table[some] for table in tables))
    return output


def _attend(
    max_offset: int,
    output: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    relative_key: Tensor,
    relative_bias: Tensor,
    relative_value: Tensor | None = None,
) -> None:
    """Fills `output`. The maps are [height, width, heads, dim], and the tables are from `_by_columns`."""
    height, width, heads, dim = query.shape
    inside = relative_key.new_zeros(height, width, heads, 1)
    for top, bottom in _bands(height):
        above, below = top - max_offset, bottom + max_offset
        tiles = _tiles(query, top, bottom)
        border = _tiles(inside, above, below, max_offset, outside=-math.inf)
        dense = torch.baddbmm(border.mT, tiles, _tiles(key, above, below, max_offset).mT, alpha=dim**-0.5)
        windows = _windows(dense, 2 * max_offset + 1)

        weights = torch.baddbmm(relative_bias[:, None], tiles.view(heads, -1, dim), relative_key.mT)
        weights.view(windows.shape).add_(windows)
        torch.softmax(weights, -1, out=weights)
        torch.threshold_(weights, SMALLEST_WEIGHT, 0)

        dense.zero_()
        windows.copy_(weights.view(windows.shape))
        # Rows outside the map have no weight, and are left out of the largest product.
        first, last = max(above, 0), min(below, height)
        dense = dense.unflatten(2, (-1, below - above))[..., first - above : last - above].flatten(2)
        mixed = (dense @ _tiles(value, first, last, max_offset)).view(heads, -1, value.shape[-1])
        if relative_value is not None:
            mixed.baddbmm_(weights, relative_value)
        output[top:bottom] = mixed.unflatten(1, (-1, bottom - top))[:, :width].permute(2, 1, 0, 3)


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
