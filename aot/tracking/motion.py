"""Which window an object gets on the next frame, from its motion so far. Plain arithmetic on the host."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from aot.types import Size, WindowFit

_LONGEST_ASPECT = 1.8
_MOST_MAGNIFIED = 3.5
"""The most network pixels for one source pixel. More would show blur, and leave out the surroundings."""
_HYSTERESIS = 0.1
"""The share of the frame by which a window may outgrow the largest that an object can start with."""
_SHRINK = 0.93
"""An object's box shrinks to no less than this share per frame, so that a half-hidden one stays covered."""
_SEARCH = 2.0
"""How much wider a window is while its object is hidden."""
_NEARBY_FRAMES, NEARBY_EVERY = 30, 8
"""A hidden object's last place is checked on each of the first 30 frames, and then on every 8th."""
_LOOSE = 6
"""A view with this many times the area that an object wants gives too coarse a shape to keep."""


class Window(NamedTuple):
    """A rectangle in source pixels, `right` and `bottom` excluded: a window, or an object's own box."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(int(self.top), int(self.bottom)), slice(int(self.left), int(self.right))

    def joined(self, other: "Window") -> "Window":
        return Window(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


@dataclass(frozen=True)
class WindowGeometry:
    """Places windows in a frame of size `source`, for a network whose input is `side` pixels square."""

    source: Size
    side: int
    fit: WindowFit

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.source.width, self.source.height)

    def around(self, x: float, y: float, width: float, height: float, *, kept: bool = False) -> Window:
        """In whole pixels and inside the frame, or the frame if too large. One that is `kept` may grow."""
        least = max(self.side / _MOST_MAGNIFIED, max(width, height) / _LONGEST_ASPECT)
        height, width = (
            min(math.ceil(max(n, least)), most) for n, most in zip((height, width), self.source, strict=True)
        )
        if width * height > (self.fit.largest + kept * _HYSTERESIS) * self.whole.area:
            return self.whole
        left = min(max(round(x - width / 2), 0), self.source.width - width)
        top = min(max(round(y - height / 2), 0), self.source.height - height)
        return Window(left, top, left + width, top + height)

    def on(self, box: Window, margin: float | None = None) -> Window:
        margin = margin or self.fit.margin
        return self.around(*box.centre, box.width * margin, box.height * margin)

    def cuts(self, window: Window, box: Window) -> bool:
        """Whether what was seen in a window reaches an edge beyond which the frame goes on."""
        near = window.width / 100, window.height / 100
        return any(
            edge != limit and abs(edge - reach) <= near[index % 2]
            for index, (edge, reach, limit) in enumerate(zip(window, box, self.whole, strict=True))
        )


@dataclass(frozen=True)
class MotionState:
    """An object's last known centre, size and velocity, in source pixels. Snapshots store its fields."""

    x: float
    y: float
    width: float
    height: float
    dx: float = 0.0
    dy: float = 0.0
    hidden: int = 0
    """Frames since it was seen."""
    zoomed: bool = False
    area: int = 0
    """Of its mask on the last step."""

    @classmethod
    def on(cls, geometry: WindowGeometry, box: Window) -> Self:
        return cls(*box.centre, box.width, box.height)._with_zoomed(geometry)

    def after(self, geometry: WindowGeometry, box: Window | None) -> "MotionState":
        """The state after a frame that showed the object in `box`, or did not show it."""
        if box is None:
            return replace(self, hidden=self.hidden + 1)
        x, y = box.centre
        width, height = max(box.width, _SHRINK * self.width), max(box.height, _SHRINK * self.height)
        dx, dy = x - self.x, y - self.y
        if self.hidden or math.hypot(dx, dy) > 4 * max(width, height):  # a jump says nothing of the next move
            return MotionState(x, y, width, height)._with_zoomed(geometry)
        return MotionState(
            x, y, width, height, (dx + self.dx) / 2, (dy + self.dy) / 2, 0, self.zoomed
        )._with_zoomed(geometry)

    def faster(self, times: float) -> Self:
        """For a step that spans so many frames. Between steps, the velocity is that of one frame."""
        return replace(self, dx=times * self.dx, dy=times * self.dy)

    def window(self, geometry: WindowGeometry) -> Window:
        """Where the next frame should show it."""
        ahead, wider = min(self.hidden + 1, 4), _SEARCH if self.hidden else 1
        margin = geometry.fit.margin
        width, height = margin * self.width + abs(self.dx), margin * self.height + abs(self.dy)
        x, y = self.x + ahead * self.dx, self.y + ahead * self.dy
        return geometry.around(x, y, wider * width, wider * height, kept=self.zoomed)

    def views(self, geometry: WindowGeometry) -> tuple[Window, ...]:
        """Where to look on the next frame. The first view that shows the object counts."""
        nearby = self.window(geometry)
        if not self.hidden or nearby == geometry.whole:
            return (nearby,)
        lately = self.hidden <= _NEARBY_FRAMES or self.hidden % NEARBY_EVERY == 0
        return (nearby, geometry.whole) if lately else (geometry.whole,)

    def retry_views(
        self, geometry: WindowGeometry, seen_in: Window, box: Window | None, searched: bool
    ) -> tuple[Window, ...]:
        """Where to try again on this frame, if `seen_in` missed the object, cut it off or was too coarse."""
        if box is None:
            return () if searched else self.after(geometry, None).views(geometry)
        if geometry.cuts(seen_in, box):
            return (geometry.on(box.joined(geometry.on(box))),)
        close = self.after(geometry, box)
        window = replace(close, dx=0.0, dy=0.0).window(geometry)
        return (window,) if seen_in.area > _LOOSE * window.area else ()

    def _with_zoomed(self, geometry: WindowGeometry) -> Self:
        return replace(self, zoomed=self.window(geometry) != geometry.whole)


def box_of(shape: np.ndarray) -> Window | None:
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(shape).view(np.uint8))
    return Window(left, top, left + width, top + height) if width else None


def motion_after_labels(old: MotionState | None, geometry: WindowGeometry, shape: np.ndarray) -> MotionState:
    """The state after a frame on which the user gave the object's bool `shape`, empty if it is absent."""
    box = box_of(shape)
    if old is None:
        assert box is not None
        motion = MotionState.on(geometry, box)
    else:
        motion = (replace(old, width=box.width, height=box.height) if box else old).after(geometry, box)
    return replace(motion, area=int(np.count_nonzero(shape)))
