"""A LabelMe file as labels."""

import base64
import io
from collections import Counter
from typing import Any

import numpy as np
import PIL.Image
from PIL.ImageDraw import ImageDraw

from aot.errors import InputError
from aot.media.masks.json_fields import JsonReading, name_of, records, shown, whole_number
from aot.media.masks.polygons import Canvas
from aot.media.video.pictures import open_picture
from aot.types import MAX_OBJECT_ID, Labels

_NOT_OBJECTS = ("_background_", "__ignore__")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def labelme_labels(document: dict[str, Any], reading: JsonReading) -> Labels:
    """Later shapes lie on top, and outlines belong to their shapes, as in LabelMe's own exports."""
    shapes = records(document["shapes"], "shapes")
    canvas = reading.canvas(document.get("imageHeight"), document.get("imageWidth"), len(shapes))
    areas = [shape for shape in shapes if _type_of(shape) not in _WITHOUT_AREA]
    if len(areas) < len(shapes):
        reading.notices.append("The mask's points and lines enclose no area, and are left out.")
    picture = PIL.Image.new("I", canvas.size[::-1])
    for shape, object_id in zip(areas, _ids(areas, reading), strict=True):
        _draw(picture, shape, object_id, canvas, reading.max_pixels)
    return np.asarray(picture).astype(np.uint16)


def _type_of(shape: dict[str, Any]) -> str:
    return name_of(shape.get("shape_type")).lower() or "polygon"


def _ids(shapes: list[dict[str, Any]], reading: JsonReading) -> list[int]:
    """Shapes of one label and group are one object. Without a group, each shape is an object of its own."""
    labels = [name_of(shape.get("label")) or "object" for shape in shapes]
    numbers = [int(label) if label.isdecimal() and int(label) <= MAX_OBJECT_ID else None for label in labels]
    reading.legend.used.update(filter(None, numbers))
    ungrouped: Counter[str] = Counter()
    ids = []
    for shape, label, number in zip(shapes, labels, numbers, strict=True):
        group = whole_number(shape.get("group_id"))
        if label in _NOT_OBJECTS:
            ids.append(0)
        elif group is not None:
            ids.append(reading.legend.id_of_name(f"{label} {group}"))
        elif number:
            ids.append(number)
        else:
            ungrouped[label.casefold()] += 1
            nth = ungrouped[label.casefold()]
            ids.append(reading.legend.id_of_name(label if nth == 1 else f"{label} ({nth})"))
            if nth == 2:
                reading.notices.append(
                    f"Each shape labelled {label!r} is an object of its own. A group id would join them."
                )
    return ids


def _draw(
    picture: PIL.Image.Image, shape: dict[str, Any], object_id: int, canvas: Canvas, max_pixels: int
) -> None:
    what = f"The shape {shown(shape.get('label'))}"
    kind, draw = _type_of(shape), ImageDraw(picture)
    is_polygon = kind in ("polygon", "oriented_rectangle", "rotation")
    points = canvas.points(shape.get("points"), 3 if is_polygon else 2, what)
    if is_polygon:
        draw.polygon(points.ravel().tolist(), fill=object_id, outline=object_id)
    elif kind == "rectangle":
        draw.rectangle([*points.min(0), *points.max(0)], fill=object_id)
    elif kind == "circle":
        radius = np.hypot(*(points[1] - points[0]))
        draw.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=object_id)
    elif kind == "mask":
        try:
            data = base64.b64decode(shape.get("mask", ""))
        except (TypeError, ValueError):
            raise InputError(f"{what} has a mask that is not base64.") from None
        with open_picture(io.BytesIO(data), max_pixels, f"{what}'s mask") as patch:
            inside = PIL.Image.fromarray(np.asarray(patch.convert("L")) > 0)
        left, top = points.min(0).astype(int).tolist()
        picture.paste(object_id, (left, top), inside)
    else:
        raise InputError(f"{what} is of the unknown type {shown(kind)}. Draw it as a polygon.")
