"""One stint of a job on a worker: from its nearest snapshot, until it ends, fails or gives way."""

import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from aot.errors import InputError
from aot_app.service import lanes, metrics
from aot_app.service.jobs.files import JobFiles
from aot_app.service.jobs.labels import Prompts
from aot_app.service.jobs.resuming import Pass, Snapshots, next_pass
from aot_app.service.settings import Settings
from aot_app.service.storage.database import Store
from aot_app.service.storage.rows import Job, Run
from aot_app.service.workers.job_pass import Batch, Span
from aot_app.service.workers.pool import Link, Pool

MAX_STRIKES = 3
_REPLAY_STRIKE = 0.25
"""A crash on the way back through frames that were tracked before is seldom the job's own doing."""


class Outcome(Enum):
    FINISHED = auto()
    STOPPED = auto()
    GAVE_WAY = auto()


class Runner:
    def __init__(
        self,
        job: Job,
        settings: Settings,
        store: Store,
        files: JobFiles,
        pool: Pool,
        others_wait: Callable[[], bool],
    ) -> None:
        assert job.run is not None
        self.job, self.run = job, job.run
        self.stopping = False
        self._settings, self._store, self._files, self._pool = settings, store, files, pool
        self._others_wait = others_wait
        self._started = time.monotonic()
        self._strikes_before = job.run.strikes
        self._pace: list[tuple[float, int]] = []

    @property
    def suspect(self) -> bool:
        """Whether this may be its last start, and it has yet to make a frame."""
        return self._strikes_before >= MAX_STRIKES - 1

    async def go(self) -> Outcome:
        prompts = await self._store.prompts(self.job.id)
        await self._update(self.run.but(strikes=self._strikes_before + _REPLAY_STRIKE))
        while True:
            this = next_pass(self.run, prompts)
            if this.stop is not None and not this.before(this.frontier, this.stop):
                return Outcome.FINISHED
            outcome = await self._pass(this, prompts)
            if outcome is not Outcome.FINISHED:
                return outcome
            if not this.backward:
                if (reached := self.run.start + self.run.done) != this.stop:
                    await self._update(self.run.but(end=None), frame_count=reached)
                return outcome

    async def _pass(self, this: Pass, prompts: Prompts) -> Outcome:
        job = self.job
        snapshots = await lanes.disk(
            Snapshots, self._files.snapshots(job.id), this, prompts, self._settings.job_snapshots
        )
        link, start = await self._open(this, snapshots)
        try:
            video = await link.send(self._files.source(job.id))
            replay, onward = (
                Span(start, this.frontier, this.backward),
                Span(this.frontier, this.stop, this.backward),
            )
            for span, strike in [(replay, _REPLAY_STRIKE), (onward, 1)]:
                if span.start == span.stop:
                    continue
                await self._update(self.run.but(strikes=self._strikes_before + strike), status="running")
                await link.worker.begin_pass(job.id, video, prompts, span)
                if (outcome := await self._follow(link, this, snapshots)) is not Outcome.FINISHED:
                    return outcome
            return Outcome.FINISHED
        finally:
            await link.close(job.id)

    async def _follow(self, link: Link, this: Pass, snapshots: Snapshots) -> Outcome:
        while not self.stopping:
            batch = await link.worker.advance(self.job.id)
            await self._keep(batch, this, snapshots)
            if batch.finished:
                return Outcome.FINISHED
            slice_over = time.monotonic() - self._started >= self._settings.job_slice_seconds
            if self._others_wait() and slice_over and any(made.snapshot for made in batch.made):
                return Outcome.GAVE_WAY
        return Outcome.STOPPED

    async def _open(self, this: Pass, snapshots: Snapshots) -> tuple[Link, int]:
        while snapshot := await lanes.disk(snapshots.nearest):
            try:
                link, _ = await self._pool.open(self.job.id, self.job.recipe, snapshot.path)
            except InputError:  # a damaged snapshot costs only a longer replay
                await lanes.disk(snapshot.path.unlink)
            else:
                return link, snapshot.next_frame
        link, _ = await self._pool.open(self.job.id, self.job.recipe, None)
        return link, this.origin

    async def _keep(self, batch: Batch, this: Pass, snapshots: Snapshots) -> None:
        """Frames first: a snapshot is of use only if all the frames before it are stored."""
        warnings = tuple(dict.fromkeys(self.job.warnings + batch.warnings))
        if not batch.made and warnings == self.job.warnings:
            return
        await lanes.disk(self._files.folder.require_space)
        new = [made.frame for made in batch.made if not this.before(made.frame.index, this.frontier)]
        run = self.run.but(done=self.run.done + len(new))
        if new:
            self._strikes_before = 0
            run = run.but(strikes=1, frame=new[-1].index, seconds_left=self._seconds_left(run))
        self.job, self.run = await self._store.add_frames(self.job.id, new, run=run, warnings=warnings), run
        for made in batch.made:
            metrics.count_step("job", made.seconds)
            if made.snapshot:
                await lanes.disk(snapshots.add, made.frame.index + this.step, made.snapshot)

    def _seconds_left(self, run: Run) -> float | None:
        """At the pace of the last few batches, which follows the load on the worker."""
        self._pace = [*self._pace[-31:], (time.monotonic(), run.done)]
        (since, done_then), (now, _) = self._pace[0], self._pace[-1]
        total = self.job.frames_in(run)
        if not total or run.done == done_then:
            return run.seconds_left
        return round((total - run.done) * (now - since) / (run.done - done_then), 1)

    async def _update(self, run: Run, **changes: Any) -> None:
        self.job, self.run = await self._store.update_job(self.job.id, run=run, **changes), run
