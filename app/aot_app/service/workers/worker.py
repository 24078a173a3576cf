"""The worker: models and trackers on one device. Each tracker has a key, and one call at a time."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import aot
from aot.errors import InputError, ModelError
from aot.media.masks import rle
from aot.media.masks.legend import Legend
from aot.media.results.frame import FrameResult
from aot.media.runs.edits import MaskFiles, check_object_count, with_absence, with_shapes
from aot.media.runs.marks import Prompt
from aot.media.video.opening import open_video
from aot.media.video.pictures import decode_image
from aot.models.catalog import CLICK_MODEL
from aot.types import Image, Recipe, Size
from aot_app.protocol.common import Selection
from aot_app.protocol.sessions import Mark, MaskMessage, ObjectMessage
from aot_app.service.lanes import Lane
from aot_app.service.settings import Settings
from aot_app.service.storage.rows import TrackerState
from aot_app.service.workers.device import Device
from aot_app.service.workers.job_pass import Batch, JobPass, Span, snapshot_of
from aot_app.service.workers.messages import Stepped, UnreadableFrameError, Usage

if TYPE_CHECKING:
    from aot.models.base import Model

_TYPICAL_FRAME = Size(480, 854)
"""A tracker is admitted as if for this, until its first mask says what it needs."""

_SELECTORS_KEPT = 4


class Worker:
    def __init__(self, device: str, settings: Settings, ram_share: float) -> None:
        self._make_device = partial(Device, device, settings, ram_share)
        self._settings = settings
        self._codecs = Lane("codec", 8)
        self._slow = Lane("load", 2 * (settings.jobs_per_worker + 1))
        # A job that comes back after giving way finds its place again by the key frames already met.
        self._open_video = lru_cache(32)(partial(open_video, max_pixels=settings.max_pixels))
        self._models: dict[str, Model] = {}
        self._trackers: dict[str, aot.Tracker] = {}
        self._passes: dict[str, JobPass] = {}
        self._decoding: dict[str, tuple[bytes, Future[Image]]] = {}
        self._selectors: OrderedDict[bytes, aot.Selector] = OrderedDict()

    async def start(self) -> str:
        """Gives the type of the device."""
        self._device = await self._slow(self._make_device)
        return self._device.type

    async def usage(self) -> Usage:
        return Usage(self._device.ledger.free, sum(tracker.bank_bytes for tracker in self._trackers.values()))

    async def load(self, name: str, weights: Path) -> None:
        def load() -> "Model":
            model = aot.load(name, weights, self._device.name, self._settings.precision)
            self._device.ledger.keep(weights.stat().st_size)
            return model

        self._models[name] = await self._slow(load)

    async def warm_up(self, name: str) -> None:
        def step_twice() -> None:
            tracker = aot.Tracker(self._models[name], max_size=128)
            frame = np.zeros((64, 64, 3), np.uint8)
            tracker.step(frame, np.tri(64, dtype=np.uint16))
            tracker.step(frame)

        await self._device.run(step_twice, live=False)

    async def recipe(self, name: str, options: Mapping[str, Any]) -> Recipe:
        """Checks the options, and fills in the model's own."""
        model = self._models[name]
        return model.recipe(aot.Tracker(model, **options).options)

    async def open(self, key: str, recipe: Recipe, snapshot: Path | None) -> TrackerState:
        model, ledger = self._models[recipe.model], self._device.ledger
        if unlikeness := model.unlikeness(recipe):
            raise ModelError(f"This {unlikeness}.")
        reserve = partial(ledger.reserve, key)
        reserve(*aot.Tracker(model, max_size=recipe.options["max_size"]).memory_need(_TYPICAL_FRAME))
        try:
            if snapshot is None:
                tracker = aot.Tracker(model, **recipe.options, reserve=reserve)
            else:
                tracker, _ = await self._device.run(
                    partial(aot.Tracker.load, model, snapshot, reserve=reserve), live=True
                )
        except BaseException:
            ledger.release(key)
            raise
        self._trackers[key] = tracker
        return _state(tracker)

    async def close(self, key: str) -> None:
        if job_pass := self._passes.pop(key, None):
            await job_pass.close()
        self._trackers.pop(key, None)
        self._decoding.pop(key, None)
        self._device.ledger.release(key)

    async def save(self, key: str) -> bytes:
        """Copying banks runs no model, so it takes no turn."""
        return await self._codecs(snapshot_of, self._trackers[key])

    async def begin_pass(self, key: str, path: Path, prompts: Mapping[int, Prompt], span: Span) -> None:
        """The tracker's earlier pass, if it had one, has finished."""
        video = await self._slow(self._open_video, path)
        if span.start:  # a long way to the first frame is gone through now, and not while holding the device
            await self._slow(next, video.frames(span.start), None)
        self._passes[key] = JobPass(
            self._device,
            self._codecs,
            self._trackers[key],
            video,
            prompts,
            span,
            self._settings.job_snapshot_seconds,
        )

    async def advance(self, key: str) -> Batch:
        return await self._passes[key].take()

    async def step(
        self, key: str, data: bytes, marks: Sequence[Mark], legend: Legend, upcoming: bytes | None
    ) -> Stepped:
        """Tracks a live frame, and meanwhile decodes the next. An `AotError` leaves the tracker as it was."""
        tracker = self._trackers[key]
        early, decoding = self._decoding.pop(key, (None, None))
        if decoding is None or early != data:
            decoding = self._decode(data)
        if upcoming is not None:
            self._decoding[key] = upcoming, self._decode(upcoming)
        try:
            image = await asyncio.wrap_future(decoding)
            if tracker.source_size not in (None, size := Size(*image.shape[:2])):
                raise InputError(f"This frame is {size}, but the session's first was {tracker.source_size}.")
        except InputError as error:
            raise UnreadableFrameError(error) from None
        files = MaskFiles(size, legend, self._settings.max_pixels)
        prompt = await self._read_marks(marks, image, files)
        check_object_count({*tracker.object_ids, *prompt.masks}, self._settings.max_objects)
        absent = [object_id for object_id in prompt.absent if object_id in tracker.object_ids]
        step, seconds = await self._device.run(
            lambda: tracker.step(image, prompt.labels(), absent=absent), live=True
        )
        frame = await self._codecs(FrameResult.from_step, 0, "", 0.0, step)
        return Stepped(frame, seconds, _state(tracker), files.legend, tuple(files.notices))

    async def remove(self, key: str, object_id: int) -> TrackerState:
        tracker = self._trackers[key]
        await self._device.run(partial(tracker.remove, object_id), live=True)
        return _state(tracker)

    async def select(self, image: Image, clicks: Selection) -> tuple[str, int]:
        """The RLE counts and the area of what was clicked."""
        mask = await self._select(image, clicks)
        return await self._codecs(lambda: (rle.encode(mask, [1])[1], int(mask.sum())))

    def _decode(self, data: bytes) -> Future[Image]:
        return self._codecs.start(decode_image, data, max_pixels=self._settings.max_pixels)

    async def _read_marks(self, marks: Sequence[Mark], image: Image, files: MaskFiles) -> Prompt:
        """A later mark wins over an earlier one."""
        prompt = Prompt(Size(*image.shape[:2]))
        for mark in marks:
            if isinstance(mark, ObjectMessage):
                prompt = with_absence(prompt, mark.id)
                continue
            if isinstance(mark, MaskMessage):
                shapes = await self._codecs(files.read, mark.png, mark.mask_kind, mark.id)
            else:
                counts, area = await self.select(image, mark)
                if not area:
                    raise InputError(
                        "The clicks select nothing. Click on the object, or draw a box around it."
                    )
                shapes = {mark.id: counts}
                files.claim(mark.id)
            prompt = await self._codecs(with_shapes, prompt, shapes)
        return prompt

    async def _select(self, image: Image, clicks: Selection) -> NDArray[np.bool_]:
        picture = await self._codecs(
            lambda: hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest()
        )

        def select() -> NDArray[np.bool_]:
            sam = self._models[CLICK_MODEL]
            if picture not in self._selectors:
                size = sam.working_size(Size(*image.shape[:2]), sam.traits.max_size)
                self._device.ledger.reserve("clicks", sam.scratch_bytes(size, 1))
                self._selectors[picture] = aot.Selector(sam, image)
            self._selectors.move_to_end(picture)
            if len(self._selectors) > _SELECTORS_KEPT:
                self._selectors.popitem(last=False)
            return self._selectors[picture].select(clicks.points, clicks.negative_points, clicks.box)

        mask, _ = await self._device.run(select, live=True)
        return mask


def _state(tracker: "aot.Tracker") -> TrackerState:
    return TrackerState(
        frame_count=tracker.frame_count,
        size=tracker.source_size,
        objects=tracker.object_ids,
        bank_bytes=tracker.bank_bytes,
    )
