"""Which jobs are on a worker, and what becomes of a job when its stint there ends."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import structlog

from aot.errors import CapacityError
from aot_app.protocol.jobs import Status
from aot_app.service import lanes
from aot_app.service.errors import WorkerLostError, explain, is_disk_full
from aot_app.service.jobs.files import JobFiles
from aot_app.service.jobs.resuming import next_pass
from aot_app.service.jobs.runner import MAX_STRIKES, Outcome, Runner
from aot_app.service.settings import Settings
from aot_app.service.storage.database import Store
from aot_app.service.storage.folder import erase
from aot_app.service.storage.rows import Job
from aot_app.service.workers.pool import Pool

log = structlog.get_logger()

_RETRY_SECONDS = 1.0


@dataclass
class _Stint:
    runner: Runner
    task: "asyncio.Task[None]"


class JobQueue:
    def __init__(
        self, settings: Settings, store: Store, files: JobFiles, pool: Pool, on_end: Callable[[Job], None]
    ) -> None:
        self._settings, self._store, self._files, self._pool = settings, store, files, pool
        self._on_end = on_end
        self.waiting: dict[str, Job] = {}
        self.running: dict[str, _Stint] = {}
        self._closed = False

    def __len__(self) -> int:
        return len(self.waiting) + len(self.running)

    def add(self, job: Job) -> None:
        self.waiting[job.id] = job
        self.dispatch()

    def dispatch(self) -> None:
        """Starts jobs in order of arrival. A suspect runs alone, so that it takes no other with it."""
        seats = 0 if self._closed else self._settings.jobs_per_worker * len(self._pool.links)
        while self.waiting and len(self.running) < seats:
            job = next(iter(self.waiting.values()))
            runner = Runner(job, self._settings, self._store, self._files, self._pool, self._others_wait)
            if self.running and any(
                one.suspect for one in (runner, *(s.runner for s in self.running.values()))
            ):
                return
            del self.waiting[job.id]
            self.running[job.id] = _Stint(runner, asyncio.create_task(self._stint(runner)))

    async def withdraw(self, job_id: str) -> None:
        """Takes a job off its worker or out of the line. It may turn out to have ended by itself."""
        while stint := self.running.get(job_id):
            stint.runner.stopping = True
            await asyncio.wait([stint.task])
        self.waiting.pop(job_id, None)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*map(self.withdraw, list(self.running)))

    async def end(self, job_id: str, status: Status, error: str | None = None) -> Job:
        """What was made becomes the new revision, except that a failure never replaces an older one."""
        job, prompts = await self._store.job(job_id), await self._store.prompts(job_id)
        assert job.run is not None
        run = job.run.but(strikes=0, seconds_left=None)
        publish = run.done > 0 and not (status == "failed" and job.revision)
        changes: dict[str, Any] = {"status": status, "error": error, "run": run, "touched_at": time.time()}
        if publish:
            changes |= {"revision": run.revision, "prompted_frames": tuple(prompts)}
            reached = run.start + run.done
            if job.stale_from in range(run.start, reached) and not next_pass(run, prompts).backward:
                changes["stale_from"] = None if reached == job.frame_count else reached
        job = await self._store.end_run(job_id, publish=publish, **changes)
        await self.recall_video(job_id)
        log.info("job ended", job=job_id, status=status, frames=run.done, error=error)
        self._on_end(job)
        return job

    async def recall_video(self, job_id: str) -> None:
        for link in list(self._pool.links):
            await link.discard(self._files.source(job_id))

    async def _stint(self, runner: Runner) -> None:
        job_id, again = runner.job.id, None
        try:
            again = await self._run(runner)
        except Exception as error:
            await self._fail(runner, error)
        finally:
            del self.running[job_id]
            if again and not runner.stopping:
                self.waiting[job_id] = again
            self.dispatch()

    async def _run(self, runner: Runner) -> Job | None:
        """Gives the job back if it is to wait for another stint."""
        job_id, strikes = runner.job.id, runner.run.strikes
        if strikes >= MAX_STRIKES:
            cause = (
                f"The server or its worker died on {MAX_STRIKES} starts of this job, with no frame gained."
            )
            await self.end(job_id, "failed", cause)
            return None
        try:
            if await runner.go() is Outcome.FINISHED:
                await self.end(job_id, "done")
                return None
            strikes = 0
        except WorkerLostError:
            strikes = runner.run.strikes
        except CapacityError:
            job = await self._store.update_job(job_id, status="queued", run=runner.run.but(strikes=strikes))
            if not await self._pool.make_room():
                await asyncio.sleep(_RETRY_SECONDS)
            return job
        return await self._store.update_job(job_id, status="queued", run=runner.run.but(strikes=strikes))

    def _others_wait(self) -> bool:
        self.dispatch()  # the job that asks may have just cleared itself of suspicion
        return bool(self.waiting)

    async def _fail(self, runner: Runner, error: Exception) -> None:
        cause = explain(error)[1]
        if is_disk_full(error):
            await lanes.disk(erase, self._files.snapshots(runner.job.id))
        while not runner.stopping:
            try:
                await self.end(runner.job.id, "failed", cause)
                return
            except Exception as again:  # with no room even for that, the job waits for somebody to make some
                log.error("a failure could not be recorded", job=runner.job.id, cause=explain(again)[1])
                await asyncio.sleep(5 * _RETRY_SECONDS)
