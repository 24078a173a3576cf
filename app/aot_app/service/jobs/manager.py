"""All that can be done to a job. Changes to one job are made one at a time."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

import structlog

from aot.errors import CapacityError, InputError
from aot.media.runs.edits import MaskFiles
from aot.media.runs.marks import Prompt
from aot.types import MaskKind, Recipe
from aot_app.service import lanes
from aot_app.service.errors import ConflictError, NotFoundError
from aot_app.service.jobs import labels
from aot_app.service.jobs.files import JobFiles
from aot_app.service.jobs.labels import Prompts
from aot_app.service.jobs.queue import JobQueue
from aot_app.service.jobs.uploads import Part, read_masks
from aot_app.service.settings import Settings
from aot_app.service.storage.database import Store, no_such_job
from aot_app.service.storage.folder import DataFolder, erase, keep_only, write_durably
from aot_app.service.storage.rows import Job, Run, new_id
from aot_app.service.workers.pool import Pool

log = structlog.get_logger()

_COUNT_PATIENCE_SECONDS = 2.0


class Jobs:
    def __init__(self, settings: Settings, store: Store, folder: DataFolder, pool: Pool) -> None:
        self._settings, self._store = settings, store
        self.files = JobFiles(folder, settings.max_pixels)
        self.queue = JobQueue(settings, store, self.files, pool, on_end=self._count_frames)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._counting: dict[str, asyncio.Task[None]] = {}

    async def recover(self) -> None:
        jobs = await self._store.all_jobs()
        await lanes.disk(keep_only, self.files.folder.jobs, {job.id for job in jobs})
        for unfinished in await lanes.disk(lambda: list(self.files.folder.jobs.glob("*/*/.*.partial"))):
            await lanes.disk(erase, unfinished)
        for job in jobs:
            if job.active:
                self.queue.add(await self._store.update_job(job.id, status="queued"))
            else:
                self._count_frames(job)

    async def expire(self) -> None:
        limit = time.time() - self._settings.job_expiry_seconds
        for job_id in await self._store.jobs_at_rest_since(limit):
            with suppress(NotFoundError):
                async with self._holding(job_id) as job:
                    if not job.active and job.touched_at < limit:
                        await self._erase(job_id)

    def require_room(self) -> None:
        if len(self.queue) >= self._settings.max_queue:
            raise CapacityError(f"The queue is full, at {self._settings.max_queue} jobs. Try again later.")

    async def get(self, owner: str, job_id: str) -> Job:
        job = await self._store.job(job_id)
        if job.owner != owner:
            raise no_such_job()
        return job

    async def create(
        self,
        owner: str,
        recipe: Recipe,
        source: Part,
        masks: Sequence[Part],
        frame: int | None,
        kind: MaskKind,
    ) -> Job:
        job_id = new_id()
        try:
            await lanes.disk(self.files.folder.require_space, source.size)
            await lanes.disk(write_durably, self.files.source(job_id), source.file)
            video = await lanes.media(self.files.open_video, job_id)
            inputs = await lanes.media(read_masks, video, masks, frame, kind, self._settings)
            prompts = labels.tidy(inputs.prompts, self._settings.max_objects)
            job = Job(
                id=job_id,
                owner=owner,
                recipe=recipe,
                name=source.name,
                size=video.size,
                fps=video.fps,
                estimated_frames=video.estimated_frames,
                object_ids=labels.objects_in(prompts),
                legend=inputs.reader.legend,
                warnings=tuple(video.warnings),
                notices=inputs.notices,
            )
            if prompts:
                self.require_room()
                job = job.but(status="queued", run=Run(revision=1))
            await self._store.add_job(job, prompts)
        except Exception:
            await lanes.disk(erase, self.files.home(job_id))
            raise
        log.info("job created", job=job_id, owner=owner, model=recipe.model, status=job.status)
        if job.active:
            self.queue.add(job)
            return job
        self._count_frames(job)
        await asyncio.wait([self._counting[job_id]], timeout=_COUNT_PATIENCE_SECONDS)
        return await self._store.job(job_id)

    async def track(self, job_id: str, start: int | None, end: int | None) -> Job:
        async with self._holding(job_id) as job:
            _require_at_rest(job)
            if not job.object_ids:
                raise ConflictError("The job has no labels to track. Put a mask on a frame first.")
            if start is None:
                start = job.stale_from if job.stale_from and (end is None or job.stale_from <= end) else 0
            if end is not None and end < start:
                raise InputError(f"The range ends at frame {end}, before its start at {start}.")
            await self.require_frame(job, start)
            if end is not None and job.frame_count and end >= job.frame_count - 1:
                end = None
            self.require_room()
            run = Run(revision=job.revision + 1, start=start, end=end)
            job = await self._store.update_job(
                job_id, status="queued", run=run, error=None, touched_at=time.time()
            )
            self.queue.add(job)
            return job

    async def cancel(self, job_id: str) -> Job:
        async with self._holding(job_id):
            await self.queue.withdraw(job_id)
            job = await self._store.job(job_id)
            return await self.queue.end(job_id, "cancelled") if job.active else job

    async def delete(self, job_id: str) -> None:
        async with self._holding(job_id):
            await self.queue.withdraw(job_id)
            await self._erase(job_id)

    async def put_mask(
        self, job_id: str, frame: int, data: bytes, kind: MaskKind, object_id: int | None
    ) -> tuple[Prompt, list[str]]:
        async with self._holding(job_id) as job:
            _require_at_rest(job)
            await self.require_frame(job, frame)
            video = await lanes.media(self.files.video, job_id)
            files = MaskFiles(job.size, job.legend, self._settings.max_pixels, video.stored_size)
            shapes = await lanes.media(files.read, data, kind, object_id)
            prompts = await self._edit(
                job,
                lambda old: labels.put_shapes(old, job.size, frame, shapes, add=object_id is not None),
                legend=files.legend,
                notices=tuple(dict.fromkeys([*job.notices, *files.notices])),
            )
            return prompts[frame], files.notices

    async def clear_frame(self, job_id: str, frame: int, object_id: int | None) -> None:
        async with self._holding(job_id) as job:
            await self._edit(job, lambda old: labels.clear_frame(old, frame, object_id))

    async def change_object(self, job_id: str, object_id: int, changes: dict[str, Any]) -> Job:
        """`changes` may have a `name`, and the frames that the object is `absent` from."""
        async with self._holding(job_id, object_id) as job:
            if (frames := changes.get("absent")) is not None:
                await self.require_frame(job, max(frames, default=0))
                await self._edit(job, lambda old: labels.set_absences(old, job.size, object_id, frames))
            names = {**job.names, object_id: changes["name"] or ""} if "name" in changes else job.names
            return await self._store.update_job(job_id, names=names, touched_at=time.time())

    async def remove_object(self, job_id: str, object_id: int, start: int) -> None:
        async with self._holding(job_id, object_id) as job:
            await self.require_frame(job, start)
            await self._edit(job, lambda old: labels.remove_object(old, job.size, object_id, start))

    async def require_frame(self, job: Job, frame: int) -> None:
        if job.frame_count is None:
            try:
                await lanes.media(lambda: self.files.video(job.id).frame(frame))
            except InputError as error:
                raise NotFoundError(str(error)) from error
        elif frame >= job.frame_count:
            raise NotFoundError(
                f"There is no frame {frame}: the video has frames 0 to {job.frame_count - 1}."
            )

    @asynccontextmanager
    async def _holding(self, job_id: str, object_id: int | None = None) -> AsyncIterator[Job]:
        async with self._locks.setdefault(job_id, asyncio.Lock()):
            job = await self._store.job(job_id)
            if object_id is not None and object_id not in job.object_ids:
                raise NotFoundError(f"The job has no object {object_id}.")
            yield job

    async def _edit(self, job: Job, edit: Callable[[Prompts], Prompts], **changes: Any) -> Prompts:
        _require_at_rest(job)
        old = await self._store.prompts(job.id)
        new = await lanes.media(lambda: labels.tidy(edit(old), self._settings.max_objects))
        if edits := labels.changes(old, new):
            affected = labels.first_affected(old, new)
            stale_from = affected if job.stale_from is None else min(affected, job.stale_from)
            await self._store.edit_prompts(
                job.id,
                edits,
                stale_from=stale_from,
                object_ids=labels.objects_in(new),
                touched_at=time.time(),
                **changes,
            )
        return new

    async def _erase(self, job_id: str) -> None:
        try:
            await self._store.delete_job(job_id)
        except sqlite3.OperationalError:  # on a full disk, even deleting needs the room that the files take
            await lanes.disk(erase, self.files.home(job_id))
            await self._store.delete_job(job_id)
        await lanes.disk(erase, self.files.home(job_id))
        await self.queue.recall_video(job_id)
        log.info("job erased", job=job_id)

    def _count_frames(self, job: Job) -> None:
        async def count() -> None:
            try:
                video = await lanes.media(self.files.video, job.id)
                frames = await lanes.bulk(video.count)
                async with self._holding(job.id) as now:
                    warnings = tuple(dict.fromkeys([*now.warnings, *video.warnings]))
                    fresh = {"stale_from": None} if now.stale_from == frames else {}
                    await self._store.update_job(job.id, frame_count=frames, warnings=warnings, **fresh)
            except Exception as error:  # as when the job was deleted meanwhile; a run would tell its owner
                log.info("frames not counted", job=job.id, cause=repr(error))
            finally:
                del self._counting[job.id]

        if job.frame_count is None and job.id not in self._counting:
            self._counting[job.id] = asyncio.create_task(count())


def _require_at_rest(job: Job) -> None:
    if job.active:
        raise ConflictError(f"The job is {job.status}. Wait for it to end, or cancel it.")
