"""`sort` orders all the documents that match by a field."""

import os

import pytest
from support import client_of, ids, saved

from searchlab import Index, UsageError


def with_values(*values):
    """Documents "0", "1"... with these values of `v`. Each is longer, and so scores lower."""
    index = Index("index")
    rows = [
        {"id": str(number), "text": "owl" + " filler" * number, "v": value}
        for number, value in enumerate(values)
    ]
    index.update([*rows, {"id": "bat", "text": "bat", "v": -99}])
    return index


@pytest.mark.parametrize(
    ("values", "rising", "falling"),
    [
        ([10, None, 9, 2**63 - 1, 9.5, 9], "254031", "304251"),
        (["10", "9", "", "9.50", "n/a"], "13042", "03142"),
        (["pear", "Apple", "banana", "apple"], "1320", "0213"),
        (["2024-03-01T01:00:00+05:00", "2024-02-29T22:00:00Z", "2024-02", None], "2013", "1023"),
        (["2024-03-01T01:00:00.0000002", "2024-03-01T01:00:00.0000001"], "10", "01"),
        (["10:00", "9:30"], "10", "01"),
        ([[3, 8], [], [5], [1, 6]], "3021", "0321"),
        ([True, False], "10", "01"),
    ],
)
def test_values_sort_by_their_kind_with_ties_by_score_and_the_missing_last(values, rising, falling):
    index = with_values(*values)
    for sort, expected in ("v", rising), ("V:asc", rising), ("v:desc", falling):
        hits = index.search("owl", ranker="bm25", sort=sort)
        assert ids(hits) == list(expected)
        assert [hit.rank for hit in hits] == list(range(1, len(values) + 1))


@pytest.mark.parametrize("ranker", ["tfidf", "rerank", "dense"])
def test_all_that_match_the_words_and_the_filter_are_sorted(tiny, ranker):
    index = with_values(*range(130))
    if ranker != "tfidf":
        index.embed(tiny)
    assert ids(index.search("owl", 2, ranker, sort="v:desc")) == ["129", "128"]
    assert ids(index.search("owl", 2, ranker, sort="v")) == ["0", "1"]
    assert ids(index.search("owl", 1, ranker, sort="v:desc", where="v < 120")) == ["119"]
    [best] = index.search("owl", 1, ranker)
    hits = index.search("owl", 200, ranker, sort="v")
    assert len(hits) == 130
    assert best.score == max(hit.score for hit in hits)


def test_files_sort_by_their_time_and_path_in_the_command_and_the_server(command, as_json):
    for name, time in ("a", 2e9), ("b", 1e9), ("c", 1.5e9):
        os.utime(saved(f"owl {name}", f"docs/{name}.txt"), (time, time))
    command("index", "i", "docs")
    hits = as_json("search", "i", "owl", "--sort", "modified:desc")
    assert [hit["id"] for hit in hits] == ["docs/a.txt", "docs/c.txt", "docs/b.txt"]
    client = client_of(Index("i"))
    assert client.get("/api/search?q=owl&sort=modified:desc").json() == hits
    assert client.get("/api/search?q=owl&sort=").json() == as_json("search", "i", "owl")
    lists = as_json("search", "i", "owl", "--sort", "path", "--ranker=tfidf", "--ranker=bm25")
    assert [[hit["id"][5] for hit in found["hits"]] for found in lists] == [list("abc")] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sort": "year"}, "No document has the field 'year'; there are id, title, v"),
        ({"sort": "v:down"}, "No document has the field 'v:down'"),
        ({"sort": ":desc"}, "Sort by a field"),
        ({"sort": ["v"]}, "Sort by a field"),
        ({"sort": "v", "passages": True}, "Only a search for documents"),
    ],
)
def test_a_sort_that_cannot_be_done_is_refused_even_with_no_hits(options, message):
    with pytest.raises(UsageError, match=message):
        with_values(1).search("zebra", **options)


def test_an_empty_index_has_nothing_to_sort():
    index = Index("index")
    index.update([])
    assert index.search("owl", sort="year") == []
