"""The video with its objects hidden, or all but them. Where it is in doubt it hides more, and says so."""

import math
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from aot.errors import InputError
from aot.media.results.exports.choosing import Tally, listed
from aot.media.results.exports.covers import Cover, Surroundings
from aot.media.results.exports.opacity import Stencil, opacity_of
from aot.media.results.frame import FrameResult
from aot.media.results.stored import StoredResult, ends_before
from aot.media.video.movie import Encoding, open_movie
from aot.types import Image

# Without B-frames, decoding order is display order, so a variable frame rate keeps its exact length.
_H264 = Encoding("mp4", "libx264", "yuv420p", {"preset": "superfast", "crf": "18", "bf": "0", "g": "60"})
_CELLS = 6  # colours that are left along an object's longer side, or along a frame that one might fill
_BACKGROUND_CELLS = 16
_MIN_CELL = 8  # pixels
_GROWTH = 0.08  # of the root of an object's area
_MIN_GROWTH = 1 / 200  # of the frame's longer side: a model draws its masks at about 256 cells across
_MAX_TOLD = 6


def write_redacted(
    result: StoredResult,
    path: Path,
    *,
    grow: int | None,
    feather: int,
    effect: str,
    hide: str,
    hold: int | None,
    untracked: str,
) -> list[str]:
    if hide == "objects" and (grow or 0) < 0:
        raise InputError("A negative grow would leave the rim of each object clear.")
    info, video = result.info, result.video()
    odd = any(side % 2 for side in video.size)  # which yuv420p cannot hold
    encoding = replace(_H264, pixel_format="yuv444p") if odd else _H264
    doubtful, lapses = Tally(), _Lapses(result.object_ids())
    around = Surroundings(
        result.frames(), max(math.ceil(video.fps / 2), info.stride) if hold is None else hold
    )
    with open_movie(path, video, video.size, encoding) as movie, closing(video.frames()) as pictures:
        for picture in pictures:
            result.check()
            image, frame = picture.image.copy(), around.move_to(picture.index)
            trusted = frame is not None and not info.is_stale(picture.index)
            if not trusted:
                doubtful.add(picture.index)
            if not trusted and untracked == "cover":
                image = _obscured(image, effect, max(video.size) // _CELLS)
            elif hide == "objects":
                covers = around.covers()
                for cover in covers.values():
                    _hide_object(image, cover, effect, grow, feather)
                if trusted:
                    lapses.add(picture.index, covers.keys())
            elif frame:
                _hide_background(image, frame, effect, grow, feather)
            movie.write(image, picture.time)
        if beyond := around.unreached():
            raise ends_before(beyond.index)

    done = "covered whole" if untracked == "cover" else "left clear, but for what the masks at hand cover"
    said = {
        f"Not tracked, or stale, and so {done}: {doubtful}.": doubtful.count,
        f"The camera cuts at frame {listed(info.cuts)}. Check that the masks follow.": len(info.cuts),
        f"To keep the odd size {video.size}, the file is 4:4:4 H.264, which some players refuse.": odd,
    }
    return [notice for notice, applies in said.items() if applies] + lapses.notices()


class _Lapses:
    """The tracked frames on which nothing is covered for an object."""

    def __init__(self, object_ids: Collection[int]) -> None:
        self._all = set(object_ids)
        self._tallies: dict[int, Tally] = {}
        self._lapsed: set[int] = set()

    def add(self, frame: int, covered: Collection[int]) -> None:
        missing = self._all.difference(covered)
        for object_id in sorted(missing - self._lapsed)[: _MAX_TOLD - len(self._tallies)]:
            self._tallies[object_id] = Tally()
        self._lapsed |= missing
        for object_id in self._tallies.keys() & missing:
            self._tallies[object_id].add(frame)

    def notices(self) -> list[str]:
        said = [
            f"Nothing is covered for object {object_id} on {tally}, where it is not seen or not tracked."
            for object_id, tally in sorted(self._tallies.items())
        ]
        if others := sorted(self._lapsed - self._tallies.keys()):
            said.append(f"Objects {listed(others)} have such frames too.")
        return said if self._all else ["The result has no objects, so nothing is covered for any."]


def _hide_object(image: Image, cover: Cover, effect: str, grow: int | None, feather: int) -> None:
    """In place, so that where two objects overlap, the weaker effect works on what the stronger has left."""
    if grow is None:
        grow = math.ceil(max(_GROWTH * math.sqrt(cover.area), _MIN_GROWTH * max(image.shape[:2]), 2))
    stencil = _faded_outwards(cover.stencil.grown(grow), feather)
    _hide(image, stencil, effect, (cover.side + 2 * grow) // _CELLS)


def _hide_background(image: Image, frame: FrameResult, effect: str, grow: int | None, feather: int) -> None:
    """Only this frame's masks stay clear: where an object is lost, there may be something else."""
    background = Stencil(~opacity_of(frame, frame.visible, grow, 0), 0, 0, frame.size)
    _hide(image, _faded_outwards(background, feather), effect, max(frame.size) // _BACKGROUND_CELLS)


def _faded_outwards(stencil: Stencil, pixels: int) -> Stencil:
    """What was covered stays fully covered."""
    if not pixels:
        return stencil
    soft = stencil.feathered(pixels)
    doubled: Any = cv2.add(soft.opacity, soft.opacity)
    return replace(soft, opacity=doubled | stencil.padded(pixels).opacity)


def _hide(image: Image, stencil: Stencil, effect: str, cell: int) -> None:
    view = image[stencil.box]
    weight = stencil.opacity.astype(np.float32) / 255
    view[:] = cv2.blendLinear(_obscured(view, effect, cell), view, weight, 1 - weight)


def _obscured(image: Image, effect: str, cell: int) -> Any:
    """Both effects are drawn from the cells' mean colours alone, so no sharpening brings detail back."""
    if effect == "fill":
        return np.zeros_like(image)
    size = image.shape[1::-1]
    columns, rows = (max(side // max(cell, _MIN_CELL), 1) for side in size)
    means = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    if effect == "pixelate":
        return cv2.resize(means, size, interpolation=cv2.INTER_NEAREST_EXACT)
    smooth = cv2.GaussianBlur(cv2.resize(means, (8 * columns, 8 * rows)), (0, 0), 3)
    return cv2.resize(smooth, size)
