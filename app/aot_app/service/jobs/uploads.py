"""The parts of an upload, whose masks are read by the same code as the command line's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import BinaryIO

from aot.errors import LimitError
from aot.media.runs.inputs import JobInputs
from aot.media.video.footage import Video
from aot.types import MaskKind
from aot_app.service.settings import Settings


@dataclass(frozen=True)
class Part:
    name: str
    """The client's, for people to read. It never becomes a path."""
    file: BinaryIO
    size: int

    @classmethod
    def of(cls, file_name: str | None, file: BinaryIO, size: int | None) -> "Part":
        printable = "".join(filter(str.isprintable, PureWindowsPath(file_name or "").name))
        return cls(printable[-255:] or "unnamed", file, size or 0)


def read_masks(
    video: Video, parts: Sequence[Part], frame: int | None, kind: MaskKind, settings: Settings
) -> JobInputs:
    """Blocks."""
    inputs, limit = JobInputs(video, kind, max_pixels=settings.max_pixels), settings.max_message_bytes
    for part in parts:
        if part.size > limit:
            raise LimitError(f"The mask {part.name} has {part.size:,} bytes, past the limit of {limit:,}.")
    if parts:
        inputs.add_files([(part.name, part.file.read) for part in parts], frame)
        inputs.check()
    return inputs
