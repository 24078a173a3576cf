"""A folder or ZIP of frames, in natural order."""

import io
import re
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from natsort import natsorted, ns

from aot.errors import InputError, LimitError
from aot.media.video.abandoning import check_wanted
from aot.media.video.footage import Frame, Video
from aot.media.video.pictures import SUFFIXES, open_picture, shown_size, to_rgb, upright

FPS = 24.0
"""Still frames carry no timing. This is DAVIS's rate."""

MAX_ZIP_LISTING_BYTES = 32 << 20
"""Some 400,000 entries."""

Opener = Callable[[str], IO[bytes]]


def is_stray(path: PurePosixPath | Path) -> bool:
    """What file managers leave behind: `.DS_Store`, `._0001.jpg`, `__MACOSX/`, `.thumbnails/`."""
    return any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in path.parts)


def _as_path(entry: str) -> PurePosixPath:
    return PurePosixPath(entry.replace("\\", "/"))  # some Windows tools write ZIPs with backslashes


def is_frame(entry: str) -> bool:
    path = _as_path(entry)
    return path.suffix.lower() in SUFFIXES and not is_stray(path)


def safe_stem(entry: str) -> str:
    stem = _as_path(entry).stem.encode(errors="replace")[:200].decode(errors="ignore")
    return re.sub(r'[<>:"|?*\x00-\x1f\x7f]', "_", stem)


class Stills(Video):
    is_container = False
    fps = FPS

    def __init__(self, path: Path, max_pixels: int, reading: int) -> None:
        super().__init__(path, reading)
        self._max_pixels = max_pixels
        self._entries = natsorted(self._list(), key=safe_stem, alg=ns.IGNORECASE)
        if not self._entries:
            raise InputError(
                f"The folder or ZIP holds no frames: no file in it ends in {', '.join(SUFFIXES)}."
            )
        self.frame_names = [safe_stem(entry) for entry in self._entries]
        self.estimated_frames = len(self._entries)
        self._check_names()
        self._check_sizes()
        self.frame(0)

    @abstractmethod
    def _list(self) -> Iterable[str]: ...

    @abstractmethod
    def _opener(self) -> AbstractContextManager[Opener]: ...

    def _check_names(self) -> None:
        seen: dict[str, int] = {}
        for index, name in enumerate(self.frame_names):
            first = seen.setdefault(name.casefold(), index)
            if first != index:
                raise InputError(
                    f"The frames {self._entries[first]!r} and {self._entries[index]!r} have the same name, "
                    "which their masks would share. Keep one of them, and keep masks in another folder."
                )

    def _check_sizes(self) -> None:
        """Reads every header now, so that an odd frame does not end a job an hour in."""
        with self._opener() as open_entry:
            for index, entry in enumerate(self._entries):
                with (
                    open_entry(entry) as file,
                    open_picture(file, self._max_pixels, _named(entry)) as picture,
                ):
                    size = shown_size(picture)
                if index == 0:
                    self.size = self.stored_size = size
                elif size != self.size:
                    raise InputError(
                        f"{_named(entry)} is {size}, but {self._entries[0]!r} is {self.size}. "
                        "All frames must have one size: resize it, or take it out."
                    )

    def frames(
        self, start: int = 0, stop: int | None = None, stride: int = 1
    ) -> Generator[Frame, None, None]:
        wanted = self._ascending(start, stop, stride)
        return self._read(range(start, min(wanted.stop, self.count()), stride))

    def frame_at(self, seconds: float) -> int:
        return min(int(self._latest_start(seconds) * self.fps), self.count())

    def frames_backward(self, start: int, stop: int = -1, stride: int = 1) -> Generator[Frame, None, None]:
        if start >= self.count():
            raise self.no_such_frame(start)
        return self._read(self._descending(start, stop, stride))

    def encoded(self, start: int = 0) -> Generator[bytes, None, None]:
        """Each frame file's own bytes."""
        with self._opener() as open_entry:
            for entry in self._entries[start:]:
                with open_entry(entry) as file:
                    yield file.read()

    def count(self) -> int:
        return len(self._entries)

    def _read(self, indices: range) -> Generator[Frame, None, None]:
        with self._opener() as open_entry:
            for index in indices:
                check_wanted()
                entry = self._entries[index]
                with (
                    open_entry(entry) as file,
                    open_picture(file, self._max_pixels, _named(entry)) as picture,
                ):
                    image = to_rgb(upright(picture))
                yield Frame(index, image, index / self.fps, self.frame_names[index])


def _named(entry: str) -> str:
    return f"The frame {entry!r}"


class FrameFolder(Stills):
    def _list(self) -> Iterable[str]:
        return sorted(file.name for file in self.path.iterdir() if is_frame(file.name) and not file.is_dir())

    @contextmanager
    def _opener(self) -> Iterator[Opener]:
        yield lambda entry: (self.path / entry).open("rb")


class _ShortReads(io.BufferedReader):
    """`ZipFile` reads the list of entries in one call, and makes ten times its size in objects from it."""

    listed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if not self.listed and size is not None and size > MAX_ZIP_LISTING_BYTES:
            raise LimitError("The ZIP lists too many files. Split it, or encode the frames as a video.")
        return super().read(size)


class FrameZip(Stills):
    """Nothing is unpacked to disk: each frame is inflated as it is read."""

    @contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with _ShortReads(io.FileIO(self.path)) as file, zipfile.ZipFile(file) as archive:
                file.listed = True
                yield archive
        except (zipfile.BadZipFile, zlib.error, NotImplementedError, UnicodeDecodeError, OSError) as error:
            raise InputError(f"The ZIP is damaged or cut short ({error}). Make or copy it again.") from error

    @contextmanager
    def _opener(self) -> Iterator[Opener]:
        with self._archive() as archive:
            yield archive.open

    def _list(self) -> Iterable[str]:
        with self._archive() as archive:
            members = [one for one in archive.infolist() if is_frame(one.filename) and not one.is_dir()]
        # As in a folder, what lies deeper than the frames (masks, thumbnails) is not part of the video.
        depth = min((len(_as_path(one.filename).parts) for one in members), default=0)
        members = [one for one in members if len(_as_path(one.filename).parts) == depth]
        folders = sorted({str(_as_path(one.filename).parent) for one in members})
        if len(folders) > 1:
            raise InputError(
                f"The ZIP has pictures in {len(folders)} folders, such as {folders[0]!r} and {folders[1]!r}. "
                "Zip only the folder that holds the frames."
            )
        if sum(one.compress_size for one in members) > self.path.stat().st_size:
            raise InputError("The ZIP is damaged: its entries overlap. Make it again.")
        for member in members:
            self._check_member(member)
        return sorted(one.filename for one in members)

    def _check_member(self, member: zipfile.ZipInfo) -> None:
        what = _named(member.filename)
        if member.flag_bits & 1:
            raise InputError(f"{what} is encrypted. Make the ZIP without a password.")
        # Python inflates the other methods without a bound.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(
                f"{what} is packed by an unusual method. Make the ZIP with Deflate, the default."
            )
        limit = 8 * self._max_pixels + (1 << 20)  # uncompressed 16-bit RGBA, and its metadata
        if member.file_size > limit:
            raise LimitError(f"{what} unpacks to {member.file_size:,} bytes, past the limit of {limit:,}.")
