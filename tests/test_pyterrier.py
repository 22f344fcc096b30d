"""An Index in PyTerrier's pipelines and experiments."""

import pickle
import re
import shutil
import socket

import pandas as pd
import pytest
from support import ROOT, SAMPLE, build

import searchlab

# Its validation of a pipeline only warns.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:The inplace keyword")
MEASURES = ["ndcg_cut_10", "map"]


@pytest.fixture
def pt(monkeypatch, tmp_path):
    """It is imported and used with no network and no Java."""

    def refuse(*given, **_):
        pytest.fail(f"It asked the network for {given}.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    for home in "PYTERRIER_HOME", "IR_DATASETS_HOME":
        monkeypatch.setenv(home, str(tmp_path))
    import pyterrier

    yield pyterrier
    assert not pyterrier.java.started()


@pytest.fixture(scope="module")
def topics():
    frame = pd.read_json(SAMPLE / "queries.jsonl", lines=True)
    return frame[["_id", "text"]].set_axis(["qid", "query"], axis=1)


@pytest.fixture(scope="module")
def qrels():
    return pd.read_csv(
        SAMPLE / "qrels/test.tsv", sep="\t", names=["qid", "docno", "label"], header=0
    )


@pytest.fixture
def index():
    return build({"a": "red fox", "b": "red fox", "c": "red red hen", "d": "blue fish"})


def asked(text="red fox"):
    return pd.DataFrame({"qid": ["1"], "query": [text]})


@pytest.mark.parametrize("options", [{}, {"batch_size": 25}, {"plan": "tree", "verbose": False}])
def test_an_experiment_measures_what_compare_does(pt, sample, topics, qrels, options):
    words = sample.transformer("bm25")
    systems = [sample, words, words % 100 >> sample.transformer("dense")]
    table = pt.Experiment(systems, topics, qrels, MEASURES, **options)
    ours = sample.compare(topics, qrels, ["rerank", "bm25", "bm25 > dense"]).to_frame()
    assert [*table["ndcg_cut_10"]] == pytest.approx([*ours["nDCG@10"]])
    assert [*table["map"][:2]] == pytest.approx([*ours["AP"][:2]])


def test_ties_keep_our_order_under_each_measure(pt, index):
    first, second = index.run(asked())["1"].ids[:2]
    assert {first, second} == {"a", "b"}
    qrels = pd.DataFrame({"qid": ["1"], "docno": [first], "label": [1]})
    measures = [pt.measures.RR @ 10, pt.measures.nDCG @ 10]
    assert pt.Experiment([index], asked(), qrels, measures).iloc[0, 1:].tolist() == [1, 1]


def test_hits_keep_their_querys_columns(index):
    topics = pd.DataFrame({"qid": [9, 8, 7], "query": ["fish", "zebra", "hen"], "user": [*"xyz"]})
    hits = index.transform(topics.set_axis([5, 5, 2]), text=True)
    assert hits.drop(columns="score").to_dict("list") == {
        "qid": [9, 7],
        "query": ["fish", "hen"],
        "user": ["x", "z"],
        "docno": ["d", "c"],
        "rank": [0, 0],
        "title": ["", ""],
        "text": ["blue fish", "red red hen"],
    }
    assert index(topics).equals(hits.drop(columns=["title", "text"]))


def test_it_reranks_exactly_the_documents_that_it_is_given(pt, index):
    given = pd.DataFrame({"qid": "1", "docno": ["d", "c", "a"], "score": [3, 2, 1], "x": [4, 3, 1]})
    hits = (pt.Transformer.from_df(given) >> index)(asked())
    assert hits[["docno", "rank", "x"]].to_numpy().tolist() == [
        ["a", 0, 1],
        ["c", 1, 3],
        ["d", 2, 4],
    ]
    searched = index(asked()).set_index("docno").score
    assert [*hits.score] == pytest.approx([searched["a"], searched["c"], 0])


def test_a_reranker_needs_no_first_stage_of_its_own(pt, index, tiny_cross):
    spec = f"cross:{tiny_cross}"
    hits = (index >> index.transformer(spec))(asked())
    assert [*hits.docno] == index.run(asked(), ranker=f"tfidf > {spec}")["1"].ids
    with pytest.raises(searchlab.UsageError, match="cross"):
        index.transform(asked(), spec)


def test_a_pipeline_is_a_row_of_compare(pt, index):
    comparison = index.compare(asked(), {"1": {"c": 1}}, {"all": index % 3, "cut": index % 2})
    assert comparison.to_frame()["AP"].tolist() == pytest.approx([1 / 3, 0])


def test_the_manuals_examples_run(pt, capsys):
    shutil.copytree(SAMPLE, "corpora/sample")
    page = (ROOT / "docs/experiments.md").read_text().split("## Data frames")[1]
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), {"searchlab": searchlab})
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("p_holm", "lost-property", "ndcg_cut_10"))


def test_what_a_reranker_cannot_judge_keeps_the_earlier_order(sample, topics):
    hits = sample.transform(topics[:1], "bm25", 5)
    assert [*sample.transform(hits[::-1].assign(query="???"), "dense").docno] == [*hits.docno]


def test_the_operators(pt, index):
    hits, bm25 = index(asked()), index.transformer("bm25")
    assert (index % 2)(asked()).equals(hits[:2])
    assert (index >> pt.apply.doc_score(lambda row: row["rank"]))(asked())["rank"].tolist() == [
        2,
        1,
        0,
    ]
    assert [*(2 * index)(asked()).score] == [*(2 * hits.score)]
    assert (index + bm25)(asked()).score.sum() == pytest.approx(
        hits.score.sum() + bm25(asked()).score.sum()
    )
    assert (index >> (index**bm25))(asked()).features[0].shape == (2,)
    assert (pt.apply.query(lambda _: "fish") >> index).search("fox").docno.tolist() == ["d"]
    assert index([{"qid": "1", "query": "red fox"}]) == hits.to_dict("records")
    assert pt.inspect.transformer_inputs(bm25) == [["qid", "query"]]


def test_a_grid_search_can_set_the_ranker(pt, sample, topics, qrels):
    stage, specs = sample.transformer(), ["bm25", "dense"]
    assert pt.GridSearch(stage, {stage: {"ranker": specs}}, topics, qrels, "map").ranker == "bm25"


def test_it_is_still_an_index_that_can_be_pickled(pt, index):
    assert isinstance(index, pt.Transformer)
    assert b"terrier" not in pickle.dumps(index)
    copy, stage = pickle.loads(pickle.dumps((index, index.transformer(k=1))))
    assert type(copy) is searchlab.Index
    assert stage(asked()).equals(copy.pinned(lambda pinned: pinned(asked()))[:1])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"docno": ["a", "nothing"]}, "cannot rerank 'nothing'"),
        ({"docno": ["a", "a"]}, "row 1 .* 'a' twice"),
        ({"query": ["fox", "hen"]}, "row 1 .* different query"),
        ({"qid": ["1", None]}, "row 1 .* an id must"),
    ],
)
def test_a_bad_frame(index, columns, cause):
    with pytest.raises(searchlab.SearchlabError, match=cause):
        index(pd.DataFrame({"qid": "1", "query": "fox"} | columns))


def test_ranks_that_are_no_numbers(index):
    hits = pd.DataFrame({"qid": ["q"], "query": ["owl"], "docno": ["a"], "rank": ["first"]})
    with pytest.raises(searchlab.UsageError, match="'rank' must hold numbers"):
        index.transform(hits)
