"""A first mask from clicks or a box."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from aot import checks
from aot.errors import InputError, LimitError, ModelError
from aot.models.base import Model, PointKind, Tensors
from aot.models.catalog import CLICK_MODEL
from aot.models.devices import computing_on, upload
from aot.options import TRACKER_OPTIONS
from aot.tracking.motion import Window, WindowGeometry, box_of
from aot.types import USUAL_FIT, Image

Point = tuple[float, float]
Box = tuple[float, float, float, float]

MAX_POINTS = 256

_SMALL_TOKENS = 3
"""An object that spans fewer of the whole frame's tokens gets a window."""
_MARGIN = 2.5
_COARSE_TOKEN = 40
"""From this many source pixels to a token, a click may be on an object that the whole frame does not show."""
_GOOD_QUALITY = 0.85


class Selector:
    """Picks objects out of one frame, RGB uint8 `[height, width, 3]`.

    The frame is embedded once, here, so `select` is quick. With `zoom`, an object that is too small to
    make out in the whole frame has a window embedded around it. `max_size` is as for a `Tracker`.
    """

    def __init__(
        self, model: Model, frame: Image | Tensor, max_size: int | None = None, zoom: bool = True
    ) -> None:
        if (stride := model.traits.click_stride) is None:
            raise ModelError(
                f"{model.name} takes no clicks or boxes. Select with {CLICK_MODEL}, and track with either."
            )
        self._model, self._source = model.in_fp32(), checks.frame_size(frame)
        max_size = (
            model.traits.max_size
            if max_size is None
            else TRACKER_OPTIONS["max_size"].check("max_size", max_size)
        )
        self._size = model.working_size(self._source, max_size)
        self._geometry = WindowGeometry(self._source, self._size.width, USUAL_FIT)
        self._token = stride * max(self._source) / self._size.width  # its longer side, in source pixels
        self._zoom = TRACKER_OPTIONS["zoom"].check("zoom", zoom)
        with computing_on(model.device):
            self._frame = upload(frame, model.device).clone()
            self._whole = self._embed(self._geometry.whole)
        self._latest = self._geometry.whole, self._whole

    @property
    def held_bytes(self) -> int:
        """The most device memory that it keeps: the frame, its embedding and that of one window."""
        return self._frame.nbytes + 2 * sum(tensor.nbytes for tensor in self._whole)

    def select(
        self, points: Sequence[Point] = (), negative_points: Sequence[Point] = (), box: Box | None = None
    ) -> NDArray[np.bool_]:
        """The `[height, width]` mask of the object at `points`, in `box`, and not at `negative_points`.

        Points are `(x, y)` and the box is `(x, y, width, height)`, in the frame's pixels. Each call stands
        alone: to refine a mask, give all the clicks so far.
        """
        inside, outside = self._points("points", points), self._points("negative_points", negative_points)
        corners = np.empty((0, 2)) if box is None else self._corners(box)
        if len(inside) + len(corners) == 0:
            raise InputError("Nothing is selected: give a point on the object, or a box around it.")
        if (count := len(inside) + len(outside)) > MAX_POINTS:
            raise LimitError(f"{count} points are too many: the limit is {MAX_POINTS}.")
        kinds = [PointKind.INSIDE] * len(inside) + [PointKind.OUTSIDE] * len(outside)
        if box is not None:
            kinds += [PointKind.TOP_LEFT, PointKind.BOTTOM_RIGHT]
        prompt = np.concatenate((inside, outside, corners)), np.array(kinds)
        known = np.concatenate((inside, corners))
        extent = Window(*known.min(0).tolist(), *known.max(0).tolist())
        with computing_on(self._model.device):
            if not (self._zoom and self._is_small(extent, _SMALL_TOKENS)):
                return self._select_in(self._geometry.whole, *prompt)[0]
            if box is not None:
                return self._select_in(self._geometry.on(extent, _MARGIN), *prompt)[0]
            return self._select_by_clicks(extent, *prompt)

    def _select_by_clicks(self, extent: Window, places: np.ndarray, kinds: np.ndarray) -> NDArray[np.bool_]:
        """Clicks do not say how large their object is, and the whole frame may not show it at all."""
        geometry = self._geometry
        mask, _ = self._select_in(geometry.whole, places, kinds)
        found = box_of(mask)
        if found and self._is_small(found, _SMALL_TOKENS):
            return self._select_in(geometry.on(found.joined(extent), _MARGIN), places, kinds)[0]
        if self._token >= _COARSE_TOKEN:
            window = geometry.around(*extent.centre, *[_SMALL_TOKENS * self._token] * 2)
            close, quality = self._select_in(window, places, kinds)
            found = box_of(close)
            if (
                found
                and quality >= _GOOD_QUALITY
                and self._is_small(found, 1)
                and not geometry.cuts(window, found)
            ):
                return close
        return mask

    def _is_small(self, box: Window, tokens: int) -> bool:
        return max(box.width, box.height) < tokens * self._token

    def _select_in(
        self, view: Window, places: np.ndarray, kinds: np.ndarray
    ) -> tuple[NDArray[np.bool_], float]:
        if view not in (self._geometry.whole, self._latest[0]):
            self._latest = view, self._embed(view)
        shares = (places - view[:2]) / (view.width, view.height)
        within, device = ((shares >= 0) & (shares <= 1)).all(1), self._model.device
        logits, quality = self._model.select(
            self._whole if view == self._geometry.whole else self._latest[1],
            # The network was trained on the centres of its own pixels.
            upload((shares[within] + 0.5 / self._size.width).astype(np.float32), device),
            upload(kinds[within], device),
        )
        mask = np.zeros(self._source, bool)
        part = mask[view.slices]
        part[:] = (interpolate(logits[None, None], part.shape, mode="bilinear")[0, 0] > 0).cpu().numpy()
        return mask, float(quality)

    def _embed(self, view: Window) -> Tensors:
        return self._model.encode(self._model.resize_frame(self._frame[view.slices], self._size))

    def _points(self, name: str, points: Sequence[Point]) -> np.ndarray:
        array = _numbers(points, f"{name} must be a list of (x, y) pairs of numbers.", (0,), (-1, 2))
        array = array.reshape(-1, 2)
        within = ((array >= 0) & (array < self._source[::-1])).all(1)
        if not within.all():
            x, y = array[within.argmin()]
            raise InputError(f"The point ({x:g}, {y:g}) is outside the {self._source} frame.")
        return array

    def _corners(self, box: Box) -> np.ndarray:
        x, y, width, height = _numbers(
            box, "box must be four numbers: x, y, width and height.", (4,)
        ).tolist()
        named = f"The box at ({x:g}, {y:g}), {width:g} wide and {height:g} high,"
        if not (width > 0 and height > 0):
            raise InputError(f"{named} is empty.")
        if not (x >= 0 and y >= 0 and x + width <= self._source.width and y + height <= self._source.height):
            raise InputError(f"{named} reaches outside the {self._source} frame.")
        return np.array([(x, y), (x + width, y + height)])


def _numbers(given: Any, complaint: str, *shapes: tuple[int, ...]) -> np.ndarray:
    """`given` as an array of one of these shapes, in which -1 is any length."""
    try:
        array = np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(complaint) from error
    if array.shape not in shapes and (-1, *array.shape[1:]) not in shapes:
        raise InputError(complaint)
    return array
