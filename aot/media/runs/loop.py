"""The tracking loop over a video, which the file job, evaluation and the service all run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, BinaryIO

from aot.media.marks.frame_marks import Marks
from aot.media.marks.plan import lead_in
from aot.media.matching.matcher import Matcher
from aot.media.runs.hidden import HiddenLimit
from aot.media.runs.keyframes import Keyframes
from aot.media.runs.pass_work import PassWork, Steps, Tracked, on_device
from aot.media.video.base import Video
from aot.types import Image

if TYPE_CHECKING:
    from aot.tracking.tracker import PreparedFrame, Tracker


class Loop:
    """Tracks `frames`, or as many of them as the video has. Close it after use.

    Iterate over it, or follow `events` to share the device: nothing else in there takes time.

    With `keyframes`, where `frames` stop counts as the video's end, so they must run to the end of the pass.
    """

    def __init__(
        self,
        tracker: "Tracker",
        video: Video,
        frames: range,
        marks: Marks,
        matcher: Matcher,
        *,
        keyframes: bool = False,
        limit: HiddenLimit | None = None,
    ) -> None:
        self._tracker, self._frames, self._limit = tracker, frames, limit
        notes = json.loads(tracker.notes or "{}")
        if keyframes and notes:  # the keyframe that it was saved on is decoded again
            frames = range(frames.start - frames.step, frames.stop, frames.step)
        self._work = PassWork(tracker, video, frames, marks, matcher, 1 if keyframes else tracker.frame_batch)
        self._keyframes = Keyframes(self._work) if keyframes else None
        self.events = self._keyframes.events(notes) if self._keyframes else self._every_frame()
        if limit:
            limit.hidden_for |= notes.get("hidden_for", ())
            self.events = _within(limit, self.events)

    def __iter__(self) -> Iterator[Tracked]:
        for event in self.events:
            if isinstance(event, Tracked):
                yield event
            elif callable(event):
                event()

    @property
    def can_save(self) -> bool:
        """False after a frame with a carried mask: the tracker still has that object at its last keyframe."""
        return not self._keyframes or self._keyframes.can_save

    def next_marked(self, frame: int) -> int | None:
        """The marked frame, if any, that is near enough after the one just given to bear on its masks."""
        if not self._keyframes:
            return None
        near = self._frames[self._frames.index(frame) + 1 :][: lead_in(self._work.size)]
        return next(filter(self._work.is_marked, near), None)

    def save(self, file: BinaryIO) -> None:
        """Writes the tracker's snapshot. A loop over the frames that follow goes on with the same masks."""
        assert self.can_save
        notes: dict[str, Any] = {"hidden_for": list(self._limit.hidden_for.items())} if self._limit else {}
        notes |= self._keyframes.notes() if self._keyframes else {}
        self._tracker.save(file, notes=json.dumps(notes) if notes else "")

    def close(self) -> None:
        self._work.close()
        self.events.close()

    def _every_frame(self) -> Steps[None]:
        while batch := (yield from self._work.next_batch()):
            inputs: Sequence[Image | PreparedFrame] = [frame.image for frame in batch]
            if self._tracker.frame_batch > 1:
                inputs = yield from on_device(self._tracker.prepare, inputs)
            for frame, given in list(zip(batch, inputs, strict=True))[:: 1 if self._frames.step > 0 else -1]:
                if frame.index in self._frames:
                    yield (yield from self._work.step(frame, given))


def _within(limit: HiddenLimit, events: Steps[None]) -> Steps[None]:
    with closing(events):
        for event in events:
            yield event._replace(step=limit.filtered(event.step)) if isinstance(event, Tracked) else event
