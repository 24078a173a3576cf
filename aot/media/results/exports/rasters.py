"""Exports that are pictures: id maps, mattes and the cut-out video."""

import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from aot.media.masks import rle
from aot.media.masks.png import MAX_PALETTE_ID, encode_png, png_bytes
from aot.media.results.stored import StoredResult, pictured_frames
from aot.media.video.movie import Encoding, open_movie

# The form with alpha that video editors read. It takes odd sizes, and keeps the alpha without loss.
# A fixed quantiser (3, in FFmpeg's units of 118) spares the encoder its slow search for one.
_PRORES_4444 = Encoding("mov", "prores_ks", "yuva444p10le", {"profile": "4444", "global_quality": "354"})
_MAX_NAME_LENGTH = 50  # characters of up to four bytes, in a file name of 255 at most


def write_davis(result: StoredResult, path: Path) -> None:
    sixteen_bit = max(result.object_ids(), default=0) > MAX_PALETTE_ID
    with ZipFile(path, "w") as archive:
        for frame in result.frames():
            archive.writestr(f"{frame.name}.png", encode_png(frame.labels(), sixteen_bit=sixteen_bit))


def write_mattes(result: StoredResult, path: Path) -> None:
    """Every object has a file for every frame, because an editor ends an image sequence at a gap."""
    names = result.info.names
    folders = {object_id: _folder(object_id, names.get(object_id, "")) for object_id in result.object_ids()}
    black = png_bytes(PIL.Image.fromarray(np.zeros(result.info.size, np.uint8)))
    with ZipFile(path, "w") as archive:
        for frame in result.frames():
            visible = {record.id for record in frame.visible}
            for object_id, folder in folders.items():
                matte = black
                if object_id in visible:
                    mask = rle.decode(frame.masks[object_id], frame.size)
                    matte = png_bytes(PIL.Image.fromarray(_opacity(mask)))
                archive.writestr(f"{folder}/{frame.name}.png", matte)


def write_cutout(result: StoredResult, path: Path) -> None:
    video = result.video()
    with open_movie(path, video, video.size, _PRORES_4444) as movie:
        for picture, frame in pictured_frames(result, video):
            covered = frame.labels() != 0
            # Black where transparent: right as straight or premultiplied alpha, and much smaller.
            movie.write(np.dstack([picture.image * covered[..., None], _opacity(covered)]), picture.time)


def _opacity(mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return mask * np.uint8(255)


def _folder(object_id: int, name: str) -> str:
    words = re.sub(r"\W+", "_", name)[:_MAX_NAME_LENGTH].strip("_")
    return f"{object_id}_{words}" if words else str(object_id)
