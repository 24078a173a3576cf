"""The `aot` command. Errors become a message and an exit code here, and nowhere else."""

import logging
import sys

import typer

from aot import AotError, InputError
from aot_app.cli import batch, bench, doctor, evaluate, export, models, segment, serve, stream
from aot_app.cli.common import console, worded

app = typer.Typer(
    help="Video object segmentation: a video and one frame's mask in, every frame's mask out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(segment.segment)
app.command()(batch.batch)
app.command()(export.export)
app.command("eval")(evaluate.evaluate)
app.command()(serve.serve)
app.command()(stream.stream)
app.command()(bench.bench)
app.command()(doctor.doctor)
app.add_typer(models.models, name="models")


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
        console.print(f"Error: {worded(error)}", style="red")
        sys.exit(2 if isinstance(error, InputError) else 1)
