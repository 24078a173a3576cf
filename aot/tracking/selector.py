"""A first mask from clicks or a box."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from aot import checks
from aot.errors import InputError, LimitError, ModelError
from aot.models.base import Model
from aot.models.catalog import CLICK_MODEL
from aot.models.devices import computing_on, upload
from aot.models.sam2 import Sam2
from aot.models.sam2.prompts import PointKind
from aot.options import TRACKER_OPTIONS
from aot.types import Image

Point = tuple[float, float]
Box = tuple[float, float, float, float]

MAX_POINTS = 256


class Selector:
    """Picks objects out of one frame, RGB uint8 `[height, width, 3]`.

    The frame is embedded once, here, so `select` is quick. `max_size` is as for a `Tracker`.
    """

    def __init__(self, model: Model, frame: Image, max_size: int | None = None) -> None:
        if not isinstance(model, Sam2):
            raise ModelError(
                f"{model.name} takes no clicks or boxes. Select with {CLICK_MODEL}, and track with either."
            )
        self._model, self._source = model, checks.frame_size(frame)
        max_size = (
            model.traits.max_size
            if max_size is None
            else TRACKER_OPTIONS["max_size"].check("max_size", max_size)
        )
        self._size = model.working_size(self._source, max_size)
        with computing_on(model.device):
            self._features = model.encode(model.resize_frame(upload(frame, model.device), self._size))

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
        # The network was trained on the centres of its own pixels.
        places = np.concatenate((inside, outside, corners)) / self._source[::-1] + 0.5 / self._size.width

        device = self._model.device
        with computing_on(device):
            logits = self._model.select(
                self._features,
                torch.tensor(places, dtype=torch.float32, device=device),
                torch.tensor(kinds, device=device),
            )
            logits = torch.nn.functional.interpolate(logits[None, None], self._source, mode="bilinear")
            return (logits[0, 0] > 0).cpu().numpy()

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
