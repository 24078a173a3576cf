"""What every request passes before its body is read: host, origin, key and size. Its errors end here too."""

import re
import time

import structlog
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aot.errors import LimitError
from aot_app.api.problems import problem
from aot_app.api.sign_ins import SignIns
from aot_app.service import lanes
from aot_app.service.errors import ForbiddenError, UnauthorisedError
from aot_app.service.service import Service
from aot_app.service.settings import MIB, is_loopback

log = structlog.get_logger()

_HEALTH = ("/healthz", "/readyz")
_UPLOAD = re.compile(r"POST /v1/jobs|PUT /v1/sessions/[^/]+/snapshot")
_MASK = re.compile(r"PUT /v1/jobs/[^/]+/labels/[^/]+|PATCH /v1/jobs/[^/]+/labels")
_POLICY_VIOLATION = 1008


class Guard:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._settings = app, service, service.settings
        self._sign_ins = SignIns(service.folder.root / "aot-sign-ins", service.settings.owners)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection, started, status = HTTPConnection(scope), time.perf_counter(), None
        route = f"{scope.get('method', 'WS')} {scope['path']}"

        async def noting_status(message: Message) -> None:
            nonlocal status
            if status is None:
                status = message.get("status", 101)
                message.setdefault("headers", [])
                headers = MutableHeaders(scope=message)
                headers["X-Content-Type-Options"] = "nosniff"
                if scope["path"].startswith("/v1/"):  # a cache would outlast a deletion or a sign-out
                    headers["Cache-Control"] = "no-store"
            await send(message)

        try:
            if scope["path"] not in _HEALTH:
                self._check_source(connection)
                self._check_key(connection, route)
                if scope["type"] == "http":
                    receive = await self._limit_body(connection, route, receive)
                else:
                    receive = self._while_signed_in(connection, receive, noting_status)
            await self._app(scope, receive, noting_status)
        except Exception as error:
            if status is not None:
                raise
            await problem(error)(scope, receive, noting_status)
        finally:
            (log.debug if scope["path"] in _HEALTH else log.info)(
                "request",
                route=route,
                status=status,
                owner=scope.get("owner"),
                milliseconds=round(1000 * (time.perf_counter() - started), 1),
            )

    def _check_source(self, connection: HTTPConnection) -> None:
        settings, host = self._settings, connection.headers.get("host", "").lower()
        known_hosts = [origin.partition("://")[2] for origin in settings.origins]
        # Without a key, only the name tells us from a page whose own name has been pointed at this machine.
        local = is_loopback(re.sub(r":\d+$", "", host).strip("[]"))
        if not (settings.owners or settings.allow_keyless or local or host in known_hosts):
            raise ForbiddenError(
                f"Without a key, this server answers only to localhost, not {host!r}. "
                "Set AOT_API_KEYS, or add the origin to AOT_ALLOWED_ORIGINS."
            )
        origin = connection.headers.get("origin")
        if origin is not None and origin.lower() not in (
            f"http://{host}",
            f"https://{host}",
            *settings.origins,
        ):
            raise ForbiddenError(f"The web origin {origin!r} is not in AOT_ALLOWED_ORIGINS.")

    def _check_key(self, connection: HTTPConnection, route: str) -> None:
        owner = connection.scope["owner"] = self._sign_ins.owner_of(connection)
        connection.scope["sign_ins"] = self._sign_ins
        path = connection.scope["path"]
        private = path.startswith(("/v1/", "/metrics")) and route not in ("GET /v1/auth", "DELETE /v1/auth")
        if private and owner is None:
            raise UnauthorisedError("The key is missing or wrong. Send it as `Authorization: Bearer KEY`.")

    def _while_signed_in(self, connection: HTTPConnection, receive: Receive, send: Send) -> Receive:
        """A socket may outlive the cookie that opened it."""

        async def checking() -> Message:
            message = await receive()
            if message["type"] != "websocket.receive" or self._sign_ins.owner_of(connection) is not None:
                return message
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": "Signed out."})
            return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

        return checking

    async def _limit_body(self, connection: HTTPConnection, route: str, receive: Receive) -> Receive:
        settings, upload = self._settings, _UPLOAD.fullmatch(route)
        limit = (
            settings.max_upload_bytes
            if upload
            else settings.max_message_bytes
            if _MASK.fullmatch(route)
            else MIB
        )
        declared, received = int(connection.headers.get("content-length", 0)), 0
        too_large = LimitError(f"The request's body is past the limit of {limit:,} bytes.")
        if declared > limit:
            raise too_large
        if route == "POST /v1/jobs":
            self._service.jobs.require_room()
        if upload:  # it is on disk twice for a moment: as it came, and in its place
            await lanes.disk(self._service.folder.require_space, 2 * declared)

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            before, received = received, received + len(message.get("body", b""))
            if received > limit:
                raise too_large
            if received // (16 * MIB) > before // (16 * MIB):  # others are filling the disk too
                await lanes.disk(self._service.folder.require_space)
            return message

        return counting
