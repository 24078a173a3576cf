"""What passes between the front end and a worker: the client's own bytes one way, RLE the other."""

from dataclasses import dataclass

from aot.media.masks.legend import Legend
from aot.media.results.frame import FrameResult
from aot_app.service.storage.rows import TrackerState


@dataclass(frozen=True)
class Stepped:
    """A live frame's outcome."""

    frame: FrameResult
    seconds: float
    tracker: TrackerState
    legend: Legend
    notices: tuple[str, ...]


@dataclass(frozen=True)
class Span:
    """Frames from `start` towards `stop`, which is left out; None is the video's end."""

    start: int
    stop: int | None
    backward: bool


@dataclass(frozen=True)
class Made:
    """A job's frame, and now and then the tracker as it was just after."""

    frame: FrameResult
    seconds: float
    snapshot: bytes | None


@dataclass(frozen=True)
class Batch:
    made: list[Made]
    finished: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Usage:
    free_bytes: int
    bank_bytes: int


class UnreadableFrameError(Exception):
    """Wraps the error of a frame that does not decode, which says nothing against its marks."""
