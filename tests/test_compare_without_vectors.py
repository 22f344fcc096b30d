"""`compare` and judging straight after `index`, when `rerank` embeds its candidates."""

import html
import shutil
from pathlib import Path

import pytest
from support import SAMPLE, build, client_of, read_jsonl

from searchlab import Index, UsageError
from searchlab.checkpoints.names import ALIASES, DEFAULT_MODEL
from searchlab.jobs import embed_estimate

QUERIES, QRELS = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"
TEXTS = {row["_id"]: row["text"] for row in read_jsonl(QUERIES)[:3]}
LEXICAL = ["tfidf", "bm25"]


@pytest.fixture
def index(tiny_default):
    index = Index("sample")
    index.update(SAMPLE)
    return index


@pytest.fixture
def _no_model(index, monkeypatch, tmp_path):
    monkeypatch.setitem(ALIASES, DEFAULT_MODEL, str(tmp_path / "absent"))


def rows(comparison):
    return [result.ranker for result in comparison.rankers]


def test_rerank_is_compared_and_the_cost_of_embed_is_told_in_every_format(index, command, as_json):
    steps = []
    comparison = index.compare(TEXTS, QRELS, progress=lambda *step: steps.append(step))
    assert rows(comparison) == [*LEXICAL, "rerank"]
    assert comparison.caveats == []
    assert ("Running rerank", 2, 3) in steps
    assert index.models() == []
    note = comparison.full_embed.note
    assert "`dense` and `hybrid`" in note
    assert "`searchlab embed sample` would take less than a minute here." in note
    assert "would take less than a minute" in comparison.as_text("markdown")

    Path("few.tsv").write_text("".join(f"{key}\t{text}\n" for key, text in TEXTS.items()))
    given = "compare", "sample", "few.tsv", QRELS
    printed = command(*given, "--report", "report.html").stdout
    assert printed.endswith(f"{note}\n\n{comparison.verdict}\n")
    assert note in html.unescape(Path("report.html").read_text())
    assert as_json(*given)["full_embed"]["note"] == note


def test_there_is_no_estimate_if_no_ranker_lacks_vectors(index, sample):
    assert index.compare(TEXTS, QRELS, LEXICAL).full_embed is None
    assert sample.compare(TEXTS, QRELS, ["rerank"]).full_embed is None


def test_the_estimate_from_a_sample_is_near_what_embed_reads(tiny, monkeypatch):
    monkeypatch.setattr(embed_estimate, "_DOCUMENTS", 30)
    Path("notes").mkdir()
    for number, row in enumerate(read_jsonl(SAMPLE / "corpus.jsonl")[:90]):
        page = f"<h1>{number}</h1><p>{row['text']}</p><h2>Part {number}</h2><p>{row['title']}</p>"
        Path(f"notes/{number}.html").write_text(page)
    index = Index("notes-index")
    index.update("notes")
    estimate = index.compare({"1": "laptop"}, rankers=[f"bm25 > dense:{tiny}"]).full_embed
    assert f"--model {tiny}" in estimate.note
    assert estimate.tokens == pytest.approx(index.embed(tiny).tokens, rel=0.2)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (61, "about 1 minute"),
        (4200, "about 70 minutes"),
        (10_000, "about 2.8 hours"),
        (100_000, "about 28 hours"),
        (1e7, "about 116 days"),
    ],
)
def test_a_long_wait_is_told_in_round_figures(seconds, words):
    assert embed_estimate._roughly(seconds) == words


@pytest.mark.usefixtures("_no_model")
def test_without_the_model_the_others_are_compared_unless_rerank_was_named(index, command):
    comparison = index.compare(TEXTS, QRELS)
    assert (rows(comparison), comparison.full_embed) == (LEXICAL, None)
    [caveat] = comparison.caveats
    assert "for want of its model: rerank" in caveat
    assert "absent does not exist" in caveat
    command("compare", "sample", QUERIES, QRELS, "--ranker", "rerank", status=1)


def test_a_folder_in_beirs_layout_gives_its_queries_and_test_judgments(index, as_json, command):
    folder = shutil.copytree(SAMPLE, Path("collection"))
    (folder / "qrels/train.tsv").write_text("".join(QRELS.read_text().splitlines(True)[:2]))
    expected = index.compare(QUERIES, QRELS, LEXICAL)
    assert index.compare(folder, rankers=LEXICAL).rankers[1].metrics == expected.rankers[1].metrics
    assert index.compare(folder, folder / "qrels/train.tsv", "bm25").queries == 1
    given = "compare", "sample", folder, "--ranker", "tfidf", "--ranker", "bm25"
    assert as_json(*given, "--losses")["verdict"] == expected.verdict
    for name in ("queries.jsonl", "qrels/test.tsv"):
        assert "would destroy" in command(*given, "--report", folder / name, status=2).output
    with pytest.raises(UsageError, match="not in BEIR's layout"):
        index.compare(folder / "qrels")


def grade_all(judging):
    for due in judging.next(count=1000):
        judging.grade(due.query_id, due.document_id, int(due.document_id < "m"))


@pytest.fixture
def birds(tiny_default):
    index = build({"a": "owl", "b": "owl and bat", "x": "owl owl in a barn", "y": "a bat"})
    index.judging.add_queries({"1": "owl", "2": "bat"})
    return index


def test_a_newcomers_grades_are_for_rerank_too(birds):
    grade_all(birds.judging)
    reopened = Index(birds.path)
    assert reopened.judging.rankers() == [*LEXICAL, "rerank"]
    comparison = reopened.compare()
    assert rows(comparison) == [*LEXICAL, "rerank"]
    assert comparison.verdict == birds.judging.progress().verdict


def test_the_judge_tab_pools_rerank_and_its_first_grade_keeps_it(birds):
    client = client_of(birds)
    [due] = client.get("/api/judging/next").json()["pending"]
    given = {key: due[key] for key in ("query_id", "document_id")} | {"grade": 2}
    assert client.post("/api/judging/grades", json=given).status_code == 204
    assert Index(birds.path).judging.rankers() == [*LEXICAL, "rerank"]


def test_a_query_is_pooled_only_when_its_turn_comes(index):
    index.judging.add_queries(QUERIES)
    first = index.judging.next(count=3)
    standing = index.judging.progress()
    assert (standing.queries, standing.queries_unpooled) == (40, 39)
    assert "Keep grading" in standing.advice
    for due in index.judging.next(count=standing.disputed_left):
        index.judging.grade(due.query_id, due.document_id, 1)
    standing = index.judging.progress()
    assert (standing.queries_settled, standing.queries_unpooled) == (1, 38)
    assert Index(index.path).judging.progress() == standing
    later = index.judging.next(count=30)
    assert first[0].query_id not in {due.query_id for due in later}
    assert index.judging.next(count=10_000)[:30] == later
    assert index.judging.progress().queries_unpooled == 0


def test_a_rankers_pool_is_its_hits_whatever_else_is_pooled(tiny_default):
    rows = read_jsonl(SAMPLE / "corpus.jsonl")
    texts = {str(n): " ".join(row["text"] for row in rows[n::40]) for n in range(40)}
    index = build({key: f"you {text}" + " laptop" * int(key) for key, text in texts.items()})
    index.judging.add_queries(queries := ["you laptop", "you team", "you days"])
    specs = ["bm25(k1=0) > dense", "tfidf > dense"]  # Their ranks give other quotas of passages.
    pooled = {(due.query, due.document_id) for due in index.judging.next(specs, 1000)}
    assert pooled == {
        (text, hit.id) for text in queries for spec in specs for hit in index.search(text, 10, spec)
    }


def test_grades_that_no_pool_of_rerank_asked_for_stay_with_the_words(birds):
    imported = Index(shutil.copytree(birds.path, Path("imported")))
    imported.judging.add_qrels({"1": {"a": 2}})
    birds.judging.grade("1", "a", 2)
    assert birds.judging.progress().rankers == imported.judging.progress().rankers == LEXICAL


def test_a_chosen_pool_lacks_only_the_rankers_that_search_vectors(birds):
    birds.judging.set_rankers(
        ["dense", "bm25 > dense", "hybrid", "rerank", "bm25 + dense", "rerank:trained-bow"]
    )
    assert birds.judging.progress().rankers == ["bm25 > dense", "rerank"]


def test_without_the_model_the_words_are_pooled(birds, monkeypatch, tmp_path, caplog):
    monkeypatch.setitem(ALIASES, DEFAULT_MODEL, str(tmp_path / "absent"))
    grade_all(birds.judging)
    assert rows(birds.compare()) == LEXICAL
    assert caplog.text.count("for want of its model") == 1
