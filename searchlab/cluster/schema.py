"""What makes a cluster's index ours: its mapping, and the settings kept in that."""

from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import uuid4

import msgspec

from searchlab.analysis.analyzer import Analyzer
from searchlab.cluster import document_fields
from searchlab.cluster.client.address import Address
from searchlab.cluster.client.connection import Json
from searchlab.cluster.fields import filter_fields
from searchlab.cluster.words import term_fields
from searchlab.cluster.writing import update_fields
from searchlab.errors import UnavailableError
from searchlab.store.vector_sets import VectorSet

FORMAT = 1
_MARK = "searchlab"  # the key of our settings in the mapping's `_meta`


def new_name() -> str:
    return uuid4().hex


@dataclass(frozen=True)
class Settings:
    """All that a reader needs besides the documents. Only the write lock's holder changes them."""

    analyzer: Analyzer = field(default_factory=Analyzer)
    format: int = FORMAT
    index_id: str = field(default_factory=new_name)  # An index that is made again has another.
    commit: str = field(default_factory=new_name)
    default_ranker: str | None = None
    vector_sets: tuple[VectorSet, ...] = ()

    def as_meta(self) -> Json:
        """As one string, since the cluster may merge objects, and reorders their keys."""
        return {_MARK: msgspec.json.encode(asdict(self)).decode()}


def read_settings(mapping: Json, address: Address) -> Settings | None:
    """None if searchlab did not make the index."""
    if (text := mapping.get("_meta", {}).get(_MARK)) is None:
        return None
    try:
        stored: dict[str, Any] = msgspec.json.decode(text, type=dict)
        if stored.get("format") == FORMAT:
            return msgspec.convert(stored, Settings)
    except (msgspec.DecodeError, TypeError):
        raise UnavailableError(f"The settings in the mapping of {address} are damaged.") from None
    raise UnavailableError(f"A newer searchlab made {address}; upgrade this one.")


def new_index(settings: Settings) -> Json:
    """The body of the request that creates it."""
    properties = {
        **document_fields.MAPPING,
        **update_fields.MAPPING,
        **term_fields.PROPERTIES,
        **filter_fields.MAPPING,
    }
    return {
        "settings": {**term_fields.SETTINGS},
        "mappings": {"dynamic": "strict", "_meta": settings.as_meta(), "properties": properties},
    }
