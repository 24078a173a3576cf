"""Many videos through one model in this process."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aot
from aot.media.batches.ledger import BatchItem, began_before_keyframes, is_made_by
from aot.media.batches.runner import Folder, OnProgress, OnVideo, Outcome, Runner, SetProgress, run_batch
from aot.media.marks.find_options import FindConfig
from aot.media.marks.options import RunConfig, at_given_rate
from aot.media.marks.read_options import read_options
from aot.media.readers.inputs import JobInputs
from aot.media.results.run_info import RunInfo
from aot.media.runs.file_job import FileJob, selector_beside
from aot.media.runs.search import Search, check_classes
from aot.media.video.open import open_video
from aot.options import TRACKER_OPTIONS
from aot.types import MaskKind

if TYPE_CHECKING:
    from aot.models.base import Model

log = logging.getLogger("aot")


def batch(
    videos: Folder,
    masks: Folder | None,
    out: Folder,
    *,
    model: "Model | str | Callable[[], Model]" = "auto",
    mask_kind: MaskKind = "auto",
    overlay: bool = True,
    on_video: OnVideo | None = None,
    on_progress: OnProgress | None = None,
    **options: Any,
) -> list[Outcome]:
    """Runs `segment` on `videos/x.mp4` or `videos/x/`, with `masks/x.*` or `masks/x/`, into `out/x/`.

    A video that fails is passed over, and its outcome has the error. One whose result is there already, from
    the same inputs, model and options, is left as it is. A corrected result is never replaced.

    Args:
        masks: None with `find`.
        model: From `aot.load`; or a name or a function, by which it is loaded once the folders are checked.
        on_video: Gets each video's outcome as it is known. Without it, failures are logged.
        on_progress: Gets the video's name, and the frames done and to do over all videos.
        options: The run's and the tracker's, as for `segment`.
    """
    return run_batch(
        _LocalRunner(model, Path(out)),
        videos,
        masks,
        out,
        mask_kind=mask_kind,
        overlay=overlay,
        options=options,
        on_video=on_video,
        on_progress=on_progress,
    )


class _LocalRunner(Runner):
    """Tracks a batch's videos in this process, one at a time."""

    def __init__(self, model: "Model | str | Callable[[], Model]", out: Path) -> None:
        self._given, self._out = model, out

    def prepare(self, options: Mapping[str, Any]) -> None:
        from aot.models.base import Model

        check_classes(FindConfig.of(options))
        given = self._given
        self._model = (
            aot.load(given) if isinstance(given, str) else given if isinstance(given, Model) else given()
        )
        self._search = Search.of(options, str(self._model.device))
        tracking = {name: value for name, value in options.items() if name in TRACKER_OPTIONS}
        self._options = aot.Tracker(self._model, **tracking).options
        config = RunConfig(keyframes=options.get("keyframes", "auto"))
        self._keyframes = config.for_model(self._model.name, self._model.device.type).keyframes
        if self._keyframes and config.keyframes == "auto":
            self._keyframes = not began_before_keyframes(self._out)
        self._selector = selector_beside(lambda: self._model)

    def has_same_model(self, info: RunInfo) -> bool:
        return is_made_by(info, self._model.recipe(self._options), self._keyframes is True)

    def run(self, item: BatchItem, set_progress: SetProgress) -> Generator[None, None, None]:
        options = {**item.options, "keyframes": self._keyframes}
        with _logging_for(item.pair.name):
            kind = options.pop("mask_kind")
            video = at_given_rate(open_video(item.pair.video), options.get("fps"))
            config = RunConfig.of(video, options)
            inputs = JobInputs(video, kind, config=config, **read_options(options))
            if item.pair.masks:
                inputs.add(item.pair.masks)
            job = FileJob.checked(inputs, item.out, config, search=self._search)
            job.run(self._model, options, overlay=item.overlay, on_step=set_progress, selector=self._selector)
        yield from ()  # a runner is a generator, though this one never waits


@contextmanager
def _logging_for(name: str) -> Iterator[None]:
    def with_name(record: logging.LogRecord) -> bool:
        record.msg, record.args = f"{name}: {record.getMessage()}", None
        return True

    log.addFilter(with_name)
    try:
        yield
    finally:
        log.removeFilter(with_name)
