"""Where a run goes next, and the snapshots that spare it the way there.

A run makes the frames before the first labelled one backwards, and then the rest forwards. So the number
of frames that it has stored says exactly where it is, also after a crash.
"""

import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path

from aot.media.runs.marks import PROMPT_JSON
from aot_app.service.jobs.labels import Prompts, first_labelled
from aot_app.service.storage.folder import write_durably
from aot_app.service.storage.rows import Run


@dataclass(frozen=True)
class Pass:
    origin: int
    """The first labelled frame, where a new tracker starts."""
    frontier: int
    """The first frame to store. Those from `origin` up to it are only replayed."""
    stop: int | None
    backward: bool

    @property
    def step(self) -> int:
        return -1 if self.backward else 1

    def before(self, one: int, other: int) -> bool:
        return one * self.step < other * self.step


def next_pass(run: Run, prompts: Prompts) -> Pass:
    origin = first_labelled(prompts)
    assert origin is not None
    top = origin - 1 if run.end is None else min(origin - 1, run.end)
    backward_frames = max(top - run.start + 1, 0)
    if run.done < backward_frames:
        return Pass(origin, top - run.done, run.start - 1, backward=True)
    stop = None if run.end is None else run.end + 1
    return Pass(origin, run.start + run.done, stop, backward=False)


@dataclass(frozen=True)
class Snapshot:
    path: Path
    next_frame: int


class Snapshots:
    """A job's snapshots for one direction. Every method blocks.

    A file's name holds a digest of the labels that its tracker has seen, so editing one rules it out.
    """

    def __init__(self, folder: Path, this: Pass, prompts: Prompts, limit: int) -> None:
        self._folder, self._pass, self._limit = folder, this, limit
        self._prefix = "backward" if this.backward else "forward"
        self._digests = {
            frame: hashlib.sha256(
                json.dumps(
                    [frame, PROMPT_JSON.dump_python(prompt, mode="json", exclude={"boxes"})], sort_keys=True
                ).encode()
            ).digest()
            for frame, prompt in sorted(prompts.items())
            if not this.before(frame, this.origin)
        }

    def nearest(self) -> Snapshot | None:
        usable = [one for one in self._valid() if not self._pass.before(self._pass.frontier, one.next_frame)]
        return usable[-1] if usable else None

    def add(self, next_frame: int, data: bytes) -> None:
        """Past the limit, the snapshot goes whose loss leaves the shortest replay."""
        write_durably(self._path(next_frame), io.BytesIO(data))
        others = [one for one in self._valid() if one.next_frame != next_frame]
        while len(others) >= self._limit:
            stops = sorted([self._pass.origin, next_frame, *(one.next_frame for one in others)])
            gaps = {
                frame: stops[min(i + 1, len(stops) - 1)] - stops[max(i - 1, 0)]
                for i, frame in enumerate(stops)
            }
            others.sort(key=lambda one: gaps[one.next_frame])
            others.pop(0).path.unlink()

    def _valid(self) -> list[Snapshot]:
        """In the pass's order. Those that an edit has ruled out are erased."""
        valid = []
        for path in list(self._folder.glob(f"{self._prefix}_*")):
            next_frame = int(path.name.split("_")[1])
            if path == self._path(next_frame):
                valid.append(Snapshot(path, next_frame))
            else:
                path.unlink()
        return sorted(valid, key=lambda one: one.next_frame * self._pass.step)

    def _path(self, next_frame: int) -> Path:
        seen = b"".join(
            digest for frame, digest in self._digests.items() if self._pass.before(frame, next_frame)
        )
        return (
            self._folder / f"{self._prefix}_{next_frame}_{hashlib.sha256(seen).hexdigest()[:32]}.safetensors"
        )
