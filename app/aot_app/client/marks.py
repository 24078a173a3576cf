"""What a user says of a frame, and the bytes that frames and masks travel as."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from aot.checks import as_labels, frame_size
from aot.media.masks.png import encode_png
from aot.types import MaskKind
from aot_app.client.connection import File

Picture = bytes | File | np.ndarray
"""A file's bytes, its path, or an array."""

Point = tuple[float, float]
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Mask:
    """Adds or corrects the objects in a mask. With `id`, all that it marks is that object."""

    mask: Picture
    id: int | None = None
    kind: MaskKind = "auto"


@dataclass(frozen=True)
class Select:
    """Adds or corrects an object by clicks, or by a box `(x, y, width, height)`."""

    id: int
    points: Sequence[Point] = ()
    negative_points: Sequence[Point] = ()
    box: Box | None = None


@dataclass(frozen=True)
class Absent:
    """The object is not in this frame."""

    id: int


@dataclass(frozen=True)
class Remove:
    """The object is tracked no further, this frame included."""

    id: int


Mark = Mask | Select | Absent | Remove


def message_for(mark: Mark) -> str:
    fields: dict[str, Any]
    if isinstance(mark, Mask):
        fields = {"png": base64.b64encode(mask_bytes(mark.mask)).decode(), "mask_kind": mark.kind}
    elif isinstance(mark, Select):
        fields = clicks(mark.points, mark.negative_points, mark.box)
    else:
        fields = {}
    object_id = None if mark.id is None else int(mark.id)
    return json.dumps({"type": type(mark).__name__.lower(), "id": object_id, **fields})


def clicks(points: Sequence[Point], negative_points: Sequence[Point], box: Box | None) -> dict[str, Any]:
    """As JSON takes them, also where they came from NumPy."""
    named = {"points": points, "negative_points": negative_points, "box": box}
    return {name: np.asarray(value, float).tolist() for name, value in named.items() if value is not None}


def mask_bytes(mask: Picture) -> bytes:
    """An array's values are ids, exactly."""
    return encode_png(as_labels(mask)) if isinstance(mask, np.ndarray) else _file_bytes(mask)


def frame_bytes(frame: Picture, *, lossless: bool) -> bytes:
    if not isinstance(frame, np.ndarray):
        return _file_bytes(frame)
    frame_size(frame)
    picture, buffer = PIL.Image.fromarray(frame), io.BytesIO()
    if lossless:
        picture.save(buffer, "PNG", compress_level=1)
    else:
        picture.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _file_bytes(file: bytes | File) -> bytes:
    return file if isinstance(file, bytes) else Path(file).read_bytes()
