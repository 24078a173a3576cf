"""A file job's video, masks and corrections, gathered and checked before any model is loaded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from aot.errors import ChoiceError, InputError, LimitError
from aot.media.masks.frame_names import frame_of, masks_by_frame
from aot.media.masks.legend import Legend
from aot.media.masks.reader import EmptyMaskError, Mask, MaskReader
from aot.media.runs.marks import Prompt
from aot.media.video.footage import Video
from aot.media.video.pictures import MAX_PIXELS, SUFFIXES
from aot.media.video.stills import is_frame, is_stray
from aot.types import MAX_OBJECTS, MaskKind

MAX_MASK_BYTES = 512 << 20

MaskSource = str | PathLike[str] | np.ndarray
MaskFile = tuple[str, Callable[[], bytes]]
"""A name, and a way to read the file."""


class JobInputs:
    def __init__(
        self,
        video: Video,
        mask_kind: MaskKind = "auto",
        *,
        max_pixels: int = MAX_PIXELS,
        min_score: float | None = None,
        legend: Legend | None = None,
        video_name: str | None = None,
        default_frame: int = 0,
    ) -> None:
        self.video = video
        self._default_frame = default_frame
        self._min_score, self._video_name = min_score, video_name
        self.reader = MaskReader(
            video.size, kind=mask_kind, legend=legend, stored_size=video.stored_size, max_pixels=max_pixels
        )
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
        if isinstance(source, np.ndarray):
            self._add_mask(self._default_frame if frame is None else frame, self.reader.read_array(source))
        else:
            self.add_paths([Path(source)], frame)

    def add_paths(self, paths: Sequence[Path], frame: int | None = None) -> None:
        """Mask files, and folders of them."""
        files = [file for path in paths for file in (self._masks_in(path) if path.is_dir() else [path])]
        for file in files:
            self._check_file(file)
        self.add_files([(str(file), file.read_bytes) for file in files], frame)

    def add_files(self, files: Sequence[MaskFile], frame: int | None = None) -> None:
        """All for `frame`, or else each for the frame that its name means. A lone file needs no such name."""
        if len(files) == 1 and frame is None:
            self._add_lone_file(*files[0])
            return
        frames = [frame_of(name, self.video) if frame is None else frame for name, _ in files]
        if None in frames:
            raise InputError(
                f"{files[frames.index(None)][0]} is not named by frame. Among several masks, give each the "
                "name of its frame's file, or its number, such as 00012.png."
            )
        empty = 0
        # In the order of their frames, so that the ids of colours do not depend on the order given.
        for number, (name, read) in sorted(
            zip(frames, files, strict=True), key=lambda one: (one[0], one[1][0])
        ):
            with _naming(name):
                try:
                    self._add_mask(number or 0, self.reader.read(read()))
                except EmptyMaskError:
                    if frame is not None:
                        raise
                    empty += 1
        if empty:
            self._notices[f"Empty masks are passed over: {empty} of {len(files)}."] = None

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

    def _add_lone_file(self, name: str, read: Callable[[], bytes]) -> None:
        with _naming(name):
            found = masks_by_frame(self.reader, read(), name, self.video)
            for count, (frame, mask) in enumerate(found):
                if frame and not count:
                    notice = f"Going by names, {Path(name).name} is for frame {frame}, counting from 0."
                    self._notices[notice] = None
                self._add_mask(self._default_frame if frame is None else frame, mask)

    def _masks_in(self, folder: Path) -> list[Path]:
        files = sorted(path for path in folder.iterdir() if path.is_file() and not is_stray(Path(path.name)))
        annotations = [path for path in files if path.suffix.lower() == ".json"]
        pictures = [path for path in files if path.suffix.lower() in SUFFIXES]
        # LabelMe saves each frame's JSON beside its picture.
        paired = {path.stem for path in annotations} & {path.stem for path in pictures}
        masks = annotations if paired or folder.samefile(self.video.path) else annotations + pictures
        if not masks:
            raise InputError(f"The folder {folder} holds no masks.")
        return masks

    def _check_file(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no mask file or folder at {path}.")
        if is_frame(path.name) and path.parent.samefile(self.video.path):
            raise InputError(f"The mask {path} lies among the frames, and so counts as one. Move it.")
        if path.stat().st_size > MAX_MASK_BYTES:
            raise LimitError(f"{path} is past the limit of {MAX_MASK_BYTES >> 20} MiB for a mask.")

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
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except ChoiceError as error:
        raise ChoiceError(f"{name}: {error.cause}", error.option, error.choices) from error
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error
