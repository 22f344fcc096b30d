import shutil
from pathlib import Path

import numpy as np
import pytest
from support import SAMPLE, build

from searchlab import Index
from searchlab.evaluation.promotion import promote
from searchlab.evaluation.runs import Ranking
from searchlab.evaluation.trials import Trial
from searchlab.ingest.qrels import read_judgments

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
    judgments = {str(query): {"right": 1} for query in range(20)}

    def trial(name, found):
        hits = {q: ["right" if int(q) < found else "wrong"] for q in judgments}
        return Trial(name, {q: Ranking(ids, np.ones(1)) for q, ids in hits.items()}, spec=name)

    default, lucky = trial("default", 5), trial("lucky", 12)
    others = [trial(f"other{number}", 4) for number in range(9)]
    assert promote(default, [lucky], judgments, "P@1", False).promoted == "lucky"
    assert promote(default, [*others, lucky], judgments, "P@1", False).promoted is None


def test_a_default_whose_hits_were_not_graded_is_not_beaten_for_that(index, command):
    truth, rankers = read_judgments(FILES[1]), ["tfidf", "bm25"]
    index.set_default_ranker("dense")
    index.judging.add_queries(FILES[0])
    index.judging.set_rankers(rankers)

    def grade_the_pool(pooled):
        grades = {}
        for hit in index.judging.next(pooled, 10_000):
            grade = min(truth[hit.query_id].get(hit.document_id, 0), 2)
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
