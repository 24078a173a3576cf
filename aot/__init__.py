"""Video object segmentation with the AOT family and SAM 2.1: frames in, masks out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aot.errors import AotError, CapacityError, InputError, LimitError, ModelError
from aot.types import Detection, ObjectRecord, StepResult

if TYPE_CHECKING:
    from aot.models.loading import load
    from aot.tracking.selector import Selector
    from aot.tracking.tracker import Tracker

__all__ = [
    "AotError",
    "CapacityError",
    "Detection",
    "InputError",
    "LimitError",
    "ModelError",
    "ObjectRecord",
    "Selector",
    "StepResult",
    "Tracker",
    "load",
]

# Importing torch takes seconds, which a client or `aot --help` should not pay.
_NEED_TORCH = {
    "load": "aot.models.loading",
    "Selector": "aot.tracking.selector",
    "Tracker": "aot.tracking.tracker",
}


def __getattr__(name: str) -> Any:
    if name in _NEED_TORCH:
        return getattr(import_module(_NEED_TORCH[name]), name)
    raise AttributeError(f"module 'aot' has no attribute {name!r}")
