"""Checks of what a caller hands the tracker."""

from numbers import Integral
from typing import Any

import numpy as np

from aot.errors import InputError
from aot.types import MAX_OBJECT_ID, Labels, Size


def whole_number(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def tracker_options(
    long_term_gap: Any, max_memory_frames: Any, bank_dtype: Any, max_size: Any
) -> dict[str, Any]:
    if bank_dtype not in ("fp16", "fp32"):
        raise InputError(f"bank_dtype must be 'fp16' or 'fp32', not {bank_dtype!r}.")
    if long_term_gap is not None:
        long_term_gap = whole_number("long_term_gap", long_term_gap, 1)
    if max_memory_frames is not None:
        max_memory_frames = whole_number("max_memory_frames", max_memory_frames, 2, 10_000)
    return {
        "long_term_gap": long_term_gap,
        "max_memory_frames": max_memory_frames,
        "bank_dtype": bank_dtype,
        "max_size": working_limit(max_size),
    }


def working_limit(max_size: Any) -> int:
    return whole_number("max_size", max_size, 32, 4096)


def frame_size(frame: Any) -> Size:
    if not isinstance(frame, np.ndarray):
        raise InputError(f"A frame must be a NumPy array, not {type(frame).__name__}.")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or frame.size == 0:
        raise InputError(
            f"A frame must be RGB uint8 [height, width, 3], not {frame.dtype} {list(frame.shape)}."
        )
    return Size(*frame.shape[:2])


def labels_for(size: Size, labels: Any) -> Labels:
    labels = np.asarray(labels)
    if labels.dtype.kind not in "biu" or labels.ndim != 2:
        raise InputError(
            f"Labels must be whole numbers [height, width], not {labels.dtype} {list(labels.shape)}."
        )
    if labels.shape != size:
        raise InputError(f"The labels are {Size(*labels.shape)}, but the frame is {size}.")
    least, most = int(labels.min()), int(labels.max())
    if least < 0 or most > MAX_OBJECT_ID:
        raise InputError(
            f"Object ids go from 1 to {MAX_OBJECT_ID}, but the labels hold {least if least < 0 else most}."
        )
    if most == 0:
        raise InputError(
            "The labels are empty: every pixel is 0. To say that an object is not there, use `absent`."
        )
    return labels.astype(np.uint16)
