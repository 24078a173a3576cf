"""The pieces of work in a pass. Each is a generator of events, so that its caller decides when to wait."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from aot.media.marks.frame_marks import FrameMarks, Marks
from aot.media.marks.plan import about
from aot.media.matching.matcher import Matcher
from aot.media.runs.step import apply_marks
from aot.media.video.base import Frame, Video
from aot.types import Image, Size, StepResult

if TYPE_CHECKING:
    from aot.tracking.tracker import PreparedFrame, Tracker

T = TypeVar("T")


class Tracked(NamedTuple):
    """One frame, and its masks."""

    frame: Frame
    step: StepResult
    matched: FrameMarks | None
    """If the frame had boxes, the plain marks that they came to."""


DeviceWork = Callable[[], None]
Event = Tracked | Future[Any] | DeviceWork
"""A finished frame, work on another thread to wait for, or work with the network to call."""
Steps = Generator[Event, None, T]


class PassWork:
    """Decodes `frames` ahead, `batch` at a time, and steps the tracker on them. Close it after use."""

    def __init__(
        self, tracker: "Tracker", video: Video, frames: range, marks: Marks, matcher: Matcher, batch: int
    ) -> None:
        self.tracker, self.size, self._marks, self._matcher = tracker, video.size, marks, matcher
        self._backward, self._batches = frames.step < 0, _batches(video, frames, batch)
        self._decoder = ThreadPoolExecutor(1, thread_name_prefix="aot-decode")
        self._carrier = ThreadPoolExecutor(1, thread_name_prefix="aot-carry")
        self._context = copy_context()
        self._coming = deque(self._decode() for _ in range(2))

    def close(self) -> None:
        for thread in (self._decoder, self._carrier):
            thread.shutdown(cancel_futures=True)
        self._batches.close()
        self._coming.clear()  # a decoding error refers back to this pass, and would keep its tracker alive

    def is_marked(self, frame: int) -> bool:
        """As the plan will have it once boxes are matched: marks of objects that are not tracked drop out."""
        marks = self._marks.get(frame)
        return bool(marks and (self._backward or about(marks, set(self.tracker.object_ids))))

    def next_batch(self) -> Steps[list[Frame]]:
        """Empty at the end."""
        batch = yield from _outcome(self._coming.popleft())
        self._coming.append(self._decode())
        return batch

    def step(self, frame: Frame, prepared: "Image | PreparedFrame") -> Steps[Tracked]:
        marks = self._marks.get(frame.index) or FrameMarks(Size(*frame.image.shape[:2]))

        def track() -> Tracked:
            step, matched = apply_marks(
                self.tracker, frame.image, marks, self._matcher, frame=frame.index, prepared=prepared
            )
            return Tracked(frame, step, matched if marks.unmatched else None)

        return self.aside(track) if marks.unmatched and self._matcher.on_device else on_device(track)

    def aside(self, work: Callable[..., T], *arguments: Any) -> Steps[T]:
        """Work that does not need the device, on another thread."""
        return _outcome(self._carrier.submit(work, *arguments))

    def _decode(self) -> Future[list[Frame]]:
        return self._decoder.submit(self._context.run, lambda: next(self._batches, []))


def on_device(work: Callable[..., T], *arguments: Any) -> Steps[T]:
    outcome: list[T] = []
    yield lambda: outcome.append(work(*arguments))
    return outcome.pop()


def _outcome(future: Future[T]) -> Steps[T]:
    if not future.done():
        yield future
    return future.result()


def _batches(video: Video, wanted: range, length: int) -> Generator[list[Frame], None, None]:
    """Whole batches that cover the wanted frames, each in rising order.

    A frame's features depend, in their last bits, on the batch that it is encoded in. So batches start at
    fixed frames, wherever the pass starts and stops.
    """
    if not wanted:
        return
    stride, direction = abs(wanted.step), 1 if wanted.step > 0 else -1
    low, high = sorted((wanted[0], wanted[-1]))
    low -= low // stride % length * stride
    high += (length - 1 - high // stride % length) * stride
    if direction > 0:
        frames = video.frames(low, high + 1, stride)
    else:
        if high > wanted[0]:  # the video may end inside the batch
            high = wanted[0] + stride * len(list(video.frames(wanted[0] + stride, high + 1, stride)))
        frames = video.frames_backward(high, low - 1, stride)
    with closing(frames):
        for _, batch in groupby(frames, key=lambda frame: frame.index // stride // length):
            yield list(batch)[::direction]
