"""What all snapshots of a cluster's indexes share: documents are fetched as a job asks for them."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypeVar

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints
from searchlab.cluster.clause import EVERYTHING, Clause
from searchlab.cluster.client.connection import Connection, Json
from searchlab.cluster.description import Description
from searchlab.cluster.graded_documents import ClusterDocuments
from searchlab.errors import UnavailableError
from searchlab.ingest.fields import whole_characters
from searchlab.store.grade_file import read_grade_file
from searchlab.store.grades import GradeTables
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.snapshot import Snapshot
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.stored_documents import StoredDocument

Result = TypeVar("Result")

_PAGE = 500  # documents that one request asks for by id
_KEPT_CHARACTERS = 64_000_000


class VanishedError(UnavailableError):
    """A document was deleted or replaced between two requests of one job."""


class Fetched(NamedTuple):
    document: StoredDocument  # Its `file` is its ordinal.
    origin: tuple[StoredSource, SourceFile]


class ClusterSnapshot(Snapshot):
    """It serves one job, whose threads may share it. A document gets its ordinal when it is met.

    It is no point in time, since that would die with a node: each request sees the latest writes.
    """

    can_hold_pictures = False

    def __init__(self, connection: Connection, description: Description, folder: Path) -> None:
        self.connection, self.description, self.folder = connection, description, folder
        self._lock = Lock()
        self._ids: list[str] = []
        self._ordinals: dict[str, int] = {}
        self._absent: set[str] = set()
        self._numbers: dict[int, int] = {}
        self.shown = 0  # A search for at most so many hits fetches their documents too.
        self._fetched = MemoryCache[int, Fetched](_KEPT_CHARACTERS, _characters)

    @property
    @abstractmethod
    def id_request(self) -> Json:
        """What a search's body needs, so that `id_of` can read its hits."""

    @property
    @abstractmethod
    def document_request(self) -> Json:
        """Like `id_request`, so that `read_hit` can read them too."""

    @abstractmethod
    def id_of(self, hit: Json) -> str: ...

    @abstractmethod
    def read_hit(self, hit: Json, ordinal: int) -> Fetched: ...

    @abstractmethod
    def with_ids(self, keys: Sequence[str]) -> Clause: ...

    @property
    def size(self) -> int:
        return self.description.size

    @cached_property
    def grades(self) -> GradeTables:  # type: ignore[override]
        return read_grade_file(self.folder, ClusterDocuments(self))

    def once(self, key: Hashable, read: Callable[[], Result]) -> Result:
        """Other jobs share the value, so it must hold no ordinal."""
        known = self.description.known
        value: Result = known[key] if key in known else known.setdefault(key, read())
        return value

    def expect_to_show(self, hits: int) -> None:
        self.shown = hits

    def confirm(self, ordinal: int, number: int | None) -> None:
        """That a reply is of the same version of a document as the earlier ones. None is gone."""
        if number is None or self._numbers.setdefault(ordinal, number) != number:
            raise self._vanished()

    def meet(self, hits: Sequence[Json]) -> list[int]:
        """The ordinals of a search's hits. Any documents that came with them are kept."""
        ordinals = self.meet_ids(map(self.id_of, hits))
        pairs = zip(hits, ordinals, strict=True)
        self._fetched.add({at: self.read_hit(hit, at) for hit, at in pairs if "_source" in hit})
        return ordinals

    def meet_ids(self, keys: Iterable[str]) -> list[int]:
        """For ids that are known to exist."""
        keys, known = list(keys), self._ordinals
        with self._lock:
            for key in keys:
                if key not in known:
                    known[key] = len(self._ids)
                    self._ids.append(key)
        return [known[key] for key in keys]

    def ids_at(self, ordinals: Ints) -> list[str]:
        return [self._ids[ordinal] for ordinal in ordinals.tolist()]

    def ordinals_of(self, keys: Iterable[str]) -> dict[str, int]:
        spelt = {key: whole_characters(key) for key in keys}
        unknown = [
            key for key in {*spelt.values()} - self._absent if key and key not in self._ordinals
        ]
        self.meet(list(self.hits_for(unknown, self.id_request)))
        self._absent.update(key for key in unknown if key not in self._ordinals)
        return {key: self._ordinals[own] for key, own in spelt.items() if own in self._ordinals}

    def id_ranks(self, ordinals: Ints) -> Ints:
        distinct, places = np.unique(ordinals, return_inverse=True)
        keys = ["" if ordinal == ABSENT else self._ids[ordinal] for ordinal in distinct.tolist()]
        ranks: Ints = np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).astype(np.int32)
        return ranks[places.reshape(ordinals.shape)]

    def some_texts(self, allowed: Clause | None, most: int) -> Ints:
        query = (allowed or EVERYTHING).query
        body = {**self.id_request, "query": query, "size": most, "track_total_hits": False}
        return np.array(self.meet(self.connection.search(body)["hits"]["hits"]), np.int32)

    def documents_at(self, ordinals: Ints | list[int]) -> list[StoredDocument]:
        return [fetched.document for fetched in self._fetch(list(map(int, ordinals)))]

    def file(self, number: int) -> tuple[StoredSource, SourceFile]:
        return self._fetch([number])[0].origin

    def among(self, ordinals: Ints) -> Clause:
        return self.with_ids(self.ids_at(ordinals[ordinals != ABSENT]))

    def allowed_among(self, ordinals: Ints, allowed: Clause) -> Ints:
        pages = [ordinals[start : start + _PAGE] for start in range(0, len(ordinals), _PAGE)]
        found = [self.some_texts(allowed & self.among(page), len(page)) for page in pages]
        return np.concatenate([ordinals[:0], *found])

    def other_than(self, ordinal: int) -> Clause:
        return ~self.with_ids([self._ids[ordinal]])

    def hits_for(self, keys: Sequence[str], request: Json) -> Iterator[Json]:
        """Those of these ids that exist, in no order, with the fields that `request` asks for."""
        for start in range(0, len(keys), _PAGE):
            page = keys[start : start + _PAGE]
            query = self.with_ids(page).query
            body = {**request, "query": query, "size": len(page), "track_total_hits": False}
            yield from self.connection.search(body)["hits"]["hits"]

    def _fetch(self, ordinals: list[int]) -> list[Fetched]:
        found = self._fetched.find(ordinals)
        if missing := {*ordinals} - found.keys():
            for hit in self.hits_for([self._ids[at] for at in missing], self.document_request):
                ordinal = self._ordinals[self.id_of(hit)]
                found[ordinal] = self.read_hit(hit, ordinal)
            self._fetched.add(found)
            if missing - found.keys():
                raise self._vanished()
        return [found[ordinal] for ordinal in ordinals]

    def _vanished(self) -> VanishedError:
        return VanishedError(
            f"Documents of {self.connection.address} keep changing while they are read; "
            "try again when its writer is done."
        )


def _characters(_: int, fetched: Fetched) -> int:
    document = fetched.document
    return len(document.title) + len(document.text) + len(document.metadata) + 500
