"""What a step returns, and the plain types that every layer shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
"""RGB `[height, width, 3]`."""

Labels = NDArray[np.uint16]
"""An object id a pixel, `[height, width]`; 0 is background."""

MaskKind = Literal["auto", "ids", "binary", "colours"]
"""What the values of a mask picture mean."""

MAX_OBJECT_ID = 65535
MAX_OBJECTS = 250
"""Objects tracked at once. With the background, their slots' numbers fit a byte."""


class Size(NamedTuple):
    """A picture's size in pixels, in the order of an array's shape."""

    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"


@dataclass(frozen=True)
class WindowFit:
    """How closely windows follow objects under zoom."""

    margin: float = 1.6
    """A window's sides are this many times its object's."""
    largest: float = 0.35
    """The share of the frame's area under which an object gets a window."""


USUAL_FIT = WindowFit()


@dataclass(frozen=True)
class Recipe:
    """All that masks depend on, besides frames and marks."""

    model: str
    weights_hash: str
    precision: str
    options: dict[str, Any]
    """The tracker's, with the model's own values filled in."""


@dataclass(frozen=True)
class ObjectClass:
    """What kind of thing an object is, as the user's own file or detector called it."""

    name: str | None = None
    category_id: int | None = None


@dataclass(frozen=True)
class Detection:
    """A box around an object on one frame."""

    box: tuple[float, float, float, float]
    """`(x, y, width, height)` in source pixels."""
    name: str | None = None
    """Of its class."""
    score: float | None = None
    id: int | None = None
    """The object's, if it is known. If not, the box is matched to the objects being tracked."""
    category_id: int | None = None
    shape: str | None = None
    """RLE counts at the video's size, where the user's file has an outline but no id."""


DropReason = Literal["weak", "seldom", "outside", "duplicate", "no_shape", "untracked", "removed"]
"""Why a detection has no part in a result: it scored under `min_score`; its object had too few hits; it lies
outside the frame; another box has its object; nothing was found in it; its frame is not tracked; or the user
removed its object."""


@dataclass(frozen=True)
class DetectionRecord:
    """What became of one detection."""

    frame: int
    box: tuple[float, float, float, float]
    score: float | None = None
    name: str | None = None
    category_id: int | None = None
    object_id: int | None = None
    """The object that it shows, where that is known."""
    dropped: DropReason | None = None

    @classmethod
    def of(
        cls, frame: int, one: Detection, object_id: int | None = None, dropped: DropReason | None = None
    ) -> "DetectionRecord":
        return cls(frame, one.box, one.score, one.name, one.category_id, object_id, dropped)


@dataclass(frozen=True)
class ObjectRecord:
    """One tracked object on one frame."""

    id: int
    visible: bool
    area: int
    box: tuple[int, int, int, int] | None
    """COCO's `(x, y, width, height)` in source pixels, or None when hidden."""
    score: float
    """From 0 to 1: how sure the model is of this shape, or that a hidden object is hidden."""
    carried: bool = field(default=False, kw_only=True)
    """Whether this mask came from the keyframes around it, not the network. Its score allows for that."""


@dataclass(frozen=True)
class StepResult:
    """One frame's masks, and a record of each object."""

    labels: Labels
    objects: tuple[ObjectRecord, ...]
    """Every tracked object, by rising id."""
    probabilities: dict[int, NDArray[np.float32]] | None = None
    """On request, for each id: `[height, width]`, from 0 to 1."""
    classes: Mapping[int, ObjectClass] = field(default_factory=dict)
    """By id, for the objects that a detection gave a class."""

    def to_supervision(self) -> Any:
        """The visible objects as `supervision.Detections`, with masks, scores, ids and classes.

        `class_id` is 0 where no object has a class. It is None if only some have a number, since a
        number of our own making could change from one frame to the next.
        """
        import supervision

        visible = [record for record in self.objects if record.visible]
        ids = np.array([record.id for record in visible], int)
        boxes = np.array([record.box for record in visible], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        classes = [self.classes.get(record.id, ObjectClass()) for record in visible]
        numbered = all(one.category_id is not None for one in classes) or not self.classes
        return supervision.Detections(
            xyxy=boxes,
            mask=self.labels == ids[:, None, None],
            confidence=np.array([record.score for record in visible], np.float32),
            class_id=np.array([one.category_id or 0 for one in classes], int) if numbered else None,
            tracker_id=ids,
            data={"class_name": np.array([one.name or "object" for one in classes], str)},
        )
