"""Writes JSON that is too large to build in memory."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def write_json(document: Any, path: Path) -> None:
    """Like `json.dump`, except that an iterator is a list, consumed when its turn comes."""
    with path.open("w") as file:
        file.writelines(_pieces(document, "\n"))
        file.write("\n")


def _pieces(value: Any, new_line: str) -> Iterator[str]:
    if isinstance(value, Iterator):
        brackets, members = "[]", (("", item) for item in value)
    elif isinstance(value, dict) and any(isinstance(item, Iterator) for item in value.values()):
        brackets, members = "{}", ((f"{json.dumps(key)}: ", item) for key, item in value.items())
    else:
        yield json.dumps(value)
        return
    yield brackets[0]
    for position, (key, item) in enumerate(members):
        yield f"{',' if position else ''}{new_line}  {key}"
        yield from _pieces(item, new_line + "  ")
    yield new_line + brackets[1]
