"""`aot eval`: a benchmark's folder to a table of J&F."""

import logging
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

import aot
from aot.options import TRACKER_OPTIONS
from aot_app.cli.common import (
    CheckpointOption,
    DeviceOption,
    ModelOption,
    PrecisionOption,
    console,
    progress_bar,
    with_flags,
)

if TYPE_CHECKING:
    from aot.media.evaluation.scoring import ObjectScore


@with_flags(TRACKER_OPTIONS)
def evaluate(
    root: Annotated[Path, typer.Argument(help="A folder that holds JPEGImages and Annotations.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Keep the masks in this folder.")
    ] = None,
    sequence: Annotated[list[str] | None, typer.Option(help="Only this sequence. May be repeated.")] = None,
    split: Annotated[
        str | None, typer.Option(help="A list under ImageSets, such as 2017/train.", show_default="2017/val")
    ] = None,
    model: ModelOption = "auto",
    checkpoint: CheckpointOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    **options: Any,
) -> None:
    """Track a DAVIS or YouTube-VOS folder from each object's first mask, and print J&F."""
    from aot.media.evaluation.datasets import find_sequences
    from aot.media.evaluation.scoring import require_scorer, score_sequence, track_sequence

    with console.status("Reading the annotations"):
        sequences = find_sequences(root, split, sequence or ())
    if output and (output / "Annotations").resolve() == (root / "Annotations").resolve():
        raise aot.InputError("The masks would overwrite the data set's own. Give another folder with -o.")
    unscored = sum(not one.scored for one in sequences)
    no_truth = f"There is no ground truth to score in {unscored} of {len(sequences)} sequences"
    if unscored < len(sequences):
        require_scorer()
    elif not output:
        raise aot.InputError(f"{no_truth}. Give -o FOLDER to track them and keep the masks.")
    if unscored:
        logging.getLogger("aot").warning("%s.", no_truth)

    loaded = aot.load(model, checkpoint, device, precision)
    scores = []
    with TemporaryDirectory() as scratch, progress_bar() as progress:
        out = output or Path(scratch)
        task = progress.add_task(loaded.name, total=sum(len(one.frame_names) for one in sequences))
        for one in sequences:
            progress.update(task, description=f"{loaded.name}: {one.name}")
            track_sequence(one, out, model=loaded, on_frame=lambda *_: progress.advance(task), **options)
            scores += score_sequence(one, out)
    if scores:
        _print_table(scores)
    if output:
        console.print(f"Wrote {output / 'Annotations'}")


def _print_table(scores: list["ObjectScore"]) -> None:
    rows = [(one.sequence, str(one.id), one.region, one.boundary) for one in scores]
    rows.append(("mean", "", fmean(one.region for one in scores), fmean(one.boundary for one in scores)))
    width = max(len("sequence"), *(len(one.sequence) for one in scores))
    print(f"{'sequence':<{width}}  object    J&F      J      F")
    for name, object_id, region, boundary in rows:
        print(
            f"{name:<{width}}  {object_id:>6}  {(region + boundary) / 2:5.1f}  {region:5.1f}  {boundary:5.1f}"
        )
