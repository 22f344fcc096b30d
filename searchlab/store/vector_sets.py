"""The catalogue's record of vectors: one set for each model, made of shards of passages."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Floats, Longs
from searchlab.errors import DamageError
from searchlab.store.catalog import CATALOG, BadRowError, Catalog
from searchlab.store.checksums import checked_file
from searchlab.vectors.shard import Shard

_NUMBER_BITS = 40  # No index has given out more document numbers.


@dataclass(frozen=True)
class PictureSettings:
    """The classifier whose labels place pictures among a text model's vectors."""

    model: str
    fingerprint: str
    revision: str | None
    folder: str
    stamp: str


@dataclass(frozen=True)
class Weighing:
    """How much a set's vectors count beside words, and the index on which that was measured."""

    weight: float
    documents: int
    last_number: int  # Any later document has a higher one.


# Of a set from before weights were measured. Its next `embed` finds every document new.
_UNWEIGHED = asdict(Weighing(1, 0, -1))


@dataclass(frozen=True)
class VectorSettings:
    truncate: bool
    fingerprint: str
    revision: str | None  # on the hub
    # Where the model's files were (relative to the index, if it was trained there), and their sizes
    # and times. With these, a search need not ask the hub or hash the model.
    folder: str
    stamp: str
    fast: bool = False
    pictures: PictureSettings | None = None
    # Whether the recorded precision is the one that computed the vectors. Format 1 did not check.
    verified_precision: bool = False
    weighing: Weighing | None = None  # None until the first `embed` ends

    @property
    def picture_key(self) -> str:
        """Equal only where a picture gets the same vector."""
        return self.fingerprint + (f"-{self.pictures.fingerprint}" if self.pictures else "")


class VectorSet(NamedTuple):
    number: int
    model: str
    settings: VectorSettings
    serving: bool


class StoredShard(NamedTuple):
    number: int
    file: str
    documents: Longs  # each row's document number, negated if the row has no meaning


def list_sets(catalog: Catalog) -> list[VectorSet]:
    rows = catalog.execute("SELECT * FROM vector_sets ORDER BY number")
    return [
        VectorSet(number, model, _settings(**json.loads(settings)), bool(serving))
        for number, model, settings, serving in rows
    ]


def _settings(
    pictures: dict[str, Any] | None = None,
    weighing: dict[str, Any] | None = _UNWEIGHED,
    **others: Any,
) -> VectorSettings:
    return VectorSettings(
        **others,
        pictures=PictureSettings(**pictures) if pictures else None,
        weighing=Weighing(**weighing) if weighing else None,
    )


def list_shards(catalog: Catalog, vector_set: int) -> list[StoredShard]:
    rows = catalog.execute(
        "SELECT number, file, documents FROM shards WHERE vector_set = ? ORDER BY number",
        (vector_set,),
    )
    return [StoredShard(number, file, shard_documents(blob)) for number, file, blob in rows]


def shard_documents(blob: bytes) -> Longs:
    """The blob has no checksum, but zeros, text and noise all give impossible numbers."""
    documents = np.frombuffer(blob, "<i8")
    if not (documents.all() and np.isin(documents >> _NUMBER_BITS, (0, -1)).all()):
        raise BadRowError("shards")
    return documents


def read_passages(catalog: Catalog, columns: str, places: Longs) -> list[Any]:
    """Each place is a shard's number and a row of it."""
    found = catalog.execute(
        f"SELECT {columns} FROM json_each(?) CROSS JOIN passages"
        " ON shard = value >> 32 AND row = value & 0xFFFFFFFF",
        (json.dumps((places[:, 0] << 32 | places[:, 1]).tolist()),),
    ).fetchall()
    if len(found) != len(places):
        raise DamageError(catalog.folder / CATALOG)
    return found


def find_vectors(catalog: Catalog, input_hashes: Sequence[bytes]) -> dict[bytes, Floats]:
    """The vectors that any set already has for these inputs."""
    rows_by_file: dict[str, dict[bytes, int]] = {}
    for input_hash in input_hashes:
        for file, row in catalog.execute(
            "SELECT file, row FROM passages JOIN shards ON shard = number"
            " WHERE input_hash = ? LIMIT 1",
            (input_hash,),
        ):
            rows_by_file.setdefault(file, {})[input_hash] = row
    found: dict[bytes, Floats] = {}
    for file, rows in rows_by_file.items():
        # What a damaged or missing shard held is embedded again.
        with suppress(DamageError, FileNotFoundError):
            vectors = Shard(checked_file(catalog, file)).fetch(np.array(list(rows.values())))
            found.update(zip(rows, vectors, strict=True))
    return found
