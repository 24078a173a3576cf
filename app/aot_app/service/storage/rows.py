"""What the service keeps of a job and a session. If old rows no longer fit, raise `database.VERSION`."""

import secrets
import time
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from aot.media.masks.legend import Legend
from aot.types import Recipe, Size
from aot_app.protocol.jobs import Status
from aot_app.protocol.sessions import Policy


def new_id() -> str:
    return secrets.token_hex(16)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Owned(Record):
    id: str
    owner: str
    created_ns: int = Field(default_factory=time.time_ns)
    """Also the order of listings."""
    touched_at: float = Field(default_factory=time.time)
    recipe: Recipe


class Run(Record):
    """The making of one revision of frames `start` to `end`, or to the video's last."""

    revision: int
    start: int = 0
    end: int | None = None
    done: int = 0
    frame: int | None = None
    """The one made last."""
    seconds_left: float | None = None
    strikes: float = 0
    """Crashes since the last new frame, counting the present start as one until it ends well."""


class Job(Owned):
    status: Status = "draft"
    name: str
    size: Size
    fps: float
    frame_count: int | None = None
    estimated_frames: int | None
    object_ids: tuple[int, ...] = ()
    names: dict[int, str] = {}
    """Those that the user gave; the legend has those that the masks brought."""
    legend: Legend
    revision: int = 0
    prompted_frames: tuple[int, ...] = ()
    """Of `revision`."""
    stale_from: int | None = 0
    run: Run | None = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")

    def frames_in(self, run: Run) -> int | None:
        """An estimate, until the video has been counted."""
        stop = (self.frame_count or self.estimated_frames) if run.end is None else run.end + 1
        return stop and max(stop - run.start, run.done)


class TrackerState(Record):
    frame_count: int = 0
    size: Size | None = None
    objects: tuple[int, ...] = ()
    bank_bytes: int = 0


class SessionRecord(Owned):
    policy: Policy
    expiry_seconds: float | None = None
    """It is erased after this long with no socket, if that is sooner than the server would."""
    next_frame: int = 0
    tracker: TrackerState = TrackerState()
    legend: Legend
    snapshot: str | None = None
    """The file, in the session's folder, that holds the tracker."""


class Delivery(Record):
    """A webhook's call that has not succeeded yet."""

    id: str
    owner: str
    url: str
    body: str
    attempts: int = 0
    due_at: float = 0
