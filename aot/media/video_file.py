"""A video file's frames, decoded by PyAV."""

import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.sidedata.sidedata import Type as SideData
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from aot.errors import InputError
from aot.media.containers import ends_early, open_container
from aot.media.pictures import check_size, past_the_limit
from aot.media.video import Frame, Video
from aot.records import Image, Size

_LANDMARK_GAP = 12
"""Frames between landmarks at least, for codecs in which every frame is a key frame."""


@dataclass(frozen=True)
class _Landmark:
    """A key frame met while decoding from the start. A seek is trusted only if it finds this very picture."""

    index: int
    stamp: int
    time: Fraction
    checksum: int


@dataclass(frozen=True)
class _Turn:
    """One of the eight ways to turn and mirror a picture."""

    transpose: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "_Turn":
        """From the display matrix, because `frame.rotation` says nothing of mirroring."""
        matrix = SideDataContainer(frame).get(SideData.DISPLAYMATRIX)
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
        if self == _Turn():
            return np.ascontiguousarray(image)
        pixels = image.view("V3")[..., 0]  # whole pixels are copied several times as fast as their bytes
        turned = (pixels.T if self.transpose else pixels)[:: self.row_step, :: self.column_step]
        return turned.copy()[..., None].view(np.uint8)


class VideoFile(Video):
    is_container = True

    def __init__(self, path: Path, max_pixels: int) -> None:
        super().__init__(path)
        self._max_pixels = max_pixels
        self._landmarks: dict[int, _Landmark] = {}
        self._can_seek = True
        self._count: int | None = None
        self._damaged = False

        # Opening a file decodes a few frames, so the size that it declares is first read with no decoder allowed.
        with open_container(path, codec_whitelist="none") as container:
            declared = _main_stream(container).codec_context
            check_size(Size(declared.height, declared.width), max_pixels, "The video")
        with self._open() as (container, stream):
            self._cut_short = ends_early(path, container.format.name)
            self._time_base = stream.time_base or Fraction(1, 25)
            # AVI stores no presentation times. Its frames are shown in the order and at the times of decoding.
            self._stamped_by_dts = container.format.name == "avi"
            first = next(self._decode(container, stream), None)
            if first is None:
                raise InputError(
                    "No frame of the video can be decoded: it is damaged or cut short, "
                    f"or its frames are {past_the_limit(max_pixels)}"
                )
            self.start_time = 0.0 if self._stamped_by_dts else float((first.pts or 0) * self._time_base)
            self._turn = _Turn.of(first)
            self._stretched = Size(
                first.height, max(round(first.width * (stream.sample_aspect_ratio or 1)), 1)
            )
            self.size = self._turn.size(self._stretched)
            self.stored_size = self._turn.size(Size(first.height, first.width))
            check_size(self.size, max_pixels, "The video")
            self._rate = _frame_rate(container, stream)
            self.fps = float(self._rate)
            seconds = (container.duration or 0) / av.time_base
            self.estimated_frames = stream.frames or max(round(seconds * self.fps), 0) or None

    def frames(self, start: int = 0) -> Generator[Frame, None, None]:
        reformatter = VideoReformatter()
        with closing(self._numbered(start, reformatter)) as numbered:
            for index, time, decoded in numbered:
                if index >= start:
                    image = self._turn.apply(self._to_rgb(decoded, reformatter))
                    yield Frame(index, image, float(time), f"{index:05d}")

    def count(self) -> int:
        if self._count is None:
            for _ in self._numbered(1 << 62, VideoReformatter()):
                pass
        assert self._count is not None
        return self._count

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        # This bounds a frame that is larger than declared. Decoders count their padding, hence the room.
        bound = {"max_pixels": str(min(2 * self._max_pixels + (1 << 16), 2**31 - 1))}
        with open_container(self.path, **bound) as container:
            stream = _main_stream(container)
            stream.codec_context.options = dict(bound)
            yield container, stream

    def _decode(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        """Goes on past damage, as a player does."""
        for packet in self._packets(container, stream):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                self._damaged = True
                continue
            for frame in frames:
                check_size(Size(frame.height, frame.width), self._max_pixels, "A frame of the video")
                self._damaged |= frame.is_corrupt
                yield frame

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet | None]:
        try:
            for packet in container.demux(stream):
                # An empty packet would end decoding, and one that is cut in two gives half a picture.
                if packet.size and not (packet.is_corrupt and self._cut_short):
                    yield packet
        except (av.FFmpegError, OSError):
            self._damaged = True
        yield None  # asks the decoder for the frames that it still holds

    def _numbered(
        self, start: int, reformatter: VideoReformatter
    ) -> Generator[tuple[int, Fraction, av.VideoFrame], None, None]:
        """Every frame's number, time and picture, from `start` or somewhere before it."""
        known = [index for index in list(self._landmarks) if 0 < index <= start]
        if known and self._can_seek:
            landmark = self._landmarks[max(known)]
            with self._open() as (container, stream):
                found = self._seek(container, stream, landmark, reformatter)
                if found:
                    yield from self._number(*found, landmark.index, landmark.time, reformatter)
                    return
            self._can_seek = False
        with self._open() as (container, stream):
            decoded = self._decode(container, stream)
            if (first := next(decoded, None)) is None:
                raise InputError("The video has changed since it was opened, and no longer decodes.")
            yield from self._number(first, decoded, 0, Fraction(0), reformatter)

    def _seek(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        landmark: _Landmark,
        reformatter: VideoReformatter,
    ) -> tuple[av.VideoFrame, Iterator[av.VideoFrame]] | None:
        """The landmark's frame and those after it."""
        # Some formats seek by decoding time, which runs a little behind, and so overshoot at the first try.
        for seconds_early in (0, 1):
            try:
                container.seek(landmark.stamp - int(seconds_early / self._time_base), stream=stream)
            except (av.FFmpegError, OSError):
                return None
            damaged = self._damaged
            decoded = self._decode(container, stream)
            frame = next((one for one in decoded if (self._stamp(one) or 0) >= landmark.stamp), None)
            self._damaged = damaged  # frames that lack their predecessors are the seek's doing
            if frame and (self._stamp(frame), self._checksum(frame, reformatter)) == (
                landmark.stamp,
                landmark.checksum,
            ):
                return frame, decoded
        return None

    def _number(
        self,
        frame: av.VideoFrame,
        rest: Iterator[av.VideoFrame],
        index: int,
        time: Fraction,
        reformatter: VideoReformatter,
    ) -> Iterator[tuple[int, Fraction, av.VideoFrame]]:
        stamp, marked = self._stamp(frame), index
        yield index, time, frame
        for frame in rest:
            index += 1
            previous, stamp = stamp, self._stamp(frame)
            if stamp is None or previous is None:
                time += 1 / self._rate
            elif stamp <= previous:  # recordings joined end to end: a stamp no longer names one place
                time += 1 / self._rate
                self._can_seek = False
            else:
                time += (stamp - previous) * self._time_base
            if frame.key_frame and stamp is not None and index >= marked + _LANDMARK_GAP:
                marked = index
                if index not in self._landmarks:
                    self._landmarks[index] = _Landmark(index, stamp, time, self._checksum(frame, reformatter))
            yield index, time, frame
        self._count = self.estimated_frames = index + 1
        if self._cut_short:
            self._warn(f"The video is truncated: it ends early, after the {self._count} frames that decode.")
        elif self._damaged:
            self._warn(
                f"The video is damaged: {self._count} frames decode, and some may be missing or garbled."
            )

    def _stamp(self, frame: av.VideoFrame) -> int | None:
        return frame.dts if self._stamped_by_dts else frame.pts

    def _checksum(self, frame: av.VideoFrame, reformatter: VideoReformatter) -> int:
        return zlib.crc32(self._to_rgb(frame, reformatter).tobytes())

    def _to_rgb(self, frame: av.VideoFrame, reformatter: VideoReformatter) -> Image:
        """By the frame's own colour matrix and range."""
        if self._turn.size(Size(frame.height, frame.width)) != self.stored_size:
            self._warn(
                f"The video changes size midway. Every frame is scaled to that of the first, {self.size}."
            )
        height, width = self._stretched
        try:
            rgb = reformatter.reformat(frame, width, height, "rgb24", threads=1)
        except av.FFmpegError as error:
            raise InputError(
                f"The video's colours ({frame.format.name}, matrix {frame.colorspace}) cannot be turned into RGB. "
                "Export it again as ordinary H.264."
            ) from error
        return np.asarray(rgb.to_ndarray(), np.uint8)

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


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


def _frame_rate(container: InputContainer, stream: av.VideoStream) -> Fraction:
    """The header's, or where it has none (a browser's WebM claims its clock's 1000), that of the next frames."""
    if stream.average_rate and stream.average_rate < 1000:
        return stream.average_rate
    try:
        stamps = sorted({one.pts for one in islice(container.demux(stream), 60) if one.pts is not None})
    except av.FFmpegError:
        stamps = []
    if len(stamps) < 2 or not stream.time_base:
        return Fraction(25)
    return (len(stamps) - 1) / ((stamps[-1] - stamps[0]) * stream.time_base)
