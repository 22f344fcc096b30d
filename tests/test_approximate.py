import random
from pathlib import Path

import numpy as np
import pytest
from support import ids

from searchlab import Index
from searchlab.checked_files import CheckedFile
from searchlab.vectors import approximate
from searchlab.vectors.approximate import Approximate
from searchlab.vectors.collection import VectorCollection
from searchlab.vectors.shard import Shard, write_shard

WORDS = [
    "laptop",
    "leave",
    "train",
    "desk",
    "salary",
    "office",
    "travel",
    "password",
    "holiday",
    "budget",
    "screen",
    "team",
]


def documents(numbers):
    for number in numbers:
        text = " ".join(random.Random(number).choices(WORDS, k=8))
        yield {"id": str(number), "text": text, "group": number % 50}


@pytest.fixture
def index(tiny, monkeypatch):
    monkeypatch.setattr("searchlab.jobs.approximate_index.THRESHOLD", 2000)
    index = Index("./index")
    index.update(documents(range(1999)))
    index.embed(tiny)
    assert not index.info().vectors[0].approximate
    index.update(documents(range(1999, 3000)))
    index.embed()
    return index


@pytest.fixture
def searches(monkeypatch):
    calls, real = [], Approximate.search
    monkeypatch.setattr(Approximate, "search", lambda *call: calls.append(1) or real(*call))
    return calls


def recall(index, k=10, **options):
    queries = [record["text"] for record in documents(range(5000, 5040))]
    rough, exact = (
        index.search_many(queries, k, spec, **options) for spec in ("dense", "dense(exact=1)")
    )
    for ours, theirs in zip(rough, exact, strict=True):
        assert len(ours.ids) == len(theirs.ids)
        known = dict(zip(*theirs, strict=True))
        assert all(known.get(key, score) == score for key, score in zip(*ours, strict=True))
    return (
        sum(len({*a.ids} & {*b.ids}) / len(b.ids) for a, b in zip(rough, exact, strict=True)) / 40
    )


def test_past_the_threshold_search_is_approximate_and_its_scores_are_exact(index, searches):
    assert index.info().vectors[0].approximate
    assert recall(index) >= 0.95
    assert searches
    assert recall(index, 3000) == 1


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def clustered(vectors, owners):
    write_shard(Path("shard"), vectors)
    shards = [Shard(CheckedFile(Path("shard")))]
    approximate.write(Path("clusters"), approximate.build(shards, owners + 1, lambda _: None))
    clusters = Approximate(CheckedFile(Path("clusters")), [(slice(0, len(vectors)), len(vectors))])
    return VectorCollection(shards, [owners], owners[-1] + 1, clusters)


def recall_of_vectors(collection, queries, allowed=None, k=10):
    rough, exact = (
        [
            {*found[np.argsort(-scores)[:k]]}
            for found, scores in collection.search(queries, k, allowed, is_exact)
        ]
        for is_exact in (False, True)
    )
    assert allowed is None or all(allowed[[*top]].all() for top in rough)
    return sum(len(a & b) for a, b in zip(rough, exact, strict=True)) / (k * len(queries))


@pytest.mark.parametrize("are_siblings", [False, True])
def test_recall_holds_where_passages_come_in_like_dozens(are_siblings):
    """As copies in several documents, or as the related passages of one."""
    random = np.random.default_rng(0)
    spread = 0.5 if are_siblings else 0.01
    vectors = np.repeat(random.normal(size=(600, 16)), 12, axis=0)
    vectors += spread * random.normal(size=vectors.shape)
    owners = np.arange(len(vectors)) // (12 if are_siblings else 1)
    queries = unit(random.normal(size=(100, 16)))
    assert recall_of_vectors(clustered(unit(vectors), owners), queries) >= 0.95


@pytest.mark.parametrize(("width", "common"), [(33, 0), (64, 10), (768, 2)])
def test_recall_holds_at_any_width_and_where_all_cosines_are_high(width, common, searches):
    random = np.random.default_rng(0)
    spread = random.normal(size=(6100, 32)) @ random.normal(size=(32, width))
    vectors = unit(unit(spread) + common * unit(random.normal(size=(1, width))))
    collection = clustered(vectors[100:], np.arange(6000))
    assert recall_of_vectors(collection, vectors[:100]) >= 0.95
    assert recall_of_vectors(collection, vectors[:100], random.random(6000) < 0.95) >= 0.95
    assert len(searches) >= 2


@pytest.mark.parametrize(("copies", "spread"), [(500, 0.02), (2000, 0.05), (2000, 0.2)])
def test_recall_holds_among_more_near_copies_than_a_shortlist_has(copies, spread):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(10000, 16)) @ random.normal(size=(16, 64)) / 4
    queries = unit(vectors[0] + 0.5 * random.normal(size=(50, 64)))
    vectors[:copies] = vectors[0] + spread * random.normal(size=(copies, 64))
    assert recall_of_vectors(clustered(unit(vectors), np.arange(10000)), queries) >= 0.95


def test_recall_holds_where_a_few_numbers_carry_the_meaning():
    vectors = unit(np.random.default_rng(0).normal(size=(10050, 128)) / np.arange(1, 129))
    assert recall_of_vectors(clustered(vectors[50:], np.arange(10000)), vectors[:50]) >= 0.95


@pytest.mark.parametrize("k", [1, 100, 1000])
def test_recall_holds_at_any_depth(k):
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(10050, 16)) @ random.normal(size=(16, 64)))
    assert recall_of_vectors(clustered(vectors[50:], np.arange(10000)), vectors[:50], k=k) >= 0.95


def test_reranking_does_not_read_it(index, monkeypatch):
    monkeypatch.delattr(approximate, "mapped")
    assert len(Index(index.path).search("laptop leave", 10, "rerank")) == 10


def test_a_filter_is_searched_exactly(index, searches):
    assert recall(index, where="group = 7") == 1
    assert not searches


def test_deleted_documents_go_and_new_ones_are_found_before_it_is_renewed(index):
    gone = ids(index.search("laptop leave", 60, "dense"))
    index.delete(*gone)
    index.update([{"id": "new", "text": "zebra crossing"}])
    index.embed()
    assert not {*gone} & {*ids(index.search("laptop leave", 60, "dense"))}
    assert ids(index.search("zebra crossing", 1, "dense")) == ["new"]
    assert recall(index) >= 0.95
    index.compact()
    assert index.info().vectors[0].approximate
    assert recall(index) >= 0.95
    assert len(list(index.path.glob("*.faiss"))) == 2


def test_a_damaged_one_is_found_and_made_again(index):
    smaller = min(index.path.glob("*.faiss"), key=lambda path: path.stat().st_size)
    smaller.write_bytes(b"")
    assert [problem.file for problem in index.check(repair=True).repaired] == [smaller.name]
    assert recall(index) == 1
    assert index.embed().documents == 0
    assert index.info().vectors[0].approximate


def test_a_shard_that_goes_during_the_build_does_not_fail_embed(tiny, monkeypatch):
    monkeypatch.setattr("searchlab.jobs.approximate_index.THRESHOLD", 100)
    index = Index("./index")
    index.update(documents(range(200)))

    def delete_one(activity, done, _total):
        if (activity, done) == ("Clustering vectors", 0):
            index.delete("0")
            index.compact()

    index.embed(tiny, progress=delete_one)
    [vectors] = index.info().vectors
    assert (vectors.passages, vectors.approximate) == (199, True)
    assert len(list(index.path.glob("*.faiss"))) == 2
