"""Which kind of footage a path holds."""

from os import PathLike
from pathlib import Path

from aot.errors import InputError
from aot.media.video.footage import LATEST, Video
from aot.media.video.pictures import MAX_PIXELS
from aot.media.video.stills import FrameFolder, FrameZip
from aot.media.video.video_file import VideoFile


def open_video(path: str | PathLike[str], *, max_pixels: int = MAX_PIXELS, reading: int = LATEST) -> Video:
    """Opens a video file, a folder of frames or a ZIP of frames, told apart by content.

    The first frame is decoded, so a file that is no video raises InputError here, and one with more than
    `max_pixels` a frame raises LimitError.
    """
    path = Path(path)
    if path.is_dir():
        return FrameFolder(path, max_pixels, reading)
    if not path.is_file():
        raise InputError(f"There is no video file or folder at {path}.")
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    return FrameZip(path, max_pixels, reading) if is_zip else VideoFile(path, max_pixels, reading)
