"""Sessions: a tracker that the server keeps between frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Unpack

from aot_app.client.connection import Connection, File, Tracking, route
from aot_app.client.marks import Picture
from aot_app.client.sources import LiveStream, RecordedStream
from aot_app.client.stream import Marks, Stream
from aot_app.protocol.sessions import Policy, Session


class Sessions:
    def __init__(self, connection: Connection) -> None:
        self._server = connection

    def create(self, policy: Policy = "every", **tracking: Unpack[Tracking]) -> Session:
        """`every` tracks each frame; `latest` drops those that are stale, which bounds a camera's delay."""
        return Session(**self._server.ask("POST", route("sessions"), json={"policy": policy, **tracking}))

    def get(self, session_id: str) -> Session:
        return Session(**self._server.ask("GET", route("sessions", session_id)))

    def list(self) -> Iterator[Session]:
        """All of yours, newest first."""
        return (Session(**session) for session in self._server.pages("sessions"))

    def delete(self, session_id: str) -> None:
        self._server.ask("DELETE", route("sessions", session_id))

    def save(self, session_id: str, path: File) -> Path:
        """Downloads a snapshot, the file that `Tracker.load` reads."""
        return self._server.download(route("sessions", session_id, "snapshot"), path)

    def load(self, session_id: str, path: File) -> Session:
        """The session takes a snapshot's model, options and state."""
        self._server.require_upload(Path(path).stat().st_size)
        with Path(path).open("rb") as file:
            return Session(**self._server.ask("PUT", route("sessions", session_id, "snapshot"), content=file))

    def play(
        self,
        session_id: str,
        frames: Sequence[Picture] | Callable[[int], Iterable[Picture]],
        marks: Marks | None = None,
    ) -> Stream:
        """Streams a recording from the session's next frame, and goes back in it if the server does.

        `frames` is the whole recording, or a function that gives it from a frame number on.
        """
        if callable(frames):
            return RecordedStream(self._server, session_id, frames, marks)
        return self.play(session_id, lambda start: (frames[n] for n in range(start, len(frames))), marks)

    def live(self, session_id: str, frames: Iterable[Picture], marks: Marks | None = None) -> LiveStream:
        """Streams frames that come only once, as a camera's do."""
        return LiveStream(self._server, session_id, frames, marks)
