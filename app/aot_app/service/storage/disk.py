"""The data folder's free space. Whatever writes reserves first, and caches make way."""

import errno
import os
import shutil
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SPARE_BYTES = 1 << 20


class Cache:
    """Files that can be made again, the longest unused first. Safe from several threads."""

    def __init__(self) -> None:
        self._sizes: dict[Path, int] = {}
        self._pins = Counter[Path]()
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        with self._lock:
            return sum(size for path, size in self._sizes.items() if not self._pins[path])

    def use(self, path: Path) -> bool:
        """Whether the file is there."""
        with self._lock, suppress(FileNotFoundError):
            self._sizes.pop(path, None)
            self._sizes[path] = path.stat().st_size
        return path in self._sizes

    @contextmanager
    def pinned(self, path: Path) -> Iterator[None]:
        with self._lock:
            self._pins[path] += 1
        try:
            yield
        finally:
            with self._lock:
                self._pins -= Counter([path])

    def drop(self, path: Path) -> None:
        """With what was noted beside it, unless it is in use."""
        with self._lock:
            if not self._pins[path]:
                self._sizes.pop(path, None)
                for file in (path, path.with_suffix(".notices")):
                    file.unlink(missing_ok=True)

    def forget(self, folder: Path) -> None:
        """The files of a folder that has been erased."""
        with self._lock:
            self._sizes = {path: size for path, size in self._sizes.items() if path.parent != folder}

    def files(self) -> list[Path]:
        with self._lock:
            return list(self._sizes)


class Reservation:
    def __init__(self, disk: "Disk", size: int) -> None:
        self._disk, self.left = disk, size

    def spend(self, size: int) -> None:
        """Blocks. Call it before writing that much: what goes beyond the reservation must find room too."""
        if size > self.left:
            self._disk.require(size - self.left)
        self.left = max(self.left - size, 0)


class Disk:
    """Its methods block. One that finds no room raises the OSError of a full disk."""

    def __init__(self, root: Path, min_free_bytes: int) -> None:
        self._root, self._min_free_bytes = root, min_free_bytes
        self._spare = root / "aot.spare"
        self._reservations: set[Reservation] = set()
        self._lock = threading.RLock()
        self.exports, self.snapshots = Cache(), Cache()

    def require(self, size: int = 0, *, for_export: bool = False) -> None:
        """Makes sure of room for a write that follows at once. Exports go first, then jobs' snapshots."""
        with self._lock:
            if (lack := self._lack(size)) <= 0:
                return
            caches = [self.exports] if for_export else [self.exports, self.snapshots]
            if lack <= sum(cache.size for cache in caches):
                for cache, path in [(one, path) for one in caches for path in one.files()]:
                    cache.drop(path)
                    if self._lack(size) <= 0:
                        return
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def reserve(self, size: int) -> Reservation:
        """Keeps that room from all others, until it is spent or released."""
        with self._lock:
            self.require(size)
            self._reservations.add(reservation := Reservation(self, size))
            return reservation

    def release(self, reservation: Reservation) -> None:
        """Does not block."""
        reservation.left = 0
        self._reservations.discard(reservation)

    @contextmanager
    def reserved(self, size: int) -> Iterator[Reservation]:
        reservation = self.reserve(size)
        try:
            yield reservation
        finally:
            self.release(reservation)

    def keep_spare(self) -> None:
        """If another program fills the disk, this file makes the room that cancelling and deleting need."""
        if not self._spare.exists() and shutil.disk_usage(self._root).free > 2 * _SPARE_BYTES:
            with suppress(OSError):
                self._spare.write_bytes(os.urandom(_SPARE_BYTES))  # zeros may take no room

    def free_spare(self) -> None:
        self._spare.unlink(missing_ok=True)
        for cache in (self.exports, self.snapshots):
            for path in cache.files():
                cache.drop(path)

    def _lack(self, size: int) -> int:
        promised = sum(reservation.left for reservation in list(self._reservations))
        return size + promised + self._min_free_bytes - shutil.disk_usage(self._root).free
