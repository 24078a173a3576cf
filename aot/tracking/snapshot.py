"""A tracker's state as a safetensors file: the banks as tensors, and the rest as JSON in its header.

Snapshots come from users, so all that is read is checked.
"""

import json
import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from aot.errors import InputError
from aot.files import atomic_path
from aot.options import TRACKER_OPTIONS, resolve_options, upgrade_recipe, whole_number
from aot.tracking.banks import GroupState
from aot.tracking.eviction import EntryInfo
from aot.tracking.motion import MotionState
from aot.tracking.objects import REMOVED
from aot.types import MAX_OBJECT_ID, MAX_OBJECTS, Recipe, Size

VERSION = 3
"""Version 2 has no areas under zoom, and version 1 has no zoom. They are otherwise the same."""
_KEY = "aot-runtime"
_MAX_HEADER_BYTES = 1 << 24

File = str | PathLike[str] | BinaryIO


@dataclass(frozen=True)
class SnapshotInfo:
    """All of a snapshot but its banks: what its header holds."""

    recipe: Recipe
    frame_count: int
    source_size: Size | None
    groups: tuple[tuple[int, ...], ...]
    states: tuple[GroupState, ...]
    notes: str = ""

    @property
    def object_ids(self) -> tuple[int, ...]:
        return tuple(sorted(one for group in self.groups for one in group if one > 0))


def write(file: File, info: SnapshotInfo, banks: list[Tensor]) -> None:
    tensors = {f"bank.{index}": bank.contiguous().cpu() for index, bank in enumerate(banks)}
    state = {
        "version": VERSION,
        **vars(info.recipe),
        "frame_count": info.frame_count,
        "source_size": info.source_size,
        "groups": info.groups,
        "ledgers": [{"long": one.long, "short": one.short, "focus": one.motion} for one in info.states],
        "notes": info.notes,
    }
    data = safetensors.torch.save(tensors, {_KEY: json.dumps(state, default=vars)})
    if isinstance(file, str | PathLike):
        with atomic_path(Path(file)) as partial:
            partial.write_bytes(data)
    else:
        file.write(data)


def describe(file: File) -> SnapshotInfo:
    """What a snapshot holds, from its header alone. An open file is left where it was."""
    with _opened(file) as stream:
        start = stream.tell()
        header = stream.read(min(int.from_bytes(stream.read(8), "little"), _MAX_HEADER_BYTES))
        stream.seek(start)
    try:
        state = json.loads(json.loads(header)["__metadata__"][_KEY])
        version = state["version"]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError("This file is not a tracker's snapshot.") from error
    if version not in range(1, VERSION + 1):
        raise InputError(
            f"This snapshot has version {version!r}, and this release reads up to {VERSION}. Upgrade it."
        )
    try:
        return _parse(state)
    except (InputError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise damaged(str(error)) from error


def read_banks(file: File) -> list[Tensor]:
    try:
        with _opened(file) as stream:
            tensors = safetensors.torch.load(stream.read())
        banks = [tensors[f"bank.{index}"] for index in range(len(tensors))]
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise damaged(str(error)) from error
    return banks


def damaged(cause: str) -> InputError:
    return InputError(f"This snapshot is damaged: {cause}")


def _opened(file: File) -> AbstractContextManager[BinaryIO]:
    return Path(file).open("rb") if isinstance(file, str | PathLike) else nullcontext(file)


def _motion(hidden: Any, zoomed: Any, **place: Any) -> MotionState:
    if not all(math.isfinite(value) and abs(value) < 2**31 for value in place.values()):
        raise ValueError("an object's window is nowhere.")
    return MotionState(**place, hidden=whole_number("hidden", hidden, 0), zoomed=bool(zoomed))


def _parse(state: dict[str, Any]) -> SnapshotInfo:
    number = whole_number
    frame_count, size = number("frame_count", state["frame_count"], 0, 2**31 - 2**24), state["source_size"]

    def frame(value: Any) -> int:
        return number("a frame", value, 0, frame_count - 1)

    def ids(values: Any) -> tuple[int, ...]:
        return tuple(number("an id", value, REMOVED, MAX_OBJECT_ID) for value in values)

    recipe = upgrade_recipe(
        Recipe(str(state["model"]), str(state["weights_hash"]), str(state["precision"]), state["options"])
    )
    options = resolve_options(TRACKER_OPTIONS, {name: recipe.options[name] for name in TRACKER_OPTIONS})
    info = SnapshotInfo(
        replace(recipe, options=options),
        frame_count,
        None if size is None else Size(*(number("a side", side, 1) for side in size)),
        tuple(map(ids, state["groups"])),
        tuple(
            GroupState(
                [
                    EntryInfo(frame(entry["frame"]), bool(entry["reference"]), ids(entry["objects"]))
                    for entry in group["long"]
                ],
                [frame(past) for past in group["short"]],
                _motion(**group["focus"]) if options["zoom"] else None,
            )
            for group in state["ledgers"]
        ),
        str(state.get("notes", "")),
    )
    if len(set(info.object_ids)) < len(info.object_ids) or sum(map(len, info.groups)) > MAX_OBJECTS:
        raise ValueError("its objects are too many, or one has two slots.")
    for group, memory in zip(info.groups, info.states, strict=True):
        frames = [entry.frame for entry in memory.long]
        room = options["max_memory_frames"] or len(frames)
        if size is None or max(group) <= 0 or not 0 < len(frames) == len(set(frames)) <= room:
            raise ValueError("a group's memory does not add up.")
        if not min(memory.long, key=lambda entry: entry.frame).reference:
            raise ValueError("a group's memory does not begin with a reference.")
    return info
