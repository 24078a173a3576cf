"""A job's pass over its video on a worker, which runs ahead of the front end by a few frames at most."""

import asyncio
import io
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aot.media.results.frame import FrameResult
from aot.media.runs.loop import Loop
from aot.media.runs.marks import Prompt
from aot.media.runs.options import ENDLESS
from aot.media.video.footage import Frame, Video
from aot.types import StepResult
from aot_app.service.lanes import Lane
from aot_app.service.workers.device import Device

if TYPE_CHECKING:
    from aot.tracking.tracker import Tracker

_AHEAD = 16
_PATIENCE_SECONDS = 0.25
"""The front end hears back at least this often, and so can stop a job whose steps are slow."""

_SNAPSHOT_BYTES_PER_SECOND = 8 << 20
"""Large banks are saved less often, so that saving never takes more than a few percent of a run."""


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


def snapshot_of(tracker: "Tracker") -> bytes:
    file = io.BytesIO()
    tracker.save(file)
    return file.getvalue()


class JobPass:
    def __init__(
        self,
        device: Device,
        codecs: Lane,
        tracker: "Tracker",
        video: Video,
        prompts: Mapping[int, Prompt],
        span: Span,
        snapshot_seconds: float,
    ) -> None:
        self._device, self._codecs, self._tracker, self._video = device, codecs, tracker, video
        step, end = (-1, -1) if span.backward else (1, ENDLESS)
        self._steps = Loop(
            tracker, video, range(span.start, end if span.stop is None else span.stop, step), prompts
        )
        self._snapshot_seconds = snapshot_seconds
        self._saved_at = time.monotonic()
        self._made: asyncio.Queue[asyncio.Future[Made] | None] = asyncio.Queue(_AHEAD)
        self._producer = asyncio.create_task(self._produce())

    async def take(self) -> Batch:
        """The frames made since the last call. An error comes after the frames made before it."""
        waiting = []
        if not (self._producer.done() and self._made.empty()):
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    waiting.append(await self._made.get())
        waiting += [self._made.get_nowait() for _ in range(self._made.qsize())]
        made = [await item for item in waiting if item is not None]
        finished = not made and self._producer.done() and self._made.empty()
        if finished:
            self._producer.result()
        return Batch(made, finished, tuple(self._video.warnings))

    async def close(self) -> None:
        self._producer.cancel()
        await asyncio.gather(self._producer, return_exceptions=True)
        await self._device.thread(self._steps.close)  # after the step that may still be running

    async def _produce(self) -> None:
        while True:
            outcome, seconds = await self._device.run(self._step, live=False)
            if outcome is None:
                return await self._made.put(None)  # wakes `take`
            await self._made.put(asyncio.ensure_future(self._codecs(_encode, *outcome, seconds)))

    def _step(self) -> tuple[Frame, StepResult, bytes | None] | None:
        if (stepped := self._steps.step()) is None:
            return None
        snapshot = None
        interval = max(self._snapshot_seconds, self._tracker.bank_bytes / _SNAPSHOT_BYTES_PER_SECOND)
        if time.monotonic() - self._saved_at >= interval:
            snapshot, self._saved_at = snapshot_of(self._tracker), time.monotonic()
        return stepped.frame, stepped.step, snapshot


def _encode(frame: Frame, step: StepResult, snapshot: bytes | None, seconds: float) -> Made:
    return Made(FrameResult.from_step(frame.index, frame.name, frame.time, step), seconds, snapshot)
