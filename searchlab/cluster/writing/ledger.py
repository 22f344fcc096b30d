"""The companion index `NAME.ledger`, which holds what only writers need.

It is a table of JSON values by kind and name. Its `_meta` has the id of the index that it serves.
"""

import json
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Connection, Json, NotFoundError, RejectedError
from searchlab.errors import SearchlabError

LOCK = "lock"  # the kind of the rows that outlive a reset
_MARK = "searchlab_ledger"
_PAGE = 5000
_PROPERTIES = {
    "id": {"type": "keyword"},
    "kind": {"type": "keyword"},
    "owner": {"type": "long"},  # a file's source
    "value": {"type": "object", "enabled": False},
}


class Ledger:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.name = f"{connection.index}.ledger"

    def index_id(self) -> str | None:
        """None if there is no ledger."""
        try:
            reply = self.request("GET", "_mapping")
        except NotFoundError:
            return None
        marks = [found["mappings"].get("_meta", {}).get(_MARK) for found in reply.values()]
        if len(marks) != 1 or marks[0] is None:
            raise SearchlabError(
                f"The cluster has an index {self.name} that searchlab did not make, and "
                f"{self._connection.index} needs that name for its ledger; choose another name."
            )
        return str(marks[0])

    def create(self, index_id: str, settings: Json) -> None:
        """Unless it exists. Writers refresh it, so the lock's renewals need not."""
        mappings = {"_meta": {_MARK: index_id}, "dynamic": "strict", "properties": _PROPERTIES}
        settings = settings | {"number_of_shards": 1, "refresh_interval": "60s"}
        body = {"settings": settings, "mappings": mappings}
        try:
            self.request("PUT", "", body)
        except RejectedError as error:
            if error.kind != "resource_already_exists_exception":
                raise
            self.index_id()  # It refuses a stranger's.

    def reset(self, index_id: str) -> None:
        """Drop what it holds of an index that has gone, and serve a new one."""
        self.refresh()
        query = {"bool": {"must_not": {"term": {"kind": LOCK}}}}
        rows = self._connection.scan({"query": query, "_source": False}, index=self.name)
        self.write(Action("delete", row["_id"]) for row in rows)
        self.request("PUT", "_mapping", {"_meta": {_MARK: index_id}})

    def get(self, kind: str, name: object = "") -> Any:
        """The value as it is now, or None."""
        row = self.row(kind, name)
        return row and value_of(row)

    def row(self, kind: str, name: object) -> Json | None:
        return self._connection.get_many([key_of(kind, name)], ["value"], index=self.name)[0]

    def values(self, kind: str, **fields: object) -> Iterator[Any]:
        """As they were at the last `refresh`."""
        terms = [{"term": {name: value}} for name, value in {"kind": kind, **fields}.items()]
        body = {"query": {"bool": {"filter": terms}}, "_source": ["value"], "size": _PAGE}
        for row in self._connection.scan(body, index=self.name):
            yield value_of(row)

    def count(self, kind: str) -> int:
        body = {"query": {"term": {"kind": kind}}, "size": 0, "track_total_hits": True}
        return int(self._connection.search(body, index=self.name)["hits"]["total"]["value"])

    def write(self, actions: Iterable[Action]) -> list[str]:
        return write_bulk(self._connection, actions, index=self.name)

    def refresh(self) -> None:
        self.request("POST", "_refresh")

    def request(
        self, method: str, path: str, body: Json | bytes | None = None, **params: Any
    ) -> Json:
        return self._connection.request(method, path, body, index=self.name, **params)


def put(kind: str, name: object, value: object, owner: int | None = None) -> Action:
    """The value is stored as a string in ASCII, since a file's name need not be Unicode."""
    key = key_of(kind, name)
    fields = {"id": key, "kind": kind, "owner": owner, "value": json.dumps(value)}
    return Action("index", key, fields)


def drop(kind: str, name: object, guard: tuple[int, int] | None = None) -> Action:
    return Action("delete", key_of(kind, name), None, guard)


def key_of(kind: str, name: object) -> str:
    return f"{kind}-{sha256(json.dumps(name).encode()).hexdigest()[:32]}"


def value_of(row: Json) -> Any:
    return json.loads(row["_source"]["value"])
