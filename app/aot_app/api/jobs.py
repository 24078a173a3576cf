"""A job's life: upload, watch, track, cancel, erase."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, File, Response, UploadFile
from fastapi.sse import EventSourceResponse
from pydantic import Field

from aot.options import TRACKER_OPTIONS
from aot.types import MaskKind
from aot_app.api.answers import job_answer
from aot_app.api.common import Owner, OwnJob, Paging, TheService
from aot_app.protocol.common import FrameNumber, Tracking
from aot_app.protocol.jobs import (
    FrameRange,
    Job,
    JobList,
)
from aot_app.service.errors import NotFoundError
from aot_app.service.jobs.uploads import Part

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_EVENT_SECONDS = 0.1


class NewJob(Tracking):
    video: UploadFile = Field(description="A video file, or a ZIP of frames.")
    mask: list[UploadFile] = Field([], description="Several are named by frame. With none, it is a draft.")
    mask_frame: FrameNumber | None = Field(None, description="The frame of all the masks.")
    mask_kind: MaskKind = "auto"


@router.post("", status_code=202)
async def create_job(
    service: TheService, owner: Owner, form: Annotated[NewJob, File()], response: Response
) -> Job:
    """The video's first frame is decoded, and the masks are read against it, before the answer."""
    recipe = await service.pool.recipe(form.model, form.given(TRACKER_OPTIONS))
    video, *masks = (Part.of(part.filename, part.file, part.size) for part in (form.video, *form.mask))
    job = await service.jobs.create(owner, recipe, video, masks, form.mask_frame, form.mask_kind)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job_answer(job, service.settings)


@router.get("")
async def list_jobs(service: TheService, owner: Owner, page: Paging) -> JobList:
    """Newest first."""
    found = await service.store.jobs_of(owner, page.before_ns, page.limit + 1)
    jobs = [job_answer(job, service.settings) for job in found[: page.limit]]
    return JobList(jobs=jobs, next=page.cursor(found))


@router.get("/{job_id}")
async def get_job(service: TheService, job: OwnJob) -> Job:
    return job_answer(job, service.settings)


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def watch_job(service: TheService, job: OwnJob) -> AsyncIterator[Job]:
    """The job now and on each change, until it is neither queued nor running."""
    last = None
    with suppress(NotFoundError):
        while not service.stopping:
            now = await service.store.job(job.id)
            if (answer := job_answer(now, service.settings)) != last:
                yield (last := answer)
            if not now.active:
                return
            await asyncio.sleep(_EVENT_SECONDS)


@router.post("/{job_id}/track", status_code=202)
async def track_job(service: TheService, job: OwnJob, frames: FrameRange | None = None) -> Job:
    """Makes a new revision, by default from the first frame that an edit affects."""
    frames = frames or FrameRange()
    return job_answer(await service.jobs.track(job.id, frames.start, frames.end), service.settings)


@router.post("/{job_id}/cancel")
async def cancel_job(service: TheService, job: OwnJob) -> Job:
    """Keeps the masks made so far."""
    return job_answer(await service.jobs.cancel(job.id), service.settings)


@router.delete("/{job_id}", status_code=204)
async def delete_job(service: TheService, job: OwnJob) -> None:
    await service.jobs.delete(job.id)
