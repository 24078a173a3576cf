"""What the server says of jobs, sessions and frames. Fields that a newer server adds are ignored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypedDict

from pydantic import BaseModel, ConfigDict

from aot.media.masks import rle
from aot.types import Labels, ObjectRecord, Size

Policy = Literal["every", "latest"]
MaskKind = Literal["auto", "ids", "binary", "colours"]


class Tracking(TypedDict, total=False):
    """The model and the tracker's options; the server's and the model's own where left out."""

    model: str
    long_term_gap: int
    max_memory_frames: int
    bank_dtype: Literal["fp16", "fp32"]
    max_size: int


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Progress(Record):
    revision: int
    done: int
    total: int | None
    seconds_left: float | None


class JobObject(Record):
    id: int
    name: str | None
    colour: str


class Work(Record):
    id: str
    model: str
    options: dict[str, Any]
    created_at: datetime
    expires_at: datetime | None


class Job(Work):
    status: Literal["draft", "queued", "running", "done", "failed", "cancelled"]
    name: str
    width: int
    height: int
    fps: float
    frame_count: int | None
    revision: int
    stale_from: int | None
    progress: Progress | None
    objects: list[JobObject]
    error: str | None
    warnings: list[str]
    notices: list[str]


class Session(Work):
    policy: Policy
    next_frame: int
    frame_count: int
    width: int | None
    height: int | None
    objects: list[int]
    bank_bytes: int
    connected: bool
    resident: bool


class FrameLabels(Record):
    """What the user has said of one frame of a job."""

    frame: int
    objects: list[dict[str, Any]]
    """Each with its `id` and `rle`."""
    absent: list[int]
    removed: list[int]
    notices: list[str]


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
        objects = tuple(map(_object_record, entries))
        rles = {entry["id"]: entry["rle"] for entry in entries}
        return cls(answer["frame"], objects, rles, size, tuple(answer.get("notices", ())), delay)

    def labels(self) -> Labels:
        """An object id a pixel, as `Tracker.step` gives them."""
        return rle.paint({object_id: mask["counts"] for object_id, mask in self.rles.items()}, self.size)


def _object_record(entry: Mapping[str, Any]) -> ObjectRecord:
    box = entry["box"] and tuple(entry["box"])
    return ObjectRecord(entry["id"], entry["visible"], entry["area"], box, entry["score"])
