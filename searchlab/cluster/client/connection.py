"""Requests to a cluster. Each is retried through passing faults, and its reply is whole."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from searchlab.cluster.client.address import AUTH_VARIABLE, Address
from searchlab.cluster.client.faults import (
    ConflictError,
    Json,
    NodeError,
    NotFoundError,
    OverloadError,
    RejectedError,
    SilenceError,
    TransientError,
    is_transient,
    kind_of,
    reason_of,
)
from searchlab.cluster.client.nodes import NodePool
from searchlab.cluster.client.retries import Backoff
from searchlab.errors import SearchlabError, UnavailableError

__all__ = ["ConflictError", "Connection", "Json", "NotFoundError", "RejectedError"]

Result = TypeVar("Result")
REPLY_SECONDS = 90.0  # The cluster itself waits a minute for a missing shard.
_PAGE_SIZE = 1000
_LINES = {"content-type": "application/x-ndjson"}
_STATE_FIELDS = "timed_out", "terminated_early", "_shards", "error", "status"


class Connection:
    """Threads may share it. A method takes `index` to name another index than its own."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.index = address.index
        self._nodes = NodePool(address)

    @property
    def has_credentials(self) -> bool:
        return self._nodes.has_credentials

    def __reduce__(self) -> tuple[type["Connection"], tuple[Address]]:
        """Neither sockets nor credentials travel."""
        return Connection, (self.address,)

    def request(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        *,
        index: str | None = None,
        reply_seconds: float | None = None,
        **params: Any,
    ) -> Json:
        """A path such as "_mapping" lies below the index, and "/_cluster/health" below the root.

        Bytes are sent as JSON lines. The request may arrive twice, so it must be safe to repeat.
        """
        url = self._url(path, index, params)
        return self._retried(partial(self._send, method, url, body, reply_seconds))

    def mappings(self, **params: Any) -> dict[str, Json]:
        """Of each index that the name stands for. Every job begins by asking for them."""
        replies = self.request("GET", "_mapping", **params)
        try:
            return {name: reply["mappings"] for name, reply in replies.items()}
        except (KeyError, TypeError):
            raise self._not_opensearch() from None

    def search(self, body: Json, *, index: str | None = None, **params: Any) -> Json:
        url = self._url("_search", index, _keeping_state(params, ""))
        return self._retried(lambda: self._whole(body, self._send("POST", url, body)))

    def search_many(
        self,
        bodies: Sequence[Json],
        *,
        index: str | None = None,
        filter_path: str | None = None,
        headers: Sequence[Json] = (),
        **header: Any,
    ) -> list[Json]:
        """`filter_path` is written as for one search. `headers` gives each search its own."""
        if len(bodies) == 1:  # The cluster answers a plain search sooner.
            params = headers[0] if headers else header
            return [self.search(bodies[0], index=index, filter_path=filter_path, **params)]
        paths = filter_path and ",".join(f"responses.{path}" for path in filter_path.split(","))
        url = self._url("_msearch", index, _keeping_state({"filter_path": paths}, "responses."))
        pairs = zip(headers or [header] * len(bodies), bodies, strict=True)
        lines = msgspec.json.Encoder().encode_lines([line for pair in pairs for line in pair])

        def attempt() -> list[Json]:
            return list(
                map(self._whole, bodies, self._listed(url, lines, "responses", len(bodies)))
            )

        return self._retried(attempt) if bodies else []

    def get_many(
        self, keys: Sequence[str], source_fields: Sequence[str], *, index: str | None = None
    ) -> list[Json | None]:
        """Each document as it is now, with `_source`, `_seq_no` and `_primary_term`, or None."""
        url = self._url("_mget", index, {"_source": ",".join(source_fields) or False})

        def attempt(page: Sequence[str]) -> list[Json | None]:
            documents = self._listed(url, {"ids": list(page)}, "docs", len(page))
            for document in documents:
                if "error" in document:
                    raise self.failure(500, document["error"])
            return [document if document["found"] else None for document in documents]

        pages = (keys[start : start + _PAGE_SIZE] for start in range(0, len(keys), _PAGE_SIZE))
        return [found for page in pages for found in self._retried(partial(attempt, page))]

    def scan(self, body: Json, *, index: str | None = None, **params: Any) -> Iterator[Json]:
        """All hits, by `id` or by the body's own sort, which must tell any two documents apart.

        `size` is the size of a page. It uses no scroll, since one would die with its node.
        """
        body = {"size": _PAGE_SIZE, "sort": ["id"], "track_total_hits": False, **body}
        while hits := self.search(body, index=index, **params).get("hits", {}).get("hits"):
            yield from hits
            if len(hits) < body["size"]:
                return
            body["search_after"] = hits[-1]["sort"]

    def bulk(self, lines: bytes, count: int, *, index: str | None = None) -> list[Json]:
        """The status and any error of each of `count` actions. `write_bulk` checks them."""
        url = self._url("_bulk", index, {"filter_path": "items.*.status,items.*.error"})
        items = self._retried(partial(self._listed, url, lines, "items", count), is_bulk=True)
        return [result for item in items for result in item.values()]

    def failure(self, status: int, error: object) -> SearchlabError:
        """What to raise for the error of a reply, or of one of its items."""
        kind, reason, cluster = kind_of(error), reason_of(error), self.address.cluster
        if is_transient(status, error):
            return OverloadError(reason) if status == 429 else TransientError(reason)
        if kind == "index_not_found_exception":
            name = error.get("index", self.index) if isinstance(error, dict) else self.index
            return NotFoundError(f"There is no index at {self.address._replace(index=name)}.", kind)
        if kind == "index_closed_exception":
            return RejectedError(f"The index at {self.address} is closed; open it first.", kind)
        if "maxClauseCount" in reason:
            limit = "indices.query.bool.max_clause_count"
            return RejectedError(
                f"A query or a filter has more terms than {cluster} allows; shorten it, or raise "
                f"the cluster's {limit}.",
                kind,
            )
        if status == 401 and not self.has_credentials:
            advice = f"set {AUTH_VARIABLE} to user:password"
            return RejectedError(f"The cluster at {cluster} needs credentials; {advice}.")
        if status == 401:
            return RejectedError(f"The cluster at {cluster} does not accept {AUTH_VARIABLE}.")
        if status == 403 and kind in ("", "security_exception"):
            return RejectedError(
                f"The cluster at {cluster} does not allow this on {self.index}; "
                f"set {AUTH_VARIABLE} to a user who may do it."
            )
        if status == 408:
            return RejectedError(f"The cluster at {cluster} ran out of time.", "timeout")
        if status == 413:
            limit = "http.max_content_length, or its proxy's limit"
            return RejectedError(f"A request is too large for {cluster}; raise its {limit}.")
        rejection = {404: NotFoundError, 409: ConflictError}.get(status, RejectedError)
        return rejection(f"The cluster at {cluster} refused a request: {reason}.", kind)

    def gave_up(self, fault: TransientError) -> UnavailableError:
        return UnavailableError(f"Cannot use {self.address}: {fault}.")

    def _url(self, path: str, index: str | None, params: dict[str, Any]) -> str:
        if not path.startswith("/"):
            path = f"/{quote(index or self.index, safe='')}/{path}".removesuffix("/")
        given = {name: _as_text(value) for name, value in params.items() if value is not None}
        return f"{path}?{urlencode(given)}" if given else path

    def _retried(self, attempt: Callable[[], Result], is_bulk: bool = False) -> Result:
        backoff, untried = None, len(self.address.nodes)
        while True:
            try:
                return attempt()
            except TransientError as fault:
                backoff, untried = backoff or Backoff(is_bulk), untried - 1
                if isinstance(fault, NodeError) and untried > 0:
                    continue
                # An address that has never answered is more likely wrong than restarting.
                has_hope = self._nodes.has_answered and not isinstance(fault, SilenceError)
                if not (has_hope and backoff.wait(fault)):
                    self._nodes.has_answered = False  # The next request need not wait as long.
                    raise self.gave_up(fault) from None

    def _send(
        self, method: str, url: str, body: Json | bytes | None, seconds: float | None = None
    ) -> Json:
        headers = _LINES if isinstance(body, bytes) else {}
        content = msgspec.json.encode(body) if isinstance(body, dict) else body
        status, text = self._nodes.send(method, url, content, headers, seconds or REPLY_SECONDS)
        reply = _decoded(text or "{}")
        if status < 300 and isinstance(reply, dict):
            return reply
        error = reply.get("error") if isinstance(reply, dict) else None
        is_understood = status in (401, 403, 408, 413) or is_transient(status, None)
        is_missing_document = status == 404 and isinstance(reply, dict) and "_id" in reply
        if error or is_understood or is_missing_document:
            raise self.failure(status, error or f"it replied with status {status}")
        raise self._not_opensearch(status)

    def _listed(self, url: str, body: Json | bytes, name: str, count: int) -> list[Json]:
        items = self._send("POST", url, body).get(name)
        if not isinstance(items, list) or len(items) != count:
            raise self._not_opensearch()
        return items

    def _whole(self, body: Json, reply: Json) -> Json:
        """A search that missed a shard looks like a search with fewer hits."""
        if "error" in reply:
            raise self.failure(reply.get("status", 500), reply["error"])
        if not (shards := reply.get("_shards")):
            raise self._not_opensearch()
        if failures := shards.get("failures"):
            raise self.failure(500, {"failed_shards": failures})
        if shards["failed"] or shards["successful"] < shards["total"]:
            raise TransientError(f"only {shards['successful']} of {shards['total']} shards replied")
        # OpenSearch also says `terminated_early` when it has only stopped counting the hits.
        if reply.get("timed_out") or ("terminate_after" in body and reply.get("terminated_early")):
            raise self.gave_up(TransientError("the cluster cut a search short"))
        return reply

    def _not_opensearch(self, status: int = 200) -> UnavailableError:
        deed = "redirects" if 300 <= status < 400 else "does not reply as OpenSearch does"
        return UnavailableError(
            f"The server at {self.address.cluster} {deed} (status {status}); check the address."
        )


def _decoded(text: str) -> object:
    """None if it is not JSON."""
    with suppress(ValueError):
        return msgspec.json.decode(text)
    with suppress(ValueError):  # Another program's document may hold half of a surrogate pair.
        written = json.dumps(json.loads(text), ensure_ascii=False)
        return json.loads(written.encode(errors="replace"))
    return None


def _keeping_state(params: dict[str, Any], prefix: str) -> dict[str, Any]:
    """A filter of the reply's fields must let through those that tell of a failure."""
    if not (paths := params.get("filter_path")):
        return params
    return params | {"filter_path": ",".join([paths, *(prefix + name for name in _STATE_FIELDS)])}


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
