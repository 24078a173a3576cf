"""Edits of a job's labels, as plain functions from one set of prompts to the next."""

from collections.abc import Collection
from dataclasses import replace

from aot.media.runs.edits import check_object_count, with_absence, with_shapes, without
from aot.media.runs.marks import Prompt
from aot.types import Size
from aot_app.service.errors import NotFoundError

Prompts = dict[int, Prompt]


def objects_in(prompts: Prompts) -> tuple[int, ...]:
    return tuple(sorted({object_id for prompt in prompts.values() for object_id in prompt.masks}))


def first_labelled(prompts: Prompts) -> int | None:
    return min((frame for frame, prompt in prompts.items() if prompt.masks), default=None)


def at(prompts: Prompts, frame: int) -> Prompt:
    if frame not in prompts:
        raise NotFoundError(f"Frame {frame} has no labels.")
    return prompts[frame]


def put_shapes(prompts: Prompts, size: Size, frame: int, shapes: dict[int, str], *, add: bool) -> Prompts:
    old = prompts.get(frame, Prompt(size))
    return {**prompts, frame: with_shapes(old if add else replace(old, masks={}), shapes)}


def clear_frame(prompts: Prompts, frame: int, object_id: int | None) -> Prompts:
    old = at(prompts, frame)
    return {**prompts, frame: Prompt(old.size) if object_id is None else without(old, [object_id])}


def set_absences(prompts: Prompts, size: Size, object_id: int, frames: Collection[int]) -> Prompts:
    edited = {
        frame: without(old, [object_id]) if object_id in old.absent else old for frame, old in prompts.items()
    }
    return edited | {frame: with_absence(edited.get(frame, Prompt(size)), object_id) for frame in frames}


def remove_object(prompts: Prompts, size: Size, object_id: int, start: int) -> Prompts:
    edited = {frame: old if frame < start else without(old, [object_id]) for frame, old in prompts.items()}
    old = edited.get(start, Prompt(size))
    return {**edited, start: replace(old, remove=tuple(sorted((*old.remove, object_id))))}


def tidy(prompts: Prompts, max_objects: int) -> Prompts:
    """Drops what no longer says anything, and refuses too many objects at once."""
    known, tracked, tidied = set(objects_in(prompts)), set[int](), {}
    for frame, prompt in sorted(prompts.items()):
        remove = tuple(object_id for object_id in prompt.remove if object_id in tracked)
        absent = tuple(object_id for object_id in prompt.absent if object_id in known)
        tracked = tracked.difference(remove).union(prompt.masks)
        check_object_count(tracked, max_objects)
        if prompt.masks or absent or remove:
            tidied[frame] = replace(prompt, absent=absent, remove=remove)
    return tidied


def changes(old: Prompts, new: Prompts) -> dict[int, Prompt | None]:
    return {frame: new.get(frame) for frame in old.keys() | new.keys() if old.get(frame) != new.get(frame)}


def first_affected(old: Prompts, new: Prompts) -> int:
    """Frames before an edit keep their masks, unless they show an object that no longer exists."""
    first = first_labelled(old)
    if first is not None and not old[first].masks.keys() <= set(objects_in(new)):
        return 0
    return min(changes(old, new))
