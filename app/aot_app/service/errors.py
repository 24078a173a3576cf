"""The service's own errors, and the status and words that a client gets for any error."""

import errno
import sqlite3

import structlog

from aot.errors import AotError, CapacityError, LimitError

log = structlog.get_logger()


class UnauthorisedError(AotError):
    """The key is missing or wrong."""


class ForbiddenError(AotError):
    """The request comes from a web page that is not ours."""


class NotFoundError(AotError):
    """It does not exist, or is another owner's."""


class ConflictError(AotError):
    """The request makes no sense in the present state."""


class WorkerLostError(AotError):
    """A worker died, and the trackers on it are gone."""


_STATUSES = (
    (UnauthorisedError, 401),
    (ForbiddenError, 403),
    (NotFoundError, 404),
    (ConflictError, 409),
    (LimitError, 413),
    (CapacityError, 503),
    (WorkerLostError, 503),
    (AotError, 422),
)


def explain(error: BaseException) -> tuple[int, str]:
    """An HTTP status and a sentence. An error that nobody expected is logged, and not shown."""
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return status, str(error)
    if is_disk_full(error):
        return 507, "The server's disk is full. Delete jobs or free some space, then try again."
    log.error("unexpected error", exc_info=error)
    return 500, f"The server met an unexpected {type(error).__name__}. Its log has the details."


def is_disk_full(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):  # it reports a quota as a failed write
        return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
