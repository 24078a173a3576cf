"""The service's own records, as the wire shows them."""

from datetime import UTC, datetime
from typing import Any

from aot.media.masks.png import hex_colour_of
from aot.media.runs.marks import Prompt
from aot_app.protocol.jobs import FrameLabels, Job, JobObject, Progress, Shape
from aot_app.protocol.sessions import Session
from aot_app.service.jobs.results import run_info
from aot_app.service.sessions import session as live
from aot_app.service.settings import Settings
from aot_app.service.storage import rows


def _work(record: rows.Owned, expiry_seconds: float | None) -> dict[str, Any]:
    end = None if expiry_seconds is None else datetime.fromtimestamp(record.touched_at + expiry_seconds, UTC)
    start = datetime.fromtimestamp(record.created_ns / 1e9, UTC)
    return {**vars(record), **vars(record.recipe), "created_at": start, "expires_at": end}


def job_answer(job: rows.Job, settings: Settings) -> Job:
    names, run = run_info(job).names, job.run
    return Job(
        **_work(job, None if job.active else settings.job_expiry_seconds),
        **job.size._asdict(),
        progress=Progress(**vars(run), total=job.frames_in(run)) if run else None,
        objects=[JobObject(id=key, name=names.get(key), colour=hex_colour_of(key)) for key in job.object_ids],
    )


def labels_answer(frame: int, prompt: Prompt, notices: list[str]) -> FrameLabels:
    shapes = [
        Shape(id=key, rle={"size": list(prompt.size), "counts": counts})
        for key, counts in sorted(prompt.masks.items())
    ]
    absent, removed = list(prompt.absent), list(prompt.remove)
    return FrameLabels(frame=frame, objects=shapes, absent=absent, removed=removed, notices=notices)


def session_answer(session: live.Session, settings: Settings) -> Session:
    record = session.record
    height, width = record.tracker.size or (None, None)
    return Session(
        **_work(record, settings.session_expiry_seconds),
        **vars(record.tracker),
        width=width,
        height=height,
        connected=session.socket is not None,
        resident=session.link is not None,
    )
