"""`aot segment`: the file job."""

import math
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import aot
from aot import InputError
from aot.models.catalog import CLICK_MODEL
from aot.options import TRACKER_OPTIONS
from aot.types import MAX_OBJECT_ID, MaskKind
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
    from aot.media.runs.inputs import JobInputs


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **settings)


_MASKS, _CLICKS = "Masks and corrections", "Clicks in place of a mask"


@with_flags(TRACKER_OPTIONS)
def segment(
    video: Annotated[Path, typer.Argument(help="A video file, or a folder or ZIP of frames.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The folder for masks/, overlay.mp4 and result.json.")
    ],
    masks: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[MASK]...", help="Pictures, COCO or LabelMe JSON, or folders of them."),
    ] = None,
    frame: Annotated[
        int | None, _option(_MASKS, "The frame, from 0, of the clicks, or else of MASK.", min=0)
    ] = None,
    mask: Annotated[list[str] | None, _option(_MASKS, "A mask for a frame.", metavar="FRAME:FILE")] = None,
    absent: Annotated[list[str] | None, _option(_MASKS, "Not in this frame.", metavar="FRAME:ID")] = None,
    remove: Annotated[
        list[str] | None, _option(_MASKS, "Gone from this frame on.", metavar="FRAME:ID")
    ] = None,
    mask_kind: Annotated[MaskKind, _option(_MASKS, "What a mask's values mean.")] = "auto",
    point: Annotated[list[str] | None, _option(_CLICKS, "A point on the object.", metavar="X,Y")] = None,
    negative_point: Annotated[list[str] | None, _option(_CLICKS, "A point off it.", metavar="X,Y")] = None,
    box: Annotated[str | None, _option(_CLICKS, "A box around it.", metavar="X,Y,WIDTH,HEIGHT")] = None,
    object_id: Annotated[
        int | None,
        _option(_CLICKS, "Its id; by default the first free.", "--object", min=1, max=MAX_OBJECT_ID),
    ] = None,
    overlay: Annotated[bool, typer.Option(help="Write overlay.mp4.")] = True,
    model: ModelOption = "auto",
    checkpoint: CheckpointOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    **options: Any,
) -> None:
    """Track the objects of a mask, or one that you click, through a video."""
    from aot.media.runs.file_job import check_job, run_job
    from aot.media.runs.inputs import JobInputs
    from aot.media.runs.output import earlier_files
    from aot.media.video.opening import open_video

    clicks = clicks_from(point or [], negative_point or [], box)
    if not (masks or mask or clicks):
        raise InputError("Give a MASK to start from, or pick an object with --point X,Y or --box.")
    if object_id and not clicks:
        raise InputError("--object is the id of a clicked object. Give --point or --box with it.")
    if frame is not None and not (masks or clicks):
        raise InputError("--frame is the frame of MASK or of the clicks, and there is neither.")
    inputs = JobInputs(open_video(video), mask_kind)
    inputs.add_paths(masks or [], None if clicks else frame)
    for number, file in sorted(_at_frame("--mask", "FILE", text) for text in mask or []):
        inputs.add(file, number)
    for number, one in (_object_at_frame("--absent", text) for text in absent or []):
        inputs.correct(number, absent=[one])
    for number, one in (_object_at_frame("--remove", text) for text in remove or []):
        inputs.correct(number, remove=[one])
    if clicks:
        earlier_files(out, inputs.video)
        _add_clicked(inputs, frame or 0, clicks, object_id, device)
    check_job(inputs, out)

    loaded = aot.load(model, checkpoint, device, precision)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwinds, and so tidies OUT
    with progress_bar() as bar:
        task = bar.add_task(loaded.name, total=inputs.video.estimated_frames)

        def advance(*_: object) -> None:
            bar.update(task, advance=1, total=inputs.video.estimated_frames)

        result = run_job(inputs, out, loaded, options, overlay=overlay, on_frame=advance)
    console.print(f"Wrote {inputs.video.count()} masks by {result.info.model} to {out}")


def _at_frame(flag: str, what: str, text: str) -> tuple[int, str]:
    number, _, rest = text.partition(":")
    if not number.isdecimal() or not rest or (what == "ID" and not rest.isdecimal()):
        raise InputError(f"{flag} takes FRAME:{what}, with frames counted from 0, not {text!r}.")
    return int(number), rest


def _object_at_frame(flag: str, text: str) -> tuple[int, int]:
    frame, object_id = _at_frame(flag, "ID", text)
    return frame, int(object_id)


def _numbers(flag: str, form: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        numbers = ()
    if len(numbers) != len(form.split(",")) or not all(map(math.isfinite, numbers)):
        raise InputError(f"{flag} takes {form} in pixels, not {text!r}.")
    return numbers


def clicks_from(points: list[str], negative_points: list[str], box: str | None) -> dict[str, Any]:
    """The keywords of `Selector.select`, or none."""
    if not points and box is None:
        if negative_points:
            raise InputError("--negative-point only says where the object is not. Add --point or --box.")
        return {}
    return {
        "points": [_numbers("--point", "X,Y", text) for text in points],
        "negative_points": [_numbers("--negative-point", "X,Y", text) for text in negative_points],
        "box": None if box is None else _numbers("--box", "X,Y,WIDTH,HEIGHT", box),
    }


def _add_clicked(
    inputs: "JobInputs", frame: int, clicks: dict[str, Any], object_id: int | None, device: str
) -> None:
    image, size = inputs.video.frame(frame).image, inputs.video.size
    # The selector checks these too, but only after its model has been loaded, and perhaps downloaded.
    for x, y, *_ in filter(None, [*clicks["points"], *clicks["negative_points"], clicks["box"]]):
        if not (0 <= x < size.width and 0 <= y < size.height):
            raise InputError(f"The position {x:g},{y:g} is outside the frame, which is {size}.")
    shape = aot.Selector(aot.load(CLICK_MODEL, device=device), image).select(**clicks)
    if not shape.any():
        raise InputError("The clicks select nothing. Add a --point on the object, or give a --box around it.")
    inputs.add(shape.astype("uint16") * (object_id or inputs.reader.legend.new_id()), frame)
