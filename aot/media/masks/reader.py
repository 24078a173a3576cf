"""Masks as people bring them, read into labels that line up with their video."""

import io
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from PIL.Image import Image as Picture

from aot.checks import as_labels
from aot.errors import InputError, LimitError
from aot.media.masks.coco import coco_images
from aot.media.masks.json_fields import JsonReading, name_of, parse
from aot.media.masks.labelme import labelme_labels
from aot.media.masks.legend import Legend
from aot.media.masks.painted.meaning import PictureReading
from aot.media.video.pictures import MAX_PIXELS, NotAPictureError, open_picture, shown_size, upright
from aot.types import MAX_OBJECTS, Labels, MaskKind, Size

_EMPTY = "The mask is empty: every pixel is background. Mark at least one object."

_Draw = Callable[[Legend, list[str]], Labels]
"""Makes labels at the mask's own size, adding to a legend and to notices."""


@dataclass(frozen=True)
class Mask:
    labels: Labels
    notices: tuple[str, ...]
    """What the user should know about how the mask was read."""


@dataclass(frozen=True)
class MaskPart:
    picture_name: str
    """Of the picture that an annotation file says it was drawn on, or empty."""
    read: Callable[[], Mask]


class EmptyMaskError(InputError):
    """A mask marks no object."""


class MaskReader:
    """Reads the masks of one video, keeping an id for each colour and name.

    With `size` None, a mask keeps its own size. `stored_size` is a second shape that masks may have: the
    video's before its pixels are made square. A read that raises leaves `legend` as it was.
    """

    def __init__(
        self,
        size: Size | None,
        *,
        kind: MaskKind = "auto",
        legend: Legend | None = None,
        max_pixels: int = MAX_PIXELS,
        stored_size: Size | None = None,
    ) -> None:
        if kind not in get_args(MaskKind):
            raise InputError(f"The mask kind is one of {', '.join(get_args(MaskKind))}, not {kind!r}.")
        self.legend = legend or Legend()
        self._size = size and Size(*size)
        self._stored_size = stored_size
        self._kind = kind
        self._max_pixels = max_pixels

    def read(self, data: bytes) -> Mask:
        """One frame's mask: a picture, or COCO or LabelMe JSON, told apart by content."""
        parts = self.split(data)
        if len(parts) > 1:
            raise InputError(
                f"The mask is a COCO file with annotations on {len(parts)} images, but is given for one "
                "frame. Keep that frame's annotations only."
            )
        return parts[0].read()

    def split(self, data: bytes) -> list[MaskPart]:
        """The masks in a file, not yet read. Only a COCO file may hold more than one."""
        try:
            with open_picture(io.BytesIO(data), self._max_pixels, "The mask") as picture:
                self._check_shape(shown_size(picture))
                lossy = picture.format in ("JPEG", "MPO")
                return [MaskPart("", partial(self._picture, upright(picture).copy(), lossy))]
        except NotAPictureError:
            document = parse(data)
        if isinstance(document, dict) and "shapes" in document:
            draw = partial(labelme_labels, document)
            return [MaskPart(name_of(document.get("imagePath")), partial(self._json, draw))]
        parts = [MaskPart(one.file_name, partial(self._json, one.labels)) for one in coco_images(document)]
        if not parts:
            raise EmptyMaskError(_EMPTY)
        return parts

    def read_array(self, array: ArrayLike) -> Mask:
        """`[height, width]` of ids, exactly, or of booleans."""
        return self._finish(lambda *_: as_labels(array))

    def _picture(self, picture: Picture, lossy: bool) -> Mask:
        return self._finish(lambda *state: PictureReading(self._kind, lossy, *state).labels(picture))

    def _json(self, draw: Callable[[JsonReading], Labels]) -> Mask:
        return self._finish(lambda *state: draw(JsonReading(self._size, self._max_pixels, *state)))

    def _finish(self, draw: _Draw) -> Mask:
        legend, notices = self.legend.copy(), list[str]()
        labels = draw(legend, notices)
        if self._kind == "binary":
            labels, legend = (labels > 0).astype(np.uint16), self.legend.copy()
        own_size = Size(*labels.shape)
        self._check_shape(own_size)
        ids = np.unique(labels[labels > 0]).tolist()
        if not ids:
            raise EmptyMaskError(" ".join([_EMPTY, *notices]))
        if len(ids) > MAX_OBJECTS:
            raise LimitError(
                f"The mask has {len(ids):,} objects, past the limit of {MAX_OBJECTS}. "
                "If it is one object with soft edges, set the mask kind to binary."
            )
        if self._size and own_size != self._size:
            labels = _scaled(labels, self._size)
            notices.append(f"The mask is {own_size}, and was scaled to the video's {self._size}.")
        legend.used.update(ids)
        self.legend = legend
        return Mask(labels, tuple(notices))

    def _check_shape(self, own: Size) -> None:
        if self._size is None or any(
            _same_shape(own, size) for size in (self._size, self._stored_size) if size
        ):
            return
        if _same_shape(Size(own.width, own.height), self._size):
            raise InputError(
                f"The mask is {own} but the video is {self._size}: it is turned a quarter against its video. "
                "Rotate it to match the video as a player shows it."
            )
        raise InputError(
            f"The mask is {own} but the video is {self._size}, another shape. "
            "Draw the mask on a whole frame of the video, without cropping or borders."
        )


def read_mask(
    path: str | PathLike[str], size: tuple[int, int] | None = None, *, kind: MaskKind = "auto"
) -> Labels:
    """The labels in a mask file of any kind, scaled to `size` (height, width) if that is given."""
    mask = MaskReader(size and Size(*size), kind=kind).read(Path(path).read_bytes())
    for notice in mask.notices:
        logging.getLogger("aot").warning(notice)
    return mask.labels


def _same_shape(one: Size, other: Size) -> bool:
    """Allows for a side rounded to an even number, as 1920×1080 becomes 854×480, but not for a small crop."""
    small, large = sorted((one, other), key=max)
    scale = max(small) / max(large)
    return all(abs(a - b * scale) <= (1 if scale < 0.95 else 0.5) for a, b in zip(small, large, strict=True))


def _scaled(labels: Labels, size: Size) -> Labels:
    """By the nearest pixel. An object so thin that it falls between the samples is kept."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(size, labels.shape, strict=True)
    )
    scaled = labels[np.ix_(rows, columns)]
    for object_id in np.setdiff1d(labels[labels > 0], scaled):
        y, x = np.nonzero(labels == object_id)
        scaled[y * size.height // labels.shape[0], x * size.width // labels.shape[1]] = object_id
    return scaled
