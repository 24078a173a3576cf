"""Turns a result's order by frame into an order by object, outside memory."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any


class Spool:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE rows (key, position, value, PRIMARY KEY (key, position))")

    def add(self, key: object, position: int, value: Any) -> None:
        self._database.execute("INSERT INTO rows VALUES (?, ?, ?)", (repr(key), position, json.dumps(value)))

    def rows(self, key: object) -> Iterator[tuple[int, Any]]:
        """The positions and values that were added under a key, by rising position."""
        query = "SELECT position, value FROM rows WHERE key = ? ORDER BY position"
        return (
            (position, json.loads(value)) for position, value in self._database.execute(query, (repr(key),))
        )


@contextmanager
def open_spool() -> Iterator[Spool]:
    with closing(sqlite3.connect("")) as database:  # a nameless database is a temporary file
        yield Spool(database)
