"""`aot review`: opens results on the page, and saves corrections back into them."""

import os
import shutil
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aot.errors import InputError
from aot.models import weights
from aot.models.catalog import CATALOG, Hub, source_of
from aot.types import Recipe
from aot_app.cli.common import CheckpointOption, DeviceOption, console
from aot_app.service.settings import CENTURY, Settings

if TYPE_CHECKING:
    from aot_app.service.review.folder import ReviewedFolder


def review(
    folders: Annotated[
        list[Path], typer.Argument(help="Output folders of `aot segment` or `aot batch`.", metavar="OUT...")
    ],
    port: Annotated[int, typer.Option(help="The port of the page.", min=1, max=65535)] = 8001,
    video: Annotated[
        Path | None, typer.Option(help="The video, or the folder of a batch's videos, if it has moved.")
    ] = None,
    checkpoint: CheckpointOption = None,
    device: DeviceOption = "auto",
    precision: Annotated[str | None, typer.Option(help="By default that of the results.")] = None,
    clicks: Annotated[bool, typer.Option(envvar="AOT_CLICKS", help="Load SAM 2.1 for clicks.")] = True,
) -> None:
    """Open results on the page, the most doubtful first. Finished corrections are saved back into them."""
    from aot_app.api.app import create_app
    from aot_app.service.server import run

    opened = open_folders(folders, video)
    settings = Settings(
        detectors="none",
        port=port,
        data_dir=_empty_data_dir(port),
        checkpoint=checkpoint,
        clicks=clicks,
        job_expiry_seconds=CENTURY,
        log_level="warning",
        **_like_the_results([one.summary.info for one in opened], checkpoint, device, precision),
    )
    count = f"{len(opened):,} result{'s' * (len(opened) > 1)}"
    console.print(f"Reviewing {count} at http://127.0.0.1:{port}/ (Ctrl-C to stop)")
    run(settings, create_app, opened)


def open_folders(folders: list[Path], video: Path | None) -> list["ReviewedFolder"]:
    """A result that cannot be read is named and left out, unless it is the only one."""
    from aot.media.results.folder import result_folders
    from aot_app.service.review.folder import ReviewedFolder

    found, opened = dict.fromkeys(one.resolve() for folder in folders for one in result_folders(folder)), []
    for path in found:
        try:
            opened.append(ReviewedFolder(path, video))
        except (InputError, OSError) as error:
            if len(found) == 1:
                raise
            console.print(f"{error} It is left out.", style="yellow")
    if not opened:
        raise InputError("None of these results can be opened.")
    return opened


def _like_the_results(
    recipes: list[Recipe], checkpoint: Path | None, device: str, precision: str | None
) -> dict[str, Any]:
    """The settings under which the results can be tracked again. They can be seen without their model."""
    ((model, _),) = Counter(one.model for one in recipes).most_common(1)
    is_at_hand = model in CATALOG and (isinstance(source_of(model), Hub) or weights.is_installed(model))
    if not (checkpoint or is_at_hand):
        console.print(f"To track corrections, first run `aot models pull {model}`.", style="yellow")
        return {"devices": device, "precision": precision or "auto"}
    if precision:
        return {"model": model, "precision": precision, "devices": "cpu" if precision == "int8" else device}
    made_in = {one.precision for one in recipes}
    # On a GPU, auto is fp16. On a CPU there is no fp16, and auto also goes on with work in fp32.
    if made_in == {"fp32"}:  # as `placement_for` would say, without the wait for torch
        precision = "fp32"
    elif len(made_in) == 1 and "fp16" not in made_in:
        from aot.models.devices import placement_for

        device, precision = placement_for(model, made_in.pop(), device)
    return {"model": model, "precision": precision or "auto", "devices": device}


def _empty_data_dir(port: int) -> Path:
    """The server's own folder, without what a review that was killed left there."""
    from aot_app.service.errors import ConflictError
    from aot_app.service.storage.folder import DataFolder

    root = (
        Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        / "aot-runtime"
        / "review"
        / str(port)
    )
    try:
        DataFolder(root, 0).close()
    except ConflictError:
        raise InputError(f"Another `aot review` is on port {port}. Choose another with --port.") from None
    shutil.rmtree(root)
    return root
