"""Which documents are pictures, and where their pixels are."""

import json
import sqlite3
from pathlib import Path

import numpy as np

from searchlab.arrays import Longs
from searchlab.errors import SearchlabError
from searchlab.ingest.pictures import PICTURE, PictureFile
from searchlab.store.sources import find_file


def picture_numbers(connection: sqlite3.Connection) -> Longs:
    """The sources come first, so an index with no pictures is not scanned."""
    rows = connection.execute(
        "SELECT documents.number FROM sources CROSS JOIN files ON source = sources.number"
        " CROSS JOIN documents ON file = files.number"
        " WHERE json_extract(options, '$.images') AND format = ?",
        (PICTURE,),
    )
    return np.array([number for (number,) in rows], np.int64)


def picture_file(connection: sqlite3.Connection, key: str, file: int, metadata: str) -> PictureFile:
    source, own = find_file(connection, file)
    if own.format != PICTURE:
        raise SearchlabError(f"The document {key!r} is not a picture.")
    return PictureFile(Path(source.path, own.name), json.loads(metadata).get("sha256", ""))
