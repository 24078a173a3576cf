"""A job's life: upload, watch, track, cancel, erase."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, File, Response
from fastapi.responses import StreamingResponse

from aot_app.api import schemas
from aot_app.api.common import Owner, OwnJob, Paging, TheService, gives
from aot_app.service.errors import NotFoundError
from aot_app.service.jobs.uploads import Part

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_EVENT_SECONDS = 0.1
_KEEP_ALIVE_POLLS = 100


@router.post("", status_code=202)
async def create_job(
    service: TheService, owner: Owner, form: Annotated[schemas.NewJob, File()], response: Response
) -> schemas.Job:
    """The video's first frame is decoded, and the masks are read against it, before the answer."""
    recipe = await service.pool.recipe(form.model, form.options)
    video, *masks = (Part.of(part.filename, part.file, part.size) for part in (form.video, *form.mask))
    job = await service.jobs.create(owner, recipe, video, masks, form.mask_frame, form.mask_kind)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return schemas.Job.of(job, service.settings)


@router.get("")
async def list_jobs(service: TheService, owner: Owner, page: Paging) -> schemas.JobList:
    """Newest first."""
    found = await service.store.jobs_of(owner, page.before_ns, page.limit + 1)
    jobs = [schemas.Job.of(job, service.settings) for job in found[: page.limit]]
    return schemas.JobList(jobs=jobs, next=page.cursor(found))


@router.get("/{job_id}")
async def get_job(service: TheService, job: OwnJob) -> schemas.Job:
    return schemas.Job.of(job, service.settings)


@router.get("/{job_id}/events", response_class=StreamingResponse, responses=gives("text/event-stream"))
async def watch_job(service: TheService, job: OwnJob) -> StreamingResponse:
    """The job now and on each change, until it is neither queued nor running."""

    async def events() -> AsyncIterator[str]:
        last, quiet = None, 0
        with suppress(NotFoundError):
            while not service.stopping:
                now = await service.store.job(job.id)
                data, quiet = schemas.Job.of(now, service.settings).model_dump_json(), quiet + 1
                if data != last:
                    yield f"data: {data}\n\n"
                    last, quiet = data, 0
                elif quiet % _KEEP_ALIVE_POLLS == 0:
                    yield ": waiting\n\n"
                if not now.active:
                    return
                await asyncio.sleep(_EVENT_SECONDS)

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(events(), headers=headers, media_type="text/event-stream")


@router.post("/{job_id}/track", status_code=202)
async def track_job(
    service: TheService, job: OwnJob, frames: schemas.FrameRange | None = None
) -> schemas.Job:
    """Makes a new revision, by default from the first frame that an edit affects."""
    frames = frames or schemas.FrameRange()
    return schemas.Job.of(await service.jobs.track(job.id, frames.start, frames.end), service.settings)


@router.post("/{job_id}/cancel")
async def cancel_job(service: TheService, job: OwnJob) -> schemas.Job:
    """Keeps the masks made so far."""
    return schemas.Job.of(await service.jobs.cancel(job.id), service.settings)


@router.delete("/{job_id}", status_code=204)
async def delete_job(service: TheService, job: OwnJob) -> None:
    await service.jobs.delete(job.id)
