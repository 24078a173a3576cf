"""Threads for all that would block the event loop, in lanes so that slow work cannot hold up quick work."""

import asyncio
import os
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

owner: ContextVar[str] = ContextVar("owner", default="")
"""Whose work the running task does. The tasks that it starts, and its calls on a lane, inherit it."""

_running: "ContextVar[_Call[Any] | None]" = ContextVar("running", default=None)


class Abandoned(BaseException):
    """Like `CancelledError`, it passes through code that catches `Exception`."""


def stop_if_abandoned() -> None:
    """For a long call on a lane, between its steps: raises if its caller has been cancelled."""
    if (call := _running.get()) and call.abandoned:
        raise Abandoned


class _Call(Future[T]):
    def __init__(self, work: Callable[[], T]) -> None:
        super().__init__()
        self.abandoned = False
        self._work, self._context = [work], copy_context()

    def cancel(self) -> bool:
        self.abandoned = True
        if cancelled := super().cancel():
            self._work.clear()
        return cancelled

    def run(self) -> None:
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(self._context.run(self._perform))
            except BaseException as error:
                self.set_exception(error)

    def _perform(self) -> T:
        token = _running.set(self)
        try:
            return self._work.pop()()
        finally:
            _running.reset(token)  # or the result would last until the collector finds the circle


class Lane:
    """One owner's calls start in order, and take half the threads at most. Owners take turns."""

    def __init__(self, name: str, threads: int, niceness: int = 0) -> None:
        """Nice threads, and the codecs' that they start, give way to the model and the event loop."""
        be_nice = partial(os.nice, niceness) if sys.platform == "linux" else None  # only there a thread's own
        self._threads = ThreadPoolExecutor(threads, f"aot-{name}", be_nice)
        self._idle, self._share = threads, max(threads // 2, 1)
        self._waiting: dict[str, deque[_Call[Any]]] = {}
        self._busy: Counter[str] = Counter()
        self._lock, self._holds = threading.Lock(), 0

    async def __call__(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """If the caller is cancelled, a call that waits is dropped, and one that runs is abandoned."""
        return await asyncio.wrap_future(self.start(function, *args, **kwargs))

    def start(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        call = _Call(partial(function, *args, **kwargs))
        with self._lock:
            self._waiting.setdefault(owner.get(), deque()).append(call)
        self._dispatch()
        return call

    @contextmanager
    def held(self) -> Iterator[None]:
        """No call starts meanwhile."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            while self._dispatch():
                pass

    def _dispatch(self) -> bool:
        with self._lock:
            turn = self._next() if self._idle else None
        if turn:
            self._threads.submit(self._serve, [turn])
        return bool(turn)

    def _serve(self, turns: list[tuple[str, _Call[Any]]]) -> None:
        while turns:
            name, call = turns.pop()
            call.run()
            with self._lock:
                self._idle += 1
                self._busy[name] -= 1
                if name in self._waiting:  # to the back of the line
                    self._waiting[name] = self._waiting.pop(name)
                if turn := self._next():
                    turns.append(turn)

    def _next(self) -> tuple[str, _Call[Any]] | None:
        """Gives a thread to the owner who has the fewest."""
        name = min(self._waiting, key=self._busy.__getitem__, default=None)
        if name is None or self._holds or self._busy[name] >= self._share:
            return None
        call = self._waiting[name].popleft()
        if not self._waiting[name]:
            del self._waiting[name]
        self._idle -= 1
        self._busy[name] += 1
        return name, call


disk = Lane("disk", 12)
"""Reading and writing files."""

media = Lane("media", 6, niceness=10)
"""A frame or a mask that somebody is waiting for."""

bulk = Lane("bulk", 4, niceness=15)
"""A pass over a whole video."""
