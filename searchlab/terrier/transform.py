"""A frame of queries, or of another stage's hits, to a frame of ranked hits."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from searchlab.errors import InputError, UnknownIdError, UsageError
from searchlab.evaluation.frames import run_frame
from searchlab.evaluation.runs import Ranking, named
from searchlab.ingest.fields import BadRecordError, as_id, as_text
from searchlab.ingest.frames import FRAME, Columns, is_pandas, row_at
from searchlab.ranking.contract import Ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_with_stages
from searchlab.search.named_stages import NamedStages
from searchlab.search.retrieval import prepare, search_many
from searchlab.search.search_request import checked
from searchlab.store.snapshot import Snapshot

if TYPE_CHECKING:
    from pandas import DataFrame

_PAGE = 1000  # documents whose text is read at once

_Rows = dict[str, dict[str | None, int]]  # query id -> document id, if any -> row


def transform(
    snapshot: Snapshot, frame: "DataFrame", spec: str | None, k: int, with_text: bool
) -> "DataFrame":
    """Each hit keeps the columns of the row that it came from."""
    if not is_pandas(frame, "DataFrame"):
        raise UsageError("A transformer takes a pandas DataFrame with the columns qid and query.")
    is_reranking = "docno" in frame.columns
    ranker = _ranker(spec, is_reranking)
    if is_reranking:
        texts, rows = _read(frame, _best_first(frame))
        run = _reranked(snapshot, texts, rows, ranker or prepare(snapshot, None, 1)[0])
    else:
        texts, rows = _read(frame, range(len(frame)))
        rankings = search_many(snapshot, list(texts.values()), k, ranker, None, ids=list(texts))
        run = dict(zip(texts, rankings, strict=True))
    origins = [
        rows[query][key if is_reranking else None] for query in run for key in run[query].ids
    ]
    hits = run_frame(run, texts)[["docno", "score", "rank"]]
    if with_text:
        hits = _with_text(snapshot, hits)
    if is_reranking:  # The next operator may join on these, so they keep their type.
        hits = hits.drop(columns="docno")
    return frame.iloc[origins].reset_index(drop=True).assign(**hits)


def _ranker(spec: str | None, is_reranking: bool) -> Ranker | None:
    """With documents to score, a reranker such as `cross` needs no stage before it."""
    stages = NamedStages(None, has_query_ids=True)
    if is_reranking and isinstance(spec, str):
        return parse_with_stages(spec, stages)
    return None if spec is None else stages.ranker(spec)


def _best_first(frame: "DataFrame") -> list[int]:
    """The rows in the earlier stage's order, which a reranker's ties keep."""
    for column, sign in ("rank", 1), ("score", -1):
        if (values := Columns(frame).find([column])) is not None:
            try:
                numbers = np.array(values, float)
            except (TypeError, ValueError):
                raise UsageError(f"The frame's column {column!r} must hold numbers.") from None
            order: list[int] = np.argsort(sign * numbers, kind="stable").tolist()
            return order
    return list(range(len(frame)))


def _read(frame: "DataFrame", order: Iterable[int]) -> tuple[dict[str, str], _Rows]:
    columns = Columns(frame)
    queries, typed = columns.require("query id", ["qid"]), columns.require("query", ["query"])
    keys = columns.find(["docno"]) if "docno" in frame.columns else None
    texts: dict[str, str] = {}
    rows: _Rows = {}
    for row in order:
        try:
            query, text = as_id(queries[row]), as_text(typed[row], "query")
            key = None if keys is None else as_id(keys[row])
            if texts.setdefault(query, text) != text:
                raise BadRecordError(f"another, different query has the id {query!r}")
            if rows.setdefault(query, {}).setdefault(key, row) != row and key:
                raise BadRecordError(f"query {query!r} has the document {key!r} twice")
        except BadRecordError as error:
            raise InputError(FRAME, row_at(row), error) from None
    return texts, dict(sorted(rows.items(), key=lambda item: min(item[1].values())))


def _reranked(
    snapshot: Snapshot, texts: Mapping[str, str], rows: _Rows, ranker: Ranker
) -> dict[str, Ranking]:
    given = dict.fromkeys(str(key) for keys in rows.values() for key in keys)
    ordinals = snapshot.ordinals_of(given)
    if unknown := [key for key in given if key not in ordinals]:
        raise UnknownIdError(
            f"This index cannot rerank {unknown[0]!r:.200}, since no document has that id."
        )
    run = {}
    for query, keys in rows.items():
        documents = np.array([[ordinals[str(key)] for key in keys]], np.int32)
        batch = QueryBatch(snapshot, checked([texts[query]]), ids=[query])
        [run[query]] = named(ranker.score(batch, documents).ranked())
    return run


def _with_text(snapshot: Snapshot, hits: "DataFrame") -> "DataFrame":
    keys = hits["docno"]
    ordinals = list(snapshot.ordinals_of(keys.unique().tolist()).values())
    titles, texts = {}, {}
    for start in range(0, len(ordinals), _PAGE):
        for document in snapshot.documents_at(ordinals[start : start + _PAGE]):
            titles[document.id], texts[document.id] = document.title, document.text
    return hits.assign(title=keys.map(titles), text=keys.map(texts))
