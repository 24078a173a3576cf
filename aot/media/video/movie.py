"""Writes pictures as a video file that keeps the timing and the sound of its source."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from os import PathLike
from typing import Any, cast

import av
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from aot.errors import InputError
from aot.files import atomic_path
from aot.media.video.containers import open_container
from aot.media.video.footage import Video
from aot.media.video.sound import Sound
from aot.types import Image, Size

_TICKS = 120_000  # a second; whole at 24, 25, 30 and 60 frames a second, and at their NTSC rates


@dataclass(frozen=True)
class Encoding:
    container: str
    codec: str
    pixel_format: str
    options: Mapping[str, str]


class Movie:
    """An open video file. Its time starts at the first picture written."""

    def __init__(
        self,
        output: OutputContainer,
        source: Video,
        sound_source: InputContainer | None,
        size: Size,
        encoding: Encoding,
    ) -> None:
        self._output, self._source, self._sound_source = output, source, sound_source
        rate = Fraction(source.fps).limit_denominator(1001)
        stream = output.add_stream(encoding.codec, rate, dict(encoding.options))
        self._stream = cast(av.VideoStream, stream)
        self._stream.height, self._stream.width = size
        self._stream.pix_fmt = encoding.pixel_format
        codec = self._stream.codec_context
        self._stream.time_base = codec.time_base = Fraction(1, _TICKS)
        # Without tags, players guess the matrix from the picture's size, and guess differently.
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._reformatter = VideoReformatter()
        self._frame_ticks = round(_TICKS / rate)
        self._start_time: float | None = None
        self._last_tick = -1
        self._sound: Sound | None = None

    def write(self, picture: Image, time: float) -> None:
        """Adds an RGB or RGBA picture, to be shown at the source's `time`."""
        if self._start_time is None:
            self._start_time = time
            if self._sound_source:
                self._sound = Sound(self._sound_source, self._source.start_time + time, self._output)
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(picture, "rgb24" if picture.shape[2] == 3 else "rgba"),
            format=self._stream.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        self._last_tick = max(self._last_tick + 1, round((time - self._start_time) * _TICKS))
        frame.pts, frame.time_base = self._last_tick, Fraction(1, _TICKS)
        self._mux(self._stream.encode(frame))
        if self._sound:
            self._sound.write_until(self._last_tick / _TICKS)

    def finish(self) -> None:
        if self._start_time is None:
            raise InputError("The result has no frames to make a video from.")
        self._mux(self._stream.encode(None))
        if self._sound:
            self._sound.write_until((self._last_tick + self._frame_ticks) / _TICKS)

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._frame_ticks  # the muxer needs it for the last picture only
            self._output.mux(packet)


@contextmanager
def open_movie(path: str | PathLike[str], source: Video, size: Size, encoding: Encoding) -> Iterator[Movie]:
    """The file appears when the block ends, and only if it succeeds."""
    options = {"movflags": "+faststart"}
    with (
        atomic_path(path) as partial,
        # The prefix keeps FFmpeg from taking a folder with a colon in its name for a protocol.
        av.open(f"file:{partial}", "w", encoding.container, options) as output,
        open_container(source.path) if source.is_container else nullcontext() as sound_source,
    ):
        movie = Movie(output, source, sound_source, size, encoding)
        yield movie
        movie.finish()
