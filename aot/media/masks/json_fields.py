"""What the COCO and LabelMe readers share: parsing, and checking fields as people write them."""

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from aot.errors import InputError, LimitError
from aot.media.masks.legend import Legend
from aot.media.masks.polygons import Canvas
from aot.media.video.pictures import check_size
from aot.types import Size

MAX_SHAPES = 1_000
"""On one frame."""


def parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        if not data:
            raise InputError("The mask is an empty file.") from None
        if re.search(rb"(?m)^\W*?[{\[]", data[:200]) and b"\0\0" not in data[:200]:
            raise InputError(f"The mask is not valid JSON in UTF-8: {error}.") from None
        raise InputError(
            "The mask is neither a picture (PNG, JPEG, WebP, BMP, TIFF, GIF) nor COCO or LabelMe JSON."
        ) from None


@dataclass
class JsonReading:
    """One file's reading, which adds to the legend and the notices."""

    video_size: Size | None
    max_pixels: int
    legend: Legend
    notices: list[str]

    def canvas(self, height: Any, width: Any, shapes: int) -> Canvas:
        """Of the size that the file declares, or the video's if it declares none."""
        if shapes > MAX_SHAPES:
            raise LimitError(f"The mask has {shapes:,} shapes, past the limit of {MAX_SHAPES:,}.")
        if height is None and width is None:
            if self.video_size is None:
                raise InputError(
                    "The mask does not say what size of picture it was drawn on. Add width and height."
                )
            return Canvas(self.video_size)
        size = Size(whole_number(height) or 0, whole_number(width) or 0)
        if min(size) < 1:
            raise InputError(
                f"The mask's width and height, {shown(width)} and {shown(height)}, are not a size."
            )
        check_size(size, self.max_pixels, "The mask")
        return Canvas(size)


def whole_number(value: Any) -> int | None:
    """7, 7.0 and "7" alike."""
    try:
        return int(float(value)) if float(value) % 1 == 0 and not isinstance(value, bool) else None
    except (TypeError, ValueError, OverflowError):
        return None


def name_of(value: Any) -> str:
    text = "" if value is None else str(value).encode(errors="replace").decode()
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
    return " ".join(unicodedata.normalize("NFC", text).split())[:200]


def shown(value: Any) -> str:
    return f"{value!r:.60}"


def records(value: Any, what: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise InputError(f"The mask's {what} are not a list of JSON objects.")
    return value
