"""Which frame a mask file's name means."""

import re
from collections.abc import Iterator

from aot.errors import InputError
from aot.media.masks.reader import Mask, MaskReader
from aot.media.video.footage import Video
from aot.media.video.stills import safe_stem

_MASK_WORD = re.compile(r"^masks?[-_ .]*|[-_ .]*masks?$")
_FRAME_NUMBER = re.compile(r"(?:frame[-_ .]*)?([0-9]{1,18})")
_LAST_NUMBER = re.compile(r"([0-9]{1,18})[^0-9]*$")


def frame_of(file_name: str, video: Video) -> int | None:
    """The frame that a mask file's name means, or None for a name such as `mask.png` or `dog2.png`.

    A name means the frame file of that stem, or a number: `00012`, `frame_12`, `00012_mask`, `mask_00012`.
    Whether a video file has that many frames is not checked.
    """
    stem = safe_stem(file_name).casefold()
    bare = _MASK_WORD.sub("", stem)
    names = [name.casefold() for name in video.frame_names]
    if stem in names:
        return names.index(stem)
    if stem.startswith("mask") and re.fullmatch(r"[1-9][0-9]?|0[0-9]", bare):  # mask2.png is the second mask
        return None
    if bare in names:
        return names.index(bare)
    match = _FRAME_NUMBER.fullmatch(bare)
    if match is None:
        return None
    return _frame_numbered(int(match[1]), names, file_name) if names else int(match[1])


def masks_by_frame(
    reader: MaskReader, data: bytes, file_name: str, video: Video
) -> Iterator[tuple[int | None, Mask]]:
    """Each mask in a file, with the frame that the file's name means, or else the picture named in it."""
    parts = reader.split(data)
    for part in parts:
        frame = frame_of(file_name, video) if len(parts) == 1 else None
        if frame is None:
            frame = frame_of(part.picture_name, video)
        if frame is None and len(parts) > 1:
            raise InputError(
                f"The mask is a COCO file with annotations on {len(parts)} images, and "
                f"{part.picture_name!r} is not the name of a frame. Name the images by frame, such as "
                "00012.jpg, or keep one image only."
            )
        yield frame, part.read()


def _frame_numbered(number: int, names: list[str], file_name: str) -> int:
    """Frame files bring their own numbers, which may start at 1 or go in fives."""
    own = [int(match[1]) if (match := _LAST_NUMBER.search(name)) else None for name in names]
    if own.count(number) == 1:
        return own.index(number)
    if number < len(names) and all(other is None or other > number for other in own):
        return number
    raise InputError(
        f"The mask {file_name!r} is named like a frame, but matches no single one of the frames "
        f"{names[0]!r} to {names[-1]!r}. Give it the name of its frame."
    )
