"""Read an index that searchlab did not make. Nothing but searches and look-ups is ever sent."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import Stemmer
import xxhash

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.languages import choose_analyzer
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints, Longs
from searchlab.cluster.clause import EVERYTHING, Clause, filtered
from searchlab.cluster.client.connection import Connection, Json, RejectedError
from searchlab.cluster.description import Description
from searchlab.cluster.document_fields import content_number
from searchlab.cluster.foreign.foreign_fields import ForeignFields
from searchlab.cluster.foreign.foreign_searcher import ForeignSearcher
from searchlab.cluster.foreign.foreign_template import QueryTemplate
from searchlab.cluster.snapshot import ClusterSnapshot, Fetched
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.fields import whole_characters
from searchlab.ingest.reader_options import ReaderOptions
from searchlab.lexical.word_searcher import WordSearcher
from searchlab.store.snapshot import Cursor, Inventory
from searchlab.store.source_tables import SourceFile, StoredSource
from searchlab.store.stored_documents import StoredDocument
from searchlab.store.vector_sets import VectorSet

if TYPE_CHECKING:
    from searchlab.store.field_index import FieldIndex
    from searchlab.store.stored_vectors import StoredVectors

log = logging.getLogger(__name__)

_USUAL_WINDOW = 10_000
_PAGE = 500  # ids in one request
_SEARCHES = 16  # in one request, so that a busy cluster gets no burst
# Replicas count deleted documents differently, so all requests go to the same ones.
_PREFERENCE = "searchlab"
_RECORD = SourceFile(0, 0, "", "jsonl")


class ForeignOptions(NamedTuple):
    text_fields: tuple[str, ...] = ()
    title_field: str | None = None
    id_field: str | None = None
    template: QueryTemplate | None = None


class ForeignSnapshot(ClusterSnapshot):
    """An alias, or custom routing, lets documents share an id. So a key also says where one is."""

    word_rankers = ("match",)
    has_vocabulary = is_writable = False

    def __init__(
        self, connection: Connection, description: Description, folder: Path, given: ForeignOptions
    ) -> None:
        super().__init__(connection, description, folder)
        self.address, self._given = str(connection.address), given
        self.fields, self.analyzer, digest = self.once("fields", self._read_mappings)
        self.commit_name = f"{digest}.{description.size}"
        self.saved_ranker = None
        self.all_sets = self.serving_sets = []
        self.typed: dict[frozenset[str], str] = {}  # the job's queries, by their terms
        self.holders: dict[str, int] = {}
        self._ordinal_by_id: dict[str, int | None] = {}
        plain = ForeignSearcher(self, lambda text: {"query": self.fields.match(text)})
        own = ForeignSearcher(self, given.template.filled) if given.template else plain
        self.searcher, self._searchers = plain, {"match": own, "bm25": plain}

    def _read_mappings(self) -> tuple[ForeignFields, Analyzer, str]:
        """Our analysis only marks matches and chooses passages, so it need only be near theirs."""
        mappings = self.description.mappings
        fields = ForeignFields(self.address, mappings.values(), *self._given[:3])
        language, analyzer = fields.texts[0].settings.get("analyzer"), Analyzer()
        if language in Stemmer.algorithms():
            analyzer = choose_analyzer(analyzer, language, None, None)
        return fields, analyzer, xxhash.xxh3_64_hexdigest(repr((mappings, self._given)).encode())

    def searcher_for(self, ranker: object) -> WordSearcher:
        if (spec := str(ranker)) == "bm25" and not self._uses_bm25():
            raise UsageError(f"{self.address} does not score these fields by BM25; use match.")
        if spec not in self._searchers:
            raise self._no_ranker(f"The ranker {spec}")
        return self._searchers[spec]

    @property
    def field_index(self) -> "FieldIndex":
        from searchlab.cluster.foreign.foreign_field_index import ForeignFieldIndex

        return ForeignFieldIndex(self)

    def holding_text(self, phrase: str, field: str | None) -> Clause:
        return Clause(self.fields.match(phrase, field, is_phrase=True))

    def terms_of(self, text: str) -> list[str]:
        """As the cluster analyses the first text field. It takes no alias of several indexes."""
        body = {"field": self.fields.texts[0].name, "text": whole_characters(text)}
        index = min(self.description.mappings)
        tokens = self.connection.request("POST", "_analyze", body, index=index)["tokens"]
        return [token["token"] for token in tokens]

    def word_settings(self) -> dict[str, object]:
        text_fields, title_field, id_field, template = self._given
        return {
            "text_fields": list(text_fields),
            "title_field": title_field,
            "id_field": id_field,
            "query_template": template and template.body,
        }

    def refusal(self, what: str) -> SearchlabError:
        return UsageError(f"{what} does not work on {self.address}, which searchlab did not make.")

    def _no_ranker(self, what: str) -> SearchlabError:
        return UsageError(
            f"{what} does not work on {self.address}, which searchlab did not make; use match, "
            "bm25 with no options, rerank, or a later stage as in 'match > cross'."
        )

    # The index's settings

    @cached_property
    def window(self) -> int:
        """The most hits that one request can have."""
        windows = (one.get("index.max_result_window", _USUAL_WINDOW) for one in self._settings())
        return min(map(int, windows), default=_USUAL_WINDOW)

    @property
    def max_hits(self) -> int:
        return min(super().max_hits, self.window)

    def _uses_bm25(self) -> bool:
        names = {field.settings.get("similarity", "default") for field in self.fields.searched}
        return all(
            settings.get(f"index.similarity.{name}.type", name) in ("BM25", "default")
            for settings in self._settings()
            for name in names
        )

    def _settings(self) -> list[Json]:
        def read() -> list[Json]:
            try:
                replies = self.connection.request(
                    "GET", "_settings", flat_settings=True, local=True
                )
            except RejectedError:  # A user who may search often may not see these.
                return [{}]
            return [reply["settings"] for reply in replies.values()]

        return self.once("settings", read)

    def inventory(self) -> Inventory:
        """searchlab stores nothing there."""
        return Inventory(format=0, deleted=0, segments=0, bytes=0, sources={})

    # Requests

    def search_each(self, bodies: Sequence[Json]) -> Iterator[Json]:
        """The `hits` of each reply."""
        bodies = [{"track_total_hits": False} | body for body in bodies]
        if len(bodies) == 1:
            yield self.connection.search(bodies[0], preference=_PREFERENCE)["hits"]
            return
        for start in range(0, len(bodies), _SEARCHES):
            some = bodies[start : start + _SEARCHES]
            for reply in self.connection.search_many(some, preference=_PREFERENCE):
                yield reply["hits"]

    def search_among(self, body: Json, ordinals: list[int]) -> Iterator[tuple[int, Json]]:
        """Those of these documents that the search finds."""
        wanted = {self._ids[ordinal]: ordinal for ordinal in ordinals}
        for hit in self.hits_for(list(wanted), self.id_request | body):
            yield wanted[self.id_of(hit)], hit

    def hits_for(self, keys: Sequence[str], request: Json) -> Iterator[Json]:
        wanted = set(keys)
        hits = self._with_shown_ids(list(dict.fromkeys(map(_shown_id, keys))), request)
        return (hit for hit in hits if self.id_of(hit) in wanted)

    def _with_shown_ids(self, ids: list[str], request: Json) -> Iterator[Json]:
        size = min(self.window, _USUAL_WINDOW)
        pages = [ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE)]
        while pages:
            page = pages.pop()
            query = filtered(request.get("query", EVERYTHING.query), self._having(page))
            [found] = self.search_each([request | {"query": query, "size": size}])
            if len(found["hits"]) < size or len(page) == 1:
                yield from found["hits"]
            else:
                pages += page[::2], page[1::2]

    def _having(self, ids: Sequence[str]) -> Clause:
        return Clause(self.fields.with_ids(ids))

    # Documents

    @property
    def id_request(self) -> Json:
        return self.fields.id_request

    @property
    def document_request(self) -> Json:
        return self.fields.document_request

    def id_of(self, hit: Json) -> str:
        place = json.dumps([hit["_index"], hit["_id"], hit.get("_routing")])
        return f"{self.fields.id_of(hit)}\0{place}"

    def read_hit(self, hit: Json, ordinal: int) -> Fetched:
        key, (title, text, metadata) = self.fields.id_of(hit), self.fields.content_of(hit)
        number = content_number(key, title, text, None)
        source = StoredSource(0, hit["_index"], "", ReaderOptions())
        return Fetched(
            StoredDocument(number, ordinal, key, title, text, metadata), (source, _RECORD)
        )

    def one_for_each_id(self, hits: Iterable[Json]) -> list[Json]:
        """The first, since runs and judgments know a document only by its id."""
        first: dict[str, Json] = {}
        for hit in hits:
            if first.setdefault(self.fields.id_of(hit), hit) is not hit:
                _warn_of_repeats(self.address)
        return list(first.values())

    def meet(self, hits: Sequence[Json]) -> list[int]:
        """It keeps no document, since a hit's `_source` may be only its id."""
        return self.meet_ids(map(self.id_of, hits))

    def meet_found(self, hits: Sequence[Json]) -> list[int]:
        """From now on, each one's id stands for it."""
        ordinals = self.meet(hits)
        self._ordinal_by_id.update(zip(map(self.fields.id_of, hits), ordinals, strict=True))
        return ordinals

    def ids_at(self, ordinals: Ints) -> list[str]:
        return list(map(_shown_id, super().ids_at(ordinals)))

    def ordinals_of(self, keys: Iterable[str]) -> dict[str, int]:
        spelt, known = {key: whole_characters(key) for key in keys}, self._ordinal_by_id
        if unknown := sorted({key for key in spelt.values() if key and key not in known}):
            hits = self._with_shown_ids(unknown, self.id_request)
            self.meet_found(self.one_for_each_id(sorted(hits, key=self.id_of)))
            known.update({key: None for key in unknown if key not in known})
        return {key: at for key, own in spelt.items() if (at := known.get(own)) is not None}

    def with_ids(self, keys: Sequence[str]) -> Clause:
        return self._having(list(map(_shown_id, keys)))

    def among(self, ordinals: Ints) -> Clause:
        return self._having(self.ids_at(ordinals[ordinals != ABSENT]))

    def sample(self, count: int) -> Ints:
        """The first of each shard, since a random draw would score every document."""
        body = self.id_request | {"size": min(count, self.window), "sort": ["_doc"]}
        [found] = self.search_each([body])
        return np.array(self.meet(found["hits"]), np.int32)

    def page_after(self, cursor: Cursor | None, count: int) -> tuple[Ints, Cursor | None]:
        """In the order of writing, since a sort by `_id` would load every id into its memory.

        Each shard numbers its own writes, so a page ends with all that have its last number.
        """
        size = min(count, self.window)
        after = {} if cursor is None else {"search_after": [cursor]}
        [found] = self.search_each([self.id_request | after | {"size": size, "sort": ["_seq_no"]}])
        hits, last = found["hits"], None
        if len(hits) == size:
            [last] = hits[-1]["sort"]
            query = {"range": {"_seq_no": {"gte": last, "lte": last}}}
            size = min(self.window, _USUAL_WINDOW)
            [tied] = self.search_each([self.id_request | {"query": query, "size": size}])
            hits = [hit for hit in hits if hit["sort"] != [last]] + tied["hits"]
        return np.array(self.meet(hits), np.int32), last

    # What needs our own terms or vectors

    def other_than(self, ordinal: int) -> Clause:
        raise self.refusal("A search by example")

    def completions(self, prefix: str) -> Iterator[tuple[str, str]]:
        raise self.refusal("A prefix")

    def nearest_word(self, word: str, limit: int) -> str | None:
        return None

    def vectors(self, model: str | None, other_cure: str = "") -> "StoredVectors":
        raise self._no_ranker("Recall by vectors")

    def vectors_of(self, vector_set: VectorSet) -> "StoredVectors":
        return self.vectors(vector_set.model)

    def passage_spans(self, places: Longs) -> list[tuple[int, int]]:
        raise self._no_ranker("Recall by vectors")


def _shown_id(key: str) -> str:
    return key.rpartition("\0")[0]


@lru_cache(maxsize=1)
def _warn_of_repeats(address: str) -> None:
    """The cache keeps the warning from repeating."""
    log.warning("Some documents of %s share an id; a list has only the first of each.", address)
