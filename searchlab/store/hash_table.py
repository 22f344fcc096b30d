"""Where the vector of each input hash is, for more vectors than memory could list."""

import sqlite3
from collections.abc import Iterable


class HashTable:
    def __init__(self) -> None:
        # An unnamed database spills to a temporary file, which goes when it is closed.
        self._connection = sqlite3.connect("")
        self._connection.execute(
            "CREATE TABLE rows (hash BLOB PRIMARY KEY, shard INTEGER, row INTEGER) WITHOUT ROWID"
        )

    def add(self, shard: int, hashes: Iterable[bytes]) -> None:
        """The hashes are in the order of the shard's rows. A repeated one keeps its first place."""
        rows = ((key, shard, row) for row, key in enumerate(hashes))
        self._connection.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?, ?)", rows)

    def find(self, hashes: Iterable[bytes]) -> list[tuple[int, int, bytes]]:
        """The shard, row and hash of each one that is known, sorted so that reads are in order."""
        query = "SELECT shard, row, hash FROM rows WHERE hash = ?"
        return sorted(place for key in hashes for place in self._connection.execute(query, (key,)))

    def close(self) -> None:
        self._connection.close()
