"""What is made from a job's stored masks: single frames on demand, and whole files on first request."""

import asyncio
import hashlib
import io
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import PIL.Image

from aot.files import atomic_path
from aot.media.masks.png import MAX_PALETTE_ID, encode_png
from aot.media.results.exports import FORMATS
from aot.media.results.frame import FrameResult
from aot.media.results.overlay import write_overlay
from aot.media.results.review import Review
from aot.media.results.stored import RunInfo, StoredResult, write_result_json
from aot_app.service import lanes
from aot_app.service.errors import ConflictError, NotFoundError
from aot_app.service.jobs.files import JobFiles
from aot_app.service.storage.database import Store
from aot_app.service.storage.rows import Job


def _write_review(result: StoredResult, path: Path) -> None:
    review = Review(result.info.prompted_frames)
    for frame in result.frames():
        review.add(frame.index, frame.objects)
    path.write_text(json.dumps({"review": list(review.findings())}, default=vars))


_WRITERS: dict[str, Callable[[StoredResult, Path], None]] = {
    "result.json": write_result_json,
    "review.json": _write_review,
    "overlay.mp4": write_overlay,
    **{known.file_name: known.write for known in FORMATS.values()},
}


class Results:
    def __init__(self, store: Store, files: JobFiles) -> None:
        self._store, self._files = store, files
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    async def picture(self, job: Job, frame: int, max_size: int | None) -> bytes:
        def encode() -> bytes:
            picture, file = PIL.Image.fromarray(self._files.video(job.id).frame(frame).image), io.BytesIO()
            if max_size:
                picture.thumbnail((max_size, max_size))
            picture.save(file, "JPEG", quality=90)
            return file.getvalue()

        return await lanes.media(encode)

    async def mask(self, job: Job, frame: int, *, latest: bool) -> bytes:
        job, rows = await self._store.frames(job.id, frame, frame, 1, latest=latest)
        if not rows:
            raise NotFoundError(f"Frame {frame} has no mask. The job is {job.status}.")
        sixteen_bit = max(job.object_ids, default=0) > MAX_PALETTE_ID
        return await lanes.media(
            lambda: encode_png(FrameResult.from_json(json.loads(rows[0])).labels(), sixteen_bit=sixteen_bit)
        )

    async def records(self, job: Job, start: int, end: int, limit: int, *, rle: bool, latest: bool) -> str:
        job, rows = await self._store.frames(job.id, start, end, limit, latest=latest)
        revision = (
            job.run.revision if job.run and job.active and (latest or not job.revision) else job.revision
        )

        def encode() -> str:
            frames = (
                rows
                if rle
                else [json.dumps(FrameResult.from_json(json.loads(row)).to_json(False)) for row in rows]
            )
            return f'{{"revision": {revision}, "frames": [{", ".join(frames)}]}}'

        return await lanes.media(encode)

    async def file(self, job: Job, name: str) -> Path:
        """Those who ask at the same time wait for one making of it."""
        if not job.revision:
            raise ConflictError(f"The job has no result yet. It is {job.status}. {job.error or ''}".strip())
        path = self._path(job, name)
        async with self._locks.setdefault(path, asyncio.Lock()):
            if await lanes.disk(path.exists):
                return path
            try:
                return await lanes.bulk(self._make, job.id, name)
            except Exception:
                await self._store.job(job.id)  # says so if the cause is that the job was deleted
                raise

    def _make(self, job_id: str, name: str) -> Path:
        self._files.folder.require_space()
        with self._store.revision(job_id) as (job, frames):
            path = self._path(job, name)
            path.parent.mkdir(exist_ok=True)
            with atomic_path(path) as unfinished:
                _WRITERS[name](
                    StoredResult(run_info(job), frames, partial(self._files.open_video, job_id)), unfinished
                )
        for old in list(path.parent.glob(f"*-{name}")):
            if old != path and int(old.name.split("-")[0]) <= job.revision:
                old.unlink(missing_ok=True)
        return path

    def _path(self, job: Job, name: str) -> Path:
        """A new name for an object makes a new file too."""
        return (
            self._files.exports(job.id)
            / f"{job.revision}-{hashlib.sha256(repr(run_info(job)).encode()).hexdigest()[:16]}-{name}"
        )


def run_info(job: Job) -> RunInfo:
    return RunInfo(
        **vars(job.recipe),
        size=job.size,
        fps=job.fps,
        source_name=job.name,
        names={object_id: name for object_id, name in (job.legend.names | job.names).items() if name},
        colours=job.legend.colours,
        prompted_frames=job.prompted_frames,
        warnings=job.warnings,
        notices=job.notices,
    )
