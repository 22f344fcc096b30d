"""Grades that leave an index as files, or were made by hand: their verdicts, and loading them."""

import shutil
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import ir_measures
import pytest
import pytrec_eval
from support import SAMPLE, build, client_of, read_jsonl, saved

from searchlab import Index, SearchlabError, UsageError

QUERIES = SAMPLE / "queries.jsonl"
TRUTH = {}
for query, key, grade in map(str.split, (SAMPLE / "qrels/test.tsv").read_text().splitlines()[1:]):
    TRUTH.setdefault(query, {})[key] = int(grade)
PAIR = ["dense", "bm25"]  # The tiny model's weights are random, so bm25 is the better.


def true_grade(query, document):
    return min(TRUTH[query].get(document, 0), 2)


@pytest.fixture(scope="module")
def graded(sample, tmp_path_factory):
    """Graded for two rankers until one wins, and then a few hits more. Not to be changed."""
    index = Index(shutil.copytree(sample.path, tmp_path_factory.mktemp("graded") / "index"))
    judging = index.judging
    judging.add_queries(QUERIES)
    judging.set_rankers(PAIR)
    for query, hits in groupby(judging.next(count=10_000), lambda hit: hit.query_id):
        has_winner = judging.progress().winner
        keys = [hit.document_id for hit in hits][: 8 if has_winner else None]
        judging.add_qrels({query: {key: true_grade(query, key) for key in keys}})
        if has_winner:
            return index
    return pytest.fail("no winner was named")


def export(command, index, name):
    command("judgments", index.path.resolve(), "--save-queries=q.jsonl", "--save-qrels", name)
    return "q.jsonl", name


def by_hand(index, ranker, depth):
    run = index.run(QUERIES, depth, ranker)
    return {query: {key: true_grade(query, key) for key in run[query].ids} for query in run}


@pytest.mark.parametrize("name", ["qrels.jsonl", "qrels.trec", "qrels.tsv"])
def test_exported_files_give_the_pages_verdict_anywhere(graded, sample, command, as_json, name):
    standing, stored = graded.judging.progress(), graded.compare()
    assert standing.queries_settled < standing.queries
    for queries in export(command, graded, name)[0], QUERIES:
        printed = as_json("compare", sample.path, queries, name)
        assert (printed["verdict"], printed["winner"]) == (standing.verdict, "bm25")
        assert printed["rankers"][1]["per_query"] == stored.rankers[1].per_query
        assert printed["rankers"][1]["difference"]["low"] is None
        assert "full judgments would give smaller" in printed["caveats"][-1]


def test_saved_runs_of_grades_give_the_same_verdict_again(graded):
    comparison = graded.compare()
    runs = comparison.save_runs("runs")
    assert graded.compare(QUERIES, "runs/compared.qrels").verdict == comparison.verdict
    assert graded.compare(QUERIES, "runs/compared.qrels", runs).sequential


def test_standard_tools_read_the_exports(graded, command):
    grades = graded.judging.qrels()
    _, name = export(command, graded, "qrels.trec")
    with Path(name).open() as file:
        assert pytrec_eval.parse_qrel(file) == grades
    rows = [(query, key, grade) for query in grades for key, grade in grades[query].items()]
    assert [row[:3] for row in ir_measures.read_trec_qrels(name)] == rows
    records = read_jsonl(export(command, graded, "qrels.jsonl")[1])
    assert [(row["query-id"], row["corpus-id"], row["score"]) for row in records] == rows


def test_exports_refuse_what_their_grades_cannot_carry(graded, command):
    files = export(command, graded, "qrels.trec")
    for deeper in {"tune": True}, {"metrics": ["AP"]}, {"metrics": ["P@5", "R@100"]}:
        with pytest.raises(UsageError, match="cover the rankers' top 10"):
            graded.compare(*files, **deeper)
    unpooled = [*PAIR, "bm25(feedback=3)"]
    with pytest.raises(SearchlabError, match=r"most of all those of bm25\(feedback=3\)"):
        graded.compare(*files, unpooled)
    assert graded.judging.progress(unpooled).winner is None


def test_a_file_cannot_name_a_model_to_load():
    index = build({"a": "owl"})
    mark = f"pool:{sha256(b'owl').hexdigest()[:12]}:bm25:{quote('bm25 > cross:./some/model', '')}"
    qrels = saved(f"1 {mark} a 1\n")
    with pytest.raises(UsageError, match="name the rankers to compare"):
        index.compare({"1": "owl"}, qrels)
    assert index.compare({"1": "owl"}, qrels, ["bm25"]).sequential
    index.judging.add_qrels(qrels, ["owl"])
    assert index.judging.rankers() == ["tfidf", "bm25"]


def test_grades_that_lost_their_marks_are_known_by_their_shape(graded):
    unmarked, verdict = graded.judging.qrels(), graded.judging.progress().verdict
    assert graded.compare(QUERIES, unmarked, PAIR).verdict == verdict
    by_default = graded.compare(QUERIES, unmarked)
    assert by_default.sequential
    assert "Left out, for too many ungraded hits: hybrid." in by_default.caveats
    with pytest.raises(SearchlabError, match="cannot compare these rankers"):
        graded.compare(QUERIES, unmarked, PAIR, metrics="AP")
    with pytest.raises(UsageError, match="neither `tune=True`"):
        graded.compare(QUERIES, unmarked, PAIR, tune=True)


@pytest.mark.parametrize("depth", [5, 10, 20])
def test_hand_made_grades_of_one_rankers_hits_do_not_make_it_win(sample, depth):
    with pytest.raises(SearchlabError, match="most of all those of bm25"):
        sample.compare(QUERIES, by_hand(sample, "dense", depth), PAIR)


def test_hand_made_grades_of_both_rankers_compare_to_their_depth(sample):
    first, second = (by_hand(sample, ranker, 5) for ranker in PAIR)
    comparison = sample.compare(QUERIES, {q: first[q] | second[q] for q in first}, PAIR)
    assert comparison.verdict.startswith("bm25 beats dense in nDCG@5 (better on")


def test_a_collections_judgments_are_no_pool(sample):
    everything = {row["_id"]: 0 for row in read_jsonl(SAMPLE / "corpus.jsonl")}
    some = dict(list(everything.items())[:25])
    for rejected in {}, some, everything:
        comparison = sample.compare(QUERIES, {q: rejected | TRUTH[q] for q in TRUTH}, PAIR)
        assert (comparison.sequential, comparison.caveats) == (False, [])


@pytest.mark.parametrize("name", ["qrels.jsonl", "qrels.trec"])
def test_exports_load_into_a_fresh_index(graded, sample, command, name):
    fresh = Index(shutil.copytree(sample.path, Path("fresh").resolve()))
    queries, qrels = export(command, graded, name)
    flags = "judgments", fresh.path, "--add", queries, "--add-qrels", qrels
    total = graded.judging.progress().graded
    assert f"Added 40 queries and {total} grades." in command(*flags).stderr
    assert "Added 0 queries and 0 grades." in command(*flags).stderr
    assert fresh.judging.progress() == graded.judging.progress()
    assert fresh.judging.qrels_text() == graded.judging.qrels_text()


def test_grades_for_rankers_that_need_vectors_load_before_the_embedding(graded, command):
    fresh = Index(Path("fresh"))
    fresh.update(SAMPLE / "corpus.jsonl")
    fresh.judging.add_qrels(*export(command, graded, "qrels.trec")[::-1])
    assert fresh.judging.progress().rankers == ["bm25"]


def test_loaded_grades_follow_their_queries_to_other_ids():
    source, by_marks, by_ids = (build({"a": "owl", "b": "bat"}) for _ in range(3))
    source.judging.add_qrels({1: {"a": 2}, 2: {"b": 1}}, saved("owl\nbat\n", "q.txt"))
    for index in by_marks, by_ids:
        index.judging.add_queries({"1": "bat"})
    [owl, _] = by_marks.judging.add_queries("q.txt")
    by_marks.judging.add_qrels(saved(source.judging.qrels_text("trec")))
    by_ids.judging.add_qrels(saved("1 0 a 2\n2 0 b 1\n"), "q.txt")
    assert by_marks.judging.qrels() == by_ids.judging.qrels() == {owl: {"a": 2}, "1": {"b": 1}}


def test_loading_replaces_no_grade_and_says_what_it_passed_over(caplog):
    judging = build({"a": "owl", "b": "bat"}).judging
    judging.add_qrels({"q": {"a": 2}}, {"q": "owl"})
    assert judging.add_qrels({"q": {"a": 0, "b": 0, "gone": 1}, "other": {"a": 1}}) == 2
    assert judging.qrels() == {"q": {"a": 2, "b": 0, "gone": 1}}
    for warning in "Kept 1 stored grade", "such as 'gone'", "such as 'other'":
        assert warning in caplog.text


@pytest.mark.parametrize(
    ("qrels", "message"),
    [
        ({"q": {"a": 1, "b": 3}}, "has 3 for 'b'"),
        ({"q": {"stranger": 1}}, "No graded document"),
        ({"other": {"a": 1}}, "none of the queries"),
    ],
)
def test_bad_grades_are_refused_with_their_queries(qrels, message):
    judging = build({"a": "owl", "b": "bat"}).judging
    with pytest.raises(SearchlabError, match=message):
        judging.add_qrels(qrels, {"q": "owl"})
    assert (judging.queries(), judging.qrels()) == ([], {})


@pytest.mark.parametrize("style", ["trec", "jsonl"])
def test_the_server_takes_no_grades_for_queries_and_names_no_flag(graded, style):
    index, content = build({"a": "owl"}), graded.judging.qrels_text(style)
    for route in "queries", "grades":
        reply = client_of(index).post(f"/api/judging/{route}/file?name=x.{style}", content=content)
        assert reply.status_code == 400
        assert "--" not in reply.json()["error"]
    assert index.judging.queries() == []
