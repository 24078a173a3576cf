"""A job's frames, masks and files."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import FileResponse

from aot.media.results.exports import FORMATS
from aot_app.api.common import FrameInPath, OwnJob, TheService, gives
from aot_app.protocol.common import LAST_FRAME
from aot_app.protocol.jobs import (
    Records,
    Review,
)
from aot_app.service.errors import NotFoundError

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["results"])

Latest = Annotated[bool, Query(description="Show the revision in the making, where it has masks.")]
FrameInQuery = Annotated[int, Query(ge=0, le=LAST_FRAME)]

_CHANGES = {"Cache-Control": "private, no-cache"}


@router.get("/frames/{frame}.jpg", response_class=Response, responses=gives("image/jpeg"))
async def get_frame(
    service: TheService,
    job: OwnJob,
    frame: FrameInPath,
    max_size: Annotated[int | None, Query(ge=1, le=16384)] = None,
) -> Response:
    await service.jobs.require_frame(job, frame)
    picture = await service.results.picture(job, frame, max_size)
    return Response(picture, headers={"Cache-Control": "private, max-age=3600"}, media_type="image/jpeg")


@router.get("/masks/{frame}.png", response_class=Response, responses=gives("image/png"))
async def get_mask(service: TheService, job: OwnJob, frame: FrameInPath, latest: Latest = False) -> Response:
    return Response(
        await service.results.mask(job, frame, latest=latest), headers=_CHANGES, media_type="image/png"
    )


@router.get("/records", response_model=Records)
async def get_records(
    service: TheService,
    job: OwnJob,
    start: FrameInQuery = 0,
    end: FrameInQuery = LAST_FRAME,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    rle: bool = True,
    latest: Latest = False,
) -> Response:
    """The frames from `start` to `end` that have masks, also while the job runs."""
    records = await service.results.records(job, start, end, limit, rle=rle, latest=latest)
    return Response(records, headers=_CHANGES, media_type="application/json")


@router.get("/result.json", response_class=FileResponse, responses=gives("application/json"))
async def get_result(service: TheService, job: OwnJob) -> FileResponse:
    return FileResponse(await service.results.file(job, "result.json"), headers=_CHANGES)


@router.get("/review", response_model=Review)
async def get_review(service: TheService, job: OwnJob) -> FileResponse:
    """The frames most worth a look, as in `result.json`."""
    return FileResponse(await service.results.file(job, "review.json"), headers=_CHANGES)


@router.get("/overlay.mp4", response_class=FileResponse, responses=gives("video/mp4"))
async def get_overlay(service: TheService, job: OwnJob) -> FileResponse:
    return FileResponse(await service.results.file(job, "overlay.mp4"), headers=_CHANGES)


@router.get("/masks.zip", response_class=FileResponse, responses=gives("application/zip"))
async def get_masks(service: TheService, job: OwnJob) -> FileResponse:
    path = await service.results.file(job, FORMATS["davis"].file_name)
    return FileResponse(path, headers=_CHANGES, media_type="application/zip", filename="masks.zip")


@router.get(
    "/exports/{format}",
    response_class=FileResponse,
    responses=gives(*(known.media_type for known in FORMATS.values())),
)
async def get_export(
    service: TheService, job: OwnJob, format: Annotated[str, Path(json_schema_extra={"enum": list(FORMATS)})]
) -> FileResponse:
    if format not in FORMATS:
        raise NotFoundError(f"There is no export format {format!r}. Choose from {', '.join(FORMATS)}.")
    known = FORMATS[format]
    path = await service.results.file(job, known.file_name)
    return FileResponse(path, headers=_CHANGES, media_type=known.media_type, filename=known.file_name)
