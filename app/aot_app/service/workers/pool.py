"""The front end's view of its workers, wherever they run."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import structlog

from aot.errors import CapacityError
from aot.types import Recipe
from aot_app.service.errors import WorkerLostError
from aot_app.service.models import Models
from aot_app.service.storage.rows import TrackerState
from aot_app.service.workers.messages import Usage
from aot_app.service.workers.worker import Worker

log = structlog.get_logger()

T = TypeVar("T")

_WAIT_SECONDS = 30
"""How long a request waits for a worker that is starting."""

_ANSWER_SECONDS = 10

_TRACKER_GUESS = 256 << 20
"""A tracker's need is known only at its first mask. Counting this for each spreads a burst of work."""


class Link:
    """A worker in this process, which reads our files where they are."""

    def __init__(self, name: str, worker: Worker) -> None:
        self.name, self.worker = name, worker
        self.trackers: set[str] = set()
        self.models: set[str] = set()
        self.loading = asyncio.Lock()

    async def send(self, path: Path) -> Path:
        """Where the worker can read this file, until `discard`."""
        return path

    async def discard(self, path: Path) -> None:
        pass

    @asynccontextmanager
    async def lend(self, path: Path) -> AsyncIterator[Path]:
        try:
            yield await self.send(path)
        finally:
            await self.discard(path)

    async def close(self, key: str) -> None:
        with suppress(WorkerLostError):
            await self.worker.close(key)
        self.trackers.discard(key)


class Pool:
    def __init__(self, models: Models) -> None:
        self.models = models
        self.links: list[Link] = []
        self.on_join: Callable[[], None] = lambda: None
        self.make_room: Callable[[], Awaitable[bool]] = lambda: asyncio.sleep(0, False)
        """Frees some memory, or says that it cannot."""
        self._any = asyncio.Event()

    async def join(self, link: Link) -> None:
        """Starts a worker and warms it up with the default model."""
        name = await self.models.prepare(await link.worker.start())
        await self.load(link, name)
        await link.worker.warm_up(name)
        self.links.append(link)
        self._any.set()
        self.on_join()
        log.info("worker ready", worker=link.name, model=name)

    def leave(self, link: Link) -> None:
        if link in self.links:
            self.links.remove(link)
            log.warning("worker lost", worker=link.name)
        if not self.links:
            self._any.clear()

    async def first(self, patience: float | None = _WAIT_SECONDS) -> Link:
        try:
            async with asyncio.timeout(patience):
                while not self.links:
                    await self._any.wait()
        except TimeoutError:
            raise CapacityError("No worker is ready. Try again soon.") from None
        return self.links[0]

    async def usage(self) -> dict[Link, Usage]:
        """Of the workers that answer: one that hangs gets no new work, and holds up none."""
        links = list(self.links)
        answers = await asyncio.gather(
            *(asyncio.wait_for(link.worker.usage(), _ANSWER_SECONDS) for link in links),
            return_exceptions=True,
        )
        return {link: usage for link, usage in zip(links, answers, strict=True) if isinstance(usage, Usage)}

    async def load(self, link: Link, name: str) -> None:
        if name not in link.models:
            async with link.loading:
                if name not in link.models:
                    async with link.lend(await self.models.weights(name)) as weights:
                        await self.with_room(partial(link.worker.load, name, weights))
                    link.models.add(name)

    async def recipe(self, model: str | None, options: dict[str, object]) -> Recipe:
        link = await self.first()
        name = await self.models.resolve(model)
        await self.load(link, name)
        return await link.worker.recipe(name, options)

    async def open(self, key: str, recipe: Recipe, snapshot: Path | None) -> tuple[Link, TrackerState]:
        """Makes a tracker on the worker with the most free memory."""
        await self.first()
        return await self.with_room(partial(self._open, key, recipe, snapshot))

    async def with_room(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Tries again for as long as memory is what it lacks and some can be freed."""
        while True:
            try:
                return await attempt()
            except CapacityError:
                if not await self.make_room():
                    raise

    async def _open(self, key: str, recipe: Recipe, snapshot: Path | None) -> tuple[Link, TrackerState]:
        usage = await self.usage()
        if not usage:
            raise CapacityError("No worker answers. Try again soon.")
        link = max(usage, key=lambda link: usage[link].free_bytes - len(link.trackers) * _TRACKER_GUESS)
        link.trackers.add(key)
        try:
            await self.load(link, recipe.model)
            async with link.lend(snapshot) if snapshot else nullcontext() as copy:
                state = await link.worker.open(key, recipe, copy)
        except BaseException:
            link.trackers.discard(key)
            raise
        log.info("tracker opened", key=key, worker=link.name, frames=state.frame_count)
        return link, state
