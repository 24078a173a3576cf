"""Carries out a plan's passes one after another in this process, and merges their layers."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from aot.media.marks.frame_marks import Marks, first_marked
from aot.media.marks.options import RunConfig
from aot.media.marks.plan import Pass, plan, within
from aot.media.matching.matcher import Matcher
from aot.media.results.frame import FrameResult
from aot.media.results.spool import Spool
from aot.media.runs.hidden import HiddenLimit
from aot.media.runs.kept_pass import KeptPass
from aot.media.runs.layers import merge_layers
from aot.media.runs.loop import Loop
from aot.media.runs.pass_work import Tracked
from aot.media.video.base import ENDLESS, Frame, Video
from aot.types import StepResult

if TYPE_CHECKING:
    from aot.tracking.tracker import Tracker

OnFrame = Callable[[Frame, StepResult], None]
OnStep = Callable[[int, int | None], None]
"""Takes the frames done and to do. The total is an estimate, or None if the file's header gives none."""
Frames = Generator[tuple[Frame, StepResult], None, None]


class Passes:
    """Runs all the passes over one video. Its `marks` and `matcher` may be replaced between calls."""

    def __init__(
        self,
        video: Video,
        config: RunConfig,
        marks: Marks,
        new_tracker: Callable[[], "Tracker"],
        matcher: Matcher,
        on_step: OnStep | None,
        kept: KeptPass | None = None,
    ) -> None:
        self._kept = kept
        self.video, self.config, self._new_tracker, self._on_step = video, config, new_tracker, on_step
        self.matcher = matcher
        self.marks = dict(marks)
        """Boxes give way to plain marks here as they are matched."""
        self._steps, self._to_come = 0, list[range]()
        self._frames_done = 0

    def matching(self, at_least_to: int = -1) -> Generator[Tracked, None, None]:
        """Tracks forwards only to match the detections, up to the last of them."""
        first = first_marked(self.marks)
        last = max([at_least_to, *(frame for frame, one in self.marks.items() if one.unmatched)])
        if first is None or last < first:
            return
        frames = within(self.config.frames(), first, ENDLESS)
        self._to_come = [within(frames, first, last), frames]
        kept = self._kept if self._kept and not self._kept.has(frames, self.marks) else None
        if kept:
            kept.begin(first)
        with closing(self._steps_of(Pass(frames, dict(self.marks)))) as steps:
            for tracked in steps:
                if kept:
                    kept.add(tracked)
                    if tracked.frame.index == last:  # the caller may stop here
                        kept.end(self.marks)
                yield tracked
                if tracked.frame.index >= last:
                    break
        if kept:
            kept.end(self.marks)

    def match_all(self) -> None:
        for _ in self.matching():
            pass

    def trial_of(self, one: Pass) -> Frames:
        """A pass's masks, for a look at them before `frames`."""
        self._to_come.insert(0, one.frames)
        return self._layers_of(one, one.layers)

    def frames(self, first: int = 0, last: int = ENDLESS) -> Frames:
        """The masks of the run's frames from `first` to `last`. No pass goes further than those need.

        The frames before the first mark come first, in falling order.
        """
        self._match_for_planning()
        config, origin = self.config, first_marked(self.marks)
        if origin is None:
            yield from self._empty_frames(within(config.frames(), first, last))
            return
        planned = plan(self.marks, config.frames(), config.backward, detected=self.matcher.legend.detected)
        work = [(one, wanted) for one in planned if (wanted := within(one.layers, first, last))]
        self._to_come = [within(one.frames, *sorted((one.frames.start, part[-1]))) for one, part in work]
        with closing(Spool()) as layers:
            for one, wanted in work:
                with closing(self._layers_of(one, wanted)) as steps:
                    for frame, step in steps:
                        if one.frames.start == origin:  # no later pass comes by this frame
                            yield frame, self._merged(frame, step, layers)
                        else:
                            layers.add(_as_layer(frame, step).to_json(), key=frame.index)

    def _match_for_planning(self) -> None:
        """Matches until it is known where the objects that are tracked backwards begin."""
        if self.config.backward == "each":
            # Run to the end, the pass that matches is kept as the forward pass, and not made twice.
            is_kept = self._kept and any(one.unmatched for one in self.marks.values())
            for _ in self.matching(ENDLESS if is_kept else -1):
                pass
        elif (first := first_marked(self.marks)) is not None and self.marks[first].boxes:
            with closing(self.matching()) as steps:
                next((tracked for tracked in steps if tracked.step.objects), None)

    def _layers_of(self, one: Pass, wanted: range) -> Frames:
        with closing(self._steps_of(one)) as steps:
            for frame, step, _ in steps:
                if one.may_end and not step.objects:
                    return
                if frame.index in wanted:
                    yield frame, step
                if frame.index == wanted[-1]:
                    return

    def _empty_frames(self, wanted: range) -> Frames:
        nothing = StepResult(np.zeros(self.video.size, np.uint16), ())
        with closing(self.video.frames(wanted.start, wanted.stop, wanted.step)) as frames:
            yield from ((frame, nothing) for frame in frames)

    def _loop_of(self, one: Pass) -> Loop | Generator[Tracked, None, None]:
        if self._kept and self._kept.has(one.frames, self.marks):
            return self._kept.replay(one.frames)
        tracker, keyframes = self._new_tracker(), self.config.keyframes is True
        limit = HiddenLimit(one, self.video.fps) if one.detected else None
        return Loop(
            tracker, self.video, one.frames, one.marks, self.matcher, keyframes=keyframes, limit=limit
        )

    def _steps_of(self, one: Pass) -> Generator[Tracked, None, None]:
        loop, before = self._loop_of(one), self._steps
        try:
            for tracked in loop:
                if tracked.matched:
                    self.marks[tracked.frame.index] = tracked.matched
                elif tracked.matched is not None:
                    del self.marks[tracked.frame.index]
                self._steps += 1
                self._report_progress(before)
                yield tracked
        finally:
            loop.close()
            del self._to_come[0]

    def _report_progress(self, earlier_steps: int) -> None:
        """Reports the share of all passes' steps that is done, as that share of the run's frames."""
        if not self._on_step:
            return
        if not (count := self.video.estimated_frames):
            self._on_step(self._steps, None)
            return
        frames = len(self.config.frames(count))
        steps = earlier_steps + sum(len(within(one, 0, count - 1)) for one in self._to_come)
        self._frames_done = max(self._frames_done, frames * self._steps // max(steps, self._steps))
        self._on_step(self._frames_done, frames)

    def _merged(self, frame: Frame, step: StepResult, layers: Spool) -> StepResult:
        others = list(map(FrameResult.from_json, layers.values(frame.index)))
        if not others:
            return step
        given = self.marks[frame.index].masks if frame.index in self.marks else ()
        merged = merge_layers([*others, _as_layer(frame, step)], given)
        return StepResult(merged.labels(), merged.objects)


def _as_layer(frame: Frame, step: StepResult) -> FrameResult:
    return FrameResult.from_step(frame.index, frame.name, frame.time, step)
