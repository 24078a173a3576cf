"""Exports with a line for each object on each frame."""

import csv
from pathlib import Path

from aot.media.results.stored import StoredResult

# MOTS has two classes. This one, "pedestrian", is scored by both of its benchmarks.
_MOTS_CLASS = 2
_MOTS_FIRST_ID = 1000 * _MOTS_CLASS

_COLUMNS = ("frame", "time", "id", "name", "visible", "x", "y", "width", "height", "area", "score")


def write_mots(result: StoredResult, path: Path) -> None:
    with path.open("w", newline="\n") as file:
        for frame in result.frames():
            for record in frame.visible:
                print(
                    frame.index,
                    _MOTS_FIRST_ID + record.id,
                    _MOTS_CLASS,
                    *frame.size,
                    frame.masks[record.id],
                    file=file,
                )


def write_boxes(result: StoredResult, path: Path) -> None:
    names = {object_id: _as_text(name) for object_id, name in result.info.names.items()}
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(_COLUMNS)
        for frame in result.frames():
            for record in frame.objects:
                who = (record.id, names.get(record.id), int(record.visible))
                box = record.box or (None,) * 4
                table.writerow((frame.index, f"{frame.time:.6f}", *who, *box, record.area, record.score))


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that looks like a formula, unless an apostrophe leads it."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
