import csv
import io
import json
import shutil
from pathlib import Path

import ir_measures
import numpy as np
import pytest
from support import SAMPLE, build, ids, python, read_jsonl, saved, write_jsonl

from searchlab import Index, SearchlabError, UsageError

QUERIES, QRELS = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"
TEXTS = {row["_id"]: row["text"] for row in read_jsonl(QUERIES)}
RUN = "1 Q0 a 1 2.5 theirs\n1 Q0 b 2 -1e-3 theirs\n2 Q0 é 1 7 theirs\n"


def test_metrics_equal_trec_evals_on_the_saved_runs(sample, as_json, tiny_cross):
    names = ["P@5", "nDCG@10", "AP", "Bpref", "RR", "Rprec", "NumRelRet", "Success(rel=2)@3"]
    rankers = ["bm25", "hybrid", f"bm25 > cross(depth=5):{tiny_cross}"]
    flags = [f"--metric={name}" for name in names] + [f"--ranker={spec}" for spec in rankers]
    printed = as_json("compare", sample.path, QUERIES, QRELS, *flags, "--save-runs", "out/runs")
    qrels = list(ir_measures.read_trec_qrels("out/runs/compared.qrels"))
    measures = {ir_measures.parse_measure(name): name for name in names}
    for result, path in zip(
        printed["rankers"], sorted(Path("out/runs").glob("*.run")), strict=True
    ):
        run = ir_measures.read_trec_run(str(path))
        theirs = ir_measures.pytrec_eval.calc_aggregate(measures, qrels, run)
        assert result["metrics"] == pytest.approx(
            {measures[m]: value for m, value in theirs.items()}
        )
        settings = json.loads(path.with_suffix(".json").read_text())
        assert settings["spec"] == result["ranker"]
        assert len(settings["models"]) == (result["ranker"] != "bm25")
        assert 0 < result["median_ms"] <= result["p95_ms"]
    assert printed["metric"] == "P@5"
    assert printed["rankers"][1]["settings"]["options"]["feedback"] == 5


def test_a_saved_run_names_the_models_revision(hub):
    index = build({"a": "owl"})
    revision = hub("minilm").name
    index.embed()
    [path] = index.compare({"1": "owl"}, {"1": {"a": 1}}, ["rerank"]).save_runs("runs")
    assert json.loads(path.with_suffix(".json").read_text())["models"][0]["revision"] == revision


def test_metrics_go_by_any_usual_spelling_and_any_provider():
    index = build({"my file": "owl owl", "b": "owl bat"})
    names = ["ndcg@10", "ndcg_cut_10", "map", "MRR@10", "Judged@2", "R@5000"]
    [result] = index.compare({"q one": "owl"}, {"q one": {"b": 1}}, "bm25", metrics=names).rankers
    assert list(result.metrics.values()) == pytest.approx(
        [0.6309, 0.6309, 0.5, 0.5, 0.5, 1], abs=1e-4
    )
    assert result.judged == 0.5


@pytest.mark.parametrize("name", ["", "wins", "P", "P@0", "P@1.5", "P@99999999999", "AP(x=1)", "("])
def test_a_bad_metric_is_refused(sample, name):
    with pytest.raises(UsageError, match="Cannot use the metric"):
        sample.compare(QUERIES, QRELS, metrics=[name])


@pytest.mark.parametrize("style", ["trec", "json"])
def test_a_run_file_is_a_row_in_the_order_given(sample, command, as_json, style):
    command("run", sample.path, QUERIES, "--ranker", "bm25", "--format", style, "-o", "theirs")
    rows = "--ranker", "dense", "--run", "theirs", "--ranker", "bm25"
    _, theirs, ours = as_json("compare", sample.path, QUERIES, QRELS, *rows)["rankers"]
    assert (theirs["ranker"], theirs["median_ms"]) == ("theirs", None)
    assert (theirs["metrics"], theirs["difference"]) == (ours["metrics"], ours["difference"])


def test_a_run_file_is_ordered_as_trec_eval_orders_it(caplog):
    index = build({"a": "owl", "b": "owl", "c": "owl"})
    path = saved("1 Q0 a 1 1.00000001 x\n1 Q0 b 2 1 x\n1 Q0 c 3 5 x\n")
    judgments = {"1": {"a": 1}, "2": {"a": 1}}
    [ours] = index.compare({"1": "owl", "2": "owl"}, judgments, [path], metrics="RR").rankers
    theirs = ir_measures.calc_aggregate(
        [ir_measures.RR], judgments, ir_measures.read_trec_run(str(path))
    )
    assert ours.metrics["RR"] == pytest.approx(theirs[ir_measures.RR])
    assert "no hits for 1 of 2 queries" in caplog.text
    with pytest.raises(SearchlabError, match="none of these queries"):
        index.compare({"2": "owl"}, judgments, [path])


def compare_run(content):
    index = build(dict.fromkeys("abé", "owl"))
    return index.compare({"1": "owl", "2": "owl"}, rankers=[saved(content)])


@pytest.mark.parametrize(
    "content",
    [
        RUN.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff# by theirs\n\n" + RUN.replace(" ", "\t")).encode(),
        "qid Q0 docno rank score tag\n" + RUN.replace("2.5", "2,5"),
        RUN.replace(" theirs", "") * 2,
        "# made on 12 10 2024\n# bm25 k1 0.9 b 0.4\n" + RUN,
        '{"1": {"a": 2.5}, "2": {"é": 7}, "1": {"b": -0.001}}',
    ],
)
def test_a_run_file_as_people_save_it_reads_like_a_clean_one(content):
    [path] = compare_run(content).save_runs("runs")
    assert path.read_text(encoding="utf-8").splitlines() == [
        "1 Q0 a 1 2.5 file",
        f"1 Q0 b 2 {np.float32(-0.001):.9g} file",
        "2 Q0 é 1 7 file",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no hits"),
        ("1 0 a 1\n", "line 1: a line of a run has six columns"),
        (RUN + "2 Q0 my 2 1 0.5 x\n", "line 4: a line of a run has six"),
        ("1 Q0 a 1 1,234 x\n", "thousands or decimals"),
        ("1 Q0 a 1 nan x\n", "'nan' is not a number"),
        (RUN + "1 Q0 a 3 0 x\n", "line 4: query '1' already has another score"),
        ('{"1": ["a"]}', "a run in JSON is"),
    ],
)
def test_a_bad_run_file_names_its_fault(content, message):
    with pytest.raises(SearchlabError, match=message):
        compare_run(content)


def test_a_metric_is_the_same_beside_any_other(sample):
    names = [
        "nDCG@10",
        "nDCG(gains={0:0,1:1,2:9})@10",
        "NumRet",
        "AP(judged_only=True)",
        "P(rel=2)@5",
    ]
    alone = [
        sample.compare(QUERIES, QRELS, "bm25", metrics=name).rankers[0].metrics for name in names
    ]
    together = sample.compare(QUERIES, QRELS, "bm25", metrics=names).rankers[0].metrics
    assert together == {name: found[name] for name, found in zip(names, alone, strict=True)}


def test_a_run_follows_its_queries_when_the_judgments_count_them():
    index, queries = build({key: key for key in "bcd"}), {"1": "b", "3": "c", "4": "d"}
    judgments = {"1": {"b": 1}, "2": {"c": 1}, "3": {"d": 1}}
    for keys in ("134", "123"):
        run = saved("".join(f"{q} Q0 {key} 1 1 x\n" for q, key in zip(keys, "bcd", strict=True)))
        assert index.compare(queries, judgments, [run]).rankers[0].metrics["AP"] == 1
    with pytest.raises(SearchlabError, match="could be the queries' own"):
        index.compare(queries, judgments, [saved("3 Q0 c 1 1 x\n")])


def test_what_handicaps_a_row_is_said_wherever_the_verdict_is(tiny):
    index = build(dict.fromkeys("abcd", "owl"))
    index.embed(tiny)
    index.update([{"id": "late", "text": "owl"}])
    judged = {"1": "owl"}, {"1": {"a": 1}}
    run = saved("1 Q0 a 1 0.1 x\n1 Q0 stranger 2 0.7 x\n", "run")
    comparison = index.compare(*judged, ["dense", run])
    comparison.write_report("report.html")
    for said in (
        "no vectors for 1 document",
        "1 top hits that the index lacks",
        "stops at 2",
        "rise with",
    ):
        assert said in comparison.as_text()
        assert said in Path("report.html").read_text()
    with pytest.raises(SearchlabError, match="such as 'doc_a', is in this index"):
        index.compare(*judged, [saved("1 Q0 doc_a 1 1 x\n")])


def reasons(index, query, relevant, spec):
    [result] = index.compare({"1": query}, {"1": dict.fromkeys(relevant, 1)}, [spec]).rankers
    assert sum(result.lost.values()) == len(result.losses)
    return {loss.document: (loss.reason, loss.stage) for loss in result.losses}, result


def test_each_loss_names_its_stage_and_the_ceiling_is_the_perfect_order():
    # bm25 prefers the short ones, and with b=0 the ones that repeat the word, which are long.
    texts = {f"d{n:03}": "owl " * (1 + n) + "pad " * (5 * n * n) for n in range(120)}
    index = build(texts | {"wordless": "bat"})
    order = ids(index.search("owl", 200, "bm25(b=1)"))
    assert order == sorted(texts)
    relevant = ["gone", "wordless", "d110", "d000", "d080", "d099"]
    found, result = reasons(index, "owl", relevant, "bm25(b=1) > bm25(b=0)")
    assert found == {
        "gone": ("not in the index", None),
        "wordless": ("no word shared with the query", "bm25(b=1)"),
        "d110": ("below the recall depth", "bm25(b=1)"),
        "d000": ("demoted by the reranker", "bm25(b=0)"),
        "d080": ("recalled but outranked", "bm25(b=0)"),
    }
    assert result.ceiling["nDCG@10"] == pytest.approx(2.1309 / 3.3047, abs=1e-4)
    assert result.ceiling["R@100"] == result.metrics["R@100"]
    found, result = reasons(index, "owl", relevant, "bm25(b=1)")
    assert [found[key][0] for key in ("d099", "d110")] == [
        "recalled but outranked",
        "below the recall depth",
    ]
    assert result.ceiling is None


def test_a_run_file_loses_documents_for_the_reasons_that_its_ranker_does(sample, command):
    command("run", sample.path, QUERIES, "--ranker", "bm25", "-o", "bm25.run")
    ours, theirs = sample.compare(QUERIES, QRELS, ["bm25", Path("bm25.run")]).rankers
    assert theirs.lost == ours.lost
    assert theirs.lost["no word shared with the query"] > 0


def test_a_query_that_is_a_document_does_not_find_itself():
    texts = {f"q{n}": f"Reset{n} password{n}?" for n in range(5)}
    index = build(texts | {f"d{n}": f"forgotten password{n}" for n in range(5)})
    queries = {key: text.lower().rstrip("?") for key, text in texts.items()}
    judgments = {f"q{n}": {f"d{n}": 1} for n in range(5)}
    run = saved("".join(f"q{n} Q0 q{n} 1 2 x\nq{n} Q0 d{n} 2 1 x\n" for n in range(5)))
    comparison = index.compare(queries, judgments, ["bm25", run], tune=True)
    assert [row.metrics["nDCG@10"] for row in comparison.rankers] == [1, 1, 1]
    assert comparison.caveats[-1].endswith("for being a document too: 5 queries.")


def test_a_document_that_only_has_a_querys_number_or_answers_it_stays_a_hit():
    index = build(
        {"1": "owl owl and its many habits", "2": "bat", "3": "owl and six more long words here"}
    )
    comparison = index.compare({"1": "owl", "2": "bat"}, {"1": {"3": 1}, "2": {"2": 1}}, "bm25")
    assert comparison.rankers[0].per_query["RR@10"] == {"1": 0.5, "2": 1}
    assert not comparison.caveats


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ERR@10", "ERR@10 takes grades of at most 4, and these judgments go up to 5"),
        ("nDCG(dcg='exp-log2')@10", "takes grades of at most 4"),
        ("ERR", "it needs its cutoff, as in ERR@10"),
        ("SDCG@10", "it needs its max_rel"),
        ("P(rel=0)@5", "rel must be from 1"),
        ("nDCG(gains={1:2000000000})@10", "gains must be whole numbers up to 999"),
        ("Accuracy", "undefined for the hits of one of these queries"),
    ],
)
def test_a_metric_that_cannot_be_computed_says_why_in_one_sentence(name, message, capfd):
    with pytest.raises(SearchlabError, match=message):
        build({"a": "owl"}).compare({"1": "owl"}, {"1": {"a": 5}}, "tfidf", metrics=name)
    assert not capfd.readouterr().err


def test_a_middle_stage_takes_the_blame_for_what_it_dropped(sample):
    query = "you your from can days have team after when ask use"
    first, second = (ids(sample.search(query, 100, spec)) for spec in ("bm25", "bm25 > dense"))
    dropped = next(key for key in first[:12] if key not in second[:12])
    found, _ = reasons(sample, query, [dropped], "bm25 > dense > maxsim(depth=12)")
    assert found == {dropped: ("demoted by the reranker", "dense")}


@pytest.mark.parametrize("truncate", [True, False])
def test_truncation_is_blamed_only_if_the_model_missed_the_match(tiny, truncate):
    texts = {f"d{number}": "laptop" for number in range(12)}
    index = build(texts | {"late": "leave " * 200 + "laptop", "early": "laptop " + "leave " * 200})
    index.embed(tiny, truncate=truncate)
    found, _ = reasons(index, "laptop", ["late", "early"], "dense")
    assert found["late"][0] == ("cut by truncation" if truncate else "recalled but outranked")
    assert found["early"][0] == "recalled but outranked"


def test_tuning_scores_each_query_with_a_fit_that_never_saw_it(sample):
    specs = ["tfidf", "bm25 + dense"]
    *plain, tuned = sample.compare(QUERIES, QRELS, specs, tune=True).rankers
    assert [row.ranker for row in (*plain, tuned)] == [*specs, "tuned bm25 + dense"]
    assert tuned.metrics["nDCG@10"] > plain[1].metrics["nDCG@10"]  # The model is random.
    for spec, queries in tuned.settings["tuning"]["held_out"].items():
        [alone] = sample.compare({key: TEXTS[key] for key in queries}, QRELS, spec).rankers
        assert alone.per_query["AP"].items() <= tuned.per_query["AP"].items()


def test_a_setting_that_helps_only_one_query_is_not_credited_with_it():
    texts = {"short": "owl", "long": "owl " * 3 + "pad " * 40} | {key: key for key in "bcde"}
    queries = {"odd": "owl"} | {key: key for key in "bcde"}
    judgments = {"odd": {"long": 1}} | {key: {key: 1} for key in "bcde"}
    comparison = build(texts).compare(queries, judgments, "bm25(b=0.1)", tune=True, metrics="P@1")
    assert comparison.rankers[0].metrics == {"P@1": 1}
    judgments["odd"] = {"short": 1}
    plain, tuned = (
        build(texts).compare(queries, judgments, "bm25(b=0.1)", tune=True, metrics="P@1").rankers
    )
    assert tuned.settings["tuning"]["fitted_on_all"] != "bm25(b=0.1)"
    assert plain.metrics == tuned.metrics == {"P@1": 0.8}


def test_use_best_sets_a_default_that_outlives_updates_and_folders(
    sample, tiny, command, monkeypatch
):
    index = Index(shutil.copytree(sample.path, Path("copy").resolve()))
    index.set_default_ranker("dense")
    monkeypatch.chdir(tiny.parent)
    rankers = "--ranker", "dense", "--ranker", "bm25 + 0.1*dense:./model"
    assert (
        "default ranker is now bm25"
        in command("compare", index.path, QUERIES, QRELS, *rankers, "--use-best").stderr
    )
    monkeypatch.chdir(index.path.parent)
    index.update([{"id": "new", "text": "laptop"}], language="german")
    assert index.info().default_ranker == f"bm25 + 0.1*dense:{tiny}"
    assert index.search("laptop") == index.search("laptop", ranker="bm25 + 0.1*dense")
    with pytest.raises(SearchlabError, match="no vectors"):
        index.set_default_ranker("dense:e5")
    index.set_default_ranker(None)
    assert index.info().default_ranker == "rerank"


@pytest.mark.usefixtures("tiny_default")
def test_without_judgments_it_measures_agreement_and_names_no_winner(command):
    index = build({"short": "owl", "long": "owl " * 3 + "pad " * 40, "bat": "bat"})
    queries = {"same": "bat", "swapped": "owl", "none": "cat"}
    comparison = index.compare(queries, rankers=["bm25(b=1)", "bm25(b=0)"])
    [pair] = comparison.agreement
    assert (pair.overlap, pair.same_first_hit) == pytest.approx((1, 2 / 3))
    assert comparison.disputed[0].query == "swapped"
    assert comparison.disputed[0].rank_biased_overlap == pytest.approx(0.81 / 1.71)
    assert comparison.winner is comparison.best is None
    printed = command(
        "compare", index.path.resolve(), saved("owl\nbat\n"), "--report", "r.html"
    ).stdout
    assert printed.endswith("without judgments, none can be called better.\n")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--tune"], 2, "need judgments"),
        (["--use-best"], 2, "need judgments"),
        ([QRELS, "--ranker", "tfidf", "--tune"], 2, "these rankers have none"),
        ([QRELS, "--ranker", "cross"], 2, "goes after >"),
        ([QRELS, "--report", QRELS], 2, "would destroy"),
        (["runs/compared.qrels", "--save-runs", "runs"], 2, "would destroy"),
        ([QRELS, "--report", "no/where.html"], 1, "folder does not exist"),
        ([QRELS, "--run", "nothing"], 1, "Cannot read nothing"),
    ],
)
def test_a_bad_request_is_refused(sample, command, flags, status, message):
    assert message in command("compare", sample.path, QUERIES, *flags, status=status).stderr


def test_figures_are_printed_although_the_runs_cannot_be_saved(command):
    index = build({"my file": "owl"})
    judged = saved("owl\n"), write_jsonl("qrels.jsonl", [{"1": {"my file": 1}}])
    rows = "--ranker=tfidf", "--ranker=bm25"
    result = command(
        "compare", index.path.resolve(), *judged, *rows, "--save-runs", "runs", status=1
    )
    assert "cannot tell these apart" in result.stdout
    assert "'my file', which has a space" in result.stderr
    assert not Path("runs").exists()


def test_users_text_stays_text_in_every_format():
    nasty = '=1+1;@x "\\input{a}" 100% _b_ | <i> & $ # \x1b[2J\n[1] ^~'
    comparison = build({"a": "owl", nasty: "bat"}).compare(
        {nasty: "owl"}, {nasty: {nasty: 1}}, ["tfidf", "bm25"]
    )
    _, row, _ = csv.reader(io.StringIO(comparison.as_text("csv", losses=True)))
    assert row[1] == row[2] == "'=1+1;'@x \"\\input{a}\" 100% _b_ | <i> & $ #  [2J [1] ^~"
    assert r"\_b\_ \| \<i\> \& \$ #  \[2J" in comparison.as_text("markdown", losses=True)


def test_every_format_has_the_same_figures_and_the_verdict(sample, command, as_json):
    arguments = "compare", sample.path, QUERIES, QRELS, "--ranker", "dense", "--ranker", "bm25"
    whole = as_json(*arguments)
    second = whole["rankers"][1]
    assert whole["verdict"].startswith("bm25 beats dense by 0.")
    assert whole["winner"] == whole["best"] == "bm25"
    for style in ("text", "markdown"):
        printed = command(*arguments, "--format", style).stdout
        assert printed.endswith(whole["verdict"] + "\n")
        assert f"{second['difference']['mean']:+.4f}" in printed
    _, row = csv.DictReader(io.StringIO(command(*arguments, "--format", "csv").stdout))
    assert float(row["p_holm"]) == second["difference"]["p_holm"]
    assert float(row["AP"]) == second["metrics"]["AP"]


def test_search_shows_how_far_each_hit_moved(command, as_json):
    texts = {f"d{n:02}": "owl " * (1 + n) + "pad " * (5 * n * n) for n in range(20)}
    arguments = (
        "search",
        build(texts | {"wordless": "pad"}).path.resolve(),
        "owl",
        "--ranker",
        "bm25(b=1)",
    )
    first, second = as_json(*arguments, "--ranker", "bm25(b=0)", "-k", "11")
    assert {hit["moved"] for hit in first["hits"]} == {0}
    assert [hit["moved"] for hit in second["hits"]] == list(range(19, -2, -2))
    printed = command(*arguments, "--ranker", "bm25(b=0,feedback=3)", "-k", "21").stdout
    assert all(mark in printed for mark in ("↑19 ", "↓19 ", "new "))


def test_comparing_lexical_rankers_loads_no_model_code():
    code = """
import sys, searchlab
searchlab.Index(sys.argv[1]).compare({"1": "owl"}, {"1": {"a": 1}}, ["tfidf", "bm25"])
print(*sys.modules)
"""
    modules = set(python(code, build({"a": "owl"}).path).stdout.split())
    assert "ir_measures" in modules
    assert not modules & {"faiss", "searchlab.encoders", "tokenizers", "torch"}
