"""pandas' data frames go in as their files would, and runs and comparisons come out as them."""

import io
import pickle
import subprocess
import sys
from datetime import date
from decimal import Decimal

import ir_measures
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import SAMPLE, build, read_documents

import searchlab
from searchlab import SearchlabError, UsageError

QUERIES, QRELS = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"
TEXTS = {"text": ["red fox", "blue fish", "red hen"]}
MOMENTS = pd.to_datetime([1_700_000_000_123_456_789, None, 86_400 * 10**9])


@pytest.fixture(scope="module")
def topics():
    return pd.read_json(QUERIES, lines=True)[["_id", "text"]].set_axis(["qid", "query"], axis=1)


@pytest.fixture(scope="module")
def qrels():
    return pd.read_csv(QRELS, sep="\t").set_axis(["qid", "docno", "label"], axis=1)


@pytest.fixture(scope="module")
def comparison(sample):
    return sample.compare(QUERIES, QRELS, ["tfidf", "bm25"])


@pytest.fixture
def index():
    return build({"1": "red fox", "2": "blue fish", "3": "red hen"})


EVERY_TYPE = {
    "whole": pd.array([1, None, 3], "Int64"),
    "real": [0.5, np.nan, 2.0],
    "narrow": np.array([0.1, np.nan, 7], np.float32),
    "nullable": pd.array([0.1, None, 7], "Float32"),
    "in_arrow": pd.array([0.1, None, 7], "float32[pyarrow]"),
    "flag": pd.array([True, None, False], "boolean"),
    "word": pd.array(["a", pd.NA, "c"], "string"),
    "kind": pd.Categorical(["x", None, "x"]),
    "moment": MOMENTS,
    "zoned": MOMENTS.tz_localize("UTC").tz_convert("Europe/Paris"),
    "day": [date(2020, 1, 2), None, date(2021, 3, 4)],
    "lasted": pd.to_timedelta([61, None, 86_400], unit="s"),
    "price": [Decimal("9.50"), None, Decimal("1.25")],
    "vector": [np.array([0.5, 1], np.float32), None, np.ones(1, np.float32)],
    "tags": [np.array(["a", "b"]), None, np.array(["c"])],
    "data": ["été".encode(), None, b"\x89PNG"],
    "nested": [{"a": 1.5}, None, {"a": np.nan}],
}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(TEXTS | EVERY_TYPE),
        pd.DataFrame(TEXTS | {"docno": [1.0, 2.0, 3.0], "title": ["Fox", np.nan, None]}),
        pd.DataFrame(TEXTS, index=["x", "y", "z"]),
        pd.DataFrame(TEXTS, index=["x", "x", "z"]),
        pd.DataFrame(TEXTS, index=[2, 0, 1]),
        pd.DataFrame(TEXTS, index=[80, 30, 50]),
        pd.DataFrame(TEXTS, index=MOMENTS),
        pd.DataFrame(TEXTS, index=pd.RangeIndex(101, 104, name="doc_id")),
        pd.DataFrame(TEXTS | {"_id": [*"abc"], "year": [1, 2, 3]}).set_index(["year", "_id"]),
        pd.DataFrame(TEXTS | {"id": [*"abc"]}).set_index("id", drop=False),
        pd.DataFrame({"id": range(600), "text": "owl"}).iloc[::-2],
    ],
)
def test_a_frame_gives_the_documents_of_its_parquet_file(frame):
    frame.to_parquet("a.parquet")
    expected = read_documents("a.parquet")
    assert len(expected) == len(frame)
    assert read_documents(frame) == expected
    assert read_documents(pa.Table.from_pandas(frame)) == expected


def test_cells_that_parquet_cannot_hold():
    mixed = [np.int64(4), pd.NaT, {"at": np.datetime64("2020-01-02", "ns"), "in": {2, 1}}]
    months = pd.period_range("2020-01", periods=3, freq="M")
    frame = pd.DataFrame({"id": [np.int32(1), "b", 3.0], "text": ["a", 7, pd.NA], 5: mixed})
    assert read_documents(frame.assign(month=months)) == [
        ("1", "", "a", {"5": 4, "month": "2020-01"}),
        ("b", "", "7", {"5": None, "month": "2020-02"}),
        ("3", "", "", {"5": {"at": "2020-01-02", "in": [1, 2]}, "month": "2020-03"}),
    ]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pd.DataFrame(TEXTS | {"id": [1, None, 3]}), r"row 1 \(counting from 0\): an id .* empty"),
        (pd.DataFrame(TEXTS | {"id": [1, 2, 1]}), "row 2 .*'1'"),
        (pd.DataFrame({"words": ["a"]}), "no text field .* 'words'"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "2 columns are named 'text'"),
        (pa.table([["a"], ["b"]], names=["text", "text"]), "2 columns are named 'text'"),
        (pd.DataFrame({("text", "first"): ["a"]}), "several levels"),
    ],
)
def test_bad_documents_are_named_and_change_nothing(index, frame, cause):
    before = index.commit()
    with pytest.raises(SearchlabError, match=f"DataFrame of documents.*{cause}"):
        index.update(frame)
    assert index.commit() == before


def test_a_frames_chunks_and_its_rows_as_dicts_give_its_documents():
    frame = pd.DataFrame(TEXTS | {"id": [1, 2, 3], "at": MOMENTS, "n": EVERY_TYPE["whole"]})
    expected = read_documents(frame)
    assert read_documents([frame[:2], frame[2:]]) == expected
    assert read_documents(frame.to_dict("records")) == expected
    with pytest.raises(SearchlabError, match="DataFrame 2, row 0"):
        read_documents([frame[:2], frame[2:].assign(id=None)])


def test_the_options_for_reading_apply():
    frame = pd.DataFrame({"key": ["a", None], "q": ["fox", "hen"], "a": ["red", "brown"]})
    found = read_documents(frame, id_field="key", text_fields=["q", "a"], skip_bad=True)
    assert found == [("a", "", "fox\n\nred", {})]


def test_an_empty_frame_is_an_empty_list(index):
    assert index.update(pd.DataFrame()) == index.update([])
    with pytest.raises(SearchlabError, match="holds no queries"):
        index.run(pd.DataFrame(columns=["qid", "query"]))
    with pytest.raises(SearchlabError, match="holds no judgments"):
        index.compare({"1": "fox"}, pd.DataFrame(columns=["qid", "docno", "label"]))
    empty = index.run({"1": "zebra"}).to_frame()
    assert (len(empty), [*empty.dtypes]) == (0, [*index.run({"1": "fox"}).to_frame().dtypes])


def test_encode_takes_a_frame_or_an_index(index, tiny):
    searchlab.encode(pd.DataFrame(TEXTS | {"id": [1, 2, 3]}), output="a", model=tiny)
    searchlab.encode(index, output="b", model=tiny)
    (keys, vectors), (others, expected) = map(searchlab.load_vectors, "ab")
    assert list(keys) == list(others) == ["1", "2", "3"]
    assert vectors == pytest.approx(expected)


def test_what_takes_no_frame_says_so(index, tiny):
    frame = pd.DataFrame(TEXTS)
    for call in index.search_many, searchlab.Model(tiny).embed:
        with pytest.raises(UsageError, match="takes a list"):
            call(frame)
    with pytest.raises(UsageError, match="to_parquet"):
        searchlab.train("classifier", frame, output="model")


@pytest.mark.parametrize(
    ("queries", "keys"),
    [
        (pd.DataFrame({"qid": [7.0, 9.0], "query": ["fox", "fish"]}), "79"),
        (pd.DataFrame({"query_id": [7, 9], "text": ["fox", "fish"]}, index=[4, 5]), "79"),
        (pd.DataFrame({"q_id": [7, 9], "query": ["fox", "fish"]}).set_index("q_id"), "79"),
        (pd.DataFrame({"query": ["fox", "fish"]}, index=[7, 9]), "79"),
        (pd.DataFrame({"Search term": ["fox", "fish"]}), "12"),
        (pd.Series(["fox", "fish"], index=[7, 9]), "79"),
        (pa.table({"_id": ["7", "9"], "text": ["fox", "fish"]}), "79"),
    ],
)
def test_queries(index, queries, keys):
    run = index.run(queries)
    assert {key: ranking.ids for key, ranking in run.items()} == {keys[0]: ["1"], keys[1]: ["2"]}
    assert index.judging.add_queries(queries) == [*keys]


def test_a_series_of_queries_may_have_gaps(index):
    queries = pd.Series(["fox", None, "fish"], dtype="string")
    assert [ranking.ids for ranking in index.search_many(queries)] == [["1"], [], ["2"]]
    assert index.judging.add_queries(queries) == index.judging.add_queries(["fox", "fish"])
    with pytest.raises(SearchlabError, match=r"row 1 .* different query has the id 'a'"):
        index.run(pd.Series(["fox", "fish"], index=["a", "a"]))


@pytest.mark.parametrize(
    "names",
    [
        ("qid", "docno", "label"),
        ("query_id", "doc_id", "relevance"),
        ("query-id", "corpus-id", "score"),
        ("q_id", "doc_id", "score"),
    ],
)
def test_each_librarys_judgments(index, names):
    frame = pd.DataFrame([[7.0, 1.0, 2.0], [7.0, 3.0, 0.0]], columns=names)
    assert index.judging.add_qrels(frame.set_index([*names[:2]]), {"7": "red"}) == 2
    assert index.judging.add_qrels(pa.table(frame)) == 0
    assert index.judging.qrels() == {"7": {"1": 2, "3": 0}}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label": [1, None]}, "row 1 .* not a whole number"),
        ({"label": [1, 2], "docno": "1"}, "row 1 .* another grade"),
        ({"label": 1, "qid": ["1", None]}, "row 1 .* an id must"),
        ({"verdict": 1}, "no grade field .* 'verdict'"),
    ],
)
def test_bad_judgments(index, columns, cause):
    with pytest.raises(SearchlabError, match=f"DataFrame of judgments.*{cause}"):
        index.compare({"1": "red"}, pd.DataFrame({"qid": "1", "docno": ["1", "3"]} | columns))


def test_a_score_beside_a_label_is_no_grade(index):
    key = next(iter(index)).id
    joined = pd.DataFrame({"qid": ["q"], "docno": [key], "score": [17], "label": [1]})
    assert index.compare({"q": "owl"}, joined, ["bm25"]).evidence.judgments == {"q": {key: 1}}


def test_frames_compare_as_their_files_do(sample, topics, qrels, comparison):
    [result] = sample.compare(topics, qrels, ["bm25"]).rankers
    assert result.per_query == comparison.rankers[1].per_query
    run = sample.run(topics, ranker="bm25").to_frame()
    [result] = sample.compare(topics, qrels.assign(label=qrels.label > 0), [run]).rankers
    assert result.per_query["AP"] == comparison.rankers[1].per_query["AP"]


def written(run):
    searchlab.write_run(run, text := io.StringIO())
    return text.getvalue()


def test_a_run_is_a_dict_whose_frame_keeps_the_order_of_ties(index):
    run = pickle.loads(pickle.dumps(index.run({"a": "red", "b": "zebra", "c": "fish"})))
    assert isinstance(run, dict)
    assert run["a"].scores[0] == run["a"].scores[1]
    frame = run.to_frame()
    assert frame.drop(columns="score").to_numpy().tolist() == [
        ["a", "red", run["a"].ids[0], 0],
        ["a", "red", run["a"].ids[1], 1],
        ["c", "fish", "2", 0],
    ]
    assert frame.score[0] > frame.score[1]
    assert written(frame) == written(run.to_frame(names="ir_measures")) == written(run)
    assert written(pa.table(frame)) == written(run)


def test_a_run_with_only_ranks_and_a_bad_one():
    frame = pd.DataFrame({"qid": 1, "docno": [5.0, 4.0, 6.0], "rank": [2, 3, 1]})
    assert [line.split()[2] for line in written(frame).splitlines()] == ["6", "5", "4"]
    with pytest.raises(SearchlabError, match=r"row 2 .* is not a number"):
        written(frame.assign(score=[1, 2, np.nan]))
    with pytest.raises(SearchlabError, match="scores rise with its ranks"):
        written(frame.assign(score=frame["rank"]))
    with pytest.raises(SearchlabError, match="no score field"):
        written(frame.drop(columns="rank"))


def test_a_comparisons_frames_agree_with_each_other_and_with_ir_measures(comparison):
    scores = comparison.to_frame().set_index("ranker")
    means = comparison.to_frame("per_query").groupby("ranker")["nDCG@10"].mean()
    runs = comparison.to_frame("runs", names="ir_measures")
    judgments = comparison.to_frame("judgments", names="ir_measures")
    for result in comparison.rankers:
        name = result.ranker
        theirs = (ir_measures.nDCG @ 10).calc_aggregate(judgments, runs[runs.ranker == name])
        found = [scores["nDCG@10"][name], means[name], theirs]
        assert found == pytest.approx([result.metrics["nDCG@10"]] * 3)
    assert scores.p_holm["bm25"] == comparison.rankers[1].difference.p_holm
    assert np.isnan(scores.difference["tfidf"])
    with pytest.raises(UsageError, match="per_query"):
        comparison.to_frame("queries")


def test_a_comparison_without_judgments_has_times_and_runs(index):
    comparison = index.compare({"1": "red"}, rankers=["tfidf", "bm25"])
    assert [*comparison.to_frame()] == ["ranker", "median_ms", "p95_ms"]
    assert len(comparison.to_frame("runs")) == 4
    with pytest.raises(UsageError, match="no judgments"):
        comparison.to_frame("per_query")


def test_grades_of_a_pool_stay_marked_as_such(index):
    queries = {"1": "red"}
    index.judging.add_qrels({"1": {"1": 1, "3": 0}}, queries)
    judgments = index.compare(rankers=["tfidf", "bm25"]).to_frame("judgments")
    assert index.compare(queries, judgments).sequential


def test_pandas_is_not_imported_until_a_frame_is_asked_for(index):
    program = f"""
import sys, searchlab
index = searchlab.Index({str(index.path.resolve())!r})
index.update([{{"id": "4", "text": "owl"}}])
run = index.run({{"1": "red"}})
index.compare({{"1": "red"}}, {{"1": {{"1": 1}}}}, ["tfidf", "bm25"])
assert len(list(index)) == 4 and not {{"pandas", "pyterrier"}} & sys.modules.keys()
assert len(index(run.to_frame())) == 2 and "pyterrier" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
