"""A ranker that is one method and one row works wherever the built-in ones do."""

import math
from dataclasses import dataclass
from typing import Annotated

import pytest
from support import build, ids, scores

from searchlab import UsageError
from searchlab.ranking.ranker_options import Range
from searchlab.ranking.reranker import SimpleReranker
from searchlab.ranking.spec import RANKERS


@dataclass(frozen=True)
class Length(SimpleReranker):
    """Prefers documents of about so many words, and has no opinion of those with a title."""

    words: Annotated[int, Range(1, 1000)] = 5

    def score_documents(self, query, documents):
        return [
            math.nan if document.title else -abs(len(document.text.split()) - self.words)
            for document in documents
        ]


@pytest.fixture
def index(monkeypatch):
    monkeypatch.setattr("searchlab.ranking.spec.RANKERS", [*RANKERS, Length])
    return build({f"d{size:02}": "tea" + " cup" * (size - 1) for size in range(1, 21)})


def test_it_reorders_by_its_options(index):
    assert ids(index.search("tea", 3, "bm25")) == ["d01", "d02", "d03"]
    assert ids(index.search("tea", 3, "bm25 > length")) == ["d05", "d04", "d06"]
    assert ids(index.search("tea", 1, "bm25 > length(words=17)")) == ["d17"]
    assert ids(index.search("tea", 4, "bm25 > length(depth=3)")) == ["d03", "d02", "d01", "d04"]
    assert scores(index, "tea", "bm25 > length")["d09"] == -4


@pytest.mark.parametrize(
    "stages",
    ["length", "2*length", "length > length", "(length > length(depth=5))", "rrf(bm25, 9*length)"],
)
def test_its_ties_keep_the_order_of_the_stage_before(index, stages):
    repeats = {"c": 6, "f": 5, "a": 4, "h": 3, "b": 2, "g": 1}
    index = build({key: "tea " * count + "cup " * (6 - count) for key, count in repeats.items()})
    assert ids(index.search("tea", 6, "bm25")) == list(repeats)
    assert ids(index.search("tea", 6, f"bm25 > {stages}")) == list(repeats)


def test_a_document_that_it_cannot_judge_keeps_its_place(index):
    index = build({"a": "tea", "b": ("Tea", "cup"), "c": "tea cup cup cup cup"})
    assert ids(index.search("tea", 3, "bm25")) == ["a", "b", "c"]
    assert ids(index.search("tea", 3, "bm25 > length")) == ["c", "b", "a"]


def test_its_spelling_and_limits_come_from_its_class(index):
    for typed, spelt in ("LENGTH(words=7.0)", "length(words=7)"), ("length(words=5)", "length"):
        [best] = index.search("tea", 1, f"bm25 > {typed}", explain=True)
        assert best.explanation.name == f"bm25 > {spelt}"
    for spec, message in {
        "bm25 > length(words=0)": "words of length must be a whole number from 1 to 1000, not 0",
        "bm25 > length(words=2.5)": "whole number",
        "bm25 > length(size=2)": "no option 'size', only depth, words",
        "bm25 > length:e5": "takes no model",
        "length": "goes after >",
    }.items():
        with pytest.raises(UsageError, match=message):
            index.search("tea", ranker=spec)


@pytest.mark.parametrize("fusion", ["bm25 + 9*length", "rrf(bm25, 9*length)"])
def test_it_is_fused_and_explained(index, command, fusion):
    [best] = index.search("tea", 1, f"bm25 > {fusion}", explain=True)
    _, fused = best.explanation.parts
    assert best.id == "d05"
    assert [part.name for part in fused.parts] == ["bm25", "length"]
    assert sum(part.share for part in fused.parts) == pytest.approx(best.score)
    printed = command("search", index.path, "tea", "--ranker", f"bm25 > {fusion}", "--explain")
    assert "length" in printed.stdout


def test_compare_reads_its_losses_and_its_ceiling_from_its_trace(index):
    specs = ["bm25", "bm25 > length(words=20)"]
    plain, toy = index.compare({"q": "tea"}, {"q": {"d01": 1}}, specs).rankers
    assert (plain.metrics["nDCG@10"], toy.metrics["nDCG@10"]) == (1, 0)
    assert [(loss.reason, loss.stage, loss.rank) for loss in toy.losses] == [
        ("demoted by the reranker", "length(words=20)", 20)
    ]
    assert toy.ceiling["nDCG@10"] == 1
    assert toy.settings["options"]["second"] == {"depth": None, "words": 20}
