"""The SQLite database. Each method is one transaction, on a thread of the store's own."""

import json
import sqlite3
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from aot.errors import InputError
from aot.media.results.frame import FrameResult
from aot.media.runs.marks import PROMPT_JSON, Prompt
from aot_app.service.errors import NotFoundError
from aot_app.service.lanes import Lane
from aot_app.service.storage.rows import Job, SessionRecord

VERSION = 1
"""Of the whole data folder."""

_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, owner TEXT NOT NULL, created_ns INTEGER NOT NULL,
    active INTEGER NOT NULL, touched_at REAL NOT NULL, record TEXT NOT NULL
);
CREATE INDEX jobs_by_owner ON jobs (owner, created_ns);
CREATE INDEX jobs_by_age ON jobs (active, touched_at);
CREATE TABLE prompts (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, frame INTEGER NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (job, frame)
);
-- A pending frame belongs to the revision in the making, and replaces its elder when that is whole.
CREATE TABLE frames (
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE, frame INTEGER NOT NULL, pending INTEGER NOT NULL,
    record TEXT NOT NULL, PRIMARY KEY (job, frame, pending)
);
CREATE TABLE sessions (id TEXT PRIMARY KEY, record TEXT NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""

P = ParamSpec("P")
T = TypeVar("T")


def _transaction(
    method: Callable[Concatenate["Store", P], T],
) -> Callable[Concatenate["Store", P], Coroutine[Any, Any, T]]:
    async def on_thread(self: "Store", /, *args: P.args, **kwargs: P.kwargs) -> T:
        def commit() -> T:
            with self._db:
                return method(self, *args, **kwargs)

        return await self._thread(commit)

    return on_thread


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = Lane("store", 1)
        try:
            self._db = sqlite3.connect(path, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version not in (0, VERSION):
                raise InputError(f"{path} has schema version {version}, and this release reads {VERSION}.")
            for pragma in (
                "auto_vacuum = FULL",
                "journal_mode = WAL",
                "synchronous = FULL",
                "foreign_keys = ON",
            ):
                self._db.execute(f"PRAGMA {pragma}")
            if version == 0:
                self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise InputError(f"The database {path} cannot be opened: {error}.") from error

    @_transaction
    def add_job(self, job: Job, prompts: Mapping[int, Prompt]) -> None:
        row = (job.id, job.owner, job.created_ns, job.active, job.touched_at, job.model_dump_json())
        self._db.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)", row)
        self._put_prompts(job.id, prompts)

    @_transaction
    def job(self, job_id: str) -> Job:
        return _job(self._db, job_id)

    @_transaction
    def jobs_of(self, owner: str, before_ns: int, limit: int) -> list[Job]:
        query = "SELECT record FROM jobs WHERE owner = ? AND created_ns < ? ORDER BY created_ns DESC LIMIT ?"
        return [Job.model_validate_json(row) for (row,) in self._db.execute(query, (owner, before_ns, limit))]

    @_transaction
    def all_jobs(self) -> list[Job]:
        rows = self._db.execute("SELECT record FROM jobs ORDER BY touched_at")
        return [Job.model_validate_json(row) for (row,) in rows]

    @_transaction
    def jobs_at_rest_since(self, moment: float) -> list[str]:
        rows = self._db.execute("SELECT id FROM jobs WHERE active = 0 AND touched_at < ?", (moment,))
        return [job_id for (job_id,) in rows]

    @_transaction
    def update_job(self, job_id: str, **changes: Any) -> Job:
        return self._update_job(job_id, changes)

    @_transaction
    def delete_job(self, job_id: str) -> None:
        self._db.execute("DELETE FROM jobs WHERE id = ?", (job_id,))

    @_transaction
    def prompts(self, job_id: str) -> dict[int, Prompt]:
        rows = self._db.execute("SELECT frame, record FROM prompts WHERE job = ? ORDER BY frame", (job_id,))
        return {frame: PROMPT_JSON.validate_json(row) for frame, row in rows}

    @_transaction
    def edit_prompts(self, job_id: str, prompts: Mapping[int, Prompt | None], **changes: Any) -> Job:
        """None deletes a frame's prompt."""
        job = self._update_job(job_id, changes)
        self._put_prompts(job_id, prompts)
        return job

    @_transaction
    def add_frames(self, job_id: str, frames: Sequence[FrameResult], **changes: Any) -> Job:
        """A job's first revision has no elder to wait behind."""
        job = self._update_job(job_id, changes)
        rows = ((job_id, frame.index, job.revision > 0, json.dumps(frame.to_json())) for frame in frames)
        self._db.executemany("INSERT OR REPLACE INTO frames VALUES (?, ?, ?, ?)", rows)
        return job

    @_transaction
    def end_run(self, job_id: str, *, publish: bool, **changes: Any) -> Job:
        action = "UPDATE OR REPLACE frames SET pending = 0" if publish else "DELETE FROM frames"
        self._db.execute(f"{action} WHERE job = ? AND pending", (job_id,))
        return self._update_job(job_id, changes)

    @_transaction
    def frames(self, job_id: str, start: int, end: int, limit: int, *, latest: bool) -> tuple[Job, list[str]]:
        """Each frame's JSON, with the job as it was at that moment."""
        rows = self._db.execute(
            "SELECT record, max(pending) FROM frames WHERE job = ? AND frame BETWEEN ? AND ? "
            "AND pending <= ? GROUP BY frame ORDER BY frame LIMIT ?",
            (job_id, start, end, latest, limit),
        )
        return _job(self._db, job_id), [row for row, _ in rows]

    @contextmanager
    def revision(self, job_id: str) -> Iterator[tuple[Job, Callable[[], Iterator[FrameResult]]]]:
        """Blocks. The job and its published frames, unchanged by whatever is written meanwhile."""
        with closing(sqlite3.connect(self._path)) as db:

            def frames() -> Iterator[FrameResult]:
                query = "SELECT record FROM frames WHERE job = ? AND NOT pending ORDER BY frame"
                return (FrameResult.from_json(json.loads(row)) for (row,) in db.execute(query, (job_id,)))

            db.execute("BEGIN")
            yield _job(db, job_id), frames

    @_transaction
    def put_session(self, session: SessionRecord) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO sessions VALUES (?, ?)", (session.id, session.model_dump_json())
        )

    @_transaction
    def all_sessions(self) -> list[SessionRecord]:
        return [
            SessionRecord.model_validate_json(row)
            for (row,) in self._db.execute("SELECT record FROM sessions")
        ]

    @_transaction
    def delete_session(self, session_id: str) -> None:
        self._db.execute("DELETE FROM sessions WHERE id = ?", (session_id,))

    def _update_job(self, job_id: str, changes: Mapping[str, Any]) -> Job:
        job = _job(self._db, job_id).but(**changes)
        self._db.execute(
            "UPDATE jobs SET active = ?, touched_at = ?, record = ? WHERE id = ?",
            (job.active, job.touched_at, job.model_dump_json(), job_id),
        )
        return job

    def _put_prompts(self, job_id: str, prompts: Mapping[int, Prompt | None]) -> None:
        for frame, prompt in prompts.items():
            self._db.execute("DELETE FROM prompts WHERE job = ? AND frame = ?", (job_id, frame))
            if prompt is not None:
                self._db.execute(
                    "INSERT INTO prompts VALUES (?, ?, ?)",
                    (job_id, frame, PROMPT_JSON.dump_json(prompt).decode()),
                )


def no_such_job() -> NotFoundError:
    return NotFoundError("There is no such job.")


def _job(db: sqlite3.Connection, job_id: str) -> Job:
    row = db.execute("SELECT record FROM jobs WHERE id = ?", (job_id,)).fetchone()
    if row is None:
        raise no_such_job()
    return Job.model_validate_json(row[0])
