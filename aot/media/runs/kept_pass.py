"""Keeps the masks of the pass that matches detections, which would else all be made a second time."""

from collections.abc import Generator
from contextlib import closing

from aot.media.marks.frame_marks import Marks
from aot.media.results.frame import FrameResult
from aot.media.results.spool import Spool
from aot.media.runs.pass_work import Tracked
from aot.media.video.base import Video
from aot.types import StepResult


class KeptPass:
    """The latest such pass, on disk. It is the forward pass of the marks that it ended with."""

    def __init__(self, video: Video, spool: Spool) -> None:
        self._video, self._spool = video, spool
        self._number = self._first = self._last = 0
        self._marks: Marks | None = None

    def begin(self, first: int) -> None:
        self._number, self._first, self._marks = self._number + 1, first, None

    def add(self, tracked: Tracked) -> None:
        frame, step, _ = tracked
        self._spool.add(FrameResult.from_step(frame.index, "", 0, step).to_json(), key=self._number)
        self._last = frame.index

    def end(self, marks: Marks) -> None:
        self._marks = dict(marks)

    def has(self, frames: range, marks: Marks) -> bool:
        """Whether it is all of the forward pass over these frames."""
        if frames.step < 0 or (frames.start, marks) != (self._first, self._marks):
            return False
        with closing(self._video.frames(self._last + frames.step, frames.stop, frames.step)) as later:
            return next(later, None) is None

    def replay(self, frames: range) -> Generator[Tracked, None, None]:
        with closing(self._video.frames(frames.start, frames.stop, frames.step)) as pictures:
            for frame, data in zip(pictures, self._spool.values(self._number), strict=True):
                layer = FrameResult.from_json(data)
                yield Tracked(frame, StepResult(layer.labels(), layer.objects), None)
