"""`aot serve`."""

import dataclasses
import inspect
from typing import Annotated, Any

import typer

from aot_app.service.settings import Settings


def serve(**values: Any) -> None:
    """Serve the HTTP API, the WebSocket and the page."""
    settings = Settings(**values)

    from aot_app.api.app import create_app
    from aot_app.service.server import run

    run(settings, create_app)


_OPTIONS = [
    inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[field.type, typer.Option(envvar=f"AOT_{field.name.upper()}", **field.metadata)],
    )
    for field in dataclasses.fields(Settings)
]
serve.__signature__ = inspect.Signature(_OPTIONS)  # type: ignore[attr-defined]
serve.__annotations__ = {option.name: option.annotation for option in _OPTIONS}
