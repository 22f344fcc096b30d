"""A cluster's index ranks as a fresh local one does, however it came to be."""

import json
import random

import numpy as np
import pytest
from support import read_jsonl

from searchlab import Index
from searchlab.cluster.words import idf_table, norms

QUERIES = ["a0 a1", "a2 b0 a30", "b1 b2 b100"]


def write(path, topic, count):
    """Each topic has its own words."""
    rng, words = random.Random(path.name), [f"{topic}{rank}" for rank in range(2000)]
    chances = [1 / (rank + 2) for rank in range(len(words))]
    texts = (" ".join(rng.choices(words, chances, k=60)) for _ in range(count))
    rows = (json.dumps({"id": f"{path.stem}{at}", "text": text}) for at, text in enumerate(texts))
    path.write_text("\n".join(rows))
    return path


def worst_error(remote, local):
    """The largest share by which a score differs."""
    expected, found = (
        [dict(zip(*each, strict=True)) for each in index.search_many(QUERIES, 5000, "tfidf")]
        for index in (local, remote)
    )
    assert [each.keys() for each in found] == [each.keys() for each in expected]
    pairs = zip(expected, found, strict=True)
    return max(abs(theirs[key] / ours[key] - 1) for ours, theirs in pairs for key in ours)


@pytest.fixture
def indexes(empty_address, tmp_path):
    return Index(empty_address), Index(tmp_path / "local")


def test_an_index_built_in_steps_stays_close(indexes, tmp_path):
    sizes = [("a", 200), ("b", 20), ("b", 20), ("b", 150)]
    for step, (topic, count) in enumerate(sizes):
        source = write(tmp_path / f"part{step}-.jsonl", topic, count)
        for index in indexes:
            index.update(source)
        assert worst_error(*indexes) < [1e-4, 0.04, 0.07, 0.01][step]
    for index in indexes:
        index.delete(*(f"part0-{number}" for number in range(150)))
    assert worst_error(*indexes) < 0.01


def test_compact_makes_lengths_right_even_if_killed_once(indexes, tmp_path, monkeypatch):
    (tmp_path / "note.md").write_text("# a0\n\na1 b0 b1\n\n# a2\n\nb1 b2\n")
    first, second = write(tmp_path / "a.jsonl", "a", 100), write(tmp_path / "b.jsonl", "b", 20)
    for index in indexes:
        index.update(first, "note.md")
        index.update(second)
    assert worst_error(*indexes) > 0.001

    def write_half(connection, actions, write_bulk=norms.write_bulk):
        write_bulk(connection, list(actions)[::2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(norms, "write_bulk", write_half)
        with pytest.raises(KeyboardInterrupt):
            indexes[0].compact()
    reports = []
    indexes[0].compact(progress=lambda *report: reports.append(report))
    assert worst_error(*indexes) < 2e-4
    assert ("Renewing norms", 0, 121) in reports


def test_a_resumed_build_counts_nothing_twice(indexes, tmp_path, monkeypatch):
    source = write(tmp_path / "a.jsonl", "a", 100)
    with monkeypatch.context() as patch:
        patch.setattr(norms.Norms, "fields", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            indexes[0].update(source)
    monkeypatch.delattr(norms.Norms, "_renew")
    for index in indexes:
        index.update(source)
    assert worst_error(*indexes) < 1e-4


def test_a_sample_and_a_small_table_are_nearly_as_good(indexes, tmp_path, monkeypatch):
    monkeypatch.setattr(norms, "SAMPLE", 300)
    monkeypatch.setattr(idf_table, "MAX_TERMS", 1200)
    source = write(tmp_path / "a.jsonl", "a", 900)
    for index in indexes:
        index.update(source)
    assert 1e-3 < worst_error(*indexes) < 0.1
    indexes[0].compact()
    assert 1e-3 < worst_error(*indexes) < 0.1


def test_quality_on_three_shards(cluster_address, data):
    folder, remote, local = data / "ir/cranfield", Index(cluster_address()), Index("local")
    remote.update(folder / "corpus.jsonl", shards=3, replicas=0)
    local.update(folder / "corpus.jsonl")
    queries = {row["_id"]: row["text"] for row in read_jsonl(folder / "queries.jsonl")[::4]}
    arguments = queries, folder / "qrels/test.tsv", ["tfidf", "bm25"]
    expected, found = (
        [one.metrics["nDCG@10"] for one in index.compare(*arguments).rankers]
        for index in (local, remote)
    )
    assert min(expected) > 0.3
    assert np.allclose(found, expected, rtol=0, atol=0.005)
