import io
import math

import ir_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, build

from searchlab import Index, Ranking, SearchlabError, write_run


@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.sampled_from([0.0, -0.0, 1.0, -2.0])))
def test_run_scores_strictly_decrease_as_float32_and_barely_move(values):
    scores = np.array(sorted(values, reverse=True), np.float32)
    run = io.StringIO()
    write_run({"1": Ranking([f"d{n}" for n in range(len(scores))], scores)}, run)
    written = np.array([line.split()[4] for line in run.getvalue().splitlines()], np.float32)
    assert (np.diff(written) < 0).all()
    np.testing.assert_allclose(written, scores, rtol=1e-4, atol=1e-40)


def test_metrics_on_an_example_worked_out_by_hand(caplog):
    index = build({"a": "owl", "b": "owl", "c": "bat"})  # A tie: b goes first.
    queries = {"1": "owl", "2": "nothing", "3": "bat", "unjudged": "owl"}
    judgments = {"1": {"a": 2, "gone": 1}, "2": {"c": 1}, "3": {"c": 0}, "absent": {"a": 1}}
    comparison = index.compare(queries, judgments, ["bm25"])
    assert (comparison.queries, comparison.absent_queries, comparison.absent_documents) == (2, 1, 1)
    ndcg = (2 / math.log2(3)) / (2 + 1 / math.log2(3))
    halved = {"nDCG@10": ndcg / 2, "AP": 0.25 / 2, "RR@10": 0.5 / 2, "R@100": 0.5 / 2}
    assert comparison.rankers[0].metrics == pytest.approx(halved)
    assert "1 of 4 judged queries, such as 'absent'" in caplog.text
    assert "1 of 3 judged documents, such as 'gone'" in caplog.text


@pytest.mark.parametrize(
    ("judgments", "message"),
    [
        ({"q1": {"a": 1}}, "No judged query .* like 'q1', and the queries like '1'"),
        ({"1": {"z": 1}}, "No judged document, such as 'z'"),
        ({"1": {"a": 0}}, "None of these queries"),
    ],
)
def test_judgments_that_do_not_overlap_are_an_error(judgments, message):
    with pytest.raises(SearchlabError, match=message):
        build({"a": "owl"}).compare({"1": "owl"}, judgments)


@pytest.mark.parametrize("ranker", ["bm25", "rerank"])
def test_compare_equals_trec_eval_on_the_run_file(sample, command, ranker):
    queries, qrels = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"
    command("run", sample.path, queries, "--ranker", ranker, "-o", "run.txt")
    [ours] = sample.compare(queries, qrels, [ranker]).rankers
    measures = [ir_measures.parse_measure(name) for name in ours.metrics]
    run = ir_measures.read_trec_run("run.txt")
    _, *rows = map(str.split, qrels.read_text().splitlines())
    judgments = [ir_measures.Qrel(query, document, int(grade)) for query, document, grade in rows]
    theirs = ir_measures.calc_aggregate(measures, judgments, run)
    assert ours.metrics == pytest.approx({str(name): value for name, value in theirs.items()})


@pytest.mark.parametrize(("name", "published"), [("scifact", 0.679), ("nfcorpus", 0.322)])
def test_bm25_reproduces_the_published_figure(data, name, published):
    folder, index = data / "ir" / name, Index(name)
    index.update(folder / "corpus.jsonl")
    comparison = index.compare(
        folder / "queries.jsonl", folder / "qrels/test.tsv", ["bm25(k1=0.9,b=0.4)"]
    )
    assert comparison.rankers[0].metrics["nDCG@10"] == pytest.approx(published, abs=0.006)
