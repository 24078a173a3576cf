"""Where each object stands between its keyframes."""

from collections import defaultdict, deque
from collections.abc import Collection

from aot.media.runs.carry import LEAST_AGREEMENT, Carried, CarriedMask
from aot.media.runs.pace import Pace


class Schedule:
    """Each object's pace, and the masks that have been carried to the frames up to its next keyframe."""

    def __init__(self) -> None:
        self.paces = defaultdict[int, Pace](Pace)
        self.gaps: dict[int, int] = {}
        """For each object that is between two keyframes, how far apart those are."""
        self._masks: dict[int, deque[CarriedMask]] = {}
        """For the same objects, the masks still to be given. With none left, the next frame is a keyframe."""

    @property
    def reach(self) -> int:
        """Frames to the furthest settled keyframe, or 0. No gap goes past it, so all objects meet there."""
        return max((len(masks) + 1 for masks in self._masks.values()), default=0)

    @property
    def has_keyframe_next(self) -> bool:
        """Whether an object's gap ends on the next frame."""
        return not all(self._masks.values())

    def wanted_gap(self, ids: Collection[int]) -> int:
        return min(self.paces[one].gap for one in ids)

    def record(self, ids: Collection[int], gap: int, agreement: float) -> None:
        """Sets these objects' paces by how well their masks agreed over a gap."""
        self.paces |= {one: self.paces[one].after(gap, agreement - LEAST_AGREEMENT) for one in ids}

    def accept(self, gap: int, carried: Carried) -> None:
        """Settles these objects' next keyframe, `gap` frames ahead, and holds their masks up to it."""
        self.record(carried.masks, gap, carried.agreement)
        for one, masks in carried.masks.items():
            self.gaps[one], self._masks[one] = gap, deque(masks)

    def refuse(self, ids: Collection[int], gap: int) -> None:
        """Their masks could not be carried over this gap. They then want a shorter one, so retries end."""
        self.paces |= {one: self.paces[one].after_refusal(gap) for one in ids}

    def advance(self) -> tuple[dict[int, CarriedMask], dict[int, int]]:
        """Moves on by a frame. Gives the masks that are carried to it, and the gaps that end on it."""
        ended = {one: self.gaps.pop(one) for one, masks in self._masks.items() if not masks}
        self._masks = {one: masks for one, masks in self._masks.items() if masks}
        return {one: masks.popleft() for one, masks in self._masks.items()}, ended
