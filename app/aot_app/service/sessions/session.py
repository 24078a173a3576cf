"""One live tracker, which moves between a worker and its snapshot on disk."""

import asyncio
import io
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from enum import IntEnum
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import structlog

from aot.errors import AotError, InputError, LimitError
from aot.media.masks.legend import Legend
from aot.media.runs.edits import MaskFiles
from aot.models.catalog import CLICK_MODEL
from aot.types import MAX_OBJECTS, Recipe
from aot_app.protocol.sessions import Mark, MaskMessage, ObjectMessage, SelectMessage
from aot_app.service import lanes, metrics
from aot_app.service.errors import NotFoundError, WorkerLostError, explain
from aot_app.service.settings import Settings
from aot_app.service.storage.database import Store
from aot_app.service.storage.folder import erase, keep_only, write_durably
from aot_app.service.storage.rows import SessionRecord, new_id
from aot_app.service.workers.messages import Stepped, UnreadableFrameError
from aot_app.service.workers.pool import Link, Pool

log = structlog.get_logger()

P = ParamSpec("P")
T = TypeVar("T")


class Close(IntEnum):
    """Why a socket is closed."""

    FAILED = 1011
    RECONNECT = 1012
    TRY_LATER = 1013
    DELETED = 4404
    TAKEN_OVER = 4409


class Socket(Protocol):
    def hang_up(self, code: Close, reason: str) -> None:
        """From now on, the socket starts nothing on the session."""


def _exclusive(
    method: Callable[Concatenate["Session", P], Awaitable[T]],
) -> Callable[Concatenate["Session", P], Coroutine[Any, Any, T]]:
    """One operation at a time. Once begun it is carried through, even if its caller is cancelled."""

    @wraps(method)
    async def exclusive(self: "Session", /, *args: P.args, **kwargs: P.kwargs) -> T:
        def finish(task: "asyncio.Future[T]") -> None:
            self.lock.release()
            if not task.cancelled():
                task.exception()  # there may be no caller left to take it

        await self.lock.acquire()
        if self._erased:
            self.lock.release()
            raise no_such_session()
        task = asyncio.ensure_future(method(self, *args, **kwargs))
        task.add_done_callback(finish)
        return await asyncio.shield(task)

    return exclusive


class Session:
    def __init__(
        self, record: SessionRecord, home: Path, settings: Settings, store: Store, pool: Pool
    ) -> None:
        self.record = self.saved = record
        self.saved_at = time.time()
        self.link: Link | None = None
        self.socket: Socket | None = None
        self.marks: list[Mark] = []
        self.lock = asyncio.Lock()
        self._key = record.id
        self._home, self._settings, self._store, self._pool = home, settings, store, pool
        self._erased = False

    @_exclusive
    async def wake(self) -> int:
        """Puts the tracker on a living worker, and gives the next frame's number."""
        if self.link:
            with suppress(WorkerLostError):
                await self._ask(self.link.worker.usage())
        await self._resident()
        self.record = self.record.but(touched_at=time.time())
        return self.record.next_frame

    @_exclusive
    async def step(self, data: bytes, upcoming: bytes | None) -> Stepped:
        """The frame takes a number whatever becomes of it."""
        self._take_number()
        marks = list(self.marks)
        try:
            link = await self._resident()
            self.marks = []
            if any(isinstance(mark, SelectMessage) for mark in marks):
                await self._pool.load(link, CLICK_MODEL)
            stepped = await self._pool.with_room(
                lambda: self._ask(link.worker.step(self._key, data, marks, self.record.legend, upcoming))
            )
        except UnreadableFrameError as error:
            self.marks = marks
            raise error.args[0] from None
        metrics.count_step("live", stepped.seconds)
        self.record = self.record.but(tracker=stepped.tracker, legend=stepped.legend)
        if marks:
            await self._save_if_possible()
        return stepped

    def drop(self) -> None:
        self._take_number()
        metrics.DROPS.inc()

    @_exclusive
    async def mark(self, mark: Mark) -> None:
        """Keeps a mark for the next frame, having checked what can be checked without it."""
        marks, settings, tracker = [*self.marks, mark], self._settings, self.record.tracker
        held = sum(len(one.png) for one in marks if isinstance(one, MaskMessage))
        if len(marks) > 2 * MAX_OBJECTS or held > settings.max_message_bytes:
            raise LimitError("Too many marks are waiting for a frame. Send the frame that they are for.")
        if isinstance(mark, MaskMessage):
            files = MaskFiles(tracker.size, self.record.legend, settings.max_pixels)
            await lanes.media(files.read, mark.png, mark.mask_kind, mark.id)
        elif isinstance(mark, ObjectMessage):
            self._require_object(mark.id)
        self.marks = marks

    @_exclusive
    async def remove(self, object_id: int) -> None:
        self._require_object(object_id)
        link = await self._resident()
        tracker = await self._ask(link.worker.remove(self._key, object_id))
        self.record = self.record.but(tracker=tracker, touched_at=time.time())
        await self._save_if_possible()

    @_exclusive
    async def snapshot(self) -> bytes:
        if self.link:
            return await self._ask(self.link.worker.save(self._key))
        return await lanes.disk((self._home / str(self.record.snapshot)).read_bytes)

    @_exclusive
    async def restore(self, recipe: Recipe, upload: Path) -> None:
        """The old tracker goes only once the new one has loaded and is on disk."""
        key, name = new_id(), f"{new_id()}.safetensors"
        link, tracker = await self._pool.open(key, recipe, upload)
        try:
            with await lanes.disk(lambda: upload.open("rb")) as file:
                await lanes.disk(write_durably, self._home / name, file)
            legend = Legend(used=set(tracker.objects))
            changes = {"recipe": recipe, "tracker": tracker, "legend": legend, "snapshot": name}
            record = self.record.but(**changes, next_frame=tracker.frame_count, touched_at=time.time())
            await self._store.put_session(record)
        except Exception:
            await link.close(key)
            raise
        self._hang_up(Close.RECONNECT, "A snapshot was uploaded.")
        await self._leave_worker()
        self.link, self._key, self.record, self.saved, self.marks = link, key, record, record, []
        await lanes.disk(keep_only, self._home, [name])

    @_exclusive
    async def save(self) -> None:
        await self._save_if_possible()

    @_exclusive
    async def park(self) -> None:
        """Moves to disk, unless that would lose something."""
        if await self._save_if_possible():
            await self._leave_worker()

    @_exclusive
    async def erase(self) -> None:
        await self._store.delete_session(self.record.id)
        self._erased = True
        self._hang_up(Close.DELETED, "The session was deleted.")
        await self._leave_worker()
        await lanes.disk(erase, self._home)

    def _take_number(self) -> None:
        self.record = self.record.but(next_frame=self.record.next_frame + 1, touched_at=time.time())

    def _require_object(self, object_id: int) -> None:
        if object_id not in self.record.tracker.objects:
            raise InputError(f"Object {object_id} is not being tracked.")

    async def _resident(self) -> Link:
        if self.link is None:
            snapshot = self._home / self.record.snapshot if self.record.snapshot else None
            self.link, _ = await self._pool.open(self._key, self.record.recipe, snapshot)
        return self.link

    async def _ask(self, call: Awaitable[T]) -> T:
        """Goes back to the snapshot if the worker dies, or may have left the tracker half changed."""
        try:
            return await call
        except Exception as error:
            if isinstance(error, AotError | UnreadableFrameError) and not isinstance(error, WorkerLostError):
                raise
            cause = explain(error)[1]
            await self._leave_worker()
            self.record, self.marks = self.saved.but(touched_at=time.time()), []
            log.warning(
                "session rewound", session=self.record.id, next_frame=self.record.next_frame, cause=cause
            )
            self._hang_up(Close.RECONNECT if isinstance(error, WorkerLostError) else Close.FAILED, cause)
            raise WorkerLostError(cause) from error

    async def _save_if_possible(self) -> bool:
        """A full disk does not stop a stream."""
        record, self.saved_at = self.record, time.time()
        if record == self.saved:
            return True
        try:
            if self.link and record.tracker != self.saved.tracker:
                data = await self._ask(self.link.worker.save(self._key))
                record = record.but(snapshot=f"{new_id()}.safetensors")
                await lanes.disk(write_durably, self._home / str(record.snapshot), io.BytesIO(data))
            await self._store.put_session(record)
            self.saved, self.record = record, self.record.but(snapshot=record.snapshot)
        except Exception as error:
            log.error("session not saved", session=record.id, cause=explain(error)[1])
        await lanes.disk(keep_only, self._home, [self.saved.snapshot])
        return self.saved is record

    async def _leave_worker(self) -> None:
        link, self.link = self.link, None
        if link:
            await link.close(self._key)

    def _hang_up(self, code: Close, reason: str) -> None:
        if self.socket:
            self.socket.hang_up(code, reason)


def no_such_session() -> NotFoundError:
    return NotFoundError("There is no such session.")
