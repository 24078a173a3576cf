"""A session's WebSocket: one task reads messages into a bounded inbox, and another answers them in order."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from typing import Annotated, Any

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import Field, TypeAdapter

from aot_app.api.problems import status_and_detail
from aot_app.protocol.sessions import Mark
from aot_app.service import lanes
from aot_app.service.service import Service
from aot_app.service.sessions.session import Close, Session

_INBOX_MESSAGES = {"every": 4, "latest": 1024}
"""`latest` must see all that has been sent to know what is stale."""

_FAREWELL_SECONDS = 5


_TEXT: TypeAdapter[Mark] = TypeAdapter(Annotated[Mark, Field(discriminator="type")])


class Inbox:
    """While it is full the socket is not read, which holds the sender back."""

    def __init__(self, max_messages: int, max_bytes: int) -> None:
        self._max_messages, self._max_bytes = max_messages, max_bytes
        self._messages: deque[bytes | str] = deque()
        self._changed = asyncio.Condition()

    @property
    def next_frame(self) -> bytes | None:
        return next((message for message in self._messages if isinstance(message, bytes)), None)

    async def put(self, message: bytes | str) -> None:
        async with self._changed:
            self._messages.append(message)
            self._changed.notify()
            await self._changed.wait_for(
                lambda: (
                    len(self._messages) < self._max_messages
                    and sum(map(len, self._messages)) < self._max_bytes
                )
            )

    async def get(self) -> bytes | str:
        async with self._changed:
            await self._changed.wait_for(lambda: self._messages)
            self._changed.notify()
            return self._messages.popleft()


class Stream:
    def __init__(self, service: Service, session: Session, socket: WebSocket) -> None:
        self._service, self._session, self._socket = service, session, socket
        self._inbox = Inbox(_INBOX_MESSAGES[session.record.policy], service.settings.max_message_bytes)
        self._tasks: list[asyncio.Task[None]] = []
        self._farewell: tuple[Close, str] | None = None

    async def serve(self) -> None:
        session = self._session
        await self._socket.accept()
        if session.socket:
            session.socket.hang_up(Close.TAKEN_OVER, "Another socket took over.")
        session.socket = self
        self._tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._answer())]
        try:
            await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if session.socket is self:
                session.socket = None
            for task in self._tasks:
                task.cancel()
        outcomes = await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()
        if self._farewell:
            with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
                code, reason = self._farewell
                await asyncio.wait_for(self._socket.close(code, reason[:100]), _FAREWELL_SECONDS)
        for outcome in outcomes:
            if isinstance(outcome, Exception) and not isinstance(outcome, WebSocketDisconnect):
                raise outcome

    def hang_up(self, code: Close, reason: str) -> None:
        self._farewell = self._farewell or (code, reason)
        for task in self._tasks:
            task.cancel()

    async def _read(self) -> None:
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            await self._inbox.put(message["text"] if message.get("bytes") is None else message["bytes"])

    async def _answer(self) -> None:
        try:
            next_frame = await self._session.wake()
        except Exception as error:
            answer = _error(None, error)
            await self._send(answer)
            return self.hang_up(
                Close.TRY_LATER if answer["status"] == 503 else Close.FAILED, "The session cannot be loaded."
            )
        await self._send({"type": "ready", "next_frame": next_frame})
        while True:
            message = await self._inbox.get()
            if isinstance(message, bytes):
                await self._send(await self._on_frame(message))
                continue
            try:
                await self._on_text(await lanes.media(_TEXT.validate_json, message))
            except Exception as error:
                await self._send(_error(None, error))

    async def _on_frame(self, data: bytes) -> dict[str, Any]:
        session = self._session
        number, upcoming = session.record.next_frame, self._inbox.next_frame
        if session.record.policy == "latest" and upcoming is not None and not session.marks:
            session.drop()
            return {"type": "dropped", "frame": number}
        try:
            stepped = await session.step(data, upcoming)
        except Exception as error:
            return _error(number, error)
        objects = stepped.frame.to_json()["objects"]
        return {"type": "result", "frame": number, "objects": objects, "notices": stepped.notices}

    async def _on_text(self, message: Mark) -> None:
        if message.type == "select":
            self._service.clicks.require()
        if message.type == "remove":
            await self._session.remove(message.id)
        else:
            await self._session.mark(message)

    async def _send(self, message: dict[str, Any]) -> None:
        await self._socket.send_text(json.dumps(message))


def _error(frame: int | None, error: Exception) -> dict[str, Any]:
    status, detail = status_and_detail(error)
    return {"type": "error", "frame": frame, "status": status, "detail": detail}
