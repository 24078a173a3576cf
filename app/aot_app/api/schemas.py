"""The bodies and parameters of the HTTP routes."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from aot.media.masks.png import hex_colour_of
from aot.media.results.review import Finding
from aot.media.runs.marks import Prompt
from aot.types import MAX_OBJECT_ID
from aot_app.service.jobs.results import run_info
from aot_app.service.sessions import session as live
from aot_app.service.settings import Settings
from aot_app.service.storage import rows
from aot_app.service.storage.rows import MaskKind, Policy, Status
from aot_app.service.workers.messages import Clicks

LAST_FRAME = 2**31 - 2
FrameNumber = Annotated[int, Field(ge=0, le=LAST_FRAME)]
ObjectId = Annotated[int, Field(ge=1, le=MAX_OBJECT_ID)]
Point = tuple[FiniteFloat, FiniteFloat]


class Body(BaseModel):
    """A misspelt field is an error, not a default."""

    model_config = ConfigDict(extra="forbid")


class Tracking(Body):
    model: str | None = Field(
        default=None, max_length=64, description="An installed model; by default the server's."
    )
    long_term_gap: int | None = Field(
        default=None, ge=1, description="Frames between long-term memory entries."
    )
    max_memory_frames: int | None = Field(default=None, ge=2, description="Long-term memory entries at most.")
    bank_dtype: Literal["fp16", "fp32"] | None = None
    max_size: int | None = Field(
        default=None, ge=32, le=4096, description="The long side at which the model sees a frame."
    )

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(include=Tracking.model_fields.keys() - {"model"}, exclude_none=True)


class NewJob(Tracking):
    video: UploadFile = Field(description="A video file, or a ZIP of frames.")
    mask: list[UploadFile] = Field(
        [], description="Several are named by frame. With none, the job is a draft."
    )
    mask_frame: FrameNumber | None = Field(default=None, description="The frame of all the masks.")
    mask_kind: MaskKind = "auto"


class NewSession(Tracking):
    policy: Policy = "every"


class FrameRange(Body):
    start: FrameNumber | None = None
    end: FrameNumber | None = Field(default=None, description="Included.")


class ObjectChange(Body):
    name: str | None = Field(default=None, max_length=200)
    absent: list[FrameNumber] | None = Field(
        default=None, description="Every frame that the object is absent from."
    )


class Selection(Body):
    points: tuple[Point, ...] = Field((), max_length=64)
    negative_points: tuple[Point, ...] = Field((), max_length=64)
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = Field(
        default=None, description="x, y, width, height"
    )

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.points or self.box):
            raise ValueError("give a point on the object, or a box around it")
        return self

    @property
    def clicks(self) -> Clicks:
        return Clicks(self.points, self.negative_points, self.box)


class Rle(BaseModel):
    size: tuple[int, int] = Field(description="height, width")
    counts: str = Field(description="COCO's compressed form.")


class Selected(BaseModel):
    area: int
    rle: Rle


class ObjectRecord(BaseModel):
    id: int
    visible: bool
    area: int
    box: tuple[int, int, int, int] | None
    score: float
    rle: Rle | None = None


class FrameRecord(BaseModel):
    frame: int
    name: str
    time: float
    objects: list[ObjectRecord]


class Records(BaseModel):
    revision: int
    frames: list[FrameRecord]


class Review(BaseModel):
    review: list[Finding]


class Shape(BaseModel):
    id: int
    rle: Rle


class Labels(BaseModel):
    frame: int
    objects: list[Shape]
    absent: list[int]
    removed: list[int]
    notices: list[str] = []

    @classmethod
    def of(cls, frame: int, prompt: Prompt) -> Self:
        shapes = [
            Shape(id=key, rle=Rle(size=prompt.size, counts=counts))
            for key, counts in sorted(prompt.masks.items())
        ]
        return cls(frame=frame, objects=shapes, absent=list(prompt.absent), removed=list(prompt.remove))


class LabelList(BaseModel):
    labels: list[Labels]


class Progress(BaseModel):
    revision: int
    done: int
    frame: int | None
    total: int | None
    seconds_left: float | None


class JobObject(BaseModel):
    id: int
    name: str | None
    colour: str


class Work(BaseModel):
    id: str
    model: str
    options: dict[str, Any]
    created_at: datetime
    expires_at: datetime | None


def _work(record: rows.Owned, expiry_seconds: float | None) -> dict[str, Any]:
    return {
        "id": record.id,
        "model": record.recipe.model,
        "options": record.recipe.options,
        "created_at": datetime.fromtimestamp(record.created_ns / 1e9, UTC),
        "expires_at": None
        if expiry_seconds is None
        else datetime.fromtimestamp(record.touched_at + expiry_seconds, UTC),
    }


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

    @classmethod
    def of(cls, job: rows.Job, settings: Settings) -> Self:
        names, run = run_info(job).names, job.run
        return cls(
            **_work(job, None if job.active else settings.job_expiry_seconds),
            **job.model_dump(include=cls.model_fields.keys() - {"id"}),
            **job.size._asdict(),
            progress=Progress(**run.model_dump(), total=job.frames_in(run)) if run else None,
            objects=[
                JobObject(id=key, name=names.get(key), colour=hex_colour_of(key)) for key in job.object_ids
            ],
        )


class JobList(BaseModel):
    jobs: list[Job]
    next: str | None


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

    @classmethod
    def of(cls, session: live.Session, settings: Settings) -> Self:
        record = session.record
        height, width = record.tracker.size or (None, None)
        return cls(
            **_work(record, settings.session_expiry_seconds),
            **record.tracker.model_dump(exclude={"size"}),
            policy=record.policy,
            next_frame=record.next_frame,
            width=width,
            height=height,
            connected=session.socket is not None,
            resident=session.link is not None,
        )


class SessionList(BaseModel):
    sessions: list[Session]
    next: str | None
