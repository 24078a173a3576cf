"""What the user says of a frame."""

from dataclasses import dataclass, field

import numpy as np
from pydantic import TypeAdapter

from aot.media.masks import rle
from aot.types import Detection, Labels, Size


@dataclass(frozen=True)
class Prompt:
    """Small enough to keep one for every frame of a long video."""

    size: Size
    masks: dict[int, str] = field(default_factory=dict)
    """Each object's exact shape on this frame, as RLE counts."""
    absent: tuple[int, ...] = ()
    """Objects that are not in this frame."""
    remove: tuple[int, ...] = ()
    """Objects that are tracked no further, this frame included."""
    boxes: tuple[Detection, ...] = ()
    """Not yet shapes: the first pass to reach this frame settles them."""

    @classmethod
    def from_labels(cls, labels: Labels) -> "Prompt":
        return cls(Size(*labels.shape), rle.encode(labels, np.unique(labels[labels != 0]).tolist()))

    def labels(self) -> Labels | None:
        return rle.paint(self.masks, self.size) if self.masks else None


PROMPT_JSON = TypeAdapter(Prompt)
