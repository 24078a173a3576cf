"""The flat regions of a grey or RGB mask, with soft edges and noise shared out among them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from aot.media.legend import Colour
from aot.records import MAX_OBJECTS, Image

Flags = NDArray[np.bool_]

# Distances between colours are the largest difference in any channel.
_RIPPLE = 8
"""What noise and the tail of a soft edge add to a flat colour."""
_SAME = 40
"""In a noisy picture, flat patches this close are one colour."""
_SPECK = 4
"""Pixels. A patch this small, and not in its region's colour, is noise."""
_REACH = 48
"""Pixels. No edge is wider."""


@dataclass(frozen=True)
class Regions:
    index: NDArray[np.uint16]
    """`[height, width]`: each pixel's place in `colours`."""
    colours: list[Colour]
    strays: int = 0
    """Pixels that joined a region although they were no edge: perhaps a thin object's."""


def find_regions(
    pixels: Image, *, within: Flags | None = None, lossy: bool = False, keep_thin: bool = False
) -> Regions | None:
    """None if the picture is not made of flat colours. `within` marks the pixels of a layer that count.

    A colour is a region's if it has a flat interior somewhere. With `keep_thin`, or if no object has one, so is
    a colour that is no blend of others.
    """
    packed = _pack(pixels)
    if within is not None:
        packed = np.where(within, packed, packed[within][0])
    values = np.unique(packed)
    flat = _spread(pixels) == 0
    if within is not None:
        flat &= _erode(within, 3)
    plateaus, areas = np.unique(packed[flat], return_counts=True)
    if not lossy and (len(values) <= 2 or len(plateaus) == len(values)):
        return _exact(packed, values)

    loose = ~np.isin(packed, plateaus)
    noisy = within is None and (lossy or _is_noisy(packed[loose], plateaus))
    if within is not None and not _is_painted(loose, within, len(values)):
        return None
    cores = _noisy_cores(pixels, plateaus, areas, lossy) if noisy else _unpack(plateaus)
    if len(cores) > MAX_OBJECTS + 1 or (not len(cores) and within is None):
        return None
    if within is not None or len(cores) < 2 or (keep_thin and not noisy):
        cores = _with_thin(cores, packed if within is None else packed[within])

    nearest, off = _nearest(_unpack(values), cores)
    place = np.searchsorted(values, packed)
    nearest, off = nearest[place], off[place]
    if within is None and _is_photograph(pixels, nearest, off):
        return None
    return _share_out(pixels, cores, nearest, off, within, 2 * _RIPPLE if noisy else 0)


def is_shattered(labels: NDArray[np.integer]) -> bool:
    """Whether the values are mostly thin rings and specks, as the levels of a soft edge are."""
    rows, columns = np.nonzero(labels)
    _, which, areas = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
    if len(areas) <= 8:
        return False
    # A solid shape's area is 2π or more times its variance about its centre; a ring's is far less.
    variance = sum(
        np.bincount(which, a**2.0) / areas - (np.bincount(which, a) / areas) ** 2 for a in (rows, columns)
    )
    return bool(np.mean(areas < 2 * variance) > 0.5)


def _pack(pixels: Image) -> NDArray[np.uint32]:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & np.uint32(0xFFFFFF)


def _unpack(values: NDArray[np.uint32]) -> NDArray[np.int32]:
    return ((values[:, None] >> np.array([0, 8, 16])) & 255).astype(np.int32)


def _colours(cores: NDArray[np.int32]) -> list[Colour]:
    return [(red, green, blue) for red, green, blue in cores.tolist()]


def _exact(packed: NDArray[np.uint32], values: NDArray[np.uint32]) -> Regions | None:
    if len(values) > MAX_OBJECTS + 1:
        return None
    return Regions(np.searchsorted(values, packed).astype(np.uint16), _colours(_unpack(values)))


def _erode(flags: Flags, side: int) -> Flags:
    return cv2.erode(flags.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def _largest_channel(pixels: NDArray[np.generic]) -> NDArray[np.uint8]:
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def _spread(pixels: Image) -> NDArray[np.uint8]:
    """How much the colour varies over each pixel's 3×3 neighbourhood."""
    return _largest_channel(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))


def _nearest(
    colours: NDArray[np.int32], cores: NDArray[np.int32]
) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """Each colour's nearest core, and how far off it is."""
    nearest = np.zeros(len(colours), np.uint16)
    least = np.full(len(colours), np.inf)
    for index, core in enumerate(cores):
        squared = np.einsum("nc,nc->n", colours - core, colours - core)
        nearest[squared < least] = index
        np.minimum(least, squared, out=least)
    return nearest, _largest_channel(np.abs(colours - cores[nearest])).astype(np.uint8)


def _is_noisy(loose: NDArray[np.uint32], plateaus: NDArray[np.uint32]) -> bool:
    """Noise and blur crowd around the flat colours, where anti-aliasing spreads evenly between them."""
    if not 0 < len(plateaus) <= MAX_OBJECTS:
        return True
    _, off = _nearest(_unpack(loose[:: len(loose) // 10_000 + 1]), _unpack(plateaus))
    return bool(np.mean(off <= _RIPPLE // 2) > 0.15)


def _is_painted(loose: Flags, within: Flags, colour_count: int) -> bool:
    """As against cut out of a photograph."""
    inner = _erode(within, 5)
    return bool(loose[inner].mean() < 0.15) if inner.any() else colour_count <= 8


def _noisy_cores(
    pixels: Image, plateaus: NDArray[np.uint32], areas: NDArray[np.intp], lossy: bool
) -> NDArray[np.int32]:
    """The peaks among the colours of nearly flat patches."""
    smooth = np.asarray(cv2.medianBlur(pixels, 3), np.uint8)
    values, counts = np.unique(_pack(smooth)[_spread(smooth) <= _RIPPLE], return_counts=True)
    colours, free = _unpack(values), counts.copy()
    exact = dict(zip(plateaus.tolist(), areas.tolist(), strict=True))
    flat_area = (
        np.zeros_like(counts) if lossy else np.array([exact.get(value, 0) for value in values.tolist()])
    )
    cores = []
    while free.any():
        top = free.argmax()
        distance = _largest_channel(np.abs(colours - colours[top]))
        # Without JPEG to blame, a second large plateau is an object of a similar shade.
        rivals = (distance > _RIPPLE // 2) & (flat_area > max(flat_area[top] / 5, 64))
        around = counts[
            (distance > _RIPPLE) & (distance <= 3 * _RIPPLE) & ~rivals & (flat_area <= flat_area[top])
        ]
        if counts[distance <= _RIPPLE].sum() >= max(around.sum(), 2):  # and not a step of a slope
            cores.append(colours[top])
        free[(distance <= _SAME) & ~rivals] = 0
    return np.array(cores, np.int32).reshape(-1, 3)


def _with_thin(cores: NDArray[np.int32], packed: NDArray[np.uint32]) -> NDArray[np.int32]:
    """Adds the colours that lie far from every blend of two cores, farthest first."""
    values, counts = np.unique(packed, return_counts=True)
    colours = _unpack(values)
    found = list(cores) or [colours[counts.argmax()]]
    common = np.argsort(-counts, kind="stable")[:4096]
    colours = colours[common]
    off = np.full(len(colours), np.inf)
    for done, core in enumerate(found):  # the list grows meanwhile
        spans = np.array(found[: done + 1]) - core
        along = (colours - core) @ spans.T / np.maximum((spans**2).sum(1), 1)
        blends = core + along.clip(0, 1)[..., None] * spans
        off = np.minimum(off, np.abs(colours[:, None] - blends).max(2).min(1))
        if done == len(found) - 1 and off.max() > _SAME and len(found) < len(cores) + 16:
            found.append(colours[off.argmax()])
    return np.array(found, np.int32)


def _is_photograph(pixels: Image, nearest: NDArray[np.uint16], off: NDArray[np.uint8]) -> bool:
    """A mask's objects keep to their colours, or fade smoothly into a plain ground. A photograph's do neither."""
    ground = (nearest == np.bincount(nearest.ravel()).argmax()) & (off <= _RIPPLE)
    inner = _erode(~ground, 7)
    if inner.sum() < 64 or np.median(off[inner]) <= _RIPPLE * 0.75:
        return bool(np.mean(off <= _RIPPLE) < 0.5)
    detail = _largest_channel(cv2.absdiff(pixels, cv2.blur(pixels, (3, 3))))
    return bool(np.mean(ground & (off <= 1)) < 0.25 or np.mean(detail[~ground] > _RIPPLE) > 0.005)


def _share_out(
    pixels: Image,
    cores: NDArray[np.int32],
    nearest: NDArray[np.uint16],
    off: NDArray[np.uint8],
    within: Flags | None,
    noise: int,
) -> Regions:
    """Gives a pixel outside every interior to the most alike of the regions beside it.

    The most alike of all regions will not do: the edge between black and white passes through a grey object's
    colour. It serves only for a pixel that is no blend of its neighbours, as in a thin limb.
    """
    matches = off <= noise if within is None else (off <= noise) & within
    one_region = cv2.morphologyEx(nearest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    interior = _erode(matches, 3) & one_region
    rows, columns = np.nonzero(~interior if within is None else ~interior & within)
    colours = pixels[rows, columns].astype(np.int32)
    gap = _distance_to(interior)[rows, columns]

    closest, alike = nearest[rows, columns], nearest[rows, columns]
    least = np.full(len(rows), np.inf)
    low, high = np.full_like(colours, 255), np.zeros_like(colours)
    for index, core in enumerate(cores):
        at, distance = _around(interior & (nearest == index), rows, columns)
        closest[at[distance <= gap[at]]] = index
        at = at[distance <= 2 * gap[at] + 3]
        low[at], high[at] = np.minimum(low[at], core), np.maximum(high[at], core)
        squared = ((colours[at] - core) ** 2).sum(1)
        alike[at[squared < least[at]]] = index
        least[at] = np.minimum(least[at], squared)
    slack = _RIPPLE + 3 * noise
    is_blend = ((colours >= low - slack) & (colours <= high + slack)).all(1)
    is_limb = ~is_blend & (
        matches[rows, columns] | _is_fading(colours, cores[closest], cores[nearest[rows, columns]], slack)
    )

    index_map = nearest.copy()
    index_map[rows, columns] = np.where(is_blend, alike, np.where(is_limb, nearest[rows, columns], closest))
    doubtful = is_limb & ~matches[rows, columns]
    for index in np.unique(index_map[rows, columns][doubtful]):
        _, patches, stats, _ = cv2.connectedComponentsWithStats((index_map == index).view(np.uint8))
        patch = patches[rows, columns]
        speck = doubtful & (patch > 0) & (stats[patch, cv2.CC_STAT_AREA] <= _SPECK)
        index_map[rows[speck], columns[speck]] = closest[speck]
    return Regions(index_map, _colours(cores), int(np.sum(~is_blend & ~is_limb)))


def _is_fading(
    colours: NDArray[np.int32], ground: NDArray[np.int32], core: NDArray[np.int32], slack: int
) -> Flags:
    return (
        (colours >= np.minimum(ground, core) - slack) & (colours <= np.maximum(ground, core) + slack)
    ).all(1)


def _distance_to(flags: Flags) -> NDArray[np.float32]:
    return np.asarray(cv2.distanceTransform((~flags).view(np.uint8), cv2.DIST_C, 3), np.float32)


def _around(
    region: Flags, rows: NDArray[np.intp], columns: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Which of the given pixels lie around the region, and how far from it."""
    x, y, width, height = cv2.boundingRect(region.view(np.uint8))
    if not width:
        return np.zeros(0, np.intp), np.zeros(0, np.float32)
    top, left, bottom, right = max(y - _REACH, 0), max(x - _REACH, 0), y + height + _REACH, x + width + _REACH
    at = np.flatnonzero((rows >= top) & (rows < bottom) & (columns >= left) & (columns < right))
    return at, _distance_to(region[top:bottom, left:right])[rows[at] - top, columns[at] - left]
