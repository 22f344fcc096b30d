"""How a document's passages are stored with it: one object for each vector set.

`rows` is binary, with doc values, so a search fetches it without the text, and a script can scan
it. It has the vectors' width, and for each passage its span and its vector, all little-endian.
"""

import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Ints
from searchlab.cluster.clause import Clause
from searchlab.cluster.client.connection import Json
from searchlab.store.vector_sets import VectorSet
from searchlab.vectors.passage_rows import PassageRow

PREFIX = "vectors_"
HEADER_BYTES, SPAN_BYTES = 4, 8
# A unit vector's numbers lie between -1 and 1, so 16 bits hold them better as integers than as
# floats. No cosine moves by more than about 0.00005.
SCALE = 32767

_PROPERTIES = {
    "rows": {"type": "binary", "doc_values": True},
    "passages": {"type": "integer"},  # 0 if the model cannot read the document
    "hashes": {"type": "keyword", "doc_values": False},  # of the passages' inputs, in their order
    "generation": {"type": "long"},  # It tells which documents a weighing has not seen.
}


class DocumentVectors(NamedTuple):
    spans: Ints  # (passages, 2)
    vectors: Floats  # (passages, width)


def new_set_number() -> int:
    """None is used twice, so a slow reader never takes a new model's vectors for an old one's."""
    return secrets.randbits(48)


def field_of(vector_set: VectorSet, part: str = "") -> str:
    return f"{PREFIX}{vector_set.number}.{part}".removesuffix(".")


def mappings(sets: Iterable[VectorSet]) -> Json:
    """The properties that an index needs before it is given these sets' fields."""
    return {field_of(vector_set): {"properties": _PROPERTIES} for vector_set in sets}


def seen_by(vector_set: VectorSet) -> Clause:
    return Clause({"exists": {"field": field_of(vector_set, "passages")}})


def covered_by(vector_set: VectorSet) -> Clause:
    return Clause({"range": {field_of(vector_set, "passages"): {"gt": 0}}})


def next_generation(vector_set: VectorSet) -> int:
    """That of the documents which are embedded before the set is next weighed."""
    weighing = vector_set.settings.weighing
    return weighing.last_number + 1 if weighing else 0


def vector_fields(
    vector_set: VectorSet, rows: Sequence[PassageRow], vectors: Floats, generation: int
) -> Json:
    """For all the rows of one document."""
    read = [place for place, row in enumerate(rows) if row.input_hash]
    width = vectors.shape[1]
    packed = np.empty(len(read), _row_type(width))
    packed["span"] = np.reshape([(rows[place].start, rows[place].end) for place in read], (-1, 2))
    packed["vector"] = np.rint(vectors[read].clip(-1, 1) * SCALE)
    fields = {
        "rows": b64encode(width.to_bytes(HEADER_BYTES, "little") + packed.tobytes()).decode(),
        "passages": len(read),
        "hashes": [hash_term(row.input_hash) for row in rows if row.input_hash],
        "generation": generation,
    }
    return {field_of(vector_set): fields}


def read_rows(rows: str) -> DocumentVectors:
    data = b64decode(rows + "==")  # Doc values come without their padding.
    width = int.from_bytes(data[:HEADER_BYTES], "little")
    packed = np.frombuffer(data, _row_type(width), offset=HEADER_BYTES)
    return DocumentVectors(packed["span"].copy(), packed["vector"] / np.float32(SCALE))


def hash_term(input_hash: bytes) -> str:
    return b64encode(input_hash).decode().rstrip("=")


def _row_type(width: int) -> np.dtype[np.void]:
    return np.dtype([("span", "<i4", (2,)), ("vector", "<i2", (width,))])
