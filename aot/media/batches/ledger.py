"""What a batch's results were made from, so that a second run redoes only what it must."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from aot.errors import InputError
from aot.files import atomic_path
from aot.media.batches.inputs import Pair
from aot.media.readers.files.discover import files_of
from aot.media.results.folder import DRAFT, MASKS, OVERLAY, RESULT, mask_names
from aot.media.results.run_info import RunInfo
from aot.media.results.stored import open_result, write_result_json
from aot.media.video.stills.files import is_frame
from aot.models.catalog import CATALOG, DEFAULT_DETECTOR
from aot.types import Recipe

LEDGER = ".aot-batch"
_VERSION = 1


@dataclass(frozen=True)
class BatchItem:
    """One video of a batch, with its notes in the ledger: `done`, and `job` while a server has it."""

    pair: Pair
    root: Path
    options: Mapping[str, Any]
    """The options that differ from their defaults."""
    overlay: bool
    detector: str | None = None
    """From `detector_digest`."""

    @property
    def out(self) -> Path:
        return self.root / self.pair.name

    @cached_property
    def stamp(self) -> str:
        """A hash of the input files' paths, sizes and times: a quick way to see that none was written."""
        statuses = ((_full_name(path, name), path.stat()) for path, name in self._files)
        return _digest([(name, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for name, one in statuses])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the input files' names and bytes. Copying or touching them does not change it."""
        _ = self.stamp  # taken first, so that a change from now on is seen by the next run
        return _digest([(name, _file_digest(path)) for path, name in self._files])

    def is_finished(self, has_same_model: Callable[[RunInfo], bool]) -> bool:
        """Whether `out` has the whole result of these inputs, options and model, corrected or not."""
        known, info = self.read("done"), self._info()
        if not (info and known.get("options") == self.options and has_same_model(info)):
            return False
        if known.get("detector") != self.detector:
            return False
        if not (info.corrected or known.get("result") == _file_digest(self.out / RESULT)):
            return False
        files = [self.out / MASKS / f"{name}.png" for name in mask_names(self.out)]
        if not all(map(Path.is_file, files + [self.out / OVERLAY] * self.overlay)):
            return False
        if known.get("stamp") != self.stamp:
            if known.get("fingerprint") != self.fingerprint:
                return False
            if info.source_path != str(self.pair.video.resolve()):
                self.point_at_video(self.out)
            self.finish()
        return True

    def refuse_to_undo_corrections(self) -> None:
        if (info := self._info()) and (info.corrected or (self.out / DRAFT).exists()):
            raise InputError(
                "Its result has been edited, and lacks a file or was made from other inputs, options or "
                f"weights. Tracking it again would undo the corrections: move or delete {self.out} for that."
            )

    def finish(self) -> None:
        inputs = {"stamp": self.stamp, "fingerprint": self.fingerprint, "detector": self.detector}
        self.write("done", options=self.options, **inputs, result=_file_digest(self.out / RESULT))

    def point_at_video(self, folder: Path) -> None:
        """Tells the result in `folder` where its video now is, for the exports that show pictures."""
        result = open_result(folder)
        info = replace(result.info, source_path=str(self.pair.video.resolve()))
        write_result_json(replace(result, info=info), folder / RESULT)

    def read(self, kind: str) -> dict[str, Any]:
        """A note that is missing, damaged or another version's reads as empty, so the work is done again."""
        try:
            note = dict(json.loads(self._note(kind).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}
        return note if note.pop("version", None) == _VERSION else {}

    def write(self, kind: str, **fields: Any) -> None:
        with atomic_path(self._note(kind)) as partial:
            partial.write_text(json.dumps({"version": _VERSION, **fields}))

    def forget(self, kind: str) -> None:
        self._note(kind).unlink(missing_ok=True)

    def _note(self, kind: str) -> Path:
        return self.root / LEDGER / f"{self.pair.name}.{kind}"

    def _info(self) -> RunInfo | None:
        try:
            return open_result(self.out).info
        except InputError:
            return None

    @cached_property
    def _files(self) -> list[tuple[Path, str]]:
        """Each input file with its name. A mask's includes its folders, which may say its frame or object."""
        video, masks = self.pair.video, self.pair.masks
        frames = (
            sorted(path for path in video.iterdir() if is_frame(path.name)) if video.is_dir() else [video]
        )
        return [
            (path, path.relative_to(masks).as_posix() if masks and masks in path.parents else path.name)
            for path in (*filter(Path.is_file, frames), *(files_of(masks, video) if masks else ()))
        ]


def detector_digest(name: str | None) -> str | None:
    """Of a detector that is a folder, whose weights may be trained again under the same name."""
    if name in (None, DEFAULT_DETECTOR) or not (folder := Path(str(name)).expanduser()).is_dir():
        return None
    return _digest([(path.name, _file_digest(path)) for path in sorted(folder.iterdir()) if path.is_file()])


def is_made_by(info: RunInfo, recipe: Recipe, keyframes: bool) -> bool:
    """Whether a result has this model, weights, precision and options.

    One from before keyframes keeps the defaults of its release. The ledger has the options that were given.
    """
    own = Recipe(info.model, info.weights_hash, info.precision, info.options)
    if "keyframes" in info.run_options:
        return own == recipe and info.run_options["keyframes"] == keyframes
    if (
        own.precision == "fp32"
        and own.model in CATALOG
        and recipe.precision == CATALOG[own.model].cpu_precision
    ):
        own = replace(own, precision=recipe.precision)
    return replace(own, options=own.options | {"max_size": recipe.options["max_size"]}) == recipe


def began_before_keyframes(root: Path) -> bool:
    """Whether an earlier release began this batch. It then goes on without keyframes, unless told."""
    found = {info.run_options.get("keyframes") for info in _finished(root)}
    return None in found and True not in found


def _finished(root: Path) -> Iterator[RunInfo]:
    for note in (root / LEDGER).glob("*.done"):
        with suppress(InputError):
            yield open_result(root / note.stem).info


def _full_name(path: Path, name: str) -> str:
    """The file's real path and, if it is reached through a link, the name that it has there."""
    real = path.resolve()
    return str(real) if real.as_posix().endswith(f"/{name}") else f"{real} as {name}"


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
