"""One field of our index on a cluster, read back from the tokens that `filter_fields` wrote."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from searchlab.cluster.clause import Clause, any_of
from searchlab.cluster.client.connection import Json
from searchlab.cluster.document_fields import read_origin
from searchlab.cluster.fields.filter_fields import (
    MARKS,
    SPELLING,
    VALUES,
    Kind,
    Mark,
    field_values,
)
from searchlab.cluster.fields.listing import MOST_LISTED, list_terms
from searchlab.cluster.fields.patterns import escaped
from searchlab.cluster.snapshot import ClusterSnapshot
from searchlab.store.comparisons import Comparer
from searchlab.store.file_fields import file_fields
from searchlab.store.stored_documents import StoredDocument

VALUE_REQUEST: Json = {"_source": ["id", "title", "metadata", "origin"]}  # for `value_in`
MOST_LONG = 1000  # documents that are read for one test

_PARSERS: dict[Kind, Any] = {Kind.INTEGER: int, Kind.FLOAT: float}


class StoredField:
    def __init__(self, snapshot: ClusterSnapshot, name: str, key: str) -> None:
        self.snapshot, self.name, self.key = snapshot, name, key
        self.marks = self.listed(MARKS, "") or {}  # with each one's number of documents
        self.kinds = [kind for kind in Kind if kind in self.marks]

    def listed(self, index_field: str, start: str) -> dict[str, int] | None:
        """The rest of each token that starts so, and its count. None if there are too many."""
        prefix = self.key + start

        def read() -> dict[str, int] | None:
            found = list_terms(self.snapshot.connection, index_field, escaped(prefix) + ".*")
            return found and {token[len(prefix) :]: count for token, count in found.items()}

        return self.snapshot.once((index_field, prefix), read)

    def counts(self, kind: Kind) -> list[tuple[Any, int]] | None:
        if (spellings := self.listed(VALUES, kind + SPELLING)) is None:
            return None
        return [(_PARSERS.get(kind, str)(text), count) for text, count in spellings.items()]

    def values(self, kind: Kind) -> list[Any]:
        """For what must be decided value by value."""
        if (counts := self.counts(kind)) is None:
            raise self.snapshot.refusal(
                f"Comparing over {MOST_LISTED:,} different values of {self.name} in this way"
            )
        return [value for value, _ in counts]

    def constants(self) -> dict[str, Any]:
        """The value of each such mark."""
        return {mark: json.loads(mark[1:]) for mark in self.marks if mark[0] == Mark.CONSTANT}

    def long_items(self) -> Iterator[Any]:
        """They come with the other items of their lists."""
        if self.marks.get(Mark.LONG, 0) > MOST_LONG:
            raise self.snapshot.refusal(
                f"Testing {self.name}, which is very long or a list of lists in over "
                f"{MOST_LONG:,} documents,"
            )
        if Mark.LONG in self.marks:
            body = {**VALUE_REQUEST, "query": self.marked([Mark.LONG]).query}
            for value in map(self.value_in, self.snapshot.connection.scan(body)):
                yield from value if isinstance(value, list) else [value]

    def comparer(self) -> Comparer:
        """It lists the field's amounts only if it meets a text whose reading depends on them."""

        def texts() -> Iterator[str]:
            yield from (mark[1:] for mark in self.marks if mark[0] == Mark.STAND_IN)
            if Kind.AMOUNT in self.kinds:
                yield from self.values(Kind.AMOUNT)

        return Comparer(texts())

    def value_in(self, hit: Json) -> Any:
        fields = hit["_source"]
        document = StoredDocument(0, 0, fields["id"], fields["title"], "", fields["metadata"])
        from_file = file_fields(*read_origin(fields["origin"]))
        values = field_values(document, json.loads(document.metadata), from_file, [])
        return next((value for key, value in values if key == self.key), None)

    @property
    def has_value(self) -> Clause:
        return self.marked(list(self.marks))

    def marked(self, marks: Sequence[str]) -> Clause:
        return any_of(MARKS, [self.key + mark for mark in marks])

    def holding(self, tokens: Sequence[str]) -> Clause:
        return any_of(VALUES, [self.key + token for token in tokens])

    def between(self, start: str, end: str) -> Clause:
        """The documents with a token from `start` to just before `end`."""
        return Clause({"range": {VALUES: {"gte": self.key + start, "lt": self.key + end}}})
