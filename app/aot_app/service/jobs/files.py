"""A job's folder, and its video as the front end reads it."""

from functools import lru_cache
from pathlib import Path

from aot.media.video.footage import Video
from aot.media.video.opening import open_video
from aot_app.service.storage.folder import DataFolder


class JobFiles:
    def __init__(self, folder: DataFolder, max_pixels: int) -> None:
        self.folder = folder
        self._max_pixels = max_pixels
        self.video = lru_cache(8)(self.open_video)
        """Blocks. A video that was opened lately knows its key frames, and keeps a few pictures."""

    def home(self, job_id: str) -> Path:
        return self.folder.jobs / job_id

    def source(self, job_id: str) -> Path:
        return self.home(job_id) / "video"

    def snapshots(self, job_id: str) -> Path:
        return self.home(job_id) / "snapshots"

    def exports(self, job_id: str) -> Path:
        return self.home(job_id) / "exports"

    def open_video(self, job_id: str) -> Video:
        return open_video(self.source(job_id), max_pixels=self._max_pixels)
