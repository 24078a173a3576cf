"""What the annotation formats call a frame and an object's class."""

from aot.media.results.frame import FrameResult
from aot.media.results.stored import StoredResult


def image_name(frame: FrameResult) -> str:
    return f"{frame.name}.jpg"


def class_names(result: StoredResult) -> dict[int, str]:
    """By object id. Objects that share a name share a class, and so do those without one."""
    return {object_id: result.info.names.get(object_id) or "object" for object_id in result.object_ids()}
