"""What the user says of a job's frames and objects."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from aot.types import MAX_OBJECT_ID, MaskKind
from aot_app.api.answers import job_answer, labels_answer
from aot_app.api.common import RAW_BODY, FrameInPath, ObjectInPath, OwnJob, TheService
from aot_app.protocol.common import LAST_FRAME, Selection
from aot_app.protocol.jobs import (
    FrameLabels,
    Job,
    LabelList,
    ObjectChange,
    Selected,
)
from aot_app.service import lanes
from aot_app.service.jobs import labels

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["labels"])

OneObject = Annotated[
    int | None, Query(alias="object", ge=1, le=MAX_OBJECT_ID, description="Only this object.")
]


@router.get("/labels")
async def list_labels(service: TheService, job: OwnJob) -> LabelList:
    prompts = await service.store.prompts(job.id)
    return LabelList(labels=[labels_answer(frame, prompt, []) for frame, prompt in prompts.items()])


@router.get("/labels/{frame}")
async def get_labels(service: TheService, job: OwnJob, frame: FrameInPath) -> FrameLabels:
    return labels_answer(frame, labels.at(await service.store.prompts(job.id), frame), [])


@router.put("/labels/{frame}", openapi_extra=RAW_BODY)
async def put_labels(
    service: TheService,
    job: OwnJob,
    frame: FrameInPath,
    request: Request,
    mask_kind: MaskKind = "auto",
    object_id: OneObject = None,
) -> FrameLabels:
    """The body is a mask file. It replaces the frame's shapes, or with `object`, that object's alone."""
    prompt, notices = await service.jobs.put_mask(job.id, frame, await request.body(), mask_kind, object_id)
    return labels_answer(frame, prompt, notices)


@router.delete("/labels/{frame}", status_code=204)
async def delete_labels(
    service: TheService, job: OwnJob, frame: FrameInPath, object_id: OneObject = None
) -> None:
    await service.jobs.clear_frame(job.id, frame, object_id)


@router.patch("/objects/{object_id}")
async def change_object(
    service: TheService, job: OwnJob, object_id: ObjectInPath, change: ObjectChange
) -> Job:
    changes = change.model_dump(include=change.model_fields_set)
    return job_answer(await service.jobs.change_object(job.id, object_id, changes), service.settings)


@router.delete("/objects/{object_id}", status_code=204)
async def delete_object(
    service: TheService,
    job: OwnJob,
    object_id: ObjectInPath,
    start: Annotated[int, Query(ge=0, le=LAST_FRAME)] = 0,
) -> None:
    """Removes the object from frame `start` on."""
    await service.jobs.remove_object(job.id, object_id, start)


@router.post("/frames/{frame}/select")
async def select(service: TheService, job: OwnJob, frame: FrameInPath, selection: Selection) -> Selected:
    """Clicks or a box to a mask. Nothing is stored."""
    service.clicks.require()
    await service.jobs.require_frame(job, frame)
    image = await lanes.media(lambda: service.jobs.files.video(job.id).frame(frame).image)
    counts, area = await service.clicks.select(image, selection)
    return Selected(area=area, rle={"size": list(job.size), "counts": counts})
