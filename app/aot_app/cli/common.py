"""What the commands share: the terminal, and the options that choose a model and a tracker."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Names of files and objects are the user's text, never markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

ModelOption = Annotated[str, typer.Option(envvar="AOT_MODEL", help="A name from `aot models list`, or auto.")]
CheckpointOption = Annotated[
    Path | None, typer.Option(envvar="AOT_CHECKPOINT", help="Weights to use in place of the installed ones.")
]
DeviceOption = Annotated[str, typer.Option(envvar="AOT_DEVICE", help="auto, cpu, cuda or cuda:N.")]
PrecisionOption = Annotated[str, typer.Option(envvar="AOT_PRECISION", help="auto, fp32, fp16 or bf16.")]
LongTermGapOption = Annotated[
    int | None, typer.Option(help="Frames between long-term memory entries.", show_default="the model's")
]
MaxMemoryFramesOption = Annotated[
    int | None, typer.Option(help="Long-term entries at most.", show_default="10")
]
MaxSizeOption = Annotated[
    int | None,
    typer.Option(help="The long side at which the network sees a frame.", show_default="the model's"),
]


def tracker_options(
    long_term_gap: int | None, max_memory_frames: int | None, max_size: int | None
) -> dict[str, Any]:
    """The tracker's keywords, of those options that were given."""
    options = {"long_term_gap": long_term_gap, "max_memory_frames": max_memory_frames, "max_size": max_size}
    return {name: value for name, value in options.items() if value is not None}


def progress_bar() -> Progress:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    return Progress(*columns, console=console)
