"""A run's stored result, from which `result.json`, the overlay and every export are made."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter

from aot.errors import InputError
from aot.files import atomic_path
from aot.media.masks import rle
from aot.media.masks.png import hex_colour_of, read_ids
from aot.media.results.frame import FrameResult, read_records
from aot.media.results.json_stream import write_json
from aot.media.results.review import Review
from aot.types import ObjectClass, Recipe, Size

if TYPE_CHECKING:
    from aot.media.video.footage import Frame, Video

VERSION = 1
_RECIPE = TypeAdapter(Recipe)


@dataclass(frozen=True)
class RunInfo(Recipe):
    size: Size
    fps: float
    source_name: str
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, str] = field(default_factory=dict)
    """The `#rrggbb` that stood for an object in the user's own masks."""
    prompted_frames: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    source_path: str | None = None
    """Where a later export finds the video. A server leaves it out."""
    classes: dict[int, ObjectClass] = field(default_factory=dict)
    run_options: dict[str, Any] = field(default_factory=dict)
    """`backward`, and `start`, `end` and `stride` in frames. Those that it lacks have their defaults."""
    reading: int = 1
    """The version of the rules by which the video was read."""
    cuts: tuple[int, ...] = ()
    """The first frame after each camera cut."""
    stale: tuple[tuple[int, int | None], ...] = ()
    """Ranges of frames, ends included, whose masks are missing or older than an edit. None is the last."""


@dataclass(frozen=True)
class StoredResult:
    info: RunInfo
    frames: Callable[[], Iterator[FrameResult]]
    """Starts a pass over the frames, in rising order. They may cover only part of the video."""
    video: Callable[[], "Video"]

    def object_ids(self) -> list[int]:
        """Every object tracked on any frame. Takes a pass over the frames."""
        return sorted({record.id for frame in self.frames() for record in frame.objects})


def pictured_frames(result: StoredResult, video: "Video") -> Iterator[tuple["Frame", FrameResult]]:
    """Each frame of the result, beside its picture."""
    pictures = None
    for frame in result.frames():
        pictures = pictures or video.frames(frame.index)
        picture = next((picture for picture in pictures if picture.index == frame.index), None)
        if picture is None:
            raise InputError(f"The result has a frame {frame.index}, but the video ends before it.")
        yield picture, frame


def write_result_json(result: StoredResult, path: str | PathLike[str]) -> None:
    info = result.info
    review = Review(info.prompted_frames)
    seen_on: dict[int, list[int]] = {}

    def frames() -> Iterator[dict[str, Any]]:
        for frame in result.frames():
            review.add(frame.index, frame.objects)
            for record in frame.objects:
                first_and_last = seen_on.setdefault(record.id, [])
                if record.visible:
                    first_and_last[1:] = [frame.index]
            yield frame.to_json(rle=False)

    def objects() -> Iterator[dict[str, Any]]:
        for object_id, first_and_last in sorted(seen_on.items()):
            yield {
                "id": object_id,
                "name": info.names.get(object_id),
                "colour": hex_colour_of(object_id),
                "mask_colour": info.colours.get(object_id),
                "first_frame": min(first_and_last, default=None),
                "last_frame": max(first_and_last, default=None),
            }

    def findings() -> Iterator[dict[str, Any]]:
        yield from map(asdict, review.findings())

    height, width = info.size
    document = {
        "version": VERSION,
        **_RECIPE.dump_python(info),
        "video": {
            "name": info.source_name,
            "path": info.source_path,
            "width": width,
            "height": height,
            "fps": info.fps,
        },
        "prompted_frames": info.prompted_frames,
        "warnings": info.warnings,
        "notices": info.notices,
        "frames": frames(),
        # These two are known once the frames have been written.
        "objects": objects(),
        "review": findings(),
    }
    with atomic_path(path) as partial:
        write_json(document, partial)


def open_result(folder: str | PathLike[str], video_path: str | PathLike[str] | None = None) -> StoredResult:
    """The result in an output folder of `aot segment`. Give `video_path` if its video has moved."""
    root = Path(folder)
    info, entries = _read_result_json(root / "result.json")

    def frames() -> Iterator[FrameResult]:
        return (_with_masks(entry, root / "masks" / f"{entry.name}.png") for entry in entries)

    def video() -> "Video":
        from aot.media.video.opening import (
            open_video,  # PyAV is slow to import, and most exports do without it
        )

        path = video_path or info.source_path
        if path is None or not Path(path).exists():
            missing = path or info.source_name
            raise InputError(f"This needs the video, {missing}. Give its present path with --video.")
        source = open_video(path)
        if source.size != info.size:
            raise InputError(f"{path} is {source.size}, but the result's video was {info.size}.")
        return source

    return StoredResult(info, frames, video)


def mask_names(folder: Path) -> list[str]:
    """The stems of the mask files that an output folder's result.json lists."""
    return [frame.name for frame in _read_result_json(folder / "result.json")[1]]


def _with_masks(frame: FrameResult, path: Path) -> FrameResult:
    """Areas and boxes are measured again, since the file may have been touched up by hand."""
    labels = read_ids(path)
    if labels.shape != frame.size:
        raise InputError(f"{path} is {Size(*labels.shape)}, but the result is {frame.size}.")
    masks = rle.encode(labels, [record.id for record in frame.objects])
    objects = []
    for record in frame.objects:
        area, box = rle.measure(masks[record.id], frame.size)
        objects.append(replace(record, visible=area > 0, area=area, box=box))
    if sum(record.area for record in objects) != np.count_nonzero(labels):
        raise InputError(f"{path} holds an id that result.json does not list on that frame.")
    return replace(frame, objects=tuple(objects), masks=masks)


def _read_result_json(path: Path) -> tuple[RunInfo, list[FrameResult]]:
    """The run, and its frames without their masks."""
    if not path.is_file():
        raise InputError(f"{path.parent} has no result.json. Give an output folder of `aot segment`.")
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != VERSION:
            raise InputError(f"{path} has version {document['version']}, and this release reads {VERSION}.")
        video, objects = document["video"], document["objects"]
        info = RunInfo(
            **vars(_RECIPE.validate_python(document)),
            size=Size(video["height"], video["width"]),
            fps=video["fps"],
            source_name=video["name"],
            names={entry["id"]: entry["name"] for entry in objects if entry["name"]},
            colours={entry["id"]: entry["mask_colour"] for entry in objects if entry["mask_colour"]},
            prompted_frames=tuple(document["prompted_frames"]),
            warnings=tuple(document["warnings"]),
            notices=tuple(document["notices"]),
            source_path=video["path"],
        )
        frames = [
            FrameResult(f["frame"], f["name"], f["time"], read_records(f["objects"]), {}, info.size)
            for f in document["frames"]
        ]
        # Names become paths here, and in the archives that other tools unpack.
        if any(Path(frame.name).name != frame.name for frame in frames):
            raise ValueError("a frame's name is a path")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a result of `aot segment`: {error!r}") from error
    return info, frames
