"""Queries whose words say nothing, and what scores and explanations claim for them."""

import subprocess
from pathlib import Path

import pytest
from support import CLI, build, ids

from searchlab import UsageError

SPECS = "tfidf", "dense", "rerank", "hybrid", "bm25 + dense", "rrf(bm25, dense)", "dense > maxsim"
WORDLESS = ["???", "- . -", "_", '"?"', "😀", "\u0301"]


@pytest.mark.parametrize("spec", SPECS)
def test_a_query_with_no_letter_or_digit_has_no_hits(sample, spec):
    assert [sample.search(query, ranker=spec) for query in WORDLESS] == [[]] * len(WORDLESS)
    assert sample.search("??? NOT laptop", ranker=spec, syntax=True) == []
    *wordless, worded = sample.search_many([*WORDLESS, "laptop?"], 10, spec)
    assert [ranking.ids for ranking in wordless] == [[]] * len(WORDLESS)
    assert worded.ids == ids(sample.search("laptop?", ranker=spec))
    assert sample.search(like=worded.ids[0], ranker=spec)


def test_a_wordless_query_has_no_hits_in_a_run_or_side_by_side(sample, command, as_json):
    Path("queries.tsv").write_text("1\t???\n2\tlaptop\n")
    lines = command("run", sample.path, "queries.tsv", "--ranker", "dense").stdout.splitlines()
    assert {line.split()[0] for line in lines} == {"2"}
    columns = as_json("search", sample.path, "???", "--ranker", "dense", "--ranker", "hybrid")
    assert [column["hits"] for column in columns] == [[], []]


@pytest.mark.parametrize(
    ("query", "syntax", "cause"),
    [
        ("???", False, "no_words"),
        ("to be or not to be", False, "stop_words"),
        ("the zzxqy", False, "unknown_words"),
        ("zzxqy laptops", False, None),
        ("zzxqy NOT laptop", True, "unknown_words"),
        ("zzx*", True, "unknown_words"),
        ("lapt*", True, None),
    ],
)
def test_the_cause_of_no_match_is_told(sample, query, syntax, cause):
    found = sample.notice(query, syntax=syntax)
    assert (found and found.cause) == cause


@pytest.mark.parametrize("rankers", [["--quiet"], ["--ranker", "tfidf", "--ranker", "dense"]])
def test_unknown_words_are_said_above_the_hits(sample, command, rankers):
    notice = "No word of the query is in the index. These hits are only the nearest by meaning."
    line = [*CLI, "search", sample.path, "zzxqy", *rankers]
    printed = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    _, below = printed.stdout.split(notice)
    assert sample.search("zzxqy", ranker="dense")[0].title[:8] in below
    assert "No word" not in command("search", sample.path, "zzxqy laptop", *rankers).output


def parts(explanation):
    yield explanation
    for part in explanation.parts:
        yield from parts(part)


@pytest.mark.parametrize("spec", ["rerank", "tfidf + dense", "dense > (tfidf + bm25) + dense"])
def test_words_that_match_nothing_add_nothing(sample, spec):
    hits = sample.search("unbeknownst", ranker=spec, explain=True)
    assert ids(hits) == ids(sample.search("unbeknownst", ranker="dense"))
    assert hits[0].score == 1
    lexical = [part for hit in hits for part in parts(hit.explanation) if part.name == "tfidf"]
    assert {(part.share, part.score) for part in lexical} == {(0, 0)}


@pytest.mark.parametrize("spec", ["tfidf", "rerank", "hybrid(feedback=0)", "bm25 > maxsim"])
def test_explanations_show_the_words_as_typed(sample, spec):
    hits = sample.search("Policies for stolen laptops", ranker=spec, explain=True)
    names = {part.name for hit in hits for part in parts(hit.explanation)}
    assert {"stolen", "laptops"} <= names
    assert not names & {"polici", "laptop"}


def test_a_word_from_feedback_is_shown_as_the_document_has_it():
    index = build({"a": "Cafés and batteries", "b": "one Battery", "c": "other"})
    hits = index.search("cafe", ranker="bm25(feedback=1)", explain=True)
    shown = [[(part.name, part.note) for part in hit.explanation.parts] for hit in hits]
    added = "added by feedback"
    assert shown == [[("cafe", ""), ("batteries", added)], [("Battery", added)]]


@pytest.mark.parametrize("asked", [{"query": "a", "like": "a"}, {"query": "b:c", "syntax": True}])
def test_errors_of_a_search_name_no_flag(asked):
    with pytest.raises(UsageError) as raised:
        build({"a": "text"}).search(**asked)
    assert "--" not in " ".join([str(raised.value), *getattr(raised.value, "__notes__", ())])
