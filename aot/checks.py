"""Checks of the arrays that a caller hands in."""

import sys
from typing import Any

import numpy as np

from aot.errors import InputError
from aot.types import MAX_OBJECT_ID, Labels, Size


def frame_size(frame: Any) -> Size:
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    if not isinstance(frame, np.ndarray | (torch.Tensor if torch else np.ndarray)):
        raise InputError(f"A frame must be a NumPy array or a tensor, not {type(frame).__name__}.")
    dtype = str(frame.dtype).removeprefix("torch.")
    if dtype != "uint8" or frame.ndim != 3 or frame.shape[2] != 3 or 0 in frame.shape:
        raise InputError(f"A frame must be RGB uint8 [height, width, 3], not {dtype} {list(frame.shape)}.")
    return Size(*frame.shape[:2])


def as_labels(given: Any) -> Labels:
    labels = np.asarray(given)
    if labels.dtype.kind not in "biu" or labels.ndim != 2 or not labels.size:
        raise InputError(
            f"Labels are [height, width] of integers, not {list(labels.shape)} of {labels.dtype}."
        )
    if (least := int(labels.min())) < 0 or int(labels.max()) > MAX_OBJECT_ID:
        raise InputError(f"The labels run from {least} to {labels.max()}. Ids go from 1 to {MAX_OBJECT_ID}.")
    return labels.astype(np.uint16)


def labels_for(size: Size, given: Any) -> Labels:
    labels = as_labels(given)
    if labels.shape != size:
        raise InputError(f"The labels are {Size(*labels.shape)}, but the frame is {size}.")
    if not labels.any():
        raise InputError(
            "The labels are empty: every pixel is 0. To say that an object is not there, use `absent`."
        )
    return labels
