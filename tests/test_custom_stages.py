"""A researcher's functions and runs are rows of `compare`, and stages of any spec."""

import functools
import json
import re
import shlex
import shutil
import sqlite3
import threading
import traceback
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, SAMPLE, build, client_of, ids, records, saved

import searchlab
from searchlab import Index, Ranking, SearchlabError, UsageError

QUERIES = {"7": "tea", "8": "cup"}
QRELS = {"7": {"4": 1}, "8": {"2": 1}}
SAMPLE_QUERIES = SAMPLE / "queries.jsonl"


def teas():
    """For "tea", bm25 ranks them from 1 to 5."""
    texts = {str(size): "tea" + " cup" * (size - 1) for size in range(1, 6)}
    return [row | {"size": int(row["_id"])} for row in records(texts)]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    index = Index(tmp_path_factory.mktemp("teas"))
    index.update(teas())
    return index


def longest(query, candidates):
    return [len(document.text) for document in candidates]


def annotated(query: str, passages: list[str]):
    return map(len, passages)


def order(index, spec, where=None, **stages):
    return "".join(index.run({"7": "tea"}, ranker=spec, stages=stages, where=where)["7"].ids)


def rows(index, rankers, **options):
    comparison = index.compare(QUERIES, QRELS, rankers, metrics="RR", **options)
    return {result.ranker: result.per_query["RR"]["7"] for result in comparison.rankers}


class Module(torch.nn.Module):
    def forward(self, query, candidates):
        return torch.tensor(longest(query, candidates), dtype=torch.bfloat16, requires_grad=True)


@pytest.mark.parametrize(
    "function",
    [
        longest,
        Module(),
        functools.partial(lambda scale, query, docs, unused=1: longest(query, docs), 2),
        lambda *arguments: longest(*arguments),
        lambda query, docs: np.array(longest(query, docs))[:, None],
        lambda query, docs: np.array([longest(query, docs)]),
        lambda query, docs: list(torch.tensor(longest(query, docs))),
        lambda query, docs: (document.metadata["size"] for document in docs),
        lambda query, docs: {size: size for size in range(9, 0, -1)},
        lambda query, docs: pd.Series({size: size / 2 for size in range(5, 0, -1)}),
        lambda query, docs: pd.Series(longest(query, docs)),
        lambda query, docs: range(len(docs)),
        lambda query, texts: [text.count("cup") for text in texts],
        annotated,
        lambda query, docs: pd.Series({size: size for size in range(5, 0, -1)}),
        lambda query, docs: [(int(one.id), len(one.text)) for one in docs[::-1]],
        lambda query, docs=(): [(one.id, len(one.text)) for one in docs[::-1]],
        lambda query, docs: zip(docs, longest(query, docs), strict=True),
        lambda query, docs: [1 - 1e-12 / size for size in longest(query, docs)],
        lambda query, docs: [1e300 * size for size in longest(query, docs)],
    ],
)
def test_a_reranker_may_give_its_scores_in_any_form(index, function):
    assert order(index, "bm25 > mine", mine=function) == "54321"
    assert order(index, "bm25 > bm25 + 9*mine(depth=3)", mine=function)[3:] == "45"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda query, docs: [1, 2], "expected 5 scores, one for each candidate, not 2"),
        (lambda query, docs: [np.nan] * 5, "finite number, not nan"),
        (lambda query, docs: torch.ones(5) / 0, "finite number, not inf"),
        (lambda query, docs: [one.id for one in docs], "must be a number, not '1'"),
        (lambda query, docs: docs, "must be a number, not Document"),
        (lambda query, docs: np.ones((5, 2)), r"must be a number, not \[1.0, 1.0\]"),
        (lambda query, docs: [1j] * 5, "must be a number, not 1j"),
        (lambda query, docs: [10**400] * 5, "finite number, not 1000"),
        (lambda query, docs: None, "a score for each candidate, not None"),
        (lambda query, docs: {"1": 1}, "no score for the candidate '2'"),
        (lambda query, docs: docs.reverse() or range(5), "changed its list"),
        (lambda query: "1", "hits are a list of ids"),
        (lambda query: {"1", "2"}, "hits are a list of ids"),
        (lambda query: [0.5, 0.25], "an id must be"),
        (lambda query: [("1", 0.1), ("2", 0.9)], "must not rise"),
        (lambda query, docs, model: [], r"must take \(query, candidates\)"),
    ],
)
def test_what_a_function_should_not_return_gets_a_sentence(index, function, message):
    with pytest.raises(UsageError, match=f"mine.*{message}"):
        order(index, "bm25 > mine", mine=function)


@pytest.mark.parametrize("kind", [FileNotFoundError, sqlite3.OperationalError, KeyError])
def test_a_functions_exception_comes_through_once_and_as_it_is(kind):
    index, error, calls = build({"4": "tea", "2": "cup"}), kind("mine"), []

    def broken(query, candidates):
        calls.append(query)
        index.update(records({f"new{len(calls)}": "so that a retry would be due"}))
        yield 1
        raise error

    for count, call in enumerate(
        [
            lambda: index.search("tea", ranker=broken),
            lambda: index.search_many(["tea"] * 4, ranker=broken, threads=2),
            lambda: index.run(QUERIES, ranker=broken),
            lambda: index.compare(QUERIES, QRELS, broken),
        ],
        1,
    ):
        with pytest.raises(kind) as raised:
            call()
        assert (raised.value, len(calls)) == (error, count)
        assert "broken" in [frame.name for frame in traceback.extract_tb(raised.tb)]


def test_a_function_that_wants_strings_is_told_how_to_get_them(index):
    with pytest.raises(AttributeError, match="second parameter `texts`"):
        order(index, "bm25 > mine", mine=lambda query, docs: [one.lower() for one in docs])


@pytest.mark.parametrize(
    ("spec", "meaning"),
    [
        ("bm25 + 3*mine", "bm25 > bm25 + 3*mine"),
        (
            "rrf(mine, bm25, 2*tfidf, k=1)",
            "rrf(bm25, 2*tfidf, k=1) > rrf(mine, bm25, 2*tfidf, k=1)",
        ),
        ("(mine + bm25) + tfidf > mine", "(bm25 > mine + bm25) + tfidf > mine"),
    ],
)
def test_a_fused_function_scores_what_the_others_recall(index, spec, meaning):
    short, full = (index.search("tea", 5, one, stages={"mine": longest}) for one in (spec, meaning))
    assert (short, len(short)) == (full, 5)


def test_a_function_gets_whole_lists_of_documents_in_the_callers_thread(index):
    seen = []

    def spy(query, candidates):
        seen.append((query, candidates, threading.get_ident()))
        return [0] * len(candidates)

    found = index.search_many(["tea?", "zebra", "tea!"], 9, "bm25 > spy", 2, stages={"spy": spy})
    assert [ranking.ids for ranking in found] == [[*"12345"], [], [*"12345"]]
    documents = [index.document(key) for key in "12345"]
    assert seen == [(query, documents, threading.get_ident()) for query in ("tea?", "tea!")]


HITS = [
    [4, 2],
    np.array([4, 2]),
    ["4", "2", "4"],
    [("4", 0.5), ("2", 0.5)],
    [(np.int64(4), torch.tensor(2.0)), (2, -1)],
    {2: torch.tensor(1.0), 4: 3},
    Ranking(["4", "2"], np.ones(2, np.float32)),
]


@pytest.mark.parametrize("hits", HITS)
def test_hits_in_any_form_make_a_run_and_a_retriever(index, hits):
    run = {7: hits, 8: hits}
    assert order(index, run) == order(index, lambda query: hits) == "42"
    assert rows(index, run) == {"run 1": 1}
    assert rows(index, {"theirs": run}) == {"theirs": 1}


def test_other_searchers_are_rows(index):
    class Transformer:
        transform = __call__ = None

        def search(self, query, qid):
            return pd.DataFrame({"qid": qid, "docno": ["2", "4"], "score": [1.0, 2.0]})

    frame = pd.DataFrame({"query_id": [7, 7, 8], "doc_id": [2, 4, 2], "score": [1, 2, 3]})
    given = {
        "frame": frame,
        "file": saved("7 Q0 4 1 2 x\n8 Q0 2 1 2 x\n"),
        "run": index.run(QUERIES, ranker="bm25"),
        "other": build({"4": "tea", "1": "tea tea cup cup cup cup cup"}),
        "hits": index.search,
        "with k": lambda query, k: [4, 2][:k],
        "transformer": Transformer(),
    }
    assert rows(index, given) == dict.fromkeys(given, 1) | {"run": 0.25, "hits": 0.25}
    assert rows(index, frame) == {"run 1": 1}


def test_rows_get_their_names_in_every_natural_way(index, caplog):
    run = {"7": ["4"], "8": ["2"]}
    given = [
        "bm25",
        run,
        longest,
        lambda query: [1, 4],
        ("named", run),
        {"last": "named > longest"},
    ]
    expected = {"bm25": 0.25, "run 2": 1, "longest": 0.5, "function 4": 0.5, "named": 1, "last": 1}
    assert rows(index, given) == expected
    assert "its row is 'tfidf > longest'" in caplog.text
    assert rows(index, {"my-model": longest, "b": "bm25 > my-model(depth=4)"})["b"] == 1
    assert rows(index, {"mine": "bm25 > mine"}, stages={"mine": longest}) == {"mine": 0.5}
    assert (
        index.compare(QUERIES, QRELS, {"a": "bm25(b=0)", "b": "a > tfidf"}).evidence.trials[1].spec
        == "bm25(b=0) > tfidf"
    )


@pytest.mark.parametrize(
    ("rankers", "stages", "message"),
    [
        ([("a", "bm25"), ("a", "tfidf")], None, "Two rows are called 'a'"),
        (["bm25", ("bm25", longest)], None, "Two rows are called 'bm25'"),
        ({"a": longest}, {"a": len}, "both called a"),
        ({"7": ["4"], "base": "bm25"}, None, "could be a run"),
        ({"dense": longest, "b": "bm25 > dense"}, None, "both a row of yours and a ranker"),
        ("bm25", {"Cross": longest}, "has a ranker Cross already"),
        ("bm25", {"my model": longest}, "one word"),
        ("bm25", [longest], "dict by name"),
        ((), {"mine": longest}, "use them in rankers"),
        ("mine > bm25", {"mine": longest}, "another ranker must find them"),
        ("mine + mine", {"mine": longest}, "another ranker must find them"),
        ("bm25 > mien", {"mine": longest}, "only mine, tfidf"),
        ("bm25 > mine(depth=0)", {"mine": longest}, "depth of mine must be"),
        ({"a": "b > bm25", "b": "a > bm25"}, None, "no ranker"),
        ({"theirs": "theirs.run"}, None, "written run:FILE"),
        ({1: "bm25"}, None, "name is some text"),
        ([3], None, "A ranker is a spec"),
        ({"a": {"7": {"4": "high"}}}, None, "In a, query '7': a score must be a number"),
        ({"9": ["4"]}, None, "none of these queries"),
        ("a > bm25", {"a": {"9": ["4"]}}, "none of these queries"),
        ("a > bm25", {"a": lambda query: ["x"]}, "No hit of a, such as 'x', is in this index"),
    ],
)
def test_rows_that_make_no_sense_are_refused(index, rankers, stages, message):
    with pytest.raises(SearchlabError, match=message):
        rows(index, rankers, stages=stages)


def test_a_run_files_name_may_be_a_string(index):
    saved("7 Q0 4 1 2.0 x\n7 Q0 1 2 1.0 x\n", "a.run")
    assert rows(index, ["a.run", "bm25 > a"], stages={"a": "a.run"}) == {"a.run": 1, "bm25 > a": 1}
    with pytest.raises(UsageError, match="written run:FILE"):
        index.search("tea", ranker="a", stages={"a": "a.run"})


def test_no_name_outlives_its_call(index):
    assert order(index, "bm25 > mine", mine=longest) == "54321"
    assert order(index, "bm25 > mine", mine={"7": ["3"]}) == "31245"
    with pytest.raises(UsageError, match="no ranker 'mine'"):
        order(index, "bm25 > mine")


def check_a_run_as_a_stage(index):
    run = {"7": {"4": -1, "gone": -2, "2": -3}}
    assert order(index, "theirs", theirs=run) == "42"
    assert order(index, "theirs > bm25", theirs=run) == "24"
    assert order(index, "bm25 > theirs", theirs=run) == "42135"
    assert order(index, "bm25 + 9*theirs", theirs=run) == "41235"
    assert order(index, "rrf(bm25, theirs) > mine", "size < 4", theirs=run, mine=longest) == "321"
    ranking = index.run({"7": "tea"}, ranker="rrf(bm25, theirs, k=0)", stages={"theirs": run})["7"]
    expected = {"4": 1 / 4 + 1, "1": 1, "2": 1 / 2 + 1 / 2, "3": 1 / 3, "5": 1 / 5}
    assert dict(zip(*ranking, strict=True)) == pytest.approx(expected)


def test_a_run_recalls_follows_and_is_fused(index, caplog):
    check_a_run_as_a_stage(index)
    assert "theirs loses 1 id that the index lacks, such as 'gone'" in caplog.text
    for spec in "bm25 > theirs", "bm25 + 2*theirs", "rrf(bm25, theirs)":
        found = index.run(QUERIES, ranker=spec, stages={"theirs": {"8": ["2"]}}, threads=2)
        assert (found["7"].ids, found["8"].ids[0]) == ([*"12345"], "2")
    assert "theirs has no hits for 1 of 2 queries, such as '7'" in caplog.text


@pytest.mark.parametrize("spec", ["rrf(bm25, X)", "bm25 + X", "X > bm25", "rrf(X, bm25) > bm25"])
def test_a_rankers_run_stands_for_that_ranker(sample, spec):
    stages = {"X": sample.run(SAMPLE_QUERIES, ranker="tfidf")}
    theirs = sample.run(SAMPLE_QUERIES, 3, spec, stages=stages)
    ours = sample.run(SAMPLE_QUERIES, 3, spec.replace("X", "tfidf"))
    assert [one.ids for one in theirs.values()] == [one.ids for one in ours.values()]


def test_a_run_is_a_stage_on_a_cluster(empty_address):
    (index := Index(empty_address)).update(teas())
    check_a_run_as_a_stage(index)


def test_a_run_follows_its_queries_when_the_judgments_count_them(index):
    queries, qrels = {"1": "tea", "5": "tea"}, {"1": {"2": 1}, "2": {"4": 1}}
    stages = {"theirs": {1: [2], 5: [4]}}
    [result] = index.compare(queries, qrels, "bm25 > theirs", stages=stages, metrics="RR").rankers
    assert result.metrics == {"RR": 1}


def test_a_retriever_is_called_once_for_a_query_and_is_explained(index):
    calls = []
    stages = {"mine": lambda query: calls.append(query) or {"4": 7}, "long": longest}
    hits = index.search("tea", 5, "rrf(bm25, mine) > mine + long", stages=stages, explain=True)
    assert (ids(hits), calls) == ([*"45321"], ["tea"])
    assert hits[0].explanation.name == "rrf(bm25, mine) > mine + long"
    first, second = (
        [(p.score, p.note) for p in hit.explanation.parts[1].parts] for hit in hits[:2]
    )
    assert first == [(7, "its hit 1"), (15, "")]
    assert second == [(pytest.approx(7), "not among its hits"), (19, "")]


def test_a_function_has_losses_a_ceiling_times_and_files_but_is_never_promoted(sample):
    qrels = sample.compare(SAMPLE, rankers="bm25").evidence
    answers = {text: qrels.judgments[key] for key, text in qrels.queries.items()}

    class Oracle:
        def __call__(self, query, candidates):
            return [answers[query].get(document.id, 0) for document in candidates]

        def __deepcopy__(self, memo):
            pytest.fail("A model was copied.")

    rankers = {"oracle": Oracle(), "long": longest, "fused": "tfidf>tfidf +0.001*oracle"}
    comparison = sample.compare(SAMPLE, rankers=rankers, tune=True, against_default=True)
    oracle, long, fused, tuned = comparison.rankers
    assert oracle.metrics["nDCG@10"] == oracle.ceiling["nDCG@10"] == long.ceiling["nDCG@10"]
    assert ("demoted by the reranker", "long") in {(one.reason, one.stage) for one in long.losses}
    assert (tuned.ranker, long.median_ms > 0) == ("tuned fused", True)
    assert tuned.metrics["nDCG@10"] > fused.metrics["nDCG@10"] + 0.05
    assert (comparison.best, comparison.promotion.promoted) == (None, None)
    comparison.write_report("report.html")
    assert "tfidf &gt; long" in Path("report.html").read_text()
    settings = json.loads(comparison.save_runs("runs")[1].with_suffix(".json").read_text())
    assert settings["options"]["second"] == {"label": "long", "depth": None}


def test_a_model_judges_functions_and_runs_but_not_its_own_stage(sample, tiny_cross):
    queries = {"1": "lost laptop", "2": "parental leave"}
    given = {"theirs": sample.run(queries, ranker="bm25"), "ours": "bm25", "mine": longest}
    comparison = sample.compare(queries, rankers=given, judge=tiny_cross)
    theirs, ours, mine = comparison.rankers
    assert theirs.metrics == ours.metrics != mine.metrics
    assert any(caveat.endswith("favour: theirs, mine.") for caveat in comparison.caveats)
    given["both"] = f"theirs > cross:{tiny_cross}"
    with pytest.raises(UsageError, match="both uses the judge's own model"):
        sample.compare(queries, rankers=given, judge=tiny_cross)


def test_the_commands_take_a_run_file_as_a_stage(sample, command, as_json, tiny_cross):
    command("run", sample.path, SAMPLE_QUERIES, "--ranker", "tfidf", "-o", "their run")
    theirs, cross = 'run:"their run"', f"cross(depth=2):{tiny_cross}"
    specs = [f"{first} > {cross}" for first in ("tfidf", theirs)]
    flags = [word for spec in specs for word in ("--ranker", spec)]
    ours, staged = as_json("compare", sample.path, SAMPLE, *flags)["rankers"]
    assert (staged["ranker"], staged["settings"]["spec"]) == (specs[1], specs[1])
    assert (staged["metrics"], staged["ceiling"]) == (ours["metrics"], ours["ceiling"])
    for arguments, message in {
        ("run", SAMPLE_QUERIES, "-o", "their run"): "would destroy",
        ("compare", SAMPLE, "--report", "their run"): "would destroy",
        ("compare", SAMPLE, "--use-best"): "cannot be the default",
    }.items():
        name, *rest = arguments
        assert message in command(name, sample.path, *rest, *flags[2:], status=2).output


def test_a_spec_from_elsewhere_reads_no_file(command, monkeypatch):
    index, spec = build({"4": "tea", "2": "cup"}), "bm25 > run:secret"
    saved("7 Q0 4 1 2 x\n", "secret")
    monkeypatch.setattr("searchlab.search.named_stages.load_run", pytest.fail)
    for call in (
        lambda: index.search("tea", ranker=spec),
        lambda: index.search("tea", ranker=spec, stages={"mine": longest}),
        lambda: index.search_many(["tea"], ranker=Path("secret")),
        lambda: index.side_by_side("tea", rankers=[spec]),
        lambda: index.set_default_ranker(spec),
        lambda: index.judging.set_rankers([spec]),
        lambda: searchlab.requirements(spec),
    ):
        with pytest.raises(UsageError, match="only in `run` and `compare`"):
            call()
    with pytest.raises(UsageError, match="must be a spec"):
        index.set_default_ranker(longest)
    for name in "serve", "mcp":
        assert "only in" in command(name, index.path, "--ranker", spec, status=2).output
    for route, given in ("search", {"q": "tea"}), ("judging/next", {}):
        reply = client_of(index).get(f"/api/{route}", params=given | {"ranker": spec})
        assert reply.status_code == 400
        assert "only in" in reply.text
    with pytest.raises(UsageError, match="a file alone"):
        index.compare(QUERIES, saved("7 pool:0123456789ab:run%3Asecret 4 1\n"))
    index.set_default_ranker("bm25(b=0.5)")
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE settings SET value = replace(value, 'bm25(b=0.5)', 'run:secret')")
    assert "only in" in command("run", index.path, saved("tea\n"), status=2).output


def test_the_pages_examples_run(command, capsys):
    shutil.copytree(SAMPLE, "corpora/sample")
    page = (ROOT / "docs/experiments.md").read_text().split("\nA row's times include")[0]
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), {})
    printed = capsys.readouterr().out
    assert "| fused |" in printed
    assert "('mine(depth=20)', " in printed
    assert "'lost-property'" in printed
    [script] = re.findall(r"(?s)```sh\n(.*?)```", page)
    _, compared = (command(*shlex.split(line)[1:]) for line in script.splitlines())
    assert "run:theirs.run" in compared.stdout
