"""Shapes kept as the part of the frame that they touch, so that hundreds are cheap to hold and compare."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from aot.media.masks.boxes import Box
from aot.types import Labels, Size

Window = tuple[slice, slice]


def box_iou(one: Box, other: Box) -> float:
    shared = math.prod(
        max(min(one[n] + one[n + 2], other[n] + other[n + 2]) - max(one[n], other[n]), 0) for n in (0, 1)
    )
    return shared and shared / (one[2] * one[3] + other[2] * other[3] - shared)


def around(box: Box, margin: float, size: Size) -> Window:
    """The rows and columns of a box that has grown on each side by this share of its size, and two pixels."""

    def span(start: float, length: float, limit: int) -> slice:
        more = margin * length + 2
        return slice(max(math.floor(start - more), 0), min(math.ceil(start + length + more), limit))

    return span(box[1], box[3], size.height), span(box[0], box[2], size.width)


@dataclass(frozen=True, eq=False)
class Patch:
    window: Window
    pixels: NDArray[np.bool_]

    @classmethod
    def of(cls, labels: Labels, object_id: int, window: Window) -> "Patch":
        return cls(window, labels[window] == object_id)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    @property
    def box(self) -> Box:
        rows, columns = np.flatnonzero(self.pixels.any(1)), np.flatnonzero(self.pixels.any(0))
        x, y = self.window[1].start + int(columns[0]), self.window[0].start + int(rows[0])
        return x, y, int(columns[-1] - columns[0]) + 1, int(rows[-1] - rows[0]) + 1

    def shared(self, other: "Patch") -> int:
        both = [
            (max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(self.window, other.window, strict=True)
        ]
        if any(stop <= start for start, stop in both):
            return 0
        return int(np.count_nonzero(self._part(both) & other._part(both)))

    def iou(self, other: "Patch") -> float:
        shared = self.shared(other)
        return shared and shared / (self.area + other.area - shared)

    def paint(self, labels: Labels, object_id: int) -> None:
        labels[self.window][self.pixels] = object_id

    def _part(self, spans: list[tuple[int, int]]) -> NDArray[np.bool_]:
        rows, columns = (
            slice(start - own.start, stop - own.start)
            for (start, stop), own in zip(spans, self.window, strict=True)
        )
        return self.pixels[rows, columns]
