"""A file job's video, masks and corrections, gathered and checked before any model is loaded."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from aot.errors import InputError, LimitError
from aot.media.masks import EmptyMaskError, Mask, MaskKind, MaskReader
from aot.media.pictures import SUFFIXES
from aot.media.prompts import Prompt, frame_of, masks_by_frame
from aot.media.stills import is_stray
from aot.media.video import Video
from aot.records import MAX_OBJECTS

MAX_MASK_BYTES = 512 << 20

MaskSource = str | PathLike[str] | np.ndarray


class JobInputs:
    def __init__(self, video: Video, mask_kind: MaskKind = "auto") -> None:
        self.video = video
        self.reader = MaskReader(video.size, kind=mask_kind, stored_size=video.stored_size)
        self.prompts: dict[int, Prompt] = {}
        self._notices: dict[str, None] = {}

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(self._notices)

    @property
    def first_frame(self) -> int:
        """The first that has a mask."""
        return min(frame for frame, prompt in self.prompts.items() if prompt.masks)

    def add(self, source: MaskSource, frame: int | None = None) -> None:
        """An array, a file or a folder. Without `frame`, names say which frames are meant, or else it is 0."""
        if isinstance(source, np.ndarray):
            self._add_mask(frame or 0, self.reader.read_array(source))
            return
        path = Path(source)
        if path.is_dir():
            if frame is not None:
                raise InputError(
                    f"{path} is a folder, whose masks go by their names, not by one frame number."
                )
            self._add_folder(path)
            return
        data = self._read(path)
        with _naming(path):
            if frame is not None:
                self._add_mask(frame, self.reader.read(data))
                return
            for named, mask in masks_by_frame(self.reader, data, path.name, self.video):
                if named and not any(prompt.masks for prompt in self.prompts.values()):
                    self._notices[f"By its name, {path.name} is for frame {named}, counting from 0."] = None
                self._add_mask(named or 0, mask)

    def correct(self, frame: int, *, absent: Iterable[int] = (), remove: Iterable[int] = ()) -> None:
        prompt = self.prompts.get(frame, Prompt(self.video.size))
        self.prompts[frame] = replace(
            prompt, absent=(*prompt.absent, *absent), remove=(*prompt.remove, *remove)
        )

    def check(self) -> None:
        """Raises InputError for what would otherwise stop the job midway, or be passed over in silence."""
        if not any(prompt.masks for prompt in self.prompts.values()):
            raise InputError("There is no mask to start from. Give one that marks at least one object.")
        for frame in (min(self.prompts), max(self.prompts)):
            if frame != 0:
                try:
                    self.video.frame(frame)
                except InputError as error:
                    raise InputError(f"A mask or correction is given for frame {frame}. {error}") from error
        first = self.first_frame
        self._check_objects(
            [first, *sorted((frame for frame in self.prompts if frame < first), reverse=True)]
        )
        self._check_objects(sorted(frame for frame in self.prompts if frame >= first))

    def _check_objects(self, frames: list[int]) -> None:
        tracked: set[int] = set()
        for frame in frames:
            prompt = self.prompts[frame]
            if both := set(prompt.absent) & set(prompt.masks):
                raise InputError(f"Object {min(both)} both has a mask on frame {frame} and is marked absent.")
            if unknown := {*prompt.absent, *prompt.remove} - tracked:
                raise InputError(
                    f"Object {min(unknown)} is marked absent or removed on frame {frame}, where it is not "
                    f"tracked. The objects there are {sorted(tracked)}."
                )
            tracked = tracked - set(prompt.remove) | set(prompt.masks)
            if len(tracked) > MAX_OBJECTS:
                raise LimitError(
                    f"Frame {frame} would have {len(tracked)} objects, past the limit of {MAX_OBJECTS}. "
                    "Remove those that have left."
                )

    def _add_folder(self, folder: Path) -> None:
        files = sorted(path for path in folder.iterdir() if path.is_file() and not is_stray(Path(path.name)))
        annotations = [path for path in files if path.suffix.lower() == ".json"]
        pictures = [path for path in files if path.suffix.lower() in SUFFIXES]
        # LabelMe saves each frame's JSON beside its picture.
        if folder.samefile(self.video.path) or {one.stem for one in annotations} & {
            one.stem for one in pictures
        }:
            pictures = []
        frames = {path: frame_of(path.name, self.video) for path in annotations + pictures}
        if not frames:
            raise InputError(f"The folder {folder} holds no masks.")
        if len(frames) == 1:
            self.add(*frames)
            return
        if unnamed := [path.name for path, frame in frames.items() if frame is None]:
            raise InputError(
                f"{folder / unnamed[0]} is not named by frame. In a folder of masks, give each the name of its "
                "frame's file, or its number, such as 00012.png."
            )
        empty = 0
        for frame, path in sorted((frame or 0, path) for path, frame in frames.items()):
            data = self._read(path)
            with _naming(path):
                try:
                    self._add_mask(frame, self.reader.read(data))
                except EmptyMaskError:
                    empty += 1
        if empty:
            self._notices[f"{empty} of the masks in {folder.name} are empty, and are passed over."] = None

    def _read(self, path: Path) -> bytes:
        if not path.is_file():
            raise InputError(f"There is no mask file or folder at {path}.")
        if path.suffix.lower() in SUFFIXES and path.parent.samefile(self.video.path):
            raise InputError(
                f"The mask {path} lies among the frames, and so counts as one. Move it elsewhere."
            )
        if path.stat().st_size > MAX_MASK_BYTES:
            raise LimitError(f"{path} is past the limit of {MAX_MASK_BYTES >> 20} MiB for a mask.")
        return path.read_bytes()

    def _add_mask(self, frame: int, mask: Mask) -> None:
        before = self.prompts.get(frame, Prompt(self.video.size))
        masks = Prompt.from_labels(mask.labels).masks
        if twice := set(masks) & set(before.masks):
            raise InputError(
                f"Two masks give object {min(twice)} a shape on frame {frame}. Name each mask by its frame, "
                "or give each object an id or a colour of its own."
            )
        self.prompts[frame] = replace(before, masks=before.masks | masks)
        self._notices.update(dict.fromkeys(mask.notices))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error
