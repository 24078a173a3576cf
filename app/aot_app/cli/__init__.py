"""The `aot` command. Errors become a message and an exit code here, and nowhere else."""

import logging
import sys

import typer

from aot import AotError, InputError
from aot_app.cli.common import console
from aot_app.cli.models import models

app = typer.Typer(
    help="Video object segmentation: a video and one frame's mask in, every frame's mask out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
import importlib, importlib.util  # TEMPORARY

for _name in ("segment", "export", "evaluate", "serve", "stream", "bench"):
    if importlib.util.find_spec(f"aot_app.cli.{_name}"):
        app.command("eval" if _name == "evaluate" else _name)(
            getattr(importlib.import_module(f"aot_app.cli.{_name}"), _name)
        )
app.add_typer(models, name="models")


class ConsoleHandler(logging.Handler):
    """Prints above a progress bar, where writing to stderr would tear it."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), style="yellow" if record.levelno >= logging.WARNING else None)


def main() -> None:
    log = logging.getLogger("aot")
    log.setLevel(logging.INFO)
    log.addHandler(ConsoleHandler())
    try:
        app(prog_name="aot")
    except (AotError, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(2 if isinstance(error, InputError) else 1)
