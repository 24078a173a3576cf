"""A TCP relay in front of a test's own server, which can lose what either side sends."""

import select
import socket
from contextlib import suppress
from threading import Thread


class Relay:
    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.break_at_answer = None
        """Bytes that the server is about to send: in their place, the connection breaks. Once."""
        self.break_at_size = None
        """The same for a chunk of the client's that is at least this long."""
        Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                if source is server and self.break_at_answer and self.break_at_answer in data:
                    self.break_at_answer = None
                    return
                if source is client and self.break_at_size and len(data) >= self.break_at_size:
                    self.break_at_size = None
                    return
                (server if source is client else client).sendall(data)
