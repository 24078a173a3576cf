"""The data folder: one server's, with files that are whole after a crash."""

import errno
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

import filelock

from aot.files import atomic_path
from aot_app.service.errors import ConflictError


class DataFolder:
    def __init__(self, root: Path, min_free_bytes: int) -> None:
        self.root = root.expanduser().resolve()
        self.database = self.root / "aot.sqlite3"
        # What the database does not know in these is erased, so they must not be somebody's own folders.
        self.jobs, self.sessions, self.uploads = (
            self.root / f"aot-{n}" for n in ("jobs", "sessions", "uploads")
        )
        self._min_free_bytes = min_free_bytes
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(self.root / "aot.lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise ConflictError(
                f"Another server is using {self.root}. Give this one its own --data-dir."
            ) from None
        erase(self.uploads)
        for folder in (self.jobs, self.sessions, self.uploads):
            folder.mkdir(exist_ok=True)

    def require_space(self, size: int = 0) -> None:
        """Keeps large files out of the last of the disk, where the database and live sessions go on."""
        if shutil.disk_usage(self.root).free - size < self._min_free_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def write_durably(path: Path, source: BinaryIO) -> None:
    """Makes the file's folder too, but not that folder's parent: it may have been erased meanwhile."""
    path.parent.mkdir(exist_ok=True)
    with atomic_path(path) as partial, partial.open("wb") as file:
        shutil.copyfileobj(source, file, 1 << 20)
        file.flush()
        os.fsync(file.fileno())
    if os.name == "posix":
        for folder in path.parents[:2]:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def erase(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def keep_only(folder: Path, names: Collection[str | None]) -> None:
    for path in list(folder.glob("*")):
        if path.name not in names:
            erase(path)
