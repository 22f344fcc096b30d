import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, SAMPLE, build, records, saved

from searchlab import Grade, Index, JudgedQuery, SearchlabError, UsageError
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.pools import Pool
from searchlab.evaluation.significance import differences
from searchlab.ingest.qrels import read_judgments
from searchlab.ingest.queries import read_queries
from searchlab.jobs import pool_cache

TRUTH = read_judgments(SAMPLE / "qrels/test.tsv")
PAIR = ["bm25", "dense"]  # The tiny model's weights are random, so bm25 is the better.


@pytest.fixture
def index(sample):
    copy = Index(shutil.copytree(sample.path, Path("copy")))
    copy.judging.add_queries(SAMPLE / "queries.jsonl")
    return copy


@pytest.fixture
def birds():
    index = build({"a": "owl owl", "b": "owl bat", "c": "bat"})
    index.judging.add_queries({"q": "owl"})
    return index


def grade_truly(index, pending):
    for pair in pending:
        grade = TRUTH.get(pair.query_id, {}).get(pair.document_id, 0)
        index.judging.grade(pair.query_id, pair.document_id, min(grade, 2))


def disputed(index, rankers, queries=None):
    pending = [pair for pair in index.judging.next(rankers, 10_000) if pair.disputed]
    first = list(dict.fromkeys(pair.query_id for pair in pending))[:queries]
    return [pair for pair in pending if pair.query_id in first]


def test_one_text_is_one_query(birds):
    judging = birds.judging
    [bat, owl, cafe] = judging.add_queries(
        ["bat ", "", " owl", "bat", "café  owl", "cafe\u0301 owl"]
    )
    assert judging.add_queries({"other": "bat", "q": "owl", 7: "fox", 8: " "}) == [bat, "q", "7"]
    assert owl == "q"
    assert [(query.id, query.text) for query in judging.queries()] == [
        *[("q", "owl"), (bat, "bat"), (cafe, "café  owl"), ("7", "fox")]
    ]


def test_a_files_blank_query_is_named(birds, command):
    file = saved('{"id": "x", "text": null}\n{"id": "y", "text": "bat"}\n', "q.jsonl")
    result = command("judgments", birds.path.resolve(), "--add", file)
    assert "1 query with no text; the first has the id 'x'." in result.stderr
    assert [query.id for query in birds.judging.queries()] == ["q", "y"]


def test_two_files_without_ids_do_not_clash(birds):
    assert birds.judging.add_queries(saved("bat\r\n\r\nfox\r\n", "one.txt")) == ["1", "2"]
    ids = birds.judging.add_queries(saved("elk\nbat\n", "two.txt"))
    assert ids[1] == "1"
    assert birds.judging.add_queries("two.txt") == ids
    assert [query.text for query in birds.judging.queries()] == ["owl", "bat", "fox", "elk"]


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ({"new": "fox", "q": "bat"}, "'q' belongs to the query 'owl'"),
        (["", " \n"], "only blank"),
        (["fox", "x" * 10_001], "at most 10,000 characters"),
        ([f"fox {number}" for number in range(5000)], "at most 5,000 queries"),
        (["fox", None], "must be a string"),
        (5, "a list of texts"),
        ("no such file", "no such file"),
    ],
)
def test_bad_queries_are_refused_whole(birds, queries, message):
    with pytest.raises(SearchlabError, match=message):
        birds.judging.add_queries(queries)
    assert birds.judging.queries() == [JudgedQuery("q", "owl", 0, 0)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *((("q", "a", grade), "A grade is 0") for grade in (3, -1, True, 1.0, "1", None)),
        (("p", "a", 1), "No stored query has the id 'p'"),
        (("q", "z", 1), "No document has the id 'z'"),
        (("q", "\ud800", 1), "Cannot use that id"),
    ],
)
def test_a_bad_grade_is_refused(birds, arguments, message):
    with pytest.raises(SearchlabError, match=message):
        birds.judging.grade(*arguments)
    assert birds.judging.qrels() == {}


def test_undo_goes_back_through_regrades_and_restarts(birds):
    for document, grade in [("a", 2), ("b", 0), ("a", 1)]:
        birds.judging.grade("q", document, grade)
    assert birds.judging.queries() == [JudgedQuery("q", "owl", 2, 1)]
    for undone, left in [(("a", 1), {"a": 2, "b": 0}), (("b", 0), {"a": 2}), (("a", 2), None)]:
        assert Index(birds.path).judging.undo() == Grade("q", *undone)
        assert birds.judging.qrels().get("q") == left
    assert birds.judging.undo() is None


@pytest.mark.usefixtures("tiny_default")
def test_a_stale_grade_or_undo_changes_nothing(birds):
    judging = birds.judging
    seen = {pending.document_id: pending.version for pending in judging.next(count=9)}
    judging.grade("q", "a", 2, version=seen["a"])
    judging.grade("q", "b", 0, version=seen["b"])
    with pytest.raises(SearchlabError, match="has changed since it was shown"):
        judging.grade("q", "a", 0, version=seen["a"])
    judging.take_back("q", "a", 2, version=seen["a"])
    assert judging.qrels() == {"q": {"b": 0}}
    for grade in 1, 0:
        [stored] = judging.grades("q")
        judging.grade("q", "b", grade, version=stored.version)
    with pytest.raises(SearchlabError, match="was not taken back"):
        judging.take_back("q", "b", 0, version=seen["b"])
    judging.take_back("q", "b", 0, version=stored.version)
    assert judging.qrels() == {"q": {"b": 1}}


def test_grades_are_listed_with_the_latest_first(birds):
    assert birds.judging.grades() == []
    birds.judging.add_queries({"p": "bat"})
    for row in ("q", "a", 2), ("p", "c", 1), ("q", "b", 0), ("q", "a", 1):
        birds.judging.grade(*row)

    def listed(*arguments):
        return [(g.query, g.document_id, g.grade) for g in birds.judging.grades(*arguments)]

    assert listed() == [("owl", "a", 1), ("owl", "b", 0), ("bat", "c", 1)]
    assert listed("p") == listed(None, 2, 1) == [("bat", "c", 1)]


def test_the_rankers_are_kept_from_the_first_grade_or_as_chosen(birds, tiny):
    birds.judging.grade("q", "a", 2)
    birds.embed(tiny)
    assert birds.judging.progress().rankers == ["tfidf", "bm25"]
    birds.judging.set_rankers(["bm25", "tfidf"])
    assert [row.ranker for row in Index(birds.path).compare().rankers] == ["bm25", "tfidf"]
    for bad in [], ["nonsense"]:
        with pytest.raises(UsageError):
            birds.judging.set_rankers(bad)


def test_grades_of_format_1_keep_the_pool_that_they_were_given_for():
    index = Index(shutil.copytree(ROOT / "tests/format1/index", Path("old")))
    assert "rerank" in index.judging.rankers()
    assert "hybrid" not in index.judging.rankers()


def test_the_advice_says_when_to_stop(index):
    assert index.judging.progress(PAIR).advice.startswith("Keep grading.")
    grade_truly(index, disputed(index, PAIR, 25))
    standing = index.judging.progress(PAIR)
    assert (standing.winner, standing.advice[:18]) == ("bm25", "You can stop: bm25")
    assert "Add more queries" in index.judging.progress(["bm25", "bm25()"]).advice


def test_a_removed_query_takes_its_grades_and_its_pool(birds):
    birds.judging.grade("q", "a", 2)
    assert [pair.document_id for pair in birds.judging.next(count=9)] == ["b"]
    birds.judging.remove_query("q")
    with pytest.raises(SearchlabError, match="No stored query"):
        birds.judging.remove_query("q")
    birds.judging.add_queries({"q": "bat"})
    assert birds.judging.undo() is None
    assert {pair.document_id for pair in birds.judging.next(count=9)} == {"b", "c"}


def test_the_whole_pool_is_asked_once_with_the_disputed_first(index):
    rankers = ["tfidf", "bm25"]
    runs = [index.run(SAMPLE / "queries.jsonl", 10, spec) for spec in rankers]
    ranks = [
        {(query, key): rank for query in run for rank, key in enumerate(run[query].ids)}
        for run in runs
    ]
    pending = index.judging.next(rankers, 10_000)
    assert sorted((pair.query_id, pair.document_id) for pair in pending) == sorted(
        ranks[0] | ranks[1]
    )
    for pair in pending:
        assert pair.disputed == (
            len({by.get((pair.query_id, pair.document_id)) for by in ranks}) > 1
        )
    flags = [pair.disputed for pair in pending]
    assert flags == sorted(flags, reverse=True)
    standing = index.judging.progress(rankers)
    assert 0 < standing.disputed_left == sum(flags) < standing.pool_left == len(pending)
    grade_truly(index, pending[:5])
    assert Index(index.path).judging.next(rankers[::-1], 10_000) == pending[5:]


def test_the_order_is_blind_to_rankers_and_ranks():
    first, second = list("abcdefghij"), list("klmnopqrst")
    pool = Pool.of("q", [first, second])
    assert pool.disputed == Pool.of("q", [second[::-1], first[::-1]]).disputed
    leaders = {Pool.of(str(query), [first, second]).disputed[0] for query in range(200)}
    assert leaders == {*first, *second}


def test_pools_are_searched_once_for_a_commit(index, monkeypatch):
    searched, search = [], pool_cache._search
    monkeypatch.setattr(
        pool_cache, "_search", lambda *given: searched.append(len(given[2])) or search(*given)
    )
    assert index.judging.progress().rankers == ["tfidf", "bm25", "dense", "rerank", "hybrid"]
    grade_truly(index, index.judging.next())
    index.judging.add_queries(["one more"])
    index.judging.next()
    index.update(records({"new": "one more"}))
    assert "new" in {pair.document_id for pair in index.judging.next(count=10_000)}
    assert searched == [40, 0, 1, 41]


@given(
    st.lists(st.lists(st.sampled_from("abcdefghijklmn"), unique=True, max_size=10), min_size=1),
    st.dictionaries(st.sampled_from("abcdefghijklmnop"), st.integers(0, 2), min_size=1),
)
@settings(max_examples=40)
def test_a_pools_scores_are_trec_evals(tops, grades):
    metrics = Metrics(["nDCG@10"])
    theirs = [metrics.measure({"q": top}, {"q": grades})["nDCG@10"]["q"] for top in tops]
    assert Pool.of("q", tops).scores(grades) == pytest.approx(theirs)


def test_looking_after_every_query_raises_few_false_alarms():
    random = np.random.default_rng(0)
    gains = random.normal(0, 0.25, (200, 100)) * (random.random((200, 100)) < 0.7)

    def alarms(gains, sequential):
        looks = ([row[:count] for count in range(2, 101, 2)] for row in gains)
        return np.mean(
            [
                any(differences(0 * look, [look], sequential)[0].is_significant for look in row)
                for row in looks
            ]
        )

    assert alarms(gains, True) <= 0.05 < 0.15 < alarms(gains, False)
    assert alarms(gains[:20] + 0.15, True) == 1


def test_the_verdict_comes_early_and_is_that_of_compare(index, as_json):
    assert index.judging.progress(PAIR).verdict == "The grades so far cannot tell these apart."
    grade_truly(index, disputed(index, PAIR, 25))
    standing = index.judging.progress(PAIR)
    assert (standing.queries_settled, standing.queries) == (25, 40)
    assert standing.verdict.startswith("bm25 beats dense in nDCG@10 (better on ")
    assert index.judging.progress(PAIR[::-1]).verdict == standing.verdict
    printed = as_json("compare", index.path.resolve(), "--ranker=bm25", "--ranker=dense")
    assert (printed["verdict"], printed["winner"]) == (standing.verdict, "bm25")
    assert printed["sequential"]
    assert list(printed["rankers"][0]["metrics"]) == ["nDCG@10", "P@10", "RR@10"]
    assert printed["rankers"][1]["difference"]["low"] is None


def test_a_partly_graded_query_favours_no_ranker(index, command):
    grade_truly(index, disputed(index, PAIR, 3))
    before = index.compare(rankers=PAIR)
    for query in {pair.query_id for pair in disputed(index, PAIR)}:
        [hit] = index.run(SAMPLE / "queries.jsonl", 1, "dense")[query].ids
        index.judging.grade(query, hit, 2)
    after = index.compare(rankers=PAIR)
    assert [result.per_query for result in after.rankers] == [
        result.per_query for result in before.rankers
    ]
    assert "place differently: 37 queries." in after.caveats[0]
    assert index.judging.progress(PAIR).verdict == after.verdict == before.verdict
    flags = "--ranker=bm25", "--ranker=dense", "--report=page.html", "--save-runs=runs", "--losses"
    result = command("compare", index.path.resolve(), *flags, "--use-best")
    assert "37 queries" in result.stderr
    assert "The default ranker stays rerank" in result.stderr
    assert "paired sequential test" in Path("page.html").read_text()
    assert len(read_judgments("runs/compared.qrels")) == after.queries


def test_compare_says_what_the_stored_grades_lack(birds, command):
    assert "no grades yet" in command("compare", build({"a": "b"}).path.resolve(), status=1).stderr
    birds.judging.grade("q", "b", 0)
    with pytest.raises(SearchlabError, match="no relevant document yet"):
        birds.compare()
    birds.judging.grade("q", "b", 2)
    assert "lowering every score: 1 hit." in birds.compare().caveats[0]
    birds.judging.add_queries({"p": "bat"})
    birds.judging.grade("p", "c", 0)
    assert birds.compare().queries == 1
    assert "no relevant document so far" in birds.compare().caveats[1]
    with pytest.raises(SearchlabError, match="still has ungraded hits"):
        birds.compare(rankers=["bm25", saved("q Q0 b 1 2 x\nq Q0 a 2 1 x\n")])
    for deeper in {"tune": True}, {"metrics": ["P@5", "AP"]}, {"metrics": ["R@11"]}:
        with pytest.raises(UsageError, match="cover the rankers' top 10"):
            birds.compare(**deeper)
    with pytest.raises(UsageError, match="need their queries"):
        birds.compare(qrels={"q": {"a": 1}})


def test_grades_outlive_every_change_to_the_index(birds, command):
    judging = birds.judging
    judging.grade("q", "a", 2)
    judging.grade("q", "b", 0)
    birds.delete("a")
    assert birds.compare().absent_documents == 1
    birds.update(records({"a": "owl owl"}), stemmer="none")
    birds.compact()
    next(birds.path.glob("*.segment")).write_bytes(b"")
    assert birds.check(repair=True).repaired
    assert judging.qrels() == {"q": {"a": 2, "b": 0}}
    assert judging.next() == []
    birds.update(records({"a": "owl owl owl"}))
    assert [pair.document_id for pair in judging.next(count=9)] == ["a"]
    assert judging.progress().pool_left == 1
    comparison = birds.compare()
    assert comparison.rankers[0].metrics["nDCG@10"] == 1
    assert comparison.caveats == ["Given before the document last changed: 1 grade."]
    assert "1 query, 2 grades, 1 from before" in command("info", birds.path.resolve()).stdout
    judging.grade("q", "a", 2)
    assert (judging.next(), birds.info().judgments.changed) == ([], 0)


def test_an_index_without_the_tables_reads_as_empty():
    index = build({"a": "owl"})
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog:
        catalog.executescript("DROP TABLE annotations; DROP TABLE queries; DROP TABLE gradings")
    judging = index.judging
    assert (judging.queries(), judging.next(), judging.qrels()) == ([], [], {})
    assert judging.progress().queries == index.info().judgments.queries == 0
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog:
        assert not catalog.execute("SELECT 1 FROM sqlite_master WHERE name = 'queries'").fetchall()
    judging.add_qrels({"q": {"a": 2}}, {"q": "owl"})
    assert judging.qrels() == {"q": {"a": 2}}


def test_a_grade_during_a_long_update_fails_clearly_and_harms_nothing(birds, monkeypatch):
    monkeypatch.setattr("searchlab.store.transaction.LOCK_SECONDS", 0.05)

    def documents():
        yield {"id": "d", "text": "owl"}
        assert len(birds.judging.next(["tfidf", "bm25"], 9)) == 2
        with pytest.raises(SearchlabError, match="so this was not stored; try again"):
            birds.judging.grade("q", "a", 2)

    assert birds.update(documents()).added == 1
    assert birds.judging.qrels() == {}


def test_threads_grade_while_the_index_is_updated(index):
    pending = index.judging.next(PAIR, 40)

    def work(pair):
        grade_truly(index, [pair])
        return index.judging.progress(PAIR).graded

    with ThreadPoolExecutor(4) as threads:
        counts = threads.map(work, pending)
        for number in range(3):
            index.update(records({f"new{number}": "vpn"}))
        assert max(counts) == 40
    assert index.check().problems == []


ODD = ["=1+1", 'a "b",c', " lead", "tab\there", "line\nbreak\u2028", "007", "é😀", "query-id"]


def test_exports_read_back_with_any_id(command):
    index = build(dict.fromkeys(ODD, "owl"))
    queries = {key: f"owl\t{key} <b>" for key in ODD}
    index.judging.add_queries(queries)
    qrels = {query: {key: len(query + key) % 3 for key in ODD[:3]} for query in ODD}
    for query, by_document in qrels.items():
        for key, grade in by_document.items():
            index.judging.grade(query, key, grade)
    path = index.path.resolve()
    command("judgments", path, "--save-qrels", "r.jsonl", "--save-queries", "q.jsonl")
    assert (read_queries("q.jsonl"), read_judgments("r.jsonl")) == (queries, qrels)
    assert "has a space" in command("judgments", path, "--save-qrels=r.txt", status=1).stderr
    assert not Path("r.txt").exists()
    assert len(command("judgments", path).stdout.splitlines()) == len(ODD) + 2


def test_trec_qrels_read_back_with_any_id_that_has_no_space():
    ids = ["007", "1", "a,b,c", '"quoted"', '"open', "a;b;c", "=1"]
    for key in ids:
        index = build({key: "owl"})
        index.judging.add_queries({key: "owl"})
        index.judging.grade(key, key, 0)
        assert read_judgments(saved(index.judging.qrels_text("trec"))) == {key: {key: 0}}


def test_the_command_adds_lists_and_removes(birds, command, as_json):
    path = birds.path.resolve()
    assert "nothing to save" in command("judgments", path, "--save-qrels=r", status=1).stderr
    added = command(
        "judgments", path, "--add", saved("no;ask\n5;bat\n6;owl\n", "q.csv"), "--query-field=ask"
    )
    assert "Added 1 query." in added.stderr
    birds.judging.grade("q", "a", 1)
    assert as_json("judgments", path)[0] == {"id": "q", "text": "owl", "graded": 1, "relevant": 1}
    command("judgments", path, "--save-qrels", "qrels.tsv")
    assert Path("qrels.tsv").read_text() == "q\tpool:10f7127b980b:tfidf:bm25\ta\t1\n"
    for misuse in ["--save-queries=q.csv"], ["--save-qrels", path / "catalog.db"]:
        command("judgments", path, *misuse, status=2)
    assert "1 query and 0 grades" in command("judgments", path, "--remove", "q").stdout
    assert json.loads(birds.judging.queries_text())["text"] == "bat"
