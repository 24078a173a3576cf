"""Opening a video file safely, and telling whether it is whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from aot.errors import InputError
from aot.media.video.pictures import NotAPictureError, open_picture

# None of these follows a reference to another file or address, as playlists and concat scripts do.
_DEMUXERS = "mov,matroska,avi,gif,apng,mpegts,mpeg,flv,asf,ogg,mxf,dv,ivf,yuv4mpegpipe,h264,hevc"


@contextmanager
def open_container(path: Path, **options: str) -> Iterator[InputContainer]:
    """FFmpeg gets these bytes and nothing else: no name to guess the format from, and no way to open more."""
    options |= {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
    with path.open("rb") as named, os.fdopen(named.fileno(), "rb", closefd=False) as file:
        try:
            container = av.open(file, "r", options=options, metadata_errors="replace")
        except (av.FFmpegError, OSError) as error:
            raise InputError(_why_unreadable(file)) from error
        with container:
            yield container


def _why_unreadable(file: BinaryIO) -> str:
    file.seek(0)
    head = file.read(12)
    if not head:
        return "The video is an empty file."
    if head.startswith((b"ffconcat", b"#EXTM3U")):
        return "The video is a playlist, which only points to other files. Give the video itself."
    try:
        with open_picture(file, 1 << 62, "The video") as picture:
            return (
                f"The video is a {picture.format} picture. Give a video file, or a folder or ZIP of frames. "
                "The video comes first, then the mask."
            )
    except NotAPictureError:
        pass
    if head[4:8] == b"ftyp":
        return (
            "The video is an MP4 or MOV file whose index is missing or damaged, as when a recording "
            "or a copy is cut short. No frame can be read without it: copy or export the video again."
        )
    return (
        "The video is damaged, or is not a video. Give an MP4, MOV, MKV, WebM, AVI or GIF file, "
        "or a folder or ZIP of frames."
    )


def ends_early(path: Path, demuxer: str) -> bool:
    """Whether the file stops inside one of its own parts.

    FFmpeg takes that for a normal end, and the frame count and duration in a header are too often wrong
    or missing to tell.
    """
    length = path.stat().st_size
    with path.open("rb") as file:
        match demuxer.split(",")[0]:
            case "mov":
                return _mp4_ends_early(file, length)
            case "matroska":
                return _matroska_ends_early(file, length)
            case "avi":
                return _avi_ends_early(file, length)
            case "gif":
                file.seek(max(length - 256, 0))
                return not file.read().rstrip(b"\0\r\n").endswith(b"\0;")
            case "mpegts":
                return all(length % packet for packet in (188, 192, 204))
    return False


def _mp4_ends_early(file: BinaryIO, length: int) -> bool:
    position = 0
    while position + 8 <= length:
        file.seek(position)
        size, kind = int.from_bytes(file.read(4)), file.read(4)
        if size == 1:
            size = int.from_bytes(file.read(8))
        if size < 8:  # 0 means "to the end of the file"
            return False
        position += size
        if position > length:
            return kind in (b"mdat", b"moof")  # phones append trailers that are not boxes
    return False


def _avi_ends_early(file: BinaryIO, length: int) -> bool:
    position = 0
    while file.read(4) == b"RIFF":  # one a gigabyte
        size = int.from_bytes(file.read(4), "little")
        if size == 0xFFFFFFFF:  # written to a pipe
            return False
        position = file.seek(position + 8 + size)
    return position > length


def _matroska_ends_early(file: BinaryIO, length: int) -> bool:
    """Steps over elements of known size, and into those of unknown size, which a browser records."""
    segment = b"\x18\x53\x80\x67"
    while file.tell() < length:
        name, size = _ebml_number(file), _ebml_number(file)
        if file.tell() > length:
            return True
        if not name or not size:  # padding or damage, which decoding reports
            return False
        unknown = (1 << 7 * len(size)) - 1
        if (content := int.from_bytes(size) & unknown) != unknown:
            if file.tell() + content > length:
                return True
            if name == segment:
                return False
            file.seek(content, os.SEEK_CUR)
    return False


def _ebml_number(file: BinaryIO) -> bytes:
    """Its first byte's leading zeros count the bytes that follow. Moves past all of them, present or not."""
    start = file.tell()
    head = file.read(8)
    width = 9 - head[0].bit_length() if head else 1
    file.seek(start + min(width, 8))
    return head[:width] if width <= 8 else b""
