"""Who has a device next, and whether there is memory for them. Nothing here knows a tensor."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from aot.errors import CapacityError, LimitError

JOB_SHARE = 0.25
"""Seconds that waiting jobs earn for each second of live steps: a fifth of a contended device."""


_Line = dict[str, deque[asyncio.Future[None]]]
"""Each owner's waiting steps, with the owner whose turn is next in front."""


class Scheduler:
    """Gives out a device a step at a time: to live frames first, and within each kind to each owner in turn.

    A session or job has at most one step waiting, so an owner's own go round in order of arrival.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._live: _Line = {}
        self._jobs: _Line = {}
        self._busy = False
        self._owed_to_jobs = 0.0

    @asynccontextmanager
    async def turn(self, *, live: bool, owner: str = "") -> AsyncIterator[None]:
        line = self._live if live else self._jobs
        if self._busy:
            await self._wait_in(line.setdefault(owner, deque()))
        self._busy = True
        started = self._clock()
        try:
            yield
        finally:
            seconds = self._clock() - started
            if not live:  # steps that nobody contended are not held against jobs later
                self._owed_to_jobs = max(self._owed_to_jobs - seconds, -seconds)
            elif self._jobs:
                self._owed_to_jobs += JOB_SHARE * seconds
            if owner in line:
                line[owner] = line.pop(owner)
            self._hand_on()

    async def _wait_in(self, tickets: deque[asyncio.Future[None]]) -> None:
        ticket = asyncio.get_running_loop().create_future()
        tickets.append(ticket)
        try:
            await ticket
        except asyncio.CancelledError:
            if not ticket.cancelled():  # the turn came at the same moment
                self._hand_on()
            raise

    def _hand_on(self) -> None:
        for line in (self._jobs, self._live) if self._owed_to_jobs > 0 else (self._live, self._jobs):
            while line:
                owner, tickets = next(iter(line.items()))
                ticket = tickets.popleft()
                if not tickets:
                    del line[owner]
                if not ticket.cancelled():
                    ticket.set_result(None)
                    return
        self._busy = False


class Ledger:
    """A device's memory, promised before it is allocated. Safe from several threads.

    A device runs one step at a time, so holders share one scratch space: the largest that any needs.
    """

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._needs: dict[str, tuple[int, int]] = {}
        self._lock = threading.Lock()

    @property
    def free(self) -> int:
        with self._lock:
            return self._room - _total(self._needs.values())

    def reserve(self, holder: str, held: int, scratch: int = 0) -> None:
        """Makes this the holder's whole reservation, or raises and changes nothing."""
        with self._lock:
            self._check((held, scratch), [need for other, need in self._needs.items() if other != holder])
            self._needs[holder] = held, scratch

    def keep(self, size: int) -> None:
        """Reserves for good, as for a model's weights."""
        with self._lock:
            self._check((size, 0), list(self._needs.values()))
            self._room -= size

    def release(self, holder: str) -> None:
        with self._lock:
            self._needs.pop(holder, None)

    def _check(self, need: tuple[int, int], others: list[tuple[int, int]]) -> None:
        size = sum(need)
        if size > self._room:
            raise LimitError(
                f"This needs {size >> 20:,} MiB, and a worker has {self._room >> 20:,} MiB for all its work. "
                "Use a smaller max_size or max_memory_frames, fewer objects or a smaller model."
            )
        if _total([need, *others]) > self._room:
            raise CapacityError(
                f"The {size >> 20:,} MiB that this needs are in use by other work. Try again soon."
            )


def _total(needs: Collection[tuple[int, int]]) -> int:
    return sum(held for held, _ in needs) + max((scratch for _, scratch in needs), default=0)
