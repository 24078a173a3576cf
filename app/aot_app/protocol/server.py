"""What the server says of itself."""

from typing import Literal

from aot_app.protocol.common import Answer


class Health(Answer):
    status: Literal["ok"] = "ok"


class Model(Answer):
    name: str
    family: str
    installed: bool


class ModelList(Answer):
    default: str
    models: list[Model]


class ClickStatus(Answer):
    status: Literal["loading", "ready", "unavailable"]
    reason: str | None


class Export(Answer):
    name: str
    file_name: str
    media_type: str
    description: str


class Limits(Answer):
    upload_bytes: int
    message_bytes: int
    pixels: int
    objects: int


class Info(Answer):
    version: str
    clicks: ClickStatus
    exports: list[Export]
    limits: Limits


class Auth(Answer):
    required: bool
    authenticated: bool
    owner: str | None = None
