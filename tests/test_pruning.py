"""Whatever is pruned or cached, a search gives the same hits and the same bits."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import indexed

import searchlab
from searchlab.lexical import impacts, lexicon, statistics, top_k
from searchlab.store import segments

RANKERS = ["tfidf", "bm25(k1=0.9,b=0.4)"]
WORDS = [f"w{rank}" for rank in range(200)]


def texts(seed, count, longest):
    generator, zipf = random.Random(seed), [1 / (rank + 1) for rank in range(len(WORDS))]
    sizes = (generator.randint(1, longest) for _ in range(count))
    return [" ".join(generator.choices(WORDS, zipf, k=size)) for size in sizes]


QUERIES = [*texts(0, 60, 7), "", "unknown", "unknown w3"]


def listed(rankings, k=None):
    return [list(zip(ids, scores.tolist(), strict=True))[:k] for ids, scores in rankings]


@pytest.fixture
def records(monkeypatch):
    """Several segments, with deletions in each."""
    monkeypatch.setattr(segments, "CAPACITY", 700)
    index = searchlab.Index("index")
    index.update(
        {"_id": str(number), "text": text, "metadata": {"digit": number % 10}}
        for number, text in enumerate(texts(1, 2500, 30))
    )
    index.delete(*map(str, range(0, 2500, 13)))
    return index


@pytest.mark.parametrize("ranker", RANKERS)
def test_a_filter_leaves_the_best_of_the_documents_that_pass(records, ranker):
    everything = listed(records.search_many(QUERIES, 2500, ranker))
    expected = [[hit for hit in hits if hit[0].endswith("7")][:5] for hits in everything]
    assert listed(records.search_many(QUERIES, 5, ranker, where="digit = 7")) == expected


@pytest.mark.parametrize("ranker", RANKERS)
def test_the_threshold_from_a_rare_term_keeps_the_hits_that_tie_with_it(monkeypatch, ranker):
    monkeypatch.setattr(segments, "CAPACITY", 100)
    index = searchlab.Index("index")
    index.update(
        {"_id": str(999 - number), "text": "common" if number % 40 else "rare"}
        for number in range(400)
    )
    everything = index.search_many(["rare common"], 400, ranker)
    for k in (1, 9, 10, 11):
        assert listed(index.search_many(["rare common"], k, ranker)) == listed(everything, k)


@pytest.mark.parametrize("ranker", RANKERS)
def test_the_threshold_from_a_rare_term_counts_no_deleted_or_filtered_document(monkeypatch, ranker):
    monkeypatch.setattr(segments, "CAPACITY", 100)
    index = searchlab.Index("index")
    index.update(
        {"_id": str(number), "text": "common" if number % 40 else "rare", "n": number}
        for number in range(400)
    )

    def best(where=None):
        [ranking] = listed(index.search_many(["rare common"], 3, ranker, where=where))
        return [key for key, _ in ranking]

    assert best("n > 330") == ["360", "399", "398"]
    index.delete(*map(str, range(40, 400, 40)))
    assert best() == ["0", "99", "98"]


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_POSTINGS", 3000), ("MAX_TERMS", 5), ("MAX_CHARACTERS", 20)]
)
def test_threads_share_a_cache_that_keeps_starting_again(records, monkeypatch, limit, value):
    expected = listed(records.search_many(QUERIES, 10, "bm25"))
    monkeypatch.setattr(impacts, limit, value)
    small = searchlab.Index("index")
    with ThreadPoolExecutor(4) as pool:
        singly = pool.map(lambda query: small.search_many([query], 10, "bm25")[0], QUERIES * 3)
        assert listed(singly) == expected * 3
    assert listed(small.search_many(QUERIES, 10, "bm25", threads=1)) == expected


@pytest.mark.parametrize("ranker", RANKERS)
def test_reading_few_positions_changes_no_file_and_no_score(monkeypatch, ranker):
    monkeypatch.setattr(segments, "CAPACITY", 150)
    headings, bodies = texts(2, 400, 3), texts(3, 400, 150)
    sections = [
        f"# {heading}\n\n{body}\n\n" for heading, body in zip(headings, bodies, strict=True)
    ]
    index = indexed({f"{number}.md": "".join(sections[number::80]) for number in range(80)})
    everything = index.search_many(QUERIES, 80, ranker)
    for k in (1, 3, 10):
        assert listed(index.search_many(QUERIES, k, ranker)) == listed(everything, k)


def test_long_words_of_queries_do_not_pile_up_in_memory(records, monkeypatch):
    monkeypatch.setattr(impacts, "MAX_CHARACTERS", 50_000)
    monkeypatch.setattr(lexicon, "_REMEMBERED_CHARACTERS", 50_000)
    records.search("w1")
    tracemalloc.start()
    try:
        for number in range(100):
            records.search(f"{number}{'z' * 20_000}")
        kept = [trace.size for trace in tracemalloc.take_snapshot().traces if not trace.domain]
    finally:
        tracemalloc.stop()
    assert sum(kept) < 1_000_000  # NumPy's arrays, of which little is touched, have another domain.


def test_the_tied_hits_of_two_segments_are_cut_in_a_few_passes():
    class Counted(list):
        reads = 0

        def __getitem__(self, place):
            self.reads += 1
            return super().__getitem__(place)

    keys = Counted([*range(0, 1000, 2), *range(1, 1000, 2)])
    assert top_k._keep_best(keys, 500) == 500
    assert keys.reads < 20 * len(keys)
    assert sorted(keys[:500]) == list(range(500, 1000))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_norms_are_derived_from_codes_of_every_width_that_a_format_has_stored(dtype):
    offsets, rows, squares = np.array([0, 2], np.int32), np.arange(2, dtype=np.uint16), np.zeros(2)
    codes, frequencies = np.array([1, 0], dtype), np.array([1.0, 2.0])
    statistics._add_squares(offsets, rows, codes, frequencies, np.array([3.0]), squares)
    assert squares.tolist() == [36, 9]
