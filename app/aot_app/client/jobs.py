"""Jobs: upload, watch, correct, fetch."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from aot.media.masks import rle
from aot.types import MaskKind, Size
from aot_app.client.connection import Connection, File, Retries, ServiceError, Tracking, given, route
from aot_app.client.marks import Box, Picture, Point, clicks, mask_bytes
from aot_app.client.result import Result
from aot_app.protocol.jobs import FrameLabels, Job

_SILENCE_SECONDS = 60.0
"""The server's events have a keep-alive every 15 seconds."""

_RECORDS_PAGE = 100


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._server = connection

    def create(
        self,
        video: File,
        *masks: Picture,
        mask_frame: int | None = None,
        mask_kind: MaskKind = "auto",
        **tracking: Unpack[Tracking],
    ) -> Job:
        """Uploads a video file, or a folder or ZIP of frames, from disk. Without a mask the job is a draft.

        Several masks are files that are named by frame.
        """
        path = Path(video)
        parts: list[tuple[str, tuple[str, bytes | IO[bytes]]]] = [
            ("mask", ("mask" if isinstance(mask, bytes | np.ndarray) else Path(mask).name, mask_bytes(mask)))
            for mask in masks
        ]
        with TemporaryFile() if path.is_dir() else path.open("rb") as file:
            if path.is_dir():
                _zip_folder(path, file)
            self._server.require_upload(file.seek(0, os.SEEK_END))
            fields = given(mask_frame=mask_frame, mask_kind=mask_kind, **tracking)
            parts.append(("video", (path.absolute().name, file)))
            return Job(**self._server.ask("POST", route("jobs"), data=fields, files=parts))

    def get(self, job_id: str) -> Job:
        return Job(**self._server.ask("GET", route("jobs", job_id)))

    def list(self) -> Iterator[Job]:
        """All of yours, newest first."""
        return (Job(**job) for job in self._server.pages("jobs"))

    def watch(self, job_id: str) -> Iterator[Job]:
        """The job now and on each change, until it is neither queued nor running. Outlasts a restart."""
        retries = Retries(self._server.patience)
        while True:
            try:
                with self._server.open(
                    "GET", route("jobs", job_id, "events"), timeout=_SILENCE_SECONDS
                ) as events:
                    for line in _lines(events.iter_bytes()):
                        if line.startswith(b"data:"):
                            retries.reset()
                            yield (job := Job.model_validate_json(line.removeprefix(b"data:")))
                            if job.status not in ("queued", "running"):
                                return
                raise ServiceError("The job's events ended before the job did.")
            except ServiceError as error:
                retries.after(error)

    def wait(self, job_id: str) -> Job:
        """The job once it has ended. One that failed raises a ServiceError with its cause."""
        for job in self.watch(job_id):
            if job.status == "failed":
                raise ServiceError(f"The job failed. {job.error}")
        return job

    def track(self, job_id: str, start: int | None = None, end: int | None = None) -> Job:
        """Starts a new revision of these frames, `end` included; by default, of all that edits affect."""
        frames = given(start=start, end=end)
        return Job(**self._server.ask("POST", route("jobs", job_id, "track"), json=frames))

    def cancel(self, job_id: str) -> Job:
        """Keeps the masks made so far."""
        return Job(**self._server.ask("POST", route("jobs", job_id, "cancel")))

    def delete(self, job_id: str) -> None:
        self._server.ask("DELETE", route("jobs", job_id))

    def results(self, job_id: str, start: int = 0, end: int | None = None) -> Iterator[Result]:
        """The frames that have masks, `end` included, fetched a page at a time."""
        job = self.get(job_id)
        while end is None or start <= end:
            query = given(start=start, end=end, limit=_RECORDS_PAGE)
            frames = self._server.ask("GET", route("jobs", job_id, "records"), params=query)["frames"]
            yield from (Result.of(frame, Size(job.height, job.width)) for frame in frames)
            if len(frames) < _RECORDS_PAGE:
                return
            start = frames[-1]["frame"] + 1

    def download(
        self, job_id: str, name: Literal["result.json", "masks.zip", "overlay.mp4"], path: File
    ) -> Path:
        return self._server.download(route("jobs", job_id, name), path)

    def export(self, job_id: str, format: str, path: File) -> Path:
        """Downloads the result in a format of `aot export`, such as `coco`."""
        return self._server.download(route("jobs", job_id, "exports", format), path)

    def label(
        self, job_id: str, frame: int, mask: Picture, *, object_id: int | None = None, kind: MaskKind = "auto"
    ) -> FrameLabels:
        """Replaces the frame's shapes or, with `object_id`, only that object's. `track` applies it."""
        path, query = route("jobs", job_id, "labels", frame), given(object=object_id, mask_kind=kind)
        return FrameLabels(**self._server.ask("PUT", path, params=query, content=mask_bytes(mask)))

    def labels(self, job_id: str) -> Sequence[FrameLabels]:
        answer = self._server.ask("GET", route("jobs", job_id, "labels"))
        return [FrameLabels(**labels) for labels in answer["labels"]]

    def unlabel(self, job_id: str, frame: int, *, object_id: int | None = None) -> None:
        """Forgets what was said of a frame, or of one object on it."""
        self._server.ask("DELETE", route("jobs", job_id, "labels", frame), params=given(object=object_id))

    def select(
        self,
        job_id: str,
        frame: int,
        points: Sequence[Point] = (),
        negative_points: Sequence[Point] = (),
        box: Box | None = None,
    ) -> NDArray[np.bool_]:
        """The shape that clicks or a box pick. `label` keeps it."""
        path = route("jobs", job_id, "frames", frame, "select")
        shape = self._server.ask("POST", path, json=clicks(points, negative_points, box))["rle"]
        return rle.decode(shape["counts"], Size(*shape["size"]))

    def rename(self, job_id: str, object_id: int, name: str | None) -> Job:
        path = route("jobs", job_id, "objects", object_id)
        return Job(**self._server.ask("PATCH", path, json={"name": name}))

    def set_absent(self, job_id: str, object_id: int, frames: Iterable[int]) -> Job:
        """These are now all the frames that the object is absent from."""
        path = route("jobs", job_id, "objects", object_id)
        return Job(**self._server.ask("PATCH", path, json={"absent": [int(frame) for frame in frames]}))

    def remove(self, job_id: str, object_id: int, start: int | None = None) -> None:
        """Forgets an object altogether, or stops tracking it at frame `start`."""
        self._server.ask("DELETE", route("jobs", job_id, "objects", object_id), params=given(start=start))


def _zip_folder(folder: Path, file: IO[bytes]) -> None:
    from aot.media.video.stills import is_frame

    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for path in folder.iterdir():
            if is_frame(path.name) and path.is_file():
                archive.write(path, path.name)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """httpx's own also break at the Unicode separators that a name may hold."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
