"""COCO annotations as labels: a data set, a list of results, one annotation, or a bare RLE."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aot.errors import InputError
from aot.media.masks import rle
from aot.media.masks.json_fields import JsonReading, name_of, records, shown, whole_number
from aot.media.masks.polygons import Canvas
from aot.types import MAX_OBJECT_ID, Labels


@dataclass(frozen=True)
class CocoImage:
    """One annotated picture of a file."""

    entry: dict[str, Any]
    annotations: list[dict[str, Any]]
    categories: dict[Any, str]
    alone: bool
    """Whether it is the file's only one, so that annotation ids can be object ids."""
    track_offset: int
    """1 if the file counts its tracks from 0, as CVAT does."""

    @property
    def file_name(self) -> str:
        return name_of(self.entry.get("file_name"))

    def labels(self, reading: JsonReading) -> Labels:
        canvas = reading.canvas(*self._declared_size(), sum(map(_shape_count, self.annotations)))
        shapes = []
        for object_id, annotation in zip(self._ids(reading), self.annotations, strict=True):
            mask = _mask(annotation, canvas)
            shapes.append((-np.count_nonzero(mask), object_id, np.packbits(mask)))
        labels = np.zeros(canvas.size, np.uint16)
        # COCO has no layers. Smaller objects go on top, where they are more often in front.
        for _, object_id, bits in sorted(shapes, key=lambda shape: shape[:2]):
            labels[np.unpackbits(bits, count=labels.size).view(bool).reshape(labels.shape)] = object_id
        hidden = {object_id for _, object_id, _ in shapes} - set(np.unique(labels).tolist())
        if hidden:
            reading.notices.append(f"Objects {sorted(hidden)} of the mask cover no pixel of their own.")
        return labels

    def _declared_size(self) -> tuple[Any, Any]:
        for annotation in self.annotations:
            if isinstance(shape := annotation.get("segmentation"), dict) and "height" not in self.entry:
                size = shape.get("size")
                return (size[0], size[1]) if isinstance(size, list) and len(size) == 2 else (None, None)
        return self.entry.get("height"), self.entry.get("width")

    def _ids(self, reading: JsonReading) -> list[int]:
        """Track ids, or else annotation ids, or else new ones."""
        legend = reading.legend
        names = [self.categories.get(_key(one.get("category_id")), "") for one in self.annotations]
        tracks = [_track_of(one) for one in self.annotations]
        own = [whole_number(one.get("id")) for one in self.annotations]
        if None not in tracks:
            found = [(track or 0) + self.track_offset for track in tracks]
            if not all(0 < object_id <= MAX_OBJECT_ID for object_id in found):
                raise InputError(
                    f"The mask's track ids, {shown(tracks)}, are not all from 1 to {MAX_OBJECT_ID}."
                )
            if self.track_offset:
                reading.notices.append(
                    "The mask's tracks count from 0, so an object's id is its track_id plus 1."
                )
        elif not self.alone:
            if "" in names or len(set(names)) < len(names):
                raise InputError(
                    f"The COCO annotations of {self.file_name!r} do not say which object each one is. "
                    "Give each a track_id, or a category of its own."
                )
            found = [legend.id_of_name(name) for name in names]
        elif len(set(own)) == len(own) and all(n and 0 < n <= MAX_OBJECT_ID for n in own):
            found = list(filter(None, own))
        else:
            found = [legend.new_id() for _ in own]
            if any("id" in one for one in self.annotations):
                reading.notices.append(
                    f"The mask's annotation ids are not distinct numbers from 1 to {MAX_OBJECT_ID}, "
                    f"so its objects are {', '.join(map(str, found))}, in the file's order."
                )
        for object_id, name in zip(found, names, strict=True):
            if name:
                legend.names.setdefault(object_id, name)
        return found


def coco_images(document: Any) -> list[CocoImage]:
    """The pictures that have annotations."""
    if isinstance(document, list):
        document = {"annotations": document}
    elif isinstance(document, dict) and "segmentation" in document:
        document = {"annotations": [document]}
    elif isinstance(document, dict) and "counts" in document:
        document = {"annotations": [{"segmentation": document}]}
    if not isinstance(document, dict) or "annotations" not in document:
        raise InputError('The mask is JSON, but has neither COCO\'s "annotations" nor LabelMe\'s "shapes".')
    # Segment Anything's files have one "image".
    listed = records(document.get("images") or [document.get("image") or {}], "images")
    entries = {_key(entry.get("id", entry.get("image_id"))): entry for entry in listed}
    categories = {
        _key(entry.get("id")): name_of(entry.get("name"))
        for entry in records(document.get("categories") or [], "categories")
    }
    by_image = defaultdict(list)
    for annotation in records(document["annotations"], "annotations"):
        image = _key(annotation.get("image_id"))
        by_image[next(iter(entries)) if image is None and len(entries) == 1 else image].append(annotation)
    if document.get("images") and (unknown := [image for image in by_image if image not in entries]):
        raise InputError(
            f"The mask has annotations for image {shown(unknown[0])}, which its images do not list."
        )
    fallback = {} if document.get("images") else listed[0]
    track_offset = int(any(_track_of(annotation) == 0 for annotation in document["annotations"]))
    return [
        CocoImage(entries.get(image, fallback), annotations, categories, len(by_image) == 1, track_offset)
        for image, annotations in by_image.items()
    ]


def _key(value: Any) -> Any:
    number = whole_number(value)
    return (name_of(value) or None) if number is None else number


def _track_of(annotation: dict[str, Any]) -> int | None:
    holder = annotation if "track_id" in annotation else annotation.get("attributes")
    return whole_number(holder.get("track_id")) if isinstance(holder, dict) else None


def _polygons(annotation: dict[str, Any]) -> list[Any]:
    shape = annotation.get("segmentation")
    if not isinstance(shape, list) or not shape:
        return []
    return shape if isinstance(shape[0], list) else [shape]


def _shape_count(annotation: dict[str, Any]) -> int:
    return len(_polygons(annotation)) or 1


def _mask(annotation: dict[str, Any], canvas: Canvas) -> NDArray[np.bool_]:
    what = f"The annotation {shown(annotation['id'])}" if "id" in annotation else "An annotation"
    shape = annotation.get("segmentation")
    if isinstance(shape, dict):
        size = shape.get("size")
        if not isinstance(size, list) or list(map(whole_number, size)) != list(canvas.size):
            raise InputError(
                f"{what} has an RLE of size {shown(size)}, not [height, width] = {list(canvas.size)}."
            )
        counts: Any = shape.get("counts", "")
        if isinstance(counts, list):
            counts = list(map(whole_number, counts))
        return rle.decode(counts, canvas.size)
    if not _polygons(annotation):
        raise InputError(f'{what} has no "segmentation", as polygons or RLE.')
    mask = np.zeros(canvas.size, bool)
    for polygon in _polygons(annotation):
        canvas.fill(mask, canvas.points(polygon, 3, what))
    return mask
