"""Frames that repeat the picture before, as in a screen recording, a paused video or an animation."""

from dataclasses import replace

import cv2
import numpy as np

from aot.types import Image, StepResult

_CELL = 4
"""Pixels a side that are averaged before two pictures are compared."""
_NOISE = 4
"""Levels of 255 by which a codec may change a flat cell of a repeated picture."""
_EDGE_PARTS = 8
"""At an edge, it may change by one of so many parts of the contrast, as for a move of half a pixel."""


def is_repeat(image: Image, earlier: Image) -> bool:
    """Whether no spot has changed by more than a codec's noise."""
    size = [max(side // _CELL, 1) for side in image.shape[1::-1]]
    now, before = (cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in (image, earlier))
    contrast = cv2.morphologyEx(before, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return bool(np.all(cv2.absdiff(now, before) <= np.maximum(contrast // _EDGE_PARTS, _NOISE)))


def repeated(step: StepResult) -> StepResult:
    """The same masks, for a frame that the network has not seen."""
    return StepResult(step.labels.copy(), tuple(replace(one, carried=True) for one in step.objects))
