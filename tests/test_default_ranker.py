import shutil
from pathlib import Path

import pytest
from support import SAMPLE, build

from searchlab import Index

FILES = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"


@pytest.fixture
def index(sample):
    """Its model's weights are random, so `dense` is far the worst."""
    return Index(shutil.copytree(sample.path, Path("copy").resolve()))


@pytest.mark.parametrize(
    ("default", "rows", "after"),
    [
        ("dense", ["dense", "bm25"], "bm25"),
        ("dense", ["bm25", "dense"], "bm25"),
        ("dense", ["bm25"], "bm25"),
        ("tfidf", ["dense", "bm25"], "tfidf"),
        ("tfidf(slope=0.6)", ["dense", "tfidf", "bm25"], "tfidf(slope=0.6)"),
        ("bm25", ["dense"], "bm25"),
        ("bm25", ["bm25"], "bm25"),
    ],
)
def test_use_best_takes_only_a_ranker_that_clearly_beats_the_default(
    index, as_json, default, rows, after
):
    index.set_default_ranker(default)
    flags = [f"--ranker={spec}" for spec in rows]
    printed = as_json("compare", index.path, *FILES, *flags, "--use-best")
    assert index.info().default_ranker == after
    assert printed["promotion"]["promoted"] == (None if after == default else after)
    assert printed["verdict"] == index.compare(*FILES, rows).verdict


def test_a_tuned_ranker_must_earn_it_on_held_out_queries(index, command, as_json):
    index.set_default_ranker("bm25")
    flags = "compare", index.path, *FILES, "--tune", "--use-best"
    assert "stays bm25, since no ranker" in command(*flags, "--ranker=bm25").stderr
    index.set_default_ranker("bm25 + 4*dense")
    _, tuned = as_json(*flags, "--ranker=bm25 + 4*dense")["rankers"]
    assert index.info().default_ranker == tuned["settings"]["tuning"]["fitted_on_all"]


def test_the_best_of_many_challengers_needs_a_clearer_lead():
    # Query n finds its answer first only if a title counts for more than n times a word of text.
    numbers, texts = range(1, 21), {}
    for n in numbers:
        texts |= {f"right{n}": (f"word{n}", "pad"), f"wrong{n}": f"word{n} " * n}
    index = build(texts)
    queries = {str(n): f"word{n}" for n in numbers}
    judgments = {str(n): {f"right{n}": 1} for n in numbers}
    index.set_default_ranker("bm25(b=0,title=5.5)")
    lucky, others = "bm25(b=0,title=12.5)", [f"bm25(b=0,title=4.{n})" for n in range(1, 10)]

    def promoted(specs):
        found = index.compare(queries, judgments, specs, metrics=["P@1"], against_default=True)
        assert found.rankers[-1].metrics["P@1"] == pytest.approx(12 / 20)
        return found.promotion.promoted

    assert promoted([lucky]) == lucky
    assert promoted([*others, lucky]) is None


def test_a_default_whose_hits_were_not_graded_is_not_beaten_for_that(index, command):
    _, *rows = map(str.split, FILES[1].read_text().splitlines())
    truth = {(query, document): int(grade) for query, document, grade in rows}
    rankers = ["tfidf", "bm25"]
    index.set_default_ranker("dense")
    index.judging.add_queries(FILES[0])
    index.judging.set_rankers(rankers)

    def grade_the_pool(pooled):
        grades = {}
        for hit in index.judging.next(pooled, 10_000):
            grade = min(truth.get((hit.query_id, hit.document_id), 0), 2)
            grades.setdefault(hit.query_id, {})[hit.document_id] = grade
        index.judging.add_qrels(grades)
        return command("compare", index.path, "--use-best").stderr

    assert "stays dense, since too many of its hits have no grade" in grade_the_pool(rankers)
    assert "clearly beats dense" in grade_the_pool([*rankers, "dense"])


def test_the_command_shows_sets_and_clears_the_default(command, as_json):
    path = build({"a": "owl"}).path.resolve()
    assert command("default-ranker", path, "bm25").stdout == "The default ranker is bm25.\n"
    assert "no vectors" in command("default-ranker", path, "dense", status=1).stderr
    command("default-ranker", path, "tfidf", "--clear", status=2)
    assert as_json("default-ranker", path) == {"default_ranker": "bm25"}
    assert as_json("default-ranker", path, "--clear") == {"default_ranker": "tfidf"}


def test_hybrid_is_a_default_row(sample):
    rows = sample.compare({"1": "laptop"}).rankers
    assert [row.ranker for row in rows] == ["tfidf", "bm25", "dense", "rerank", "hybrid"]
