"""`aot correct`: edits a result's marks, and tracks again what that outdates."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import aot
from aot.errors import ChoiceError
from aot.media.marks.read_options import READ_OPTIONS
from aot.types import MAX_OBJECT_ID, MaskKind, Recipe
from aot_app.cli.common import CheckpointOption, DeviceOption, console, unwind_on_sigterm, with_flags
from aot_app.cli.mark_flags import (
    AbsentFlag,
    ClassFlag,
    MaskFlag,
    RemoveFlag,
    class_names,
    ids_by_frame,
    masks_by_frame,
)
from aot_app.cli.progress import show_progress

if TYPE_CHECKING:
    from aot.models.base import Model


@with_flags(READ_OPTIONS)
def correct(
    out: Annotated[
        Path, typer.Argument(help="An output folder of `aot segment`, or one video's in a batch.")
    ],
    mask: MaskFlag = None,
    absent: AbsentFlag = None,
    remove: RemoveFlag = None,
    delete: Annotated[
        list[int] | None, typer.Option(help="An object to delete from all frames.", metavar="ID")
    ] = None,
    class_name: ClassFlag = None,
    object_id: Annotated[
        int | None,
        typer.Option(
            "--object",
            help="The object that black-and-white masks show.",
            metavar="ID",
            min=1,
            max=MAX_OBJECT_ID,
        ),
    ] = None,
    mask_kind: Annotated[MaskKind, typer.Option(help="What a mask's values mean.")] = "auto",
    video: Annotated[Path | None, typer.Option(help="The video, if it has moved.")] = None,
    checkpoint: CheckpointOption = None,
    device: DeviceOption = "auto",
    precision: Annotated[
        str | None, typer.Option(help="Another than the result's, which tracks all of it again.")
    ] = None,
    **reading: Any,
) -> None:
    """Correct a result in place, with its own model and options. Other objects keep their ids and classes."""
    from aot.media.runs.correct import correct as correct_result

    def load(recipe: Recipe) -> "Model":
        from aot.models.devices import placement_for

        if precision:
            return aot.load(recipe.model, checkpoint, device, precision)
        return aot.load(recipe.model, checkpoint, *placement_for(recipe.model, recipe.precision, device))

    unwind_on_sigterm()
    with show_progress("Correcting") as on_progress:
        try:
            correct_result(
                out,
                masks_by_frame(mask),
                absent=ids_by_frame("--absent", absent),
                remove=ids_by_frame("--remove", remove),
                delete=delete or (),
                class_names=class_names(class_name),
                object_id=object_id,
                mask_kind=mask_kind,
                video_path=video,
                model=load,
                on_step=partial(on_progress, "Correcting"),
                **reading,
            )
        except ChoiceError as error:
            if flag := {"video_path": "video", "object_id": "object"}.get(error.option):
                raise ChoiceError(error.cause, flag, error.choices) from error
            raise
    console.print(f"Corrected {out}")
