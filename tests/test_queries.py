"""Phrases, operators, filters, and the other ways to ask."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLE, build, ids, read_jsonl, records, write_jsonl

from searchlab import Index, SearchlabError, UsageError

RANKERS = ["tfidf", "bm25", "dense", "rerank", "bm25 + dense", "tfidf > dense", "dense > bm25"]
TEXTS = {
    "a": ("Lost laptop", "The train took my laptop bag."),
    "b": ("Train tickets", "A bag of laptops was lost."),
    "c": ("Organizations", "Lost keys, and a train."),
    "d": ("Music", "The organ is lost"),
}
FIELDS = {
    "a": {"year": 2019, "lang": "en", "day": "2019-12-31T23:30:00", "tags": ["x", "y"]},
    "b": {"year": 2020, "lang": "de", "day": "2020-01-01", "tags": [], "by": {"Name": "O'Neil"}},
    "c": {"year": "2021", "lang": "en", "day": "2021-06-01T10:00:00+02:00", "open": True},
    "d": {"year": None, "my field": 1.5, "open": False},
}


@pytest.fixture(scope="module")
def index(tmp_path_factory, tiny):
    index = Index(tmp_path_factory.mktemp("index"))
    index.update(record | FIELDS[record["_id"]] for record in records(TEXTS))
    index.embed(tiny)
    return index


def found(index, query, ranker="bm25", **options):
    return "".join(sorted(ids(index.search(query, 100, ranker, **options))))


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ('"laptop bags"', "a"),
        ("“laptop bag” keys", "a"),
        ('"bag laptop"', ""),
        ('"bag of laptops"', "b"),
        ('"laptop the train"', ""),  # From the title into the text.
        ('"lost" "keys"', "c"),
        ('"laptop bag', "ab"),
        ('27" laptop or 32" keys', "abc"),
        ('"" keys', "c"),
    ],
)
def test_balanced_quotes_make_a_phrase(index, query, keys):
    assert found(index, query) == keys


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("laptop AND tickets", "b"),
        ("keys OR music", "cd"),
        ("lost NOT train", "d"),
        ("lost AND NOT (keys OR laptop)", "d"),
        ("music OR laptop AND tickets", "bd"),
        ("(music keys) AND train", "c"),
        ("title:train", "b"),
        ("Title:(train OR lost) text:lost", "b"),
        ('title:"lost laptop"', "a"),
        ("organiz*", "c"),
        ("organ*", "cd"),
        ("title:lap* OR KEY*", "ac"),
        ("the AND keys", "c"),
        ("keys and music", "cd"),
        ("NOT NOT keys", "c"),
        ("zz*", ""),
        ("", ""),
    ],
)
def test_operators(index, query, keys):
    assert found(index, query, syntax=True) == keys


@pytest.mark.parametrize(
    ("query", "column", "cause"),
    [
        ("owl AND", 8, "expected a word"),
        ("owl OR OR bat", 8, "expected a word"),
        ("owl (bat", 5, "never closed"),
        ("owl) bat", 4, "closes nothing"),
        ('owl "bat', 5, "never closed"),
        ("owl year:2020", 5, "use a filter"),
        ("o*l", 2, "only end a word"),
        ("os.pa*", 1, "one word"),
        ("NOT owl", 1, "only excludes"),
        ("(" * 5000, 52, "nests more than 50"),
        ("a " * 1025, 2049, "more than 1,024"),
    ],
)
def test_an_error_points_at_its_place(index, command, query, column, cause):
    message, text, caret = command(
        "search", index.path, query, "--syntax", status=2
    ).stderr.splitlines()
    assert re.search(f"column {column}: .*{cause}", message)
    assert text[caret.index("^") :] == query[column - 1 :][:36]


def test_a_prefix_past_the_limit_is_refused(index, monkeypatch):
    monkeypatch.setattr("searchlab.search.search_request.MAX_EXPANSION", 1)
    with pytest.raises(UsageError, match="over 1 terms"):
        index.search("l*", syntax=True)


WORDS = st.lists(st.sampled_from(["owl", "bat", "cat"]), max_size=7).map(" ".join)


@settings(max_examples=25)
@given(st.lists(st.tuples(WORDS, WORDS), max_size=12), st.lists(WORDS.filter(bool), max_size=8))
def test_a_phrase_matches_where_the_text_has_it(monkeypatch, fields, phrases):
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 5)
    texts = {str(key): (title, "pad " * 130 + text) for key, (title, text) in enumerate(fields)}
    index = build(texts)
    for phrase in phrases:
        expected = {
            key for key, fields in texts.items() if any(phrase in field for field in fields)
        }
        assert set(ids(index.search(f'"{phrase}"', 100))) == expected


def test_a_snippet_shows_the_phrase():
    index = build({"a": "owl barn " + "pad " * 100 + "barn owl"})
    assert index.search('"barn owl"')[0].snippet.endswith("barn owl")


@pytest.mark.parametrize(
    ("where", "keys"),
    [
        ("year >= 2020 and lang = 'en'", "c"),
        ("YEAR < 2020 OR lang == de", "ab"),
        ("lang != 'en'", "b"),
        ("not (lang = 'en')", "b"),
        ("year is null", "d"),
        ("lang is not null and not year = '2020'", "ac"),
        ("year in (2019, 2021.0)", "ac"),
        ('lang not in ("de", "fr")', "ac"),
        ("year between 2020 and 2021", "bc"),
        ("day <= '2019-12-31'", "a"),
        ("day >= 2020-01", "bc"),
        ("day in (2019, '2021-06')", "ac"),
        ("day < '2021-06-01 08:30'", "abc"),
        ("day in (2019, '2021-06-01 08:00')", "ac"),
        ("tags = 'y'", "a"),
        ("by.name = 'O''Neil'", "b"),
        ('"my field" > 1', "d"),
        ("open = false", "d"),
        ("title like '%TRAIN%' or id = 'd'", "bd"),
        ("lang = 'x'' or 1=1; --'", ""),
    ],
)
def test_filters(index, where, keys):
    assert found(index, "lost", where=where) == keys


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("", "expected a field"),
        ("year >=", "column 8: expected a value"),
        ("year = 1; drop table documents", "column 9"),
        ("yeer = 1", "no field|No document has the field 'yeer'.*year"),
        ("lang > 5", "values like 'en'"),
        ("year = null", "is null"),
        ("lang = 'en", "never closed"),
        ("not " * 100 + "year = 1", "nests"),
    ],
)
def test_a_malformed_filter_is_wrong_usage(index, command, where, cause):
    assert re.search(cause, command("search", index.path, "x", "--where", where, status=2).stderr)


@pytest.mark.parametrize("ranker", RANKERS)
def test_phrases_and_exclusions_bind_every_stage(index, ranker):
    assert found(index, '"laptop bag"', ranker) == "a"
    assert found(index, "lost NOT train", ranker, syntax=True) == "d"


@pytest.mark.parametrize("ranker", RANKERS)
def test_a_filter_applies_before_the_top_k(tiny, ranker):
    index = Index("new")
    index.update(
        {"id": n, "text": "laptop" if n else "a train, a laptop", "n": n} for n in range(300)
    )
    index.embed(tiny)
    assert ids(index.search("laptop", 3, ranker, where="n = 0")) == ["0"]
    assert index.search_many(["laptop"], 3, ranker, where="n < 0")[0].ids == []
    assert index.run({"q": "laptop"}, 3, ranker, where="n = 0")["q"].ids == ["0"]


def check_sums(explanation):
    if any(part.share for part in explanation.parts):
        total = sum(part.share for part in explanation.parts)
        assert total == pytest.approx(explanation.score, abs=1e-5)
    for part in explanation.parts:
        check_sums(part)


@pytest.mark.parametrize(
    "ranker", [*RANKERS, "rerank(depth=3)", "bm25 > rerank", "2*rerank + bm25"]
)
def test_shares_add_up_to_the_score(sample, ranker):
    hits = sample.search("lost laptop laptop policy", 121, ranker, explain=True)
    assert ids(hits) == ids(sample.search("lost laptop laptop policy", 121, ranker))
    for hit in hits:
        assert hit.explanation.score == hit.score
        check_sums(hit.explanation)


def test_an_explanation_names_stages_and_terms(index, command):
    [hit] = index.search("keys trains", 1, explain=True)
    recall, fusion = hit.explanation.parts
    assert (recall.note, fusion.name) == ("recalled it at rank 1", "tfidf + dense")
    assert [term.name for term in fusion.parts[0].parts] == ["keys", "trains"]
    assert "cosine of passage 1 of 1" in command("search", index.path, "keys", "--explain").stdout


@pytest.mark.parametrize("ranker", RANKERS)
def test_like_finds_the_twin_and_never_itself(tiny, ranker):
    index = build(TEXTS | {"twin": TEXTS["a"]})
    index.embed(tiny)
    hits = ids(index.search(like="a", ranker=ranker))
    assert hits[0] == "twin"
    assert "a" not in hits
    with pytest.raises(SearchlabError, match="the id 'z'"):
        index.search(like="z")


def test_did_you_mean(index, command):
    assert (
        index.suggest("Organizatoins AND lpatop zzzzzz tra*")
        == "organizations AND laptop zzzzzz tra*"
    )
    assert index.suggest("the lost trains") is None
    assert "Did you mean: tickets" in command("search", index.path, "tikets").stderr


def test_real_words_that_the_index_lacks_are_not_corrected():
    index = Index("sample")
    index.update(SAMPLE / "corpus.jsonl")
    queries = [row["text"] for row in read_jsonl(SAMPLE / "queries.jsonl")]
    queries += ["a thief took my computer", "a thief has my computer"]
    assert list(filter(None, map(index.suggest, queries))) == []
    assert index.suggest("a thief took my compuetr") == "a thief took my computer"
    assert index.suggest("aptop") == "laptop"  # Alone it finds nothing, so any guess is of use.


def test_a_deleted_word_is_neither_completed_nor_suggested():
    index = build({"a": "happiness", "b": "happiness", "c": "happy", "d": "x", "e": "y"})
    index.delete("a")
    assert found(index, "happin*", syntax=True) == "bc"  # They share a stem.
    index.delete("b")
    assert found(index, "happin*", syntax=True) == ""
    assert index.suggest("hpapiness") is None


@pytest.mark.parametrize("ranker", ["tfidf", "rerank"])
def test_passages_come_whole(tiny, ranker, as_json):
    filler = "The office opens at nine.\n" * 100
    text = f"{filler}\nA lost laptop is wiped.\n\n{filler}\nA laptop has a lock.\n\n{filler}"
    index = build({"long": text, "other": filler})
    index.embed(tiny)
    hits = as_json("search", index.path, "lost laptop", "--passages", 3, "--ranker", ranker)
    assert "A lost laptop is wiped." in hits[0]["snippet"]
    assert any("has a lock" in hit["snippet"] for hit in hits[1:])
    assert all(hit["snippet"] in text and len(hit["snippet"]) < 1300 for hit in hits)


def test_formats_for_scripts(index, command, as_json):
    hits = as_json("search", index.path, "laptop")
    lines = command("search", index.path, "laptop", "--format", "jsonl").stdout.splitlines()
    assert list(map(json.loads, lines)) == hits
    keys = command("search", index.path, "laptop", "--format", "ids").stdout.split()
    assert keys == [hit["id"] for hit in hits]


def test_show_prints_a_document_without_its_control_characters(command, as_json):
    row = {"id": "a\x1b[2J", "title": "\x07", "text": "owl\n\ttwo\x1b]0;x\x07\r", "k\x9b": "\x1b"}
    command("index", "i", write_jsonl("a.jsonl", [row]))
    assert as_json("show", "i", row["id"])["text"] == row["text"]
    assert "owl\n\ttwo" in command("show", "i", row["id"]).stdout
    outputs = [command("show", "i", row["id"]).stdout]
    for style in ("text", "grep", "ids", "jsonl"):
        outputs.append(command("search", "i", "owl", "--passages", 1, "--format", style).stdout)
    assert not re.search("[\x07\x1b\x9b\r]", "".join(outputs))
