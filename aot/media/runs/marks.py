"""What the user says of a frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from aot.media.masks import rle
from aot.types import Labels, Size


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

    @classmethod
    def from_labels(cls, labels: Labels) -> "Prompt":
        return cls(Size(*labels.shape), rle.encode(labels, np.unique(labels[labels != 0]).tolist()))

    def labels(self) -> Labels | None:
        return rle.paint(self.masks, self.size) if self.masks else None

    def to_json(self) -> dict[str, Any]:
        return {
            "size": list(self.size),
            "masks": {str(object_id): counts for object_id, counts in self.masks.items()},
            "absent": list(self.absent),
            "remove": list(self.remove),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Prompt":
        masks = {int(object_id): counts for object_id, counts in data["masks"].items()}
        return cls(Size(*data["size"]), masks, tuple(data["absent"]), tuple(data["remove"]))
