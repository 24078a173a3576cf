"""The worker's side of a job: tracks the frames of one pass."""

import asyncio
import io
import json
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from aot.media.marks.frame_marks import FrameMarks
from aot.media.marks.legend import Legend
from aot.media.marks.plan import about, chained, ending, leading_to
from aot.media.matching.matcher import Matcher
from aot.media.results.frame import FrameResult
from aot.media.runs.hidden import HiddenLimit
from aot.media.runs.loop import Loop
from aot.media.runs.pass_work import Tracked
from aot.media.video.base import Video
from aot.media.video.cancel import cancellable
from aot.types import DetectionRecord
from aot_app.service.errors import drop_traceback
from aot_app.service.executors import CallCancelled, FairExecutor
from aot_app.service.workers.messages import PassFrame, PassProgress, PassRequest
from aot_app.service.workers.worker.device import Device, DeviceTurns

if TYPE_CHECKING:
    from aot.tracking.tracker import Tracker

_AHEAD, _SNAPSHOTS_AHEAD = 64, 2
"""Tracking pauses when this many frames, or snapshots, have not been taken by the front end."""
_BATCH_SECONDS = 0.1
"""The longest that `take` waits. Quick frames then share a commit, and a slow job can still be stopped."""

_SNAPSHOT_BYTES_PER_SECOND = 8 << 20
"""Large banks are saved less often, so that saving never takes more than a few percent of a run."""


def snapshot_of(source: "Tracker | Loop") -> bytes:
    file = io.BytesIO()
    source.save(file)
    return file.getvalue()


class JobPass:
    """Tracks the frames of a `PassRequest` in a background task, and buffers them for `take`."""

    def __init__(
        self,
        device: Device,
        codecs: FairExecutor,
        tracker: "Tracker",
        video: Video,
        request: PassRequest,
        matcher: Matcher,
        turns: DeviceTurns,
        snapshot_seconds: float,
    ) -> None:
        self._device, self._codecs, self._tracker, self._video = device, codecs, tracker, video
        self._matcher, self._closing, pass_ = matcher, threading.Event(), request.pass_
        self._turns = turns
        rest = pass_.frames[pass_.frames.index(request.frames.start) :]
        limit = HiddenLimit(pass_, video.fps) if pass_.detected else None
        # The loop keeps this check. A method of ours would make a cycle, which would keep the banks alive.
        with cancellable(partial(_stop_if_set, self._closing)):
            self._loop = Loop(
                tracker, video, rest, pass_.marks, matcher, keyframes=pass_.keyframes, limit=limit
            )
        self._snapshot_seconds, self._saved_at = snapshot_seconds, time.monotonic()
        self.follow(request)

    def follow(self, request: PassRequest) -> None:
        """Starts on a request. It goes on from the one before, which must have finished."""
        self._request, self._digest = request, leading_to(request.digest or request.pass_.first_digest, None)
        self._pending: deque[Future[PassFrame]] = deque()
        self._snapshots, self._any_taken = 0, False
        self._worth_taking, self._taken = asyncio.Event(), asyncio.Event()
        self._first_stored = asyncio.Event()
        """Set once the front end asks for more after our first frame, which it has by then stored."""
        self._producer = asyncio.create_task(self._produce())
        self._producer.add_done_callback(lambda _: self._worth_taking.set())

    async def take(self) -> PassProgress:
        """Returns the frames tracked since the last call. An error is raised after the frames before it."""
        if self._any_taken:
            self._first_stored.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(_BATCH_SECONDS):
                await self._worth_taking.wait()
        ended, waiting, self._pending, self._snapshots = self._producer.done(), self._pending, deque(), 0
        self._taken.set()
        if not ended:
            self._worth_taking.clear()
        made = [one.result() if one.done() else await asyncio.wrap_future(one) for one in waiting]
        self._any_taken |= bool(made)
        if ended and not made:
            self._producer.result()
        finished = ended and self._producer.exception() is None
        return PassProgress(made, finished, tuple(self._video.warnings), tuple(self._matcher.notices))

    async def close(self) -> None:
        """Stops tracking.

        Afterwards only this object refers to the tracker, so dropping it frees the banks.
        """
        self._closing.set()
        self._turns.closed = True
        self._producer.cancel()
        await asyncio.wait([self._producer])
        try:
            self._producer.result()
        except BaseException as error:  # even a cancellation has a traceback, which refers to this pass
            drop_traceback(error)
        await self._device.thread(lambda: None)  # waits for a step that may still be running
        await self._codecs(self._loop.close)

    async def _produce(self) -> None:
        for frame in self._request.frames:
            before = set(self._tracker.object_ids)
            tracked, seconds = await self._next_frame()
            if tracked is None:
                return
            frame_marks = self._request.pass_.marks.get(frame) if tracked.matched is None else tracked.matched
            applied = (
                about(frame_marks, before) if frame_marks and self._request.frames.step > 0 else frame_marks
            )
            self._digest = chained(self._digest, frame, applied)
            digest = leading_to(self._digest, None if applied else self._loop.next_marked(frame))
            legend = None if tracked.matched is None else self._matcher.legend.copy()
            detections = [] if legend is None else self._matcher.take_records()
            if ends := self._request.pass_.may_end and not tracked.step.objects:
                digest = ending(digest)
            snapshot = None if ends else await self._snapshot_if_due()
            self._pending.append(
                self._codecs.start(_encode, tracked, applied, digest, seconds, snapshot, legend, detections)
            )
            if ends:
                return
            self._snapshots += snapshot is not None
            if snapshot or len(self._pending) >= _AHEAD // 2 or not self._first_stored.is_set():
                self._worth_taking.set()
            # If the next frame crashes the server, the store must already show that this attempt got further.
            await self._first_stored.wait()
            if len(self._pending) >= _AHEAD or self._snapshots >= _SNAPSHOTS_AHEAD:
                self._taken.clear()
                await self._taken.wait()

    async def _next_frame(self) -> tuple[Tracked | None, float]:
        """Also gives its seconds on the device, which is free during decoding and optical flow."""
        urgent, seconds = self._request.urgent and not self._first_stored.is_set(), 0.0
        self._turns.live, self._turns.seconds = urgent, 0.0
        for event in self._loop.events:
            if isinstance(event, Tracked):
                return event, seconds + self._turns.seconds
            if isinstance(event, Future):
                await asyncio.wrap_future(event)
            else:
                seconds += (await self._device.run(event, live=urgent))[1]
        return None, seconds

    async def _snapshot_if_due(self) -> bytes | None:
        interval = max(self._snapshot_seconds, self._tracker.bank_bytes / _SNAPSHOT_BYTES_PER_SECOND)
        if time.monotonic() - self._saved_at < interval or not self._loop.can_save:
            return None
        self._saved_at = time.monotonic()
        return await self._codecs(snapshot_of, self._loop)


def _stop_if_set(closing: threading.Event) -> None:
    if closing.is_set():
        raise CallCancelled


def _encode(
    tracked: Tracked,
    applied: FrameMarks | None,
    digest: str,
    seconds: float,
    snapshot: bytes | None,
    legend: Legend | None,
    detections: list[DetectionRecord],
) -> PassFrame:
    frame, step, matched = tracked
    record = json.dumps(FrameResult.from_step(frame.index, frame.name, frame.time, step).to_json())
    given = json.dumps(sorted(applied.masks) if applied else [])
    return PassFrame(
        frame.index,
        digest,
        given,
        record,
        seconds,
        snapshot,
        None if matched is None or legend is None else (matched, legend),
        detections,
    )
