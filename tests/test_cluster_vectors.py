"""Rankers read a cluster's vectors as they read a local index's."""

import stat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, read_jsonl

from searchlab import Index, SearchlabError
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.vectors import vector_scan
from searchlab.cluster.vectors.vector_fields import field_of, read_rows, vector_fields
from searchlab.ranking import cascade
from searchlab.store.vector_cache import CACHE, count_cached
from searchlab.store.vector_sets import VectorSet
from searchlab.vectors.passage_rows import PassageRow

ROWS = [row | {"odd": at % 2} for at, row in enumerate(read_jsonl(SAMPLE / "corpus.jsonl")[:60])]
ROWS.append({"id": "unreadable", "text": "ᚠᚢᚦᚨ ᚱᚲᚷᚹ"})
QUERIES = ["lost laptop", "how many days of leave", "zzz"]


@pytest.fixture(scope="module")
def local(tmp_path_factory, tiny):
    index = Index(tmp_path_factory.mktemp("local"))
    index.update(ROWS)
    index.embed(tiny, precision="fp32")
    return index


@pytest.fixture(scope="module")
def remote(cluster_address, tiny):
    index = Index(cluster_address())
    index.update(ROWS, shards=3)
    index.embed(tiny, precision="fp32")
    return index


def scores(index, query, ranker, **options):
    return {hit.id: hit.score for hit in index.search(query, 100, ranker, **options)}


@given(st.integers(1, 9), st.lists(st.booleans(), max_size=5), st.integers(0, 99))
def test_rows_keep_their_spans_and_nearly_their_vectors(width, are_read, seed):
    vectors = np.random.default_rng(seed).normal(size=(len(are_read), width))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = [PassageRow(1, at, 2**30 + at, b"h" * read or None) for at, read in enumerate(are_read)]
    [fields] = vector_fields(VectorSet(1, "m", None, True), rows, vectors, 0).values()
    spans, kept = read_rows(fields["rows"])
    assert spans.tolist() == [[row.start, row.end] for row in rows if row.input_hash]
    assert kept == pytest.approx(vectors[np.array(are_read, bool)], abs=2e-5)


@pytest.mark.parametrize("ranker", ["dense", "tfidf > dense", "rerank", "bm25 > maxsim"])
@pytest.mark.parametrize("query", QUERIES)
def test_scores_are_the_local_ones(local, remote, query, ranker):
    assert scores(remote, query, ranker) == pytest.approx(scores(local, query, ranker), abs=0.01)


@pytest.mark.parametrize("options", [{}, {"where": "odd = 1"}, {"like": ROWS[3].get("_id")}])
def test_the_scan_is_exact(local, remote, options):
    query = "" if "like" in options else QUERIES[0]
    found, expected = (scores(index, query, "dense", **options) for index in (remote, local))
    assert len(found) >= 30
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_scan_may_give_more_hits_than_a_page(remote, monkeypatch):
    [whole] = remote.search_many(QUERIES[:1], 50, "dense")
    monkeypatch.setattr(vector_scan, "_PAGE", 7)
    assert remote.search_many(QUERIES[:1], 50, "dense")[0].ids == whole.ids


def test_hybrid_and_passages_agree_with_the_local_index(local, remote):
    found, expected = (
        [(hit.id, hit.snippet) for hit in index.search(QUERIES[0], 3, "hybrid", passages=True)]
        for index in (remote, local)
    )
    assert found == expected
    assert remote.rankers() == local.rankers()
    assert remote.info().vectors == local.info().vectors


def test_a_batch_fetches_its_candidates_vectors_once(remote, monkeypatch):
    fetches, search = [], Connection.search

    def noting(connection, body, **options):
        if any(name.endswith(".rows") for name in body.get("docvalue_fields", ())):
            fetches.append(body["query"]["ids"]["values"])
        return search(connection, body, **options)

    monkeypatch.setattr(Connection, "search", noting)
    rankings = remote.search_many(QUERIES, 3, "tfidf > dense", 1)
    recalled = remote.search_many(QUERIES, 100, "tfidf")
    assert len(fetches) == 1
    assert sorted(fetches[0]) == sorted({key for ranking in recalled for key in ranking.ids})
    assert len(rankings[0].ids) == 3


def test_past_the_limit_nothing_is_recalled_by_vectors(remote, monkeypatch, caplog):
    monkeypatch.setattr(vector_scan, "MOST_PER_SHARD", remote.info().vectors[0].passages // 3 - 1)
    monkeypatch.delattr(vector_scan, "nearest")
    cascade._warn_of_related_words.cache_clear()
    for ranker in ("dense", "hybrid", "bm25 + dense"):
        with pytest.raises(SearchlabError, match="too many to recall by vectors; use the ranker"):
            remote.search(QUERIES[0], ranker=ranker)
    assert remote.rankers() == ["tfidf", "bm25", "rerank"]
    for _ in range(2):
        assert set(scores(remote, "laptop", "rerank")) > set(scores(remote, "laptop", "tfidf"))
    assert caplog.text.count("by related words") == 1


def test_the_scan_reads_a_document_of_millions_of_numbers(cluster_address, tiny):
    index = Index(cluster_address())
    index.update([{"id": "book", "text": "a book"}, {"id": "note", "text": "a note"}])
    index.embed(tiny)
    [query] = index.model().embed(["laptop"], as_queries=True)
    vectors = np.tile(-query, (1_200_000 // len(query), 1))
    vectors[-1] = query
    [vector_set] = index._read(lambda snapshot: snapshot.all_sets)
    fields = vector_fields(vector_set, [PassageRow(0, 0, 6, b"h")] * len(vectors), vectors, 0)
    fields[field_of(vector_set)]["hashes"] = []
    write_bulk(index._reader.connection, [Action("update", "book", {"doc": fields})])
    index._reader.connection.request("POST", "_refresh")
    assert scores(index, "laptop", "dense")["book"] == pytest.approx(1, abs=1e-3)


def test_candidates_are_embedded_on_demand_into_a_private_cache(cluster_address, tiny):
    index, ranker = Index(cluster_address()), f"tfidf > dense:{tiny}"
    index.update([row | {"text": row["text"][:150]} for row in ROWS])
    on_demand = scores(index, QUERIES[0], ranker)
    assert count_cached(index.path)[0] >= len(on_demand) > 0
    assert stat.S_IMODE(index.path.stat().st_mode) == 0o700
    assert stat.S_IMODE((index.path / CACHE).stat().st_mode) == 0o600
    index.delete("unreadable")
    assert not (index.path / CACHE).exists()
    index.embed(tiny)
    assert scores(index, QUERIES[0], ranker) == pytest.approx(on_demand, abs=0.01)
