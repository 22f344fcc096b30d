"""Old names, which go when their users have moved."""

import sqlite3

from searchlab.arrays import Longs
from searchlab.store.source_tables import SourceTables


def picture_numbers(connection: sqlite3.Connection) -> Longs:
    return SourceTables(connection).documents_in(["picture"])
