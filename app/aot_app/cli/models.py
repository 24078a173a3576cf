"""`aot models`: list, download and install weights."""

from pathlib import Path
from typing import Annotated

import typer
from rich import box, print
from rich.table import Table

from aot.models import weights
from aot.models.catalog import CATALOG
from aot_app.cli.common import console

models = typer.Typer(help="List, download and install models.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A name from `aot models list`.")]


@models.command("list")
def list_models() -> None:
    """Show every model, and which are installed."""
    table = Table("model", "family", "encoder", "layers", "long-term gap", "installed", box=box.SIMPLE)
    for spec in CATALOG.values():
        gap, here = spec.long_term_gap or "never", "yes" if weights.is_installed(spec.name) else ""
        table.add_row(spec.name, spec.family, spec.encoder, str(spec.layers), str(gap), here)
    print(table)


@models.command()
def pull(name: Name) -> None:
    """Download a model's official weights, from AOT_MODEL_MIRROR if that is set."""
    console.print(f"{name} is installed at {weights.pull(name)}")


@models.command()
def add(
    name: Name, file: Annotated[Path, typer.Argument(help="A checkpoint in the official format.")]
) -> None:
    """Install a checkpoint that you already have."""
    console.print(f"{name} is installed at {weights.add(name, file)}")
