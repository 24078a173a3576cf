"""A pass in which the network runs only where it must."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from aot.media.marks.plan import LONGEST_GAP, longest_gap
from aot.media.results.frame import FrameResult
from aot.media.runs.carry import Keyframe, agreement_of_neighbours, carry, with_carried
from aot.media.runs.pace import Pace
from aot.media.runs.pass_work import PassWork, Steps, Tracked, on_device
from aot.media.runs.schedule import Schedule
from aot.media.video.base import Frame
from aot.media.video.cuts import change_between, is_cut
from aot.tracking.motion import NEARBY_EVERY
from aot.types import Image, StepResult

if TYPE_CHECKING:
    from aot.tracking.tracker import PreparedFrame


class _Pending(NamedTuple):
    """A frame that is decoded, and yet to be tracked."""

    frame: Frame
    change: float
    """From the frame before, as `change_between` gives it."""
    prepared: "PreparedFrame | None" = None
    """Kept from a preview, since the tracker reuses that work only for the same prepared frame."""


class Keyframes:
    """Steps each object only on some frames, and carries its mask to those between.

    The tracker first previews the object's next keyframe, and takes that step only if every mask up to there
    can be trusted. So it never skips a frame on which something has happened.
    """

    def __init__(self, work: PassWork) -> None:
        self._work, self._tracker, self._schedule = work, work.tracker, Schedule()
        self._ahead: list[_Pending] = []
        self._last: Keyframe | None = None
        """The latest frame that did not just keep the masks of the one before."""
        self._change = 0.0
        """That frame's."""
        self._repeats, self._kept_masks = 0, False
        """How many frames in a row have repeated the picture, and whether the latest kept its masks."""

    @property
    def can_save(self) -> bool:
        return not (self._schedule.gaps or self._kept_masks)

    def notes(self) -> dict[str, Any]:
        """What a snapshot must hold beside the tracker."""
        if not self._last:
            return {}
        masks = FrameResult.from_step(0, "", 0, self._last.step).to_json()
        paces = [(one, vars(pace)) for one, pace in self._schedule.paces.items()]
        return {"paces": paces, "change": self._change, "repeats": self._repeats, "keyframe": masks}

    def events(self, notes: dict[str, Any]) -> Steps[None]:
        """With `notes`, the first frame is the one that they were taken on, and is not given again."""
        try:
            if notes:
                (frame,) = yield from self._work.next_batch()
                yield from self._work.aside(self._restore, notes, frame.image)
            while (yield from self._next_gap(1)):
                yield (yield from self._repeated_frame()) or (yield from self._new_frame())
        finally:
            self._ahead.clear()

    def _restore(self, notes: dict[str, Any], image: Image) -> None:
        masks, self._change = FrameResult.from_json(notes["keyframe"]), notes["change"]
        self._repeats = notes.get("repeats", 0)
        self._schedule.paces |= {one: Pace(**pace) for one, pace in notes["paces"]}
        self._last = Keyframe(image, StepResult(masks.labels(), masks.objects))

    def _repeated_frame(self) -> Steps[Tracked | None]:
        """The next frame with the last one's masks, if it repeats that picture and need not be stepped."""
        frame, last = self._ahead[0].frame, self._last
        if not last:
            return None
        same = yield from self._work.aside(_is_repeat, frame.image, last.image)
        self._repeats = self._repeats + 1 if same else 0
        # It takes some steps until a hidden object has been looked for in all its views.
        searching = self._repeats < NEARBY_EVERY and not all(one.visible for one in last.step.objects)
        due = self._work.is_marked(frame.index) or self._schedule.has_keyframe_next
        # A long standstill has keyframes too, since a snapshot needs one.
        self._kept_masks = self._repeats % LONGEST_GAP > 0 and not (searching or due)
        if not self._kept_masks:
            return None
        self._schedule.advance()
        del self._ahead[0]
        return Tracked(frame, (yield from self._work.aside(_repeated, last.step)), None)

    def _new_frame(self) -> Steps[Tracked]:
        every_frame = yield from self._carry_ahead()
        marked = self._work.is_marked(self._ahead[0].frame.index)
        tracked = yield from self._next_masks()
        keyframe = Keyframe(tracked.frame.image, tracked.step)
        if self._last and not marked:  # how well a mask would have carried says whether to try a gap
            for ids in every_frame:
                agreement = yield from self._work.aside(agreement_of_neighbours, ids, self._last, keyframe)
                self._schedule.record(ids, 1, agreement)
        for gone in self._schedule.paces.keys() - self._tracker.object_ids:
            del self._schedule.paces[gone]
        self._last, self._change = keyframe, self._ahead.pop(0).change
        if tracked.matched is not None and not tracked.matched:  # nothing is marked, but it stays a keyframe
            return tracked._replace(matched=replace(tracked.matched, keyframe=True))
        return tracked

    def _carry_ahead(self) -> Steps[list[frozenset[int]]]:
        """Settles the next keyframe of each object that has just had one, trying the longest gaps first.

        Gives the sets of objects that get no gap, and so are stepped on the very next frame.
        """
        schedule = self._schedule
        waiting = list(filter(None, (ids.difference(schedule.gaps) for ids in self._tracker.sharing_work())))
        while True:
            wanted = max(map(schedule.wanted_gap, waiting), default=1)
            if schedule.reach:  # the frames up to there are decoded, and no mark or cut comes sooner
                gap = min(wanted, schedule.reach)
            else:
                gap = yield from self._next_gap(wanted)
            if gap == 1:
                return waiting
            going = [ids for ids in waiting if schedule.wanted_gap(ids) >= gap]
            yield from self._carry_over(gap, going)
            waiting = [ids for ids in waiting if ids.isdisjoint(schedule.gaps)]

    def _next_gap(self, wanted: int) -> Steps[int]:
        """Frames up to the next keyframe, or 0 at the end. It decodes them."""
        longest, ahead = min(wanted, longest_gap(self._work.size)), self._ahead
        for place in range(longest):
            if place == len(ahead):
                if not (batch := (yield from self._work.next_batch())):
                    return place
                before = ahead[-1].frame if ahead else self._last
                change = change_between(before.image, batch[0].image) if before else 0
                ahead.append(_Pending(batch[0], change))
            if is_cut(ahead[place].change, ahead[place - 1].change if place else self._change):
                return max(place, 1)
            if self._work.is_marked(ahead[place].frame.index):
                return place + 1
        return longest

    def _carry_over(self, gap: int, going: list[frozenset[int]]) -> Steps[None]:
        """Each of these sets is carried over the gap, or else gets a shorter one.

        Masks are carried from the network's own view of the keyframe, before any marks. So, as without
        keyframes, what a mark says changes no frame before it.
        """
        *between, image = (one.frame.image for one in self._ahead[:gap])
        elapsed = {one: gap for ids in going for one in ids}
        skipped = frozenset(self._tracker.object_ids).difference(elapsed)
        prepared = replace((yield from self._prepared(gap - 1)), elapsed=elapsed, skipped=skipped)
        preview = Keyframe(image, (yield from on_device(self._tracker.preview, prepared)))
        for ids in going:
            if carried := (yield from self._work.aside(carry, ids, self._last, between, preview)):
                self._schedule.accept(gap, carried)
            else:
                self._schedule.refuse(ids, gap)

    def _next_masks(self) -> Steps[Tracked]:
        """Steps the objects for which the next frame is a keyframe, and adds the others' carried masks."""
        pending, (carried, elapsed) = self._ahead[0], self._schedule.advance()
        if not (carried or elapsed):  # no object is in a gap, or at the end of one
            return (yield from self._work.step(pending.frame, pending.prepared or pending.frame.image))
        if len(carried) < len(self._tracker.object_ids):
            prepared = replace((yield from self._prepared(0)), elapsed=elapsed, skipped=frozenset(carried))
            tracked = yield from self._work.step(pending.frame, prepared)
        else:
            tracked = Tracked(pending.frame, StepResult(np.zeros(self._work.size, np.uint16), ()), None)
        if carried:
            tracked = tracked._replace(
                step=(yield from self._work.aside(with_carried, tracked.step, carried))
            )
        return tracked

    def _prepared(self, place: int) -> Steps["PreparedFrame"]:
        if not (prepared := self._ahead[place].prepared):
            (prepared,) = yield from on_device(self._tracker.prepare, [self._ahead[place].frame.image])
            self._ahead[place] = self._ahead[place]._replace(prepared=prepared)
        return prepared


def _is_repeat(image: Image, earlier: Image) -> bool:
    """Only if every pixel is the same: any allowance for noise lets a faint or thin object move unseen."""
    return not cv2.norm(image, earlier, cv2.NORM_INF)


def _repeated(step: StepResult) -> StepResult:
    """The same masks, for a frame that the network has not seen."""
    return StepResult(step.labels.copy(), tuple(replace(one, carried=True) for one in step.objects))
