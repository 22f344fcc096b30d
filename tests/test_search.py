"""Queries and corpora of the kinds on which search engines go wrong."""

import pytest
from support import build, ids, records

from searchlab import Index, UsageError

ALL = ["tfidf", "bm25", "dense", "rerank", "bm25 + dense", "tfidf > dense"]


@pytest.mark.parametrize("query", ["", "   ", "the of and", "qqqq zzzz", "?!", "\0", "\udcff"])
@pytest.mark.parametrize("ranker", ["tfidf", "bm25"])
def test_a_query_with_no_known_word_has_no_lexical_hits(sample, query, ranker):
    assert sample.search(query, ranker=ranker) == []


@pytest.mark.parametrize("form", ["{}?", "'{}", '"{}', "({}", "{}*", "-{}", "/{}.", "NOT {}:"])
def test_punctuation_is_no_operator(sample, form):
    plain = sample.search("laptop", ranker="bm25")
    assert plain
    assert sample.search(form.format("laptop"), ranker="bm25") == plain


@pytest.mark.parametrize("query", ["os.path.join", "--dry-run", "C++", "snake_case", "/etc/hosts"])
def test_paths_flags_and_identifiers_are_found(query):
    index = build({"holder": f"Then use {query}, as usual.", "other": "Vitamin C on the path."})
    assert index.search(query)[0].id == "holder"


@pytest.mark.parametrize("ranker", ["tfidf", "bm25"])
def test_a_word_in_half_or_all_documents_scores_above_zero(ranker):
    index = build({"1": "all half", "2": "all half", "3": "all", "4": "all"})
    for word, count in (("half", 2), ("all", 4)):
        assert [hit.score > 0 for hit in index.search(word, ranker=ranker)] == [True] * count


@pytest.mark.parametrize(
    ("texts", "expected"),
    [({}, []), ({"blank": ""}, []), ({"a": "laptop"}, ["a"]), ({"a": "laptop", "b": ""}, ["a"])],
)
def test_tiny_and_blank_corpora_give_fewer_hits_and_no_padding(tiny, texts, expected):
    index = build(texts)
    index.embed(tiny)
    for ranker in ALL if texts else ALL[:2]:
        assert ids(index.search("laptop", 10**12, ranker)) == expected
        assert index.search_many([], ranker=ranker) == []


def test_chinese_matches_on_one_character_and_despite_an_unknown_word():
    index = build({"cat": "一只猫在沙发上睡觉", "dog": "小狗在公园里跑"})
    assert ids(index.search("猫")) == ["cat"]
    assert ids(index.search("鲸鱼公园")) == ["dog"]


def test_ids_are_kept_exactly_and_break_ties_bytewise_descending(monkeypatch, tiny):
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 3)
    keys = ["007", "7", "10", "a b", " a", "é", "Z", "😀", "\uffff", "x" * 4000, "1e3", "a\nb", '"']
    index = build({})
    for key in keys:  # Many commits, and so merges.
        index.update(records({key: "the same laptop"}))
    index.embed(tiny)
    expected = sorted(keys, key=str.encode, reverse=True)
    for ranker in ALL:
        for k in (1, 4, 20):
            assert ids(index.search("laptop", k, ranker)) == expected[:k]


@pytest.mark.parametrize("ranker", ["tfidf", "bm25"])
def test_a_long_document_can_win_and_its_snippet_shows_where(ranker):
    filler = " ".join(f"word{number % 150}" for number in range(1500))
    short = {f"short{n}": f"a note about the valve and word{n} " + filler[:150] for n in range(40)}
    index = build(short | {"long": filler + " Bleed the zirconium valve gasket; zirconium rusts."})
    best = index.search("zirconium valve gasket", ranker=ranker)[0]
    assert best.id == "long"
    marked = [best.snippet[start:end] for start, end in best.highlights]
    assert marked == ["zirconium", "valve", "gasket", "zirconium"]


def test_a_repeated_query_word_counts_again():
    index = build({"a": "owl", "b": "bat"})
    for ranker in ("tfidf", "bm25"):
        assert ids(index.search("owl owl bat", ranker=ranker)) == ["a", "b"]


def test_the_default_ranker_follows_the_vectors(sample):
    assert sample.search("laptop") == sample.search("laptop", ranker="rerank")
    assert build({"a": "x"}).info().default_ranker == "tfidf"


def test_a_query_that_the_model_cuts_is_reported(sample, caplog):
    assert Index.open(sample.path).search("laptop " * 100, ranker="dense")
    assert "first 48 tokens of a query" in caplog.text


@pytest.mark.parametrize(
    "misuse",
    [
        lambda index: index.search("x", k=0),
        lambda index: index.search(None),
        lambda index: index.search("x" * 100_001),
        lambda index: index.search_many("one query"),
        lambda index: index.search_many(["x"], threads=0),
        lambda index: index.update({"text": "not in a list"}),
    ],
)
def test_misuse_is_refused(sample, misuse):
    with pytest.raises(UsageError):
        misuse(sample)
