"""Quality for the time: J&F and the speed of a whole `segment`, beside `transformers`, as a table and a plot.

OMP_NUM_THREADS=1 python -m benchmarks.quality DAVIS out/quality

A row is a model, with any options after commas: sam2.1-tiny,max_size=1024,zoom=false,keyframes=false.
Rows take turns clip by clip. It takes hours on a CPU. Each clip's figures are added to WORK/figures.jsonl and
are not measured again, so a run goes on where the last one stopped. After a change to the code, start with
a new WORK.
"""

import argparse
import json
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from vos_benchmark.evaluator import Evaluator

from aot.media import open_result
from aot.media.evaluation.datasets import Sequence, find_sequences, read_truth
from aot.media.shapes.png import read_ids
from benchmarks import far
from benchmarks.side_by_side import ROOT
from benchmarks.timed_runs import PEER, TimedRuns

OTHER = "other"
"""The row of another checkout's sam2.1-tiny."""
ROWS = ("sam2.1-tiny", "sam2.1-tiny-fast", PEER)
CALM = ("blackswan", "car-shadow", "dog", "drift-straight")
LAYOUTS = {"far": far.lay_out, "crowd": far.lay_out_crowd}
FIRST_FRAMES = 8
"""SAM 2.1's memory is full on the last two of these, and from there on each frame costs the same."""

Line = dict[str, Any]


class Figures:
    """What has been measured, a line of a file each. Runs of other rows may share the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def add(self, line: Line) -> None:
        with self._path.open("a") as file:
            print(json.dumps(line), file=file)
        print(json.dumps(line), flush=True)

    def find(self, **wanted: Any) -> list[Line]:
        lines = map(json.loads, self._path.read_text().splitlines())
        return [line for line in lines if wanted.items() <= line.items()]

    def score(self, row: str, part: str) -> float | None:
        scores = [score for line in self.find(row=row, part=part) for score in line["scores"]]
        return fmean(scores) if scores else None

    def speed(self, row: str, part: str, unit: str) -> float | None:
        """In times the row `unit`'s, on the clips that both have run."""
        own, theirs = (
            {line["clip"]: line["seconds"] for line in self.find(row=one, part=part.replace("calm", "open"))}
            for one in (row, unit)
        )
        clips = [clip for clip in own.keys() & theirs.keys() if part != "calm" or clip in CALM]
        return sum(map(theirs.get, clips)) / sum(map(own.get, clips)) if clips else None


def first_labels(clip: Sequence) -> np.ndarray:
    return next(clip.given_masks())[1]


def scores_of(clip: Sequence, out: Path) -> list[float]:
    """Each object's J&F."""
    scorer = Evaluator()
    for path in clip.scored:
        scorer.feed_frame(read_ids(out / "masks" / path.name), read_truth(path))
    region, boundary = scorer.conclude()
    return [(region[n] + boundary[n]) / 2 for n in sorted(region)]


def measure(runs: TimedRuns, clip: Sequence, out: Path, whole: bool) -> Line:
    """If not `whole`, the first frames are timed, and the last two of those stand for all the rest."""
    mask, count = out.with_suffix(".npy"), len(clip.frame_names)
    out.parent.mkdir(parents=True, exist_ok=True)
    np.save(mask, first_labels(clip))
    *stamps, seconds = runs.run(clip.frames, mask, out, count if whole else min(count, FIRST_FRAMES))
    if not whole:
        return {"first": seconds, "each": (stamps[-1] - stamps[-3]) / 2}
    line = {"seconds": seconds, "scores": scores_of(clip, out)}
    if (out / "result.json").exists():
        frames = open_result(out).frames()
        line["carried"] = sum(any(one.carried for one in frame.objects) for frame in frames)
    return line


def table(figures: Figures, rows: list[str], unit: str) -> str:
    parts = ["open", *(part for part in LAYOUTS if figures.find(part=part))]
    heads = [f"J&F, {part}" for part in parts] + [f"speed, {part}" for part in (*parts, "calm")]
    lines = [
        f"Speed is in times that of `{unit}`.\n",
        f"| model | {' | '.join(heads)} |",
        "|---" + "|---:" * len(heads) + "|",
    ]
    for row in rows:
        scores = [figures.score(row, part) for part in parts]
        speeds = [figures.speed(row, part, unit) for part in (*parts, "calm")]
        cells = [f"{x:.1f}" if x else "" for x in scores] + [f"{x:.2f}" if x else "" for x in speeds]
        lines.append(f"| {row} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def plot(figures: Figures, rows: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.8), layout="constrained")
    for axes, part in zip(figure.subplots(1, 2), ("open", "far"), strict=True):
        for row in rows:
            if (speed := figures.speed(row, part, PEER)) and (score := figures.score(row, part)):
                axes.plot(speed, score, "o", color="teal")
                axes.annotate(
                    row.removeprefix("sam2.1-"), (speed, score), (6, -3), textcoords="offset points"
                )
        axes.axvline(1, color="grey", linestyle=":")
        axes.margins(0.4, 0.25)
        axes.set(title=f"{part.capitalize()} clips", xlabel=f"Times as fast as {PEER}", ylabel="J&F")
        axes.set_xlim(left=0)
    figure.savefig(path, dpi=110)


def start(row: str, other: Path | None) -> TimedRuns:
    model, *pairs = row.split(",")
    options = dict(pair.split("=") for pair in pairs)
    options |= {name: json.loads(x) for name, x in options.items() if x.isdigit() or x in ("true", "false")}
    return TimedRuns(other, "sam2.1-tiny", options) if model == OTHER else TimedRuns(ROOT, model, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("davis", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", nargs="+", default=list(ROWS), metavar="MODEL[,OPTION=VALUE]")
    parser.add_argument("--parts", nargs="*", default=["open", "far"], choices=["open", *LAYOUTS])
    parser.add_argument("--clips", nargs="+", default=[])
    parser.add_argument("--other", type=Path, help="a checkout, whose sam2.1-tiny is a row and a second unit")
    parser.add_argument(
        "--quick", action="store_true", help=f"time the units on {FIRST_FRAMES} frames a clip, with no score"
    )
    given = parser.parse_args()
    figures, rows = Figures(given.work / "figures.jsonl"), given.rows + [OTHER] * bool(given.other)

    with ExitStack() as stack:
        runs = cache(lambda row: stack.enter_context(closing(start(row, given.other))))
        for part in given.parts:
            root = LAYOUTS[part](given.davis, given.work / part) if part in LAYOUTS else given.davis
            for clip in find_sequences(root, names=given.clips):
                count, objects = len(clip.frame_names), len(np.unique(first_labels(clip))) - 1
                for row in (one for one in rows if not figures.find(row=one, part=part, clip=clip.name)):
                    whole = not (given.quick and row in (PEER, OTHER))
                    # With no zoom, the peer's cost follows from the size of the frames and the objects.
                    alike = [] if whole or row != PEER else figures.find(row=row, part=part, objects=objects)
                    line = next((one for one in alike if "each" in one), None)
                    line = line or measure(runs(row), clip, given.work / row / part / clip.name, whole)
                    if not whole:
                        rest = max(count - FIRST_FRAMES, 0) * line["each"]
                        line |= {"seconds": line["first"] + rest, "scores": []}
                    figures.add(line | {"row": row, "part": part, "clip": clip.name, "objects": objects})

    for unit in (PEER, OTHER):
        if figures.find(row=unit) or unit == PEER:
            print(table(figures, rows, unit))
    plot(figures, rows, given.work / "quality.png")


if __name__ == "__main__":
    main()
