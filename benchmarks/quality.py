"""Quality for the time: J&F and speed of each model, as a table and a plot.

git worktree add ../released df4301a
python -m benchmarks.quality DAVIS ../released out/quality

All models take turns frame by frame with the released checkout's sam2.1-tiny, which is the unit of time.
Figures gather in WORK/rows.json, so a run may do some --rows and a later one others.
"""

import argparse
import json
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image
from vos_benchmark.evaluator import Evaluator

from aot.media.evaluation.datasets import find_sequences, read_truth
from benchmarks import far
from benchmarks.side_by_side import ROOT, Runner, Side, seeded_row

UNIT, PEER = "released", "transformers"
BOTH = ("sam2.1-tiny", "sam2.1-tiny-fast")
OPEN_ONLY = ("sam2.1-small", "sam2.1-base-plus", "sam2.1-large")
SEEDED = ("deaott", "aott", "r50-deaotl:10")

Rows = dict[str, dict[str, float]]


def on_clips(root: Path, runners: dict[str, Runner], briefly: list[str], timed: int) -> Rows:
    """Each one's J&F, and its time on the first `timed` frames of the clips, in the unit's."""
    seconds, scores = defaultdict(float), defaultdict(list)
    for clip in find_sequences(root):
        scorers = {name: Evaluator() for name in runners if name not in briefly}
        for index, path in enumerate(sorted(clip.frames.iterdir())):
            mask = root / "Annotations" / clip.name / f"{path.stem}.png"
            frame, truth = np.array(Image.open(path)), read_truth(mask)
            for name in list(runners if index < timed else scorers)[:: -1 if index % 2 else 1]:
                step = runners[name].step(frame, None if index else truth)
                seconds[name] += step.seconds * (index < timed)
                if name in scorers and mask in clip.scored:
                    scorers[name].feed_frame(step.labels, truth)
        for name, scorer in scorers.items():
            region, boundary = scorer.conclude()
            scores[name] += (found := [(region[n] + boundary[n]) / 2 for n in sorted(region)])
            print(root.name, clip.name, name, *(f"{one:.1f}" for one in found), flush=True)
    return {
        name: {"time": seconds[name] / seconds[UNIT]} | ({"J&F": fmean(scores[name])} if scores[name] else {})
        for name in runners
    }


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
                axes.annotate(
                    name.removeprefix("sam2.1-"), (time, score), (6, -3), textcoords="offset points"
                )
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
        axes.margins(0.35, 0.25)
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
        "--rows", nargs="*", default=[*BOTH, *OPEN_ONLY, PEER, *SEEDED], metavar="MODEL[:PRECISION]"
    )
    parser.add_argument("--timed", type=int, default=8, help="how many frames of each clip are timed")
    parser.add_argument("--unscored", nargs="*", default=[UNIT], help="rows that are only timed")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    kept, new = given.work / "rows.json", defaultdict(dict)
    real = [name for name in given.rows if name not in SEEDED]

    with ExitStack() as stack:
        sides = {
            name: Side(ROOT, name.partition(":")[0], precision=name.partition(":")[2] or "auto")
            for name in real
        }
        sides |= {UNIT: Side(given.released, "sam2.1-tiny")} if real else {}
        runners = {name: stack.enter_context(Runner(side)) for name, side in sides.items()}
        wide = {name: runner for name, runner in runners.items() if name.partition(":")[0] not in OPEN_ONLY}
        sets = [("open", given.davis, runners), ("far", far.lay_out(given.davis, given.work / "far"), wide)]
        for clips, root, taking_part in (one for one in sets if len(one[2]) > 1):
            for name, row in on_clips(root, taking_part, given.unscored, given.timed).items():
                new[name] |= {f"{key} {clips}": value for key, value in row.items()}
        for name in set(real) - {PEER}:
            new[name]["further"] = further_object(runners[name])
    for name in (name for name in given.rows if name in SEEDED):
        model, _, entries = name.partition(":")
        theirs, ours, _ = seeded_row(given.released, model, int(entries or 1))
        new[name]["time open"] = ours / theirs

    rows = json.loads(kept.read_text()) if kept.exists() else {}
    rows |= {name: rows.get(name, {}) | row for name, row in new.items()}
    kept.write_text(json.dumps(rows, indent=1))
    print(table(rows))
    plot(rows, given.work / "quality.png")


if __name__ == "__main__":
    main()
