"""The worker, whose methods are all that the front end can ask of a device."""

import io
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from functools import lru_cache, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

import aot
from aot.errors import InputError, LimitError, ModelError
from aot.media.marks.find_options import FindConfig
from aot.media.marks.legend import Legend
from aot.media.matching.live_hits import LiveFind
from aot.media.matching.matcher import Matcher
from aot.media.video.base import Video
from aot.media.video.open import open_video
from aot.models.catalog import CLICK_MODEL, spec_of
from aot.types import Detection, Image, Recipe, Size
from aot_app.protocol.common import Selection
from aot_app.protocol.sessions import Mark
from aot_app.service.errors import DamagedError, drop_traceback
from aot_app.service.executors import FairExecutor
from aot_app.service.settings import MIB, Settings
from aot_app.service.storage.rows import TrackerState
from aot_app.service.workers.messages import (
    DetectorInfo,
    LiveResult,
    MemoryNeed,
    MemoryUsage,
    PassProgress,
    PassRequest,
    detector_of,
    weights_holder,
)
from aot_app.service.workers.worker.detectors import Detectors
from aot_app.service.workers.worker.device import Device, DeviceTurns
from aot_app.service.workers.worker.job_pass import JobPass, snapshot_of
from aot_app.service.workers.worker.live import LiveStepper, state_of
from aot_app.service.workers.worker.memory import TrackerReservation
from aot_app.service.workers.worker.selectors import Selectors

if TYPE_CHECKING:
    from aot.models.base import Model

P = ParamSpec("P")
T = TypeVar("T")

_TYPICAL_FRAME = Size(480, 854)

_FOR_CLICKS = "clicks"
"""The click model's key among the loaded models. It may be the tracking model's twin in fp32."""

_HEADER_BYTES = 16 * MIB
"""The most that a snapshot has besides its banks."""


def _dropping_tracebacks(method: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """For each method that handles a tracker, so that an error cannot keep the tracker alive."""

    @wraps(method)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except BaseException as error:
            drop_traceback(error)
            raise

    return wrapper


class Worker:
    """The models and trackers on one device.

    A tracker is known by a key, and takes one call at a time: `admit`, `open`, then `step` for a session or
    `begin_pass` and `advance` for a job, and at last `close`.
    """

    def __init__(self, device: str, settings: Settings, ram_share: float) -> None:
        self._make_device = partial(Device, device, settings, ram_share)
        self._settings = settings
        self._codecs = FairExecutor("codec", 8)
        self._slow = FairExecutor("load", 2 * (settings.jobs_per_worker + 1))
        # An open video remembers its key frames, so a preempted job can seek quickly when it resumes.
        self._open_video = lru_cache(32)(partial(open_video, max_pixels=settings.max_pixels))
        self._models: dict[str, Model] = {}
        self._reservations: dict[str, TrackerReservation] = {}
        self._trackers: dict[str, aot.Tracker] = {}
        self._passes: dict[str, JobPass] = {}

    async def start(self) -> str:
        """Sets the device up, and returns its type: "cpu" or "cuda"."""
        device = self._device = await self._slow(self._make_device)
        self._selectors = Selectors(device, self._codecs, lambda: self._models[_FOR_CLICKS])
        self._detectors = Detectors(device, self._slow)
        self._live = LiveStepper(device, self._codecs, self._selectors, self._detectors, self._settings)
        return device.type

    async def broken(self) -> str:
        """Waits until the device can run nothing more in this process, and says why."""
        return await self._device.broken()

    async def usage(self) -> MemoryUsage:
        self._device.require_healthy()
        return MemoryUsage(
            self._device.ledger.free, sum(tracker.bank_bytes for tracker in self._trackers.values())
        )

    async def fits(self, need: MemoryNeed, without: Collection[str]) -> bool:
        return self._device.ledger.fits(need, without)

    async def load(self, name: str, weights: Path) -> None:
        from aot.models.devices import needs_fp32_twin, pick_device
        from aot.models.loading import click_model_beside

        if detector := detector_of(name):
            await self._detectors.load(detector, weights)
            return
        device, precision = self._device, self._settings.precision
        copies = 2 if needs_fp32_twin(precision, pick_device(device.name), spec_of(name)) else 1
        device.ledger.reserve(
            weights_holder(name), MemoryNeed(copies * (await self._slow(weights.stat)).st_size)
        )
        try:
            self._models[name] = await self._slow(aot.load, name, weights, device.name, precision)
            if name == CLICK_MODEL:
                self._models[_FOR_CLICKS] = await self._slow(click_model_beside, self._models[name])
        except BaseException:
            await self.unload(name)
            raise

    async def pin(self, name: str) -> None:
        self._device.ledger.pin(weights_holder(name))

    async def unload(self, name: str) -> None:
        self._models.pop(name, None)
        self._detectors.unload(name)
        if name == CLICK_MODEL:
            self._models.pop(_FOR_CLICKS, None)
        self._device.ledger.release(weights_holder(name))

    async def warm_up(self, name: str) -> None:
        """Runs a few steps, so that the first request is not slow.

        A GPU compiles kernels and picks algorithms for each frame size, so it gets a common size.
        """
        on_card = self._device.type == "cuda"
        size = _TYPICAL_FRAME if on_card else Size(64, 64)

        def step_twice() -> None:
            tracker = aot.Tracker(self._models[name], max_size="auto" if on_card else 128)
            frame = np.zeros((*size, 3), np.uint8)
            tracker.step(frame, np.tri(*size, dtype=np.uint16))
            tracker.step(frame)
            if tracker.frame_batch > 1:  # as a job does
                tracker.step(tracker.prepare([frame] * tracker.frame_batch)[0])

        await self._device.run(step_twice, live=False)

    async def recipe(self, name: str, options: Mapping[str, Any]) -> Recipe:
        """Checks the options, and fills in the model's own."""
        model = self._models[name]
        return model.recipe(aot.Tracker(model, **options).options)

    async def admit(self, key: str, recipe: Recipe, need: tuple[Size, int] | None) -> None:
        """Reserves a tracker's memory, before `open`. Call `close` afterwards, even if either fails."""
        model = self._models[recipe.model].for_recipe(recipe)
        if mismatch := model.mismatch(recipe):
            raise ModelError(f"This {mismatch}.")
        least = (
            MemoryNeed(*aot.Tracker(model, **recipe.options).memory_need(*need)) if need else MemoryNeed(0)
        )
        self._reservations[key] = TrackerReservation(self._device.ledger, key, recipe.model, least)
        self._reservations[key].reserve(*least)

    @_dropping_tracebacks
    async def open(self, key: str, recipe: Recipe, snapshot: Path | None) -> TrackerState:
        reservation, model = self._reservations[key], self._models[recipe.model].for_recipe(recipe)
        if snapshot is None:
            tracker = aot.Tracker(model, **recipe.options, reserve=reservation.reserve)
        else:
            try:
                file = await self._slow(_read_admitted, snapshot, model, reservation)
                load = partial(aot.Tracker.load, model, file, reserve=reservation.reserve)
                tracker, _ = await self._device.run(load, live=True)
            except LimitError:
                raise
            except InputError as error:
                raise DamagedError(str(error)) from error
        if self._reservations.get(key) is reservation:  # or else `close` was called meanwhile
            self._trackers[key] = tracker
        return state_of(tracker)

    async def close(self, key: str) -> None:
        """Frees a tracker's banks, and then its reservation."""
        if job_pass := self._passes.pop(key, None):
            await job_pass.close()
        self._trackers.pop(key, None)
        self._live.forget(key)
        self._selectors.forget(key)
        if reservation := self._reservations.pop(key, None):
            reservation.release()

    @_dropping_tracebacks
    async def save(self, key: str) -> bytes:
        """Returns a snapshot of the tracker. It runs no model, so it does not wait for the scheduler."""
        self._device.require_healthy()
        return await self._codecs(snapshot_of, self._trackers[key])

    @_dropping_tracebacks
    async def begin_pass(self, key: str, path: Path, request: PassRequest) -> None:
        if key in self._passes:  # a replay, which has brought the tracker to these frames
            self._passes[key].follow(request)
            return
        video = (await self._stored_video(path, request.reading)).at_rate(request.fps)
        settings = self._settings
        turns = DeviceTurns(self._device, live=False)
        matcher = Matcher(
            request.legend, self._selectors.for_boxes(key, turns), settings.max_objects, on_device=turns
        )
        self._passes[key] = JobPass(
            self._device,
            self._codecs,
            self._trackers[key],
            video,
            request,
            matcher,
            turns,
            settings.job_snapshot_seconds,
        )

    @_dropping_tracebacks
    async def advance(self, key: str) -> PassProgress:
        return await self._passes[key].take()

    @_dropping_tracebacks
    async def step(
        self,
        key: str,
        data: bytes,
        marks: Sequence[Mark],
        legend: Legend,
        upcoming: bytes | None,
        find: LiveFind | None = None,
    ) -> LiveResult:
        """Tracks a live frame.

        After an `AotError` the tracker is unchanged, except that objects which matching retired may be gone.
        """
        return await self._live.step(key, self._trackers[key], data, marks, legend, upcoming, find)

    @_dropping_tracebacks
    async def remove(self, key: str, object_id: int) -> TrackerState:
        tracker = self._trackers[key]
        await self._device.run(partial(tracker.remove, object_id), live=True)
        return state_of(tracker)

    async def select(self, image: Image, clicks: Selection) -> tuple[str, int]:
        return await self._selectors.select(image, clicks)

    async def describe_detector(self, name: str) -> DetectorInfo:
        return self._detectors.describe(name)

    async def search(
        self, config: FindConfig, path: Path, reading: int, frames: range, after: int | None
    ) -> dict[int, tuple[Detection, ...]]:
        """See `Detectors.search`."""
        return await self._detectors.search(config, await self._stored_video(path, reading), frames, after)

    async def _stored_video(self, path: Path, reading: int) -> Video:
        try:
            return await self._slow(self._open_video, path, reading=reading)
        except InputError as error:  # it could be opened when it was uploaded
            raise DamagedError(f"This job's stored video is damaged. {error}") from error


def _read_admitted(path: Path, model: "Model", reservation: TrackerReservation) -> io.BytesIO:
    """Reads a snapshot, after reserving the memory that its header calls for."""
    from aot.tracking import snapshot

    info = snapshot.describe(path)
    held = 0
    if info.source_size:
        tracker = aot.Tracker(model, **info.recipe.options)
        held, scratch = tracker.memory_need(info.source_size, sum(map(len, info.groups)))
        reservation.reserve(held, scratch)
    if path.stat().st_size > held + _HEADER_BYTES:
        raise snapshot.damaged("it is longer than its header says.")
    return io.BytesIO(path.read_bytes())
