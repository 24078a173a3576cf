"""A video file's frames, numbered and timed alike wherever decoding starts."""

import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from aot.errors import InputError
from aot.media.video.containers import ends_early
from aot.media.video.decoder import Decoder, Turn, declared_size, open_decoder
from aot.media.video.footage import Frame, Video
from aot.media.video.pictures import check_size, past_the_limit
from aot.types import Image, Size

_LANDMARK_GAP = 12
"""Frames between landmarks at least, for codecs in which every frame is a key frame."""

_Numbered = Generator[tuple[int, Fraction, av.VideoFrame], None, None]


@dataclass(frozen=True)
class _Landmark:
    """A key frame met while decoding from the start. A seek is trusted only if it finds this very picture."""

    index: int
    stamp: int
    time: Fraction
    checksum: int


class VideoFile(Video):
    is_container = True

    def __init__(self, path: Path, max_pixels: int, reading: int) -> None:
        super().__init__(path, reading)
        self._max_pixels = max_pixels
        self._landmarks: dict[int, _Landmark] = {}
        self._can_seek = True
        self._count = 0
        self._damaged = False

        check_size(declared_size(path), max_pixels, "The video")
        with open_decoder(path, max_pixels) as decoder:
            container, stream = decoder.container, decoder.stream
            self._cut_short = decoder.cut_short = ends_early(path, container.format.name)
            first = next(decoder.frames(), None)
            if first is None:
                raise InputError(
                    "No frame of the video can be decoded: it is damaged or cut short, "
                    f"or its frames are {past_the_limit(max_pixels)}"
                )
            self._turn = Turn.of(first)
            self._stretched = Size(
                first.height, max(round(first.width * (stream.sample_aspect_ratio or 1)), 1)
            )
            self.size = self._turn.size(self._stretched)
            self.stored_size = self._turn.size(Size(first.height, first.width))
            check_size(self.size, max_pixels, "The video")
            self._to_rgb(first, VideoReformatter())  # refuses odd colours now, rather than in a job
            self.start_time = 0.0 if decoder.is_avi else float((first.pts or 0) * decoder.time_base)
            self._rate = decoder.frame_rate()
            self.fps = float(self._rate)
            seconds = (container.duration or 0) / av.time_base
            self.estimated_frames = stream.frames or max(round(seconds * self.fps), 0) or None

    def frames(
        self, start: int = 0, stop: int | None = None, stride: int = 1
    ) -> Generator[Frame, None, None]:
        wanted, reformatter = self._ascending(start, stop, stride), VideoReformatter()
        if not wanted:
            return
        with closing(self._numbered(start, reformatter)) as numbered:
            for index, time, decoded in numbered:
                if index in wanted:
                    image = self._turn.apply(self._to_rgb(decoded, reformatter))
                    yield Frame(index, image, float(time), f"{index:05d}")
                if index >= wanted[-1]:
                    return

    def frame_at(self, seconds: float) -> int:
        latest, time = self._latest_start(seconds), Fraction(0)
        with closing(self._numbered(0, VideoReformatter())) as numbered:
            for index, time, _ in numbered:
                if time > latest:
                    return index - 1
        return self._count - (latest < time + 1 / self._rate)

    def count(self) -> int:
        if not self._count:
            for _ in self._numbered(1 << 62, VideoReformatter()):
                pass
        return self._count

    def _numbered(self, start: int, reformatter: VideoReformatter) -> _Numbered:
        """Every frame's number, time and picture, from `start` or somewhere before it."""
        known = [index for index in list(self._landmarks) if index <= start]
        if known and self._can_seek:
            mark = self._landmarks[max(known)]
            # Some formats seek by decoding time, which runs a little behind, and so overshoot at first.
            for seconds_early in (0, 1):
                with open_decoder(self.path, self._max_pixels, cut_short=self._cut_short) as decoder:
                    frames = decoder.frames_from(mark.stamp, seconds_early)
                    first = next(frames, None)
                    if (
                        first
                        and decoder.stamp(first) == mark.stamp
                        and self._checksum(first, reformatter) == mark.checksum
                    ):
                        yield from self._number(
                            decoder, chain([first], frames), mark.index, mark.time, reformatter
                        )
                        return
            self._can_seek = False
        with open_decoder(self.path, self._max_pixels, cut_short=self._cut_short) as decoder:
            yield from self._number(decoder, decoder.frames(), 0, Fraction(0), reformatter)

    def _number(
        self,
        decoder: Decoder,
        frames: Iterator[av.VideoFrame],
        first: int,
        time: Fraction,
        reformatter: VideoReformatter,
    ) -> _Numbered:
        stamp, index, marked = None, first, first
        for index, frame in enumerate(frames, first):
            previous, stamp = stamp, decoder.stamp(frame)
            if stamp is None or previous is None:
                time += (index > first) / self._rate
            elif stamp <= previous:  # recordings joined end to end: a stamp no longer names one place
                time += 1 / self._rate
                self._can_seek = False
            else:
                time += (stamp - previous) * decoder.time_base
            if frame.key_frame and stamp is not None and index >= marked + _LANDMARK_GAP:
                marked = index
                if index not in self._landmarks:
                    self._landmarks[index] = _Landmark(index, stamp, time, self._checksum(frame, reformatter))
            self._damaged |= decoder.damaged
            yield index, time, frame
        count = self._count = self.estimated_frames = index + 1
        if self._cut_short:
            self._warn(f"The video is truncated: it ends early, after the {count} frames that decode.")
        elif self._damaged or decoder.damaged:
            self._warn(f"The video is damaged: {count} frames decode, and some may be missing or garbled.")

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
                f"The video's colours ({frame.format.name}, matrix {frame.colorspace}) cannot be made RGB. "
                "Export it again as ordinary H.264."
            ) from error
        return np.asarray(rgb.to_ndarray(), np.uint8)

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
