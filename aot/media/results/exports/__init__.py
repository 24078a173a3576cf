"""A stored result in the formats that other tools read. Each is one file, written a frame at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from aot.errors import InputError
from aot.files import atomic_path
from aot.media.results.exports.coco import write_coco, write_ytvis
from aot.media.results.exports.cvat import write_cvat
from aot.media.results.exports.rasters import write_cutout, write_davis, write_mattes
from aot.media.results.exports.tables import write_boxes, write_mots
from aot.media.results.stored import StoredResult


@dataclass(frozen=True)
class Format:
    file_name: str
    media_type: str
    description: str
    write: Callable[[StoredResult, Path], None]


FORMATS = {
    "davis": Format("davis.zip", "application/zip", "DAVIS palette PNGs, one a frame", write_davis),
    "coco": Format("coco.json", "application/json", "COCO instances with RLE masks", write_coco),
    "ytvis": Format("ytvis.json", "application/json", "YouTube-VIS annotations", write_ytvis),
    "mots": Format("mots.txt", "text/plain", "MOTS text", write_mots),
    "cvat": Format("cvat.zip", "application/zip", "CVAT 1.1 archive, with the frames", write_cvat),
    "mattes": Format("mattes.zip", "application/zip", "Black and white PNGs for each object", write_mattes),
    "cutout": Format("cutout.mov", "video/quicktime", "ProRes 4444 video with alpha", write_cutout),
    "boxes": Format("boxes.csv", "text/csv", "CSV of boxes, areas and scores", write_boxes),
}


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"There is no export format {name!r}. Choose from {', '.join(FORMATS)}.")
    return FORMATS[name]


def export(result: StoredResult, format: str, path: str | PathLike[str]) -> None:
    """Writes `result` to `path` in one of FORMATS. The file appears whole or not at all."""
    write = find_format(format).write
    with atomic_path(path) as partial:
        write(result, partial)
