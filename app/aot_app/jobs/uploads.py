"""From the parts of an upload to a stored video and its first labels. Everything here blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import BinaryIO

from aot.errors import InputError, LimitError
from aot.media.prompts import Prompt, frame_of
from aot.media.video import Video
from aot_app.jobs.labels import Prompts
from aot_app.masks import MaskFiles
from aot_app.records import MaskKind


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
    parts: Sequence[Part], frame: int | None, kind: MaskKind, video: Video, files: MaskFiles, max_bytes: int
) -> Prompts:
    prompts = {}
    for index, part in sorted(_frames_of(parts, frame, video), key=lambda pair: pair[0]):
        if index in prompts:
            raise InputError(f"Two masks are named for frame {index}. Give one mask a frame.")
        if part.size > max_bytes:
            raise LimitError(
                f"The mask {part.name} has {part.size:,} bytes, past the limit of {max_bytes:,}."
            )
        try:
            prompts[index] = Prompt(video.size, files.read(part.file.read(), kind))
        except InputError as error:
            raise type(error)(f"{part.name}: {error}") from error
    if prompts:
        video.frame(max(prompts))
    return prompts


def _frames_of(parts: Sequence[Part], frame: int | None, video: Video) -> Iterator[tuple[int, Part]]:
    if frame is not None and len(parts) != 1:
        raise InputError("mask_frame is for a single mask. Name several by their frames, such as 00030.png.")
    for part in parts:
        named = frame_of(part.name, video) if frame is None else frame
        if named is None and len(parts) > 1:
            raise InputError(f"The name {part.name!r} means no frame. Name several masks like 00030.png.")
        yield named or 0, part
