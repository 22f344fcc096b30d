"""`compare --judge`: a model grades the pooled top hits."""

import csv
import io
import json
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import ir_measures
import numpy as np
import pytest
from support import ROOT, SAMPLE, build, indexed, read_jsonl, records, saved
from tiny_pictures import as_bytes, drawn
from tokenizers import Tokenizer

from searchlab import Index, SearchlabError, UsageError, write_run
from searchlab.cancellation import CancelledWorkError, cancellable
from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER
from searchlab.evaluation.judges.english import English
from searchlab.evaluation.judges.model_grades import ModelGrades
from searchlab.evaluation.significance import differences
from searchlab.jobs import compare_rankers
from searchlab.store import score_cache
from searchlab.store.memory_cache import MemoryCache

TEXTS = {row["_id"]: row["text"] for row in read_jsonl(SAMPLE / "queries.jsonl")[:8]}
WORDS = ["tfidf", "bm25"]
LABEL = "model-labelled"
# Twelve topics. Only a title says that a document is good, and the worse ones repeat the word.
TOPICS = {f"q{topic}": f"topic{topic}" for topic in range(12)}
DOCUMENTS = {
    f"{topic}-{n}": (f"good {word}", "the text") if n < 3 else ("poor", f"{word} " * n)
    for topic, word in enumerate(TOPICS.values())
    for n in range(14)
}
BLIND, BY_TITLE = "bm25", "bm25(title=100)"


class Reader:
    """A judge that likes a good title, and notes all that it is shown."""

    name, fingerprint, models, language = "reader", "f", frozenset(), None
    gives_grades, characters, limits = True, 200, "It reads titles."

    def __init__(self):
        self.shown, self.fails_on = [], lambda query, passage: False

    def score(self, query, passages):
        self.shown += passages
        return [None if self.fails_on(query, p) else 2 * ("good" in p.title) for p in passages]


@pytest.fixture
def reader(monkeypatch):
    judge = Reader()
    monkeypatch.setattr(compare_rankers, "open_judge", lambda _: judge)
    monkeypatch.setattr(score_cache, "_memory", MemoryCache(1000, lambda *_: 1))
    return judge


@pytest.fixture
def topics():
    return build(DOCUMENTS)


@pytest.fixture
def handbook():
    index = Index("handbook")
    index.update(read_jsonl(SAMPLE / "corpus.jsonl"))
    return index


def judged(index, qrels=None, rankers=(BLIND, BY_TITLE), queries=TOPICS, **options):
    return index.compare(queries, qrels, rankers, judge="reader", **options)


def test_a_cross_encoder_grades_each_pool_by_its_order(handbook, tiny_cross, as_json):
    queries = saved("\n".join(TEXTS.values()), "queries.txt")
    flags = "--ranker=tfidf", "--ranker=bm25(b=0)", "--judge", tiny_cross, "--save-runs", "runs"
    printed = as_json("compare", "handbook", queries, *flags)
    qrels = list(ir_measures.read_trec_qrels("runs/compared.qrels"))
    assert printed["judge"]["model"] == str(tiny_cross)
    assert (printed["judge"]["model_grades"], printed["judge"]["people_grades"]) == (len(qrels), 0)
    assert {row.iteration for row in qrels} == {LABEL}
    for result, path in zip(printed["rankers"], sorted(Path("runs").glob("*.run")), strict=True):
        run = ir_measures.read_trec_run(str(path))
        [theirs] = ir_measures.calc_aggregate([ir_measures.nDCG @ 10], qrels, run).values()
        assert result["metrics"]["nDCG@10"] == pytest.approx(theirs)
        assert json.loads(path.with_suffix(".json").read_text())["judge"]["labels"] == LABEL
    assert handbook.judging.qrels() == {}


def test_the_default_judge_finds_the_answer(hub):
    hub(DEFAULT_CROSS_ENCODER)
    others = {f"owl{n}": f"The owl figurine number {n} is what we eat beside." for n in range(5)}
    index = build({"answer": "An owl will eat mice, voles and small birds.", **others})
    comparison = index.compare({"q": "what does an owl eat"}, rankers=WORDS, judge="cross")
    grades = comparison.evidence.judgments["q"]
    assert grades["answer"] == 2 > min(grades.values())
    assert "not one good fusion from another" in comparison.judge.note


def test_every_format_says_that_the_grades_are_a_models(topics, reader, command):
    queries = saved("\n".join(TOPICS.values()), "queries.txt")
    asked = "compare", topics.path, queries, "--judge=x", "--ranker", BLIND, "--ranker", BY_TITLE
    text = command(*asked, "--losses", "--report", "report.html").stdout
    assert f"{BY_TITLE} beats bm25 in nDCG@10, by {LABEL} grades of 12 queries." in text
    assert reader.limits in text
    comparison = judged(topics)
    assert all(LABEL in table.title for table in comparison.tables(losses=True))
    assert sum(comparison.rankers[0].lost.values()) == 36
    assert all(LABEL in comparison.as_text(style) for style in ("markdown", "latex"))
    for losses in True, False:
        rows = csv.DictReader(io.StringIO(comparison.as_text("csv", losses=losses)))
        assert {(row["labels"], row["judge"]) for row in rows} == {(LABEL, "reader")}
    page = Path("report.html").read_text()
    assert f"Scores ({LABEL})" in page
    assert '"modelLabelled":[' in page


def test_saved_model_grades_never_come_back_as_peoples(topics, reader):
    judged(topics, {"q0": {"0-5": 1}}).save_runs("runs")
    lines = Path("runs/compared.qrels").read_text()
    assert "q0 0 0-5 2\n" in lines
    for file in "runs/compared.qrels", saved(lines.replace(" ", "\t"), "tabs.tsv"):
        with pytest.raises(SearchlabError, match=f"this grade is {LABEL}"):
            topics.judging.add_qrels(file, TOPICS)
        with pytest.raises(SearchlabError, match=f"this grade is {LABEL}"):
            topics.compare(TOPICS, file)
    assert topics.judging.qrels() == {}


def test_only_what_is_new_is_graded(topics, reader):
    first = judged(topics, rankers=[BY_TITLE])
    assert first.verdict.endswith(f"by {LABEL} grades.")
    judged(topics)
    assert len(reader.shown) == len(set(reader.shown)) > first.judge.model_grades - 24
    reader.shown.clear()
    topics.update(records({"0-0": ("good topic0", "another text")}))
    judged(topics, queries={f"new-{key}": text for key, text in TOPICS.items()})
    assert reader.shown == [("good topic0", "another text")]
    reader.fingerprint = "another"
    judged(topics)
    assert len(reader.shown) > 100


def test_the_cache_is_as_private_as_the_index_and_has_no_text(topics, reader):
    (topics.path / "catalog.db").chmod(0o640)
    judged(topics)
    cache = topics.path / score_cache.SCORE_CACHE
    assert stat.S_IMODE(cache.stat().st_mode) == 0o640
    assert b"topic" not in cache.read_bytes()


def test_a_damaged_cache_is_not_believed(topics, reader):
    expected = judged(topics).rankers[0].metrics
    with closing(sqlite3.connect(topics.path / score_cache.SCORE_CACHE)) as cache, cache:
        cache.execute("UPDATE model_labelled SET score = 2 - score")
    assert judged(topics).rankers[0].metrics == expected


def test_a_read_only_index_keeps_scores_in_memory(topics, reader, monkeypatch, caplog):
    def refuse(path):
        raise PermissionError(path)

    monkeypatch.setattr(score_cache, "create", refuse)
    verdict, shown = judged(topics).verdict, len(reader.shown)
    assert (judged(topics).verdict, len(reader.shown)) == (verdict, shown)
    assert caplog.text.count("will judge these hits again") == 1


def test_a_stopped_run_keeps_what_it_has_graded(topics, reader):
    def progress(activity, done, total):
        if activity.startswith("Judging") and done == 5:
            stop.set()

    with cancellable() as stop, pytest.raises(CancelledWorkError):
        judged(topics, progress=progress)
    assert 0 < (before := len(reader.shown)) < 100
    judged(topics)
    assert before < len(reader.shown) == len(set(reader.shown))


def test_a_long_document_is_shown_alike_whichever_ranker_found_it(reader, tiny):
    filler = "The office is open on each working day. " * 100
    index = indexed({"a.md": f"# good\n{filler}\n## Pay\n{filler} Payslips come monthly. {filler}"})
    index.update(records({"b": ("good", f"{filler} Payslips are online. {filler}")}))
    index.embed(tiny)
    judged(index, rankers=["dense"], queries={"q": "payslips"})
    assert ["Payslips" in text and len(text) <= 200 for _, text in reader.shown] == [True, True]
    judged(index, rankers=["bm25", "hybrid"], queries={"q": "payslips"})
    assert len(reader.shown) == 2


def test_peoples_grades_override_the_models_on_one_scale(topics, reader):
    people = {"q0": {"0-0": 0, "0-1": 4, "0-13": 2, "0-12": -1}}
    comparison = judged(topics, people)
    grades = comparison.evidence.judgments["q0"]
    assert [grades[key] for key in ("0-0", "0-1", "0-2", "0-13", "0-12")] == [0, 2, 2, 1, 0]
    assert (comparison.queries, comparison.judge.people_grades) == (12, 4)
    # Of five pairs, it orders two alike, ties two and reverses one.
    assert (comparison.judge.concordance_pairs, comparison.judge.concordance) == (5, 0.6)
    assert "orders 60% the same way" in comparison.judge.note


def test_people_may_only_have_rejected_hits(topics, reader):
    assert judged(topics, {"q0": {"0-0": 0}}).evidence.judgments["q0"]["0-0"] == 0


def test_a_function_is_judged_with_a_caveat(topics, reader):
    def short(query, documents):
        return [-len(document.text) for document in documents]

    comparison = judged(topics, rankers={"bm25": "bm25", "mine": short})
    assert comparison.caveats[0].endswith("which it would favour: mine.")
    assert comparison.winner == "mine"


def test_with_no_queries_it_judges_the_stored_ones(topics, reader):
    with pytest.raises(SearchlabError, match="keeps no queries yet"):
        judged(topics, queries=None)
    topics.judging.add_queries(TOPICS)
    topics.judging.set_rankers([BLIND, BY_TITLE])
    topics.judging.grade("q0", "0-0", 1)
    comparison = topics.compare(judge="reader")
    assert (comparison.winner, comparison.evidence.judgments["q0"]["0-0"]) == (BY_TITLE, 1)
    assert topics.judging.qrels() == {"q0": {"0-0": 1}}


def test_strict_people_do_not_favour_the_hits_that_they_did_not_grade():
    scores = {query: {f"d{rank}": -rank for rank in range(20)} for query in ("begun", "new")}
    people = {"begun": {f"d{rank}": 2 * (rank == 0) for rank in range(0, 20, 2)}}
    grades = ModelGrades(scores, are_grades=False).judgments(people)
    assert [key for key, grade in grades["begun"].items() if grade] == ["d0", "d1"]
    assert sum(map(bool, grades["new"].values())) > 5


def test_copies_of_a_document_get_one_grade():
    scores = {"q": dict.fromkeys("abcdefghijkl", 1.5) | {"z": 0.0}}
    grades = ModelGrades(scores, are_grades=False).judgments({})["q"]
    assert (grades.pop("z"), set(grades.values())) == (0, {2})


def test_filling_a_list_with_poor_hits_earns_nothing(hub):
    hub(DEFAULT_CROSS_ENCODER)
    things = "pump", "printer", "lift", "boiler", "camera", "kettle", "router", "fridge"
    index = build({thing: f"To restart the {thing}, hold its red button." for thing in things})
    queries = {thing: thing for thing in things[:4]}
    padded = {query: dict.fromkeys(things, 1) | {query: 2} for query in queries}
    rows = {"exact": "bm25", "padded": padded}
    exact, other = index.compare(queries, rankers=rows, judge="cross").rankers
    assert exact.metrics["nDCG@10"] == pytest.approx(other.metrics["nDCG@10"])


def test_a_small_lead_is_no_verdict_however_many_queries_show_it():
    noise = np.random.default_rng(0).normal(0, 0.02, 5000)
    found = [
        differences(np.zeros(5000), [gains], margin=margin)[0].is_significant
        for gains in (0.01 + noise, 0.01 + 0 * noise, 0.05 + noise)
        for margin in (0, 0.02)
    ]
    assert found == [True, False, True, False, True, True]


@pytest.mark.parametrize(
    "options", [{"tune": True}, {"against_default": True}, {"metrics": ["AP"]}, {"metrics": "R@11"}]
)
def test_what_the_grades_cannot_carry_is_refused(topics, reader, options):
    with pytest.raises(UsageError, match=r"top 10|too weak a ground"):
        judged(topics, **options)
    assert not reader.shown


def test_it_does_not_judge_its_own_model(handbook, tiny_cross):
    copy = shutil.copytree(tiny_cross, "copy")
    own = f"rrf(tfidf, bm25 > bm25 + cross(depth=3):./{copy})"
    with pytest.raises(UsageError, match="uses the judge's own model"):
        handbook.compare(TEXTS, rankers=["bm25", own], judge=tiny_cross)
    with pytest.raises(UsageError, match="at least two"):
        handbook.compare(TEXTS, rankers=["bm25"], judge=tiny_cross)


def test_it_does_not_judge_a_run_or_an_index_that_names_its_model(topics, tiny_cross):
    spec, some = f"bm25 > cross(depth=3):{tiny_cross}", {"q": "topic0"}
    write_run(run := topics.run(some, ranker=spec), "own.run", ranker=spec)
    (other := build(DOCUMENTS)).set_default_ranker(spec)
    for own in run, Path("own.run"), "rrf(bm25, run:own.run)", other:
        with pytest.raises(UsageError, match="uses the judge's own model"):
            topics.compare(some, rankers=["bm25", own], judge=tiny_cross)
    for tag in "theirs", "bm25 > cross:./never/loaded":
        write_run(run, "other.run", ranker=tag)
        found = topics.compare(some, rankers=["bm25", Path("other.run")], judge=tiny_cross)
        assert any(caveat.startswith("Not checked") for caveat in found.caveats)


def test_a_default_row_with_its_model_is_left_out(handbook, tiny_cross, tiny_default):
    handbook.set_default_ranker(f"bm25 > cross:{tiny_cross}")
    comparison = handbook.compare({"q": "payslips"}, judge=f"cross:{tiny_cross}")
    assert [result.ranker for result in comparison.rankers] == [*WORDS, "rerank"]
    assert "Left out, for using the judge's own model: bm25 > cross" in comparison.caveats[0]


def test_hits_with_no_grade_are_counted_or_refused(topics, reader):
    reader.fails_on = lambda query, passage: query == "topic0" or passage.text == "topic1 " * 13
    comparison = judged(topics)
    assert (comparison.queries, comparison.judge.ungraded) == (11, 1)
    assert "could not grade most of their hits" in comparison.caveats[0]
    reader.fingerprint, reader.fails_on = "2", lambda _, passage: "good" in passage.title
    with pytest.raises(SearchlabError, match="found no relevant hit"):
        judged(topics)
    reader.fingerprint, reader.fails_on = "3", lambda _, passage: len(passage.text) > 75
    with pytest.raises(SearchlabError, match=r"of the top hits of bm25, .* unfair to it"):
        judged(topics)


def test_a_picture_is_not_judged(reader):
    saved(as_bytes(drawn(0)), "d/good owl.png")
    for number in range(3):
        saved(f"# good\nowl {number}", f"d/{number}.md")
    index = Index("index")
    index.update("d", images=True)
    comparison = judged(index, rankers=WORDS, queries={"q": "owl"})
    assert (len(reader.shown), comparison.judge.ungraded) == (3, 1)


def test_another_language_is_refused_whatever_the_index_was_told(handbook, tiny_cross):
    german = (
        "Anträge auf Urlaub müssen spätestens vier Wochen vorher schriftlich eingereicht werden."
    )
    for index, query, what in (
        (build({"a": german, "b": german}), "holiday", "this index's documents"),
        (build({"a": "请假申请必须提前四周提交"}), "请假", "this index's documents"),
        (handbook, "Urlaubsantrag stellen", "these queries"),
    ):
        with pytest.raises(SearchlabError, match=f"reads only English, and {what} seem"):
            index.compare({"q": query}, rankers=WORDS, judge=tiny_cross)
    mixed = TEXTS | {"de": "Wann bekomme ich meinen Laptop zurück?"}
    assert handbook.compare(mixed, rankers=WORDS, judge=tiny_cross).queries == len(TEXTS)


def test_code_manuals_and_medicine_are_english(hub, data):
    def texts(name, file="corpus"):
        with (data / "ir" / name / f"{file}.jsonl").open() as lines:
            return [json.loads(next(lines))["text"][:2000] for _ in range(100)]

    english = English.of(Tokenizer.from_file(str(hub(DEFAULT_CROSS_ENCODER) / "tokenizer.json")))
    files = [*ROOT.glob("searchlab/lexical/*.py"), *ROOT.glob("docs/*.md"), ROOT / "Makefile"]
    medicine = texts("nfcorpus")
    assert all(map(english.has_document, [*medicine, *(f.read_text()[:2000] for f in files)]))
    assert english.has_query(" ".join(texts("nfcorpus", "queries")), "")
    assert english.has_query("atorvastatin myopathy", "Atorvastatin may cause myopathy.")
    assert english.has_document(
        "quinoa, tahini, harissa, zucchini, cumin, turmeric, halloumi, sumac"
    )
    assert english.has_document("Ursula von der Leyen visits Los Angeles, Las Vegas")
    assert not english.has_document("Berlin ist die Hauptstadt und hat viele Museen.")
    assert not english.has_query("Wo ist der Laptop", "")
    for name in "xquad-de", "xquad-th", "capretrieval-zh":
        assert sum(map(english.has_document, texts(name))) < 10
        assert not english.has_query(" ".join(texts(name, "queries")), " ".join(medicine))


def test_a_clusters_index_is_judged_like_a_folder(topics, reader, empty_address):
    remote = Index(empty_address)
    remote.update(records(DOCUMENTS))
    some = dict([*TOPICS.items()][:3])
    ours, theirs = (judged(index, queries=some).evidence.judgments for index in (topics, remote))
    assert ours == theirs
    assert stat.S_IMODE((remote.path / score_cache.SCORE_CACHE).stat().st_mode) == 0o600


def test_its_frames_say_whose_grades_they_hold(reader, topics):
    comparison = topics.compare(TOPICS, rankers=[BLIND, BY_TITLE], judge="reader")
    for table in "scores", "per_query":
        assert {*comparison.to_frame(table).labels} == {LABEL}
    judgments = comparison.to_frame("judgments")
    judgments.to_csv("grades.csv", index=False)
    for given in judgments, "grades.csv":
        with pytest.raises(SearchlabError, match=LABEL):
            topics.judging.add_qrels(given, TOPICS)
