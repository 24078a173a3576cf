"""A tracked frame, of a job or a stream."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from aot.media.masks import rle
from aot.media.results.frame import read_records
from aot.types import Labels, ObjectRecord, Size


@dataclass(frozen=True)
class Result:
    """One tracked frame."""

    frame: int
    objects: tuple[ObjectRecord, ...]
    rles: dict[int, dict[str, Any]] = field(repr=False)
    """COCO's `{"size", "counts"}` by id."""
    size: Size
    notices: tuple[str, ...] = ()
    delay: float | None = None
    """In a stream, the seconds from taking the frame to having its answer."""

    @classmethod
    def of(cls, answer: Mapping[str, Any], size: Size, delay: float | None = None) -> Self:
        entries = answer["objects"]
        objects, rles = read_records(entries), {entry["id"]: entry["rle"] for entry in entries}
        return cls(answer["frame"], objects, rles, size, tuple(answer.get("notices", ())), delay)

    def labels(self) -> Labels:
        """An object id a pixel, as `Tracker.step` gives them."""
        return rle.paint({object_id: mask["counts"] for object_id, mask in self.rles.items()}, self.size)
