"""Files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomic_path(path: str | PathLike[str]) -> Iterator[Path]:
    """A place to write, which becomes `path` if the block succeeds and is deleted if not."""
    target = Path(path)
    partial = target.with_name(f".{uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
