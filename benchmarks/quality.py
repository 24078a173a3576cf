"""Quality for the time: J&F and speed of each model, as a table and a plot.

git worktree add ../released df4301a
python -m benchmarks.quality DAVIS ../released out/quality

All models take turns frame by frame with the released checkout's sam2.1-tiny, which is the unit of time.
It takes hours on a CPU. Each clip's figures are added to WORK/figures.jsonl and are not measured again, so a
run goes on where the last one stopped. After a change to the code, start with a new WORK.
"""

import argparse
import json
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image
from vos_benchmark.evaluator import Evaluator

from aot.media.evaluation.datasets import Sequence, find_sequences, read_truth
from benchmarks import far
from benchmarks.side_by_side import ROOT, Runner, Side, seeded_row

UNIT, PEER = "released", "transformers"
BOTH = ("sam2.1-tiny", "sam2.1-tiny-fast")
OPEN_ONLY = ("sam2.1-small", "sam2.1-base-plus", "sam2.1-large")
SEEDED = ("deaott", "aott", "r50-deaotl:10")

Rows = dict[str, dict[str, float]]


class Figures:
    """What has been measured, a line of a file each. Runs of other rows may share the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def add(self, **line: Any) -> None:
        with self._path.open("a") as file:
            print(json.dumps(line), file=file)
        print(json.dumps(line), flush=True)

    def find(self, **wanted: str) -> list[dict[str, Any]]:
        lines = map(json.loads, self._path.read_text().splitlines())
        return [line for line in lines if wanted.items() <= line.items()]

    def row(self, model: str) -> dict[str, float]:
        row = {}
        if lines := self.find(model=model, part="further"):
            row["further"] = lines[0]["further"]
        for part in ("open", "far"):
            lines = self.find(model=model, part=part)
            if lines:
                row[f"time {part}"] = fmean(one["seconds"] for one in lines) / fmean(
                    one["unit"] for one in lines
                )
            if scores := [score for line in lines for score in line["scores"]]:
                row[f"J&F {part}"] = fmean(scores)
        return row


def on_clip(
    root: Path, clip: Sequence, runners: dict[str, Runner], scored: list[str], timed: int
) -> dict[str, dict[str, Any]]:
    """Each one's seconds for the first `timed` frames, the unit's for the same, and each object's J&F."""
    seconds, scorers = dict.fromkeys(runners, 0.0), {name: Evaluator() for name in scored}
    for index, path in enumerate(sorted(clip.frames.iterdir())):
        mask = root / "Annotations" / clip.name / f"{path.stem}.png"
        frame, truth = np.array(Image.open(path)), read_truth(mask)
        for name in list(runners if index < timed else scorers)[:: -1 if index % 2 else 1]:
            step = runners[name].step(frame, None if index else truth)
            seconds[name] += step.seconds * (index < timed)
            if name in scorers and mask in clip.scored:
                scorers[name].feed_frame(step.labels, truth)
    found = {name: {"seconds": seconds[name], "unit": seconds[UNIT], "scores": []} for name in runners}
    for name, scorer in scorers.items():
        region, boundary = scorer.conclude()
        found[name]["scores"] = [(region[n] + boundary[n]) / 2 for n in sorted(region)]
    return found


def further_object(runner: Runner) -> float:
    """What a second small object adds to a step, as a share of the first's. Each has a window."""
    runs = []
    for count in (1, 2):
        frame, labels = np.full((480, 854, 3), 110, np.uint8), np.zeros((480, 854), np.uint16)
        for number in range(1, count + 1):
            place = np.s_[200:260, 300 * number : 300 * number + 50]
            frame[place], labels[place] = (220, 60 * number, 40), number
        runs.append([runner.step(frame, None if index else labels).seconds for index in range(4)][1:])
    return fmean(runs[1]) / fmean(runs[0]) - 1


def table(rows: Rows) -> str:
    lines = [
        "| model | J&F, open | J&F, far | speed, open | speed, far | a further window |",
        "|---" * 6 + "|",
    ]
    for name, row in rows.items():
        cells = [f"{row[key]:.1f}" if key in row else "" for key in ("J&F open", "J&F far")]
        cells += [f"{1 / row[key]:.2f}" if key in row else "" for key in ("time open", "time far")]
        lines.append(
            f"| {name} | {' | '.join(cells)} | {format(row['further'], '+.0%') if 'further' in row else ''} |"
        )
    return "\n".join(lines)


def plot(rows: Rows, path: Path) -> None:
    """A model that was only timed is a line."""
    from matplotlib.figure import Figure

    figure = Figure((9, 3.8), layout="constrained")
    for axes, clips in zip(figure.subplots(1, 2), ("open", "far"), strict=True):
        for name, row in rows.items():
            time, score = row.get(f"time {clips}"), row.get(f"J&F {clips}")
            if time and score:
                axes.plot(time, score, "o", color="teal")
                offset = (-22, -15) if name == UNIT else (6, -3)  # the peer scores the same, close by
                axes.annotate(name.removeprefix("sam2.1-"), (time, score), offset, textcoords="offset points")
            elif time and name in (UNIT, PEER):
                axes.axvline(time, color="grey", linestyle=":")
                axes.text(
                    time,
                    0.02,
                    f"{name} ",
                    rotation=90,
                    ha="right",
                    color="grey",
                    transform=axes.get_xaxis_transform(),
                )
        axes.margins(0.5, 0.25)
        axes.set(
            title=f"{clips.capitalize()} clips", xlabel="Time, in the released sam2.1-tiny's", ylabel="J&F"
        )
        axes.set_xlim(left=0)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("davis", "released", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument(
        "--rows", nargs="*", default=[*BOTH, *OPEN_ONLY, UNIT, PEER, *SEEDED], metavar="MODEL[:PRECISION]"
    )
    parser.add_argument("--timed", type=int, default=8, help="how many frames of each clip are timed")
    parser.add_argument("--unscored", nargs="*", default=[], help="rows that are only timed")
    given = parser.parse_args()
    figures = Figures(given.work / "figures.jsonl")
    real = [name for name in given.rows if name not in SEEDED]
    wide = [name for name in real if name.partition(":")[0] not in OPEN_ONLY]

    with ExitStack() as stack:

        @cache
        def runner(name: str) -> Runner:
            model, _, precision = name.partition(":")
            side = Side(ROOT, model, precision=precision or "auto")
            return stack.enter_context(Runner(Side(given.released, "sam2.1-tiny") if name == UNIT else side))

        for name in real:
            if name not in (UNIT, PEER) and not figures.find(model=name, part="further"):
                figures.add(model=name, part="further", further=further_object(runner(name)))
        for part, names in (("open", real), ("far", wide)):
            root = far.lay_out(given.davis, given.work / "far") if part == "far" and names else given.davis
            for clip in find_sequences(root):
                if due := [one for one in names if not figures.find(model=one, part=part, clip=clip.name)]:
                    runners = {name: runner(name) for name in (*due, UNIT)}
                    scored = [name for name in due if name not in given.unscored]
                    found = on_clip(root, clip, runners, scored, given.timed)
                    for name in due:
                        figures.add(model=name, part=part, clip=clip.name, **found[name])
    for name in given.rows:
        if name in SEEDED and not figures.find(model=name):
            model, _, entries = name.partition(":")
            theirs, ours, _ = seeded_row(given.released, model, int(entries or 1))
            figures.add(model=name, part="open", seconds=ours, unit=theirs, scores=[])

    rows = {name: figures.row(name) for name in given.rows}
    print(table(rows))
    plot(rows, given.work / "quality.png")


if __name__ == "__main__":
    main()
