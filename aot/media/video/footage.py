"""Footage of any kind as numbered RGB frames, the way a player shows them."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from aot.errors import InputError
from aot.types import Image, Size

_BACKWARD_BYTES = 96 << 20
"""Of frames that are decoded forwards in order to be given backwards."""

_NEARBY_BYTES = 32 << 20
"""Of frames kept around the one last asked for, because people step through a video frame by frame."""


@dataclass(frozen=True)
class Frame:
    index: int
    image: Image
    time: float
    """Seconds from the first frame."""
    name: str
    """The stem of its mask's file: `00000`, or that of the frame's own file. Safe as a file name."""


class Video(ABC):
    """Holds no open file between calls, and may be used from several threads."""

    size: Size
    """As shown: turned upright, with square pixels."""
    stored_size: Size
    """Upright, but not stretched. It differs from `size` only where pixels are not square."""
    fps: float
    estimated_frames: int | None
    is_container: bool
    """True for a video file, which may have sound; False for a folder or ZIP of frames."""
    start_time: float = 0.0
    """Of frame 0 on the file's own clock, which its sound goes by, in seconds."""
    frame_names: Sequence[str] = ()
    """Of a folder or ZIP. The frames of a video file go by their numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings: list[str] = []
        """Grows when decoding meets damage or an early end."""
        self._nearby: dict[int, Frame] = {}

    @abstractmethod
    def frames(self, start: int = 0) -> Generator[Frame, None, None]:
        """From `start` to the end, with the pixels and numbers of a decode from frame 0."""

    @abstractmethod
    def count(self) -> int:
        """The exact number of frames. A video file is decoded for it, once."""

    def frame(self, index: int) -> Frame:
        nearby = self._nearby
        if index not in nearby:
            reach = min((self._run_length(_NEARBY_BYTES) - 1) // 2, 8) if self.is_container else 0
            run = self._run(max(index - reach, 0), index + reach + 1) if index >= 0 else []
            nearby = self._nearby = {frame.index: frame for frame in run}
        if index not in nearby:
            raise self.no_such_frame(index)
        return replace(nearby[index], image=nearby[index].image.copy())

    def frames_backward(self, start: int) -> Generator[Frame, None, None]:
        """From `start` down to 0, in bounded memory."""
        length = self._run_length(_BACKWARD_BYTES)
        for last in range(start, -1, -length):
            run = self._run(max(last - length + 1, 0), last + 1)
            if not run or run[-1].index != last:
                raise self.no_such_frame(last)
            while run:
                yield run.pop()

    def no_such_frame(self, index: int) -> InputError:
        return InputError(f"There is no frame {index}: the video has frames 0 to {self.count() - 1}.")

    def _run(self, start: int, stop: int) -> list[Frame]:
        with closing(self.frames(start)) as frames:
            return list(islice(frames, stop - start))

    def _run_length(self, budget: int) -> int:
        """How many frames fit in that many bytes."""
        return max(budget // (3 * self.size.height * self.size.width), 1)
