"""Which entry leaves a full long-term memory."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Held:
    """A long-term entry."""

    frame: int
    reference: bool = False
    objects: tuple[int, ...] = ()
    """Those whose shape the user gave on this frame."""


def choose_victim(held: Sequence[Held], new: Held, tracked: Collection[int]) -> int:
    """The place in a full bank that `new` takes. The first entry, always a reference, never goes.

    References may have half of the bank. Ordinary entries thin out where they are densest, so that they
    stay spread over the video: first-in-first-out would forget all but the last minute.
    """
    timeline = [*sorted(held, key=lambda entry: entry.frame), new]
    references = [entry for entry in timeline if entry.reference]
    other_references = [entry for entry in timeline[1:-1] if entry.reference]
    if other_references and len(references) > len(held) / 2:
        shown = Counter(object_id for entry in references for object_id in entry.objects)
        sole = {object_id for object_id in tracked if shown[object_id] == 1}
        spare = [entry for entry in other_references if sole.isdisjoint(entry.objects)]
        return held.index((spare or other_references)[0])
    gaps = {
        entry: after.frame - before.frame
        for before, entry, after in zip(timeline, timeline[1:], timeline[2:], strict=False)
        if not entry.reference
    }
    return held.index(min(gaps, key=gaps.__getitem__))
