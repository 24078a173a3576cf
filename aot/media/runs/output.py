"""A file job's output folder, which gets a whole result or stays as it was."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from aot.errors import InputError
from aot.media.results.stored import mask_names
from aot.media.video.footage import Video

MASKS, OVERLAY, RESULT = "masks", "overlay.mp4", "result.json"
_WORK = ".aot-partial"


def earlier_files(out: Path, video: Video) -> list[Path]:
    """The files of an earlier result in `out`, result.json first. Raises if any other file is in the way."""
    for folder in (out, out / MASKS):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, where the output needs a folder. Choose another output.")
    earlier = []
    if (out / RESULT).exists():
        try:
            names = mask_names(out)
        except InputError as error:
            raise _in_the_way(out / RESULT) from error
        earlier = [out / RESULT, out / OVERLAY, *(out / MASKS / f"{name}.png" for name in names)]
    elif (out / OVERLAY).exists():
        raise _in_the_way(out / OVERLAY)
    coming = {name.casefold() for name in video.frame_names}
    for path in sorted(set((out / MASKS).glob("*.[pP][nN][gG]")) - set(earlier)):
        if re.fullmatch("[0-9]{5,}", path.stem) if video.is_container else path.stem.casefold() in coming:
            raise _in_the_way(path)
    return [path for path in earlier if path.is_file()]


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} would be overwritten, and is no earlier result's. Move it, or choose another output."
    )


@contextmanager
def staged_output(out: Path, video: Video) -> Iterator[Path]:
    """A folder for the result. If the block succeeds, its files replace the earlier result in `out`."""
    earlier_files(out, video)
    work = out / _WORK
    with ExitStack() as stack:
        for folder in reversed([folder for folder in (out, *out.parents) if not folder.exists()]):
            stack.callback(_remove_if_empty, folder)
        work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(work / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another job is writing to {out}. Wait for it, or choose another output."
            ) from None
        stack.callback(shutil.rmtree, work, ignore_errors=True)
        stack.callback(lock.release)
        for part in ("new", "old"):
            shutil.rmtree(work / part, ignore_errors=True)  # what a killed job left
            (work / part / MASKS).mkdir(parents=True)
        yield work / "new"

        moves = [(path, work / "old" / path.relative_to(out)) for path in earlier_files(out, video)]
        written = [*(work / "new" / MASKS).iterdir(), work / "new" / OVERLAY, work / "new" / RESULT]
        moves += [(path, out / path.relative_to(work / "new")) for path in written if path.exists()]
        stack.callback(_remove_if_empty, out / MASKS)
        (out / MASKS).mkdir(exist_ok=True)
        _move_all(moves)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """All of them or, on an error or Ctrl-C, none."""
    begun = 0
    try:
        for source, target in moves:
            begun += 1
            shutil.move(source, target)
    except BaseException:
        for source, target in reversed(moves[:begun]):
            if not source.exists():
                shutil.move(target, source)
        raise


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
