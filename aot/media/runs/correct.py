"""Corrects a result folder: edits its marks, and tracks again what that outdates."""

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from pydantic import TypeAdapter

import aot
from aot.errors import ChoiceError, InputError
from aot.media.marks.corrections import Corrections, IdsByFrame, later_starts
from aot.media.marks.edits import after_edits
from aot.media.marks.frame_marks import FrameMarks, Marks, objects_in, prompted_frames
from aot.media.marks.options import RunConfig
from aot.media.marks.outdated import Outdated
from aot.media.marks.plan import plan
from aot.media.marks.read_options import ReadOptions
from aot.media.marks.validate import check_frames
from aot.media.matching.matcher import Matcher
from aot.media.readers.inputs import JobInputs, MaskSource
from aot.media.readers.mask_files import MaskFiles
from aot.media.results.folder import DRAFT, OVERLAY, RESULT
from aot.media.results.frame import FrameResult
from aot.media.results.project import Project, open_project, write_project
from aot.media.results.result_json import ResultJson
from aot.media.results.spool import Spool
from aot.media.results.stored import StoredResult, open_result, with_masks
from aot.media.runs.file_job import selector_beside
from aot.media.runs.passes import OnStep, Passes
from aot.media.shapes import rle
from aot.media.shapes.patch import box_iou
from aot.media.shapes.png import encode_png
from aot.media.video.pictures import MAX_PIXELS
from aot.options import upgrade_recipe, whole_number
from aot.types import MAX_OBJECT_ID, DetectionRecord, MaskKind, Recipe

if TYPE_CHECKING:
    from aot.models.base import Model

log = logging.getLogger("aot")

LoadModel = Callable[[Recipe], "Model"]

_SAME_PLACE = 0.5
"""Above this IoU of their boxes, a mask lies on an object."""


def correct(
    out: str | PathLike[str],
    masks: Mapping[int, MaskSource] | Iterable[tuple[int, MaskSource]] = (),
    *,
    absent: IdsByFrame | None = None,
    remove: IdsByFrame | None = None,
    delete: Iterable[int] = (),
    class_names: Mapping[int, str | None] | None = None,
    object_id: int | None = None,
    mask_kind: MaskKind = "auto",
    video_path: str | PathLike[str] | None = None,
    model: "Model | LoadModel | None" = None,
    on_step: OnStep | None = None,
    **reading: Unpack[ReadOptions],
) -> StoredResult:
    """Corrects the result in `out`. Its masks are then those that a first run would make from its new marks.

    No id or class changes unless it is named here. After an error or an interrupt, `out` is as it was.

    Args:
        masks: Files and arrays by frame. Each sets the shapes of the objects that it shows.
        absent: By frame, the objects that are not in it.
        remove: By frame, the objects that are tracked no further.
        delete: The objects that go from all frames.
        class_names: New classes by id. None takes an object's class away.
        object_id: The one object that `masks` show, if they have no ids of their own.
        video_path: The video, if it has moved.
        model: From `aot.load`, or a function that loads it. By default the result's own is loaded, if needed.
        reading: How the files are read, as for `segment`.
    """
    project = open_project(out, video_path)
    corrections = Corrections.of(project.result.info.size, absent, remove, delete, class_names)
    pairs = list(masks.items() if isinstance(masks, Mapping) else masks)
    if not (corrections or pairs or project.result.info.stale):
        raise InputError("There is nothing to correct. Give a mask, or an object to change.")
    if object_id is not None and not pairs:
        raise InputError("The object is the one that a mask shows. Give a mask with it.")
    if reading and (object_id is not None or not pairs):
        raise InputError(f"{min(reading)} says how files with ids of their own are read, and none is given.")
    if (Path(out) / DRAFT).exists():
        log.warning("%s has unfinished edits of `aot review`, which this correction leaves out.", out)
    run = _CorrectionRun(Path(out), project, model, on_step)
    corrections = corrections.with_shapes_of(run.read(pairs, mask_kind, object_id, reading))
    run.edit(corrections)
    with closing(Spool()) as tracked:
        corrected = run.track(tracked)
        if video_path:  # which is checked first, since the result will name it
            info = replace(corrected.result.info, source_path=str(corrected.result.video().path.resolve()))
            corrected = replace(corrected, result=replace(corrected.result, info=info))
        write_project(corrected, out, overlay=(Path(out) / OVERLAY).exists())
    return open_result(Path(out).resolve())


class _CorrectionRun:
    """One correction of a project. It opens the video and loads the model only when it needs them."""

    def __init__(
        self, folder: Path, project: Project, model: "Model | LoadModel | None", on_step: OnStep | None
    ) -> None:
        self._before, self._given_model, self._on_step = project, model, on_step
        self._folder, self._document = folder, ResultJson(folder / RESULT)
        self._info, self._video = project.result.info, cache(project.result.video)
        self._config = TypeAdapter(RunConfig).validate_python(self._info.run_options)
        self._marks, self._legend = project.marks, project.legend
        self._detections: list[DetectionRecord] = []
        """What became of the boxes that the result did not have yet."""

    def read(
        self, masks: list[tuple[int, MaskSource]], kind: MaskKind, object_id: int | None, reading: ReadOptions
    ) -> Marks:
        """The masks as marks. Colours and names mean the objects that they meant in the first run."""
        if not masks:
            return {}
        video, marks = self._video(), dict[int, FrameMarks]()
        if object_id is None:
            inputs = JobInputs(video, kind, legend=self._legend, **reading)
            for frame, source in masks:
                inputs.add(source, whole_number("A frame", frame, 0))
            inputs.require_marks()
            self._detections += inputs.weak
            marks, self._legend, notices = inputs.marks, inputs.reader.legend, list(inputs.notices)
            self._refuse_other_objects(
                marks, {n for n, source in masks if isinstance(source, str | PathLike)}
            )
        else:
            whole_number("The object's id", object_id, 1, MAX_OBJECT_ID)
            files = MaskFiles(video.size, self._legend, MAX_PIXELS, video.geometry)
            for frame, source in masks:
                if frame in marks:
                    raise InputError(f"Object {object_id} is given two masks on frame {frame}. Give one.")
                data = Path(source).read_bytes() if isinstance(source, str | PathLike) else encode_png(source)
                marks[whole_number("A frame", frame, 0)] = FrameMarks(
                    video.size, files.read(data, kind, object_id)
                )
            self._legend, notices = files.legend, files.notices
        for key in sorted(set(objects_in(marks)).difference(objects_in(self._marks))):
            notices.append(
                f"Object {key} is new. If the mask is of one that the result has, give that one's id."
            )
        for notice in notices:
            log.warning(notice)
        return marks

    def _refuse_other_objects(self, marks: Marks, from_files: set[int]) -> None:
        """A file of one object may hold no id. A wrong one would give this shape to another object."""
        for frame in (one for one in self._document.frames() if one.index in from_files & marks.keys()):
            if len(shapes := marks[frame.index].masks) == 1:
                ((key, counts),) = shapes.items()
                _, box = rle.measure(counts, frame.size)
                fits = {one.id: box_iou(box, one.box) for one in frame.objects if box and one.box}
                best = max(fits, key=fits.__getitem__, default=key)
                if fits.get(best, 0) > max(fits.get(key, 0), _SAME_PLACE):
                    raise ChoiceError(
                        f"The mask for frame {frame.index} reads as object {key}, but lies on object {best}.",
                        "object_id",
                        (str(best), str(key)),
                    )

    def edit(self, corrections: Corrections) -> None:
        frames = self._config.frames()
        for frame, one in sorted(corrections.marks.items()):
            # A removal between two tracked frames moves to the next.
            if frame not in frames and (replace(one, remove=()) or frame > frames[-1]):
                raise InputError(f"The result has {self._config}, and frame {frame} is not among them.")
        if corrections.marks:
            check_frames(corrections.marks, self._video(), self._config)
        marks, self._legend = corrections.applied(self._marks, self._legend, frames, log.warning)
        for notice in later_starts(self._marks, marks, self._config.backward):
            log.warning(notice)
        self._marks = marks

    def track(self, tracked: Spool) -> Project:
        """The corrected project. Its frames are read from `tracked`, and from the folder as it still is."""
        if any(one.unmatched for one in self._marks.values()):
            self._match()
        info, old = self._info, self._before.result
        if outdated := self._outdated():
            if mismatch := self._model.mismatch(info):
                log.warning("The result %s, so all of it is tracked again.", mismatch)
                outdated, info = Outdated(onwards=0), replace(info, precision=self._model.precision)
            for frame, step in self._passes().frames(*outdated.bounds):
                if frame.index in outdated:
                    layer = FrameResult.from_step(frame.index, frame.name, frame.time, step)
                    tracked.add(layer.to_json(), position=frame.index)

        def frames() -> Iterator[FrameResult]:
            # An outdated mask file is not read. It may be the correction itself, saved in any form.
            kept = (
                with_masks(one, self._folder) for one in self._document.frames() if one.index not in outdated
            )
            return heapq.merge(kept, map(FrameResult.from_json, tracked.values()), key=lambda one: one.index)

        def detections() -> Iterator[DetectionRecord]:
            new = sorted(self._detections, key=lambda one: one.frame)
            return after_edits(heapq.merge(old.detections(), new, key=lambda one: one.frame), marks)

        marks, legend = self._marks, self._legend
        info = replace(
            info,
            names=legend.names,
            classes=legend.classes,
            colours=legend.colours,
            prompted_frames=prompted_frames(marks),
            stale=(),
            corrected=True,
        )
        result = StoredResult(info, frames, self._video, objects_in(marks), detections=detections)
        return Project(result, marks, legend)

    def _match(self) -> None:
        """For shapes that came without ids, and a job that was saved before all its boxes were matched."""
        passes = self._passes()
        passes.match_all()
        self._marks, self._legend = passes.marks, passes.matcher.legend
        self._detections += passes.matcher.records
        for notice in passes.matcher.notices:
            log.warning(notice)
        for key in sorted({one.object_id or 0 for one in passes.matcher.records if one.dropped == "removed"}):
            log.warning("A box shows object %d, which you removed. Only a mask starts it again.", key)

    def _outdated(self) -> Outdated:
        config = self._config
        before, after = (
            plan(marks, config.frames(), config.backward, config.keyframes is True, self._legend.detected)
            for marks in (self._before.marks, self._marks)
        )
        outdated = Outdated.between(before, after)
        return replace(outdated, onwards=min([outdated.onwards, *(first for first, _ in self._info.stale)]))

    def _passes(self) -> Passes:
        video, options = self._video(), upgrade_recipe(self._info).options
        matcher = Matcher(self._legend, selector_beside(lambda: self._model))
        return Passes(
            video,
            self._config,
            self._marks,
            lambda: aot.Tracker(self._model, **options),
            matcher,
            self._on_step,
        )

    @cached_property
    def _model(self) -> "Model":
        from aot.models.base import Model

        info, given = self._info, self._given_model or _load
        model = given if isinstance(given, Model) else given(info)
        if model.precision == model.default_precision:  # nobody has asked for another than the result's
            model = model.for_recipe(info)
        if mismatch := model.mismatch(replace(info, precision=model.precision)):
            raise ChoiceError(
                f"The result {mismatch}.", "checkpoint" if model.name == info.model else "model"
            )
        return model


def _load(recipe: Recipe) -> "Model":
    from aot.models.devices import placement_for

    return aot.load(recipe.model, None, *placement_for(recipe.model, recipe.precision, "auto"))
