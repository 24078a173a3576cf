"""`aot export`: a finished result in another tool's format."""

from pathlib import Path
from typing import Annotated

import typer

from aot_app.cli.common import console


def export(
    folder: Annotated[Path, typer.Argument(metavar="OUT", help="An output folder of `aot segment`.")],
    format: Annotated[
        str, typer.Option("--format", "-f", help="davis, coco, ytvis, mots, cvat, mattes, cutout or boxes.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write, or a folder for it. Default: OUT."),
    ] = None,
    video: Annotated[
        Path | None, typer.Option(help="The video, if it has moved. Only cvat and cutout need it.")
    ] = None,
) -> None:
    """Write a result in another tool's format, without running the model again."""
    from aot.media.results import exports
    from aot.media.results.stored import open_result

    file_name = exports.find_format(format).file_name
    result = open_result(folder, video)
    path = output or folder
    if path.is_dir():
        path /= file_name
    path.parent.mkdir(parents=True, exist_ok=True)
    with console.status(f"Writing {format}"):
        exports.export(result, format, path)
    console.print(f"Wrote {path}")
