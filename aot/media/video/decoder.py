"""One pass of FFmpeg over a file's video track."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideData
from av.stream import Disposition

from aot.errors import InputError
from aot.media.video.abandoning import check_wanted
from aot.media.video.containers import open_container
from aot.media.video.pictures import check_size
from aot.types import Image, Size


def declared_size(path: Path) -> Size:
    """Opening a file decodes a few of its frames, so this allows it no decoder."""
    with open_container(path, codec_whitelist="none") as container:
        codec = _main_stream(container).codec_context
        return Size(codec.height, codec.width)


@contextmanager
def open_decoder(path: Path, max_pixels: int, *, cut_short: bool = False) -> Iterator["Decoder"]:
    # This bounds a frame that is larger than declared. FFmpeg counts its padding, hence the room.
    bound = str(min(2 * max_pixels + (1 << 16), 2**31 - 1))
    with open_container(path, max_pixels=bound) as container:
        stream = _main_stream(container)
        stream.codec_context.options = {"max_pixels": bound}
        yield Decoder(container, stream, max_pixels, cut_short)


@dataclass
class Decoder:
    container: InputContainer
    stream: av.VideoStream
    max_pixels: int
    cut_short: bool
    damaged: bool = False

    @property
    def time_base(self) -> Fraction:
        return self.stream.time_base or Fraction(1, 25)

    @property
    def is_avi(self) -> bool:
        """AVI stores no presentation times: its frames are shown at their times of decoding."""
        return self.container.format.name == "avi"

    def stamp(self, frame: av.VideoFrame) -> int | None:
        return frame.dts if self.is_avi else frame.pts

    def frames(self) -> Iterator[av.VideoFrame]:
        """Goes on past damage, as a player does."""
        for packet in self._packets():
            check_wanted()
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                self.damaged = True
                continue
            for frame in frames:
                check_size(Size(frame.height, frame.width), self.max_pixels, "A frame of the video")
                self.damaged |= frame.is_corrupt
                yield frame

    def frames_from(self, stamp: int, seconds_early: int) -> Iterator[av.VideoFrame]:
        """Seeks, and gives the frames from that stamp on. Gives none if the file cannot seek."""
        try:
            self.container.seek(stamp - int(seconds_early / self.time_base), stream=self.stream)
        except (av.FFmpegError, OSError):
            return
        frames = self.frames()
        for frame in frames:
            if (self.stamp(frame) or 0) >= stamp:
                self.damaged = False  # frames that lack their predecessors were the seek's doing
                yield frame
                yield from frames

    def frame_rate(self) -> Fraction:
        """The header's or, where it has none, that of the next frames. A browser's WebM claims 1000."""
        if self.stream.average_rate and self.stream.average_rate < 1000:
            return self.stream.average_rate
        packets = filter(None, islice(self._packets(), 60))
        stamps = sorted({packet.pts for packet in packets if packet.pts is not None})
        if len(stamps) < 2:
            return Fraction(25)
        return (len(stamps) - 1) / ((stamps[-1] - stamps[0]) * self.time_base)

    def _packets(self) -> Iterator[av.Packet | None]:
        try:
            for packet in self.container.demux(self.stream):
                # An empty packet would end decoding, and one that is cut in two gives half a picture.
                if packet.size and not (packet.is_corrupt and self.cut_short):
                    yield packet
        except (av.FFmpegError, OSError):
            self.damaged = True
        yield None  # asks the decoder for the frames that it still holds


@dataclass(frozen=True)
class Turn:
    """One of the eight ways to turn and mirror a picture."""

    transpose: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Turn":
        """From the display matrix, because `frame.rotation` says nothing of mirroring."""
        matrix = frame.side_data.get(SideData.DISPLAYMATRIX)
        if matrix is None:
            return cls()
        # The stored pixel (x, y) is shown at (a·x + c·y, b·x + d·y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        transpose = abs(b) > abs(a)
        down, right = (b, c) if transpose else (d, a)
        return cls(transpose, -1 if down < 0 else 1, -1 if right < 0 else 1)

    def size(self, size: Size) -> Size:
        return Size(size.width, size.height) if self.transpose else size

    def apply(self, image: Image) -> Image:
        if self == Turn():
            return np.ascontiguousarray(image)
        pixels = image.view("V3")[..., 0]  # whole pixels are copied several times as fast as their bytes
        turned = (pixels.T if self.transpose else pixels)[:: self.row_step, :: self.column_step]
        return turned.copy()[..., None].view(np.uint8)


def _main_stream(container: InputContainer) -> av.VideoStream:
    """The default video track, or else the first. Cover art and chapter thumbnails are not video."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not streams:
        raise InputError("The file has no video track: only sound, cover art or subtitles.")
    stream = max(streams, key=lambda stream: bool(stream.disposition & Disposition.default))
    if stream.codec_context is None:
        raise InputError("The video's codec is not one that FFmpeg decodes. Export it again as H.264.")
    return stream
