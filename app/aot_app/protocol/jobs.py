"""A job, its labels and its results."""

from typing import Literal

from pydantic import Field
from typing_extensions import TypedDict

from aot.media.results.review import Finding
from aot_app.protocol.common import Answer, Body, FrameNumber, MaskedObject, Rle, Work

Status = Literal["draft", "queued", "running", "done", "failed", "cancelled"]


class FrameRange(Body):
    start: FrameNumber | None = None
    end: FrameNumber | None = Field(default=None, description="Included.")


class ObjectChange(Body):
    name: str | None = Field(default=None, max_length=200)
    absent: list[FrameNumber] | None = Field(
        default=None, description="Every frame that the object is absent from."
    )


class Selected(Answer):
    area: int
    rle: Rle


class FrameRecord(Answer):
    frame: int
    name: str
    time: float
    objects: list[MaskedObject]


class Records(Answer):
    revision: int
    frames: list[FrameRecord]


class Review(Answer):
    review: list[Finding]


class Shape(TypedDict):
    id: int
    rle: Rle


class FrameLabels(Answer):
    """What the user has said of one frame."""

    frame: int
    objects: list[Shape]
    absent: list[int]
    removed: list[int]
    notices: list[str]


class LabelList(Answer):
    labels: list[FrameLabels]


class Progress(Answer):
    revision: int
    done: int
    frame: int | None
    total: int | None
    seconds_left: float | None


class JobObject(Answer):
    id: int
    name: str | None
    colour: str


class Job(Work):
    status: Status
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


class JobList(Answer):
    jobs: list[Job]
    next: str | None
