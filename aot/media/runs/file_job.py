"""The file job: a video and its masks in; a folder of masks, an overlay and result.json out."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aot
from aot.media.masks.png import MAX_PALETTE_ID, encode_png, read_ids
from aot.media.results.frame import FrameResult
from aot.media.results.overlay import OverlayWriter
from aot.media.results.stored import RunInfo, StoredResult, open_result, write_result_json
from aot.media.runs.inputs import JobInputs, MaskSource
from aot.media.runs.loop import track
from aot.media.runs.output import MASKS, OVERLAY, RESULT, earlier_files, staged_output
from aot.media.video.footage import Frame, Video
from aot.media.video.opening import open_video
from aot.types import MaskKind, Size, StepResult

if TYPE_CHECKING:
    from aot.models.base import Model

OnFrame = Callable[[Frame, StepResult], None]

_WAITING_FRAMES = 3
"""Tracked but not yet written, at most."""

log = logging.getLogger("aot")


def segment(
    video: str | PathLike[str] | Video,
    masks: MaskSource | Mapping[int, MaskSource],
    out: str | PathLike[str],
    *,
    model: "Model | str" = "auto",
    mask_kind: MaskKind = "auto",
    absent: Mapping[int, Iterable[int]] | None = None,
    remove: Mapping[int, Iterable[int]] | None = None,
    overlay: bool = True,
    on_frame: OnFrame | None = None,
    **tracker_options: Any,
) -> StoredResult:
    """Tracks the objects of `masks` through a video, and writes masks/, overlay.mp4 and result.json in `out`.

    An earlier result in `out` is replaced. After an error or an interrupt, `out` is as it was.

    Args:
        video: A video file, or a folder or ZIP of frames.
        masks: A mask file or array, a folder of masks named by frame, or files and arrays by frame number.
        model: From `aot.load`, or a name, which is loaded once the inputs have been checked.
        absent: By frame, the objects that are not in it.
        remove: By frame, the objects that are tracked no further.
        on_frame: Called once for each frame. Those before the first mask come first, in falling order.
        tracker_options: The keywords of `aot.Tracker`.
    """
    inputs = JobInputs(video if isinstance(video, Video) else open_video(video), mask_kind)
    if isinstance(masks, Mapping):
        for frame, source in sorted(masks.items()):
            inputs.add(source, int(frame))
    else:
        inputs.add(masks)
    for frame, ids in (absent or {}).items():
        inputs.correct(frame, absent=ids)
    for frame, ids in (remove or {}).items():
        inputs.correct(frame, remove=ids)
    check_job(inputs, Path(out))
    loaded = aot.load(model) if isinstance(model, str) else model
    return run_job(inputs, Path(out), loaded, tracker_options, overlay=overlay, on_frame=on_frame)


def check_job(inputs: JobInputs, out: Path) -> None:
    """Everything that can be refused, or is worth a notice, before a model is loaded."""
    inputs.check()
    earlier_files(out, inputs.video)
    for notice in inputs.notices:
        log.warning(notice)


def run_job(
    inputs: JobInputs,
    out: Path,
    model: "Model",
    tracker_options: Mapping[str, Any],
    *,
    overlay: bool,
    on_frame: OnFrame | None,
) -> StoredResult:
    video, prompts, first = inputs.video, inputs.prompts, inputs.first_frame
    options = aot.Tracker(model, **tracker_options).options
    sixteen_bit = any(object_id > MAX_PALETTE_ID for prompt in prompts.values() for object_id in prompt.masks)

    def run_pass(write: OnFrame, backward: bool) -> None:
        steps = track(aot.Tracker(model, **tracker_options), video, prompts, start=first, backward=backward)
        with closing(steps):
            for frame, step in steps:
                if backward and frame.index == first:
                    continue
                later(write, frame, step)
                if on_frame:
                    on_frame(frame, step)

    with staged_output(out, video) as folder:
        with ExitStack() as stack:
            movie = stack.enter_context(OverlayWriter(folder / OVERLAY, video)) if overlay else None
            writer = _Writer(folder / MASKS, sixteen_bit, movie)
            later = stack.enter_context(_in_a_thread())
            if first:
                run_pass(writer.write_mask, backward=True)
                for frame in _frames_before(first, video) if movie else ():
                    later(writer.draw_stored, frame)
            run_pass(writer.write, backward=False)
        legend = inputs.reader.legend
        info = RunInfo(
            **vars(model.recipe(options)),
            size=video.size,
            fps=video.fps,
            source_name=video.path.resolve().name,
            names=legend.names,
            colours=legend.colours,
            prompted_frames=tuple(sorted(prompts)),
            warnings=tuple(video.warnings),
            notices=inputs.notices,
            source_path=str(video.path.resolve()),
        )
        records = sorted(writer.records, key=lambda record: record.index)
        write_result_json(StoredResult(info, lambda: iter(records), lambda: video), folder / RESULT)
    for warning in video.warnings:
        log.warning(warning)
    return open_result(out.resolve())


class _Writer:
    """Keeps of each frame only what result.json needs."""

    def __init__(self, folder: Path, sixteen_bit: bool, movie: OverlayWriter | None) -> None:
        self._folder, self._sixteen_bit, self._movie = folder, sixteen_bit, movie
        self.records: list[FrameResult] = []

    def write_mask(self, frame: Frame, step: StepResult) -> None:
        self._path(frame).write_bytes(encode_png(step.labels, sixteen_bit=self._sixteen_bit))
        size = Size(*step.labels.shape)
        self.records.append(FrameResult(frame.index, frame.name, frame.time, step.objects, {}, size))

    def write(self, frame: Frame, step: StepResult) -> None:
        self.write_mask(frame, step)
        if self._movie:
            self._movie.write(frame, step.labels)

    def draw_stored(self, frame: Frame) -> None:
        """The overlay takes frames in rising order, so those tracked backwards are drawn from their files."""
        if self._movie:
            self._movie.write(frame, read_ids(self._path(frame)))

    def _path(self, frame: Frame) -> Path:
        return self._folder / f"{frame.name}.png"


def _frames_before(stop: int, video: Video) -> Iterator[Frame]:
    with closing(video.frames()) as frames:
        yield from islice(frames, stop)


@contextmanager
def _in_a_thread() -> Iterator[Callable[..., None]]:
    """Gives a function that runs calls in order in another thread, and waits when that falls behind."""
    waiting: deque[Future[None]] = deque()
    thread = ThreadPoolExecutor(1, thread_name_prefix="aot-write")

    def later(call: Callable[..., None], *arguments: Any) -> None:
        waiting.append(thread.submit(call, *arguments))
        while waiting and (len(waiting) > _WAITING_FRAMES or waiting[0].done()):
            waiting.popleft().result()

    try:
        yield later
        for future in waiting:
            future.result()
    finally:
        thread.shutdown(cancel_futures=True)
