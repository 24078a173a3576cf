"""A session, and the messages that its socket takes."""

from typing import Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict

from aot.types import MaskKind
from aot_app.protocol.common import Answer, ObjectId, Selection, Tracking, Work

Policy = Literal["every", "latest"]


class NewSession(Tracking):
    policy: Policy = "every"


class Session(Work):
    policy: Policy
    next_frame: int
    frame_count: int
    width: int | None
    height: int | None
    objects: list[int]
    bank_bytes: int
    connected: bool
    resident: bool


class SessionList(Answer):
    sessions: list[Session]
    next: str | None


class MaskMessage(BaseModel):
    type: Literal["mask"]
    png: Base64Bytes
    mask_kind: MaskKind = "auto"
    id: ObjectId | None = None


class SelectMessage(Selection):
    model_config = ConfigDict(extra="ignore")
    type: Literal["select"]
    id: ObjectId


class ObjectMessage(BaseModel):
    type: Literal["absent", "remove"]
    id: ObjectId


Mark = MaskMessage | SelectMessage | ObjectMessage
