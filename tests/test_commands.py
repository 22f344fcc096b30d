import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import CLI, SAMPLE, build, python, records, write_jsonl

from searchlab.commands.main import cli

QUERIES, QRELS = SAMPLE / "queries.jsonl", SAMPLE / "qrels/test.tsv"


@pytest.mark.usefixtures("tiny_default")
def test_the_main_job_keeps_the_json_contract(command, as_json, tiny):
    changes = as_json("index", "docs", SAMPLE / "corpus.jsonl")
    assert changes == {"added": 121, "updated": 0, "removed": 0, "unchanged": 0, "skipped": 0}
    assert as_json("info", "docs")["documents"] == 121

    printed = command("compare", "docs", QUERIES, QRELS).stdout
    assert "searchlab embed docs" in printed
    assert [line.split()[0] for line in printed.splitlines()[4:7]] == ["tfidf", "bm25", "rerank"]

    assert as_json("embed", "docs", "--model", tiny)["documents"] == 121
    assert "passages" in command("info", "docs").stdout
    hits = as_json("search", "docs", "stolen laptop", "-k", 3)
    assert [hit["rank"] for hit in hits] == [1, 2, 3]
    assert list(hits[0]) == ["rank", "id", "score", "title", "snippet", "metadata"]
    assert set(hits[0]["metadata"]) == {"team", "year"}

    comparison = as_json("compare", "docs", QUERIES, QRELS)
    assert comparison["queries"] == 40
    rows = [row["ranker"] for row in comparison["rankers"]]
    assert rows == ["tfidf", "bm25", "dense", "rerank", "hybrid"]
    for row in comparison["rankers"]:
        assert list(row["metrics"]) == ["nDCG@10", "AP", "RR@10", "R@100"]
        assert row["ms_per_query"] > 0


def test_rerank_says_the_same_as_the_arrow(sample, as_json):
    arrow = as_json("search", sample.path, "laptop", "--ranker", "bm25 > dense")
    assert (
        as_json("search", sample.path, "laptop", "--ranker", "bm25", "--rerank", "dense") == arrow
    )


def test_several_rankers_are_shown_side_by_side(sample, command):
    output = command("search", sample.path, "vpn", "--ranker", "tfidf", "--ranker", "dense").stdout
    header, _, first, *_ = output.splitlines()
    assert header.split() == ["#", "tfidf", "dense"]
    assert all(sample.search("vpn", 1, spec)[0].title[:20] in first for spec in ("tfidf", "dense"))


def test_matches_are_highlighted_and_documents_stay_text(command):
    index = build({"a\x1b[2J": ("[bold]Title[/] :smile:\x07", "An \x1b[31mred\x9b owl flies")})
    shown = CliRunner().invoke(cli, ["search", str(index.path), "owls"], color=True).stdout
    assert "\x1b[33m\x1b[1mowl\x1b[0m" in shown
    table = command("search", index.path, "owl", "--ranker", "tfidf", "--ranker", "bm25").stdout
    for output in (shown, table):
        assert "[bold]Title[/] :smile:" in output
        assert not any(code in output for code in ("\x1b[31m", "\x1b[2J", "\x07", "\x9b"))


@pytest.mark.parametrize("query", ["--dry-run", "-rf"])
def test_a_flag_can_be_the_query(as_json, query):
    index = build({"a": "rm -rf --dry-run", "b": "other"})
    assert [hit["id"] for hit in as_json("search", index.path, query)] == ["a"]


def test_the_users_own_words_are_not_turned_into_flags(command):
    index = build({"a": "the parameter replace is true"})
    shown = command("search", index.path, "`replace=True` parameeter").stderr
    assert "Did you mean: `replace=True` parameter" in shown
    assert "the id '`top_k=5`'." in command("show", index.path, "`top_k=5`", status=1).stderr


def test_no_hits_is_no_failure(sample, command, as_json):
    assert command("search", sample.path, "qqqq", "--ranker", "bm25").stdout == ""
    assert as_json("search", sample.path, "") == []


def test_a_run_file(command, as_json):
    index = build({"a": "barn owl", "b": "owl barn", "c": "bat"})
    write_jsonl("q", [{"_id": "1", "text": '"barn owl"'}, {"_id": "2", "text": "the"}])
    rows = [line.split() for line in command("run", index.path, "q").stdout.splitlines()]
    assert [row[:4] for row in rows] == [["1", "Q0", "b", "1"], ["1", "Q0", "a", "2"]]
    assert float(rows[0][4]) > float(rows[1][4])
    run = as_json("run", index.path, "q", "-k", 1)
    assert run == {"1": {"b": pytest.approx(float(rows[0][4]))}, "2": {}}


def test_a_run_that_cannot_hold_an_id_says_so_and_keeps_the_old_file(command):
    index = build({"my doc": "owl"})
    write_jsonl("q", [{"_id": "1", "text": "owl"}])
    Path("out").write_text("old")
    assert "'my doc'" in command("run", index.path, "q", "-o", "out", status=1).stderr
    assert Path("out").read_text() == "old"
    assert not list(Path().glob(".*draft"))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search", "nowhere", "x"], 1, "no index at"),
        (["index", "new", "missing.jsonl"], 1, "missing.jsonl"),
        (["index", "new", QRELS], 1, "test.tsv, line 2"),
        (["index", "new", QUERIES, "--encoding", "klingon"], 2, "klingon"),
        (["search", "docs", "x", "--ranker", "bm25("], 2, "expected an option"),
        (["search", "docs", "x", "--rankr", "bm25"], 2, "no option --rankr"),
        (["info", "~nobody-at-all/x"], 1, "no index at"),
        (["run", "docs", QUERIES, "-o", "indexes/docs/catalog.db"], 2, "a file of the index"),
        (["search", "docs", "x", "--ranker", "dense"], 1, "searchlab embed docs"),
        (["compare", "docs", QRELS, QUERIES], 1, "test.tsv, line 2"),
        (["run", "docs", QUERIES, "-o", "no/such/folder"], 1, "folder does not exist"),
        (["run", "docs", "q", "-o", "q"], 2, "destroy the queries"),
        (["run", "docs", QUERIES, "--ranker", "tfidf", "--ranker", "bm25"], 2, "one ranker"),
    ],
)
def test_a_failure_is_one_line(command, arguments, status, message):
    command("index", "docs", write_jsonl("d", records({"a": "owl"})))
    result = command(*arguments, status=status)
    assert result.stdout == ""
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


def test_progress_gives_the_time_left_unless_quiet(command, tiny, monkeypatch):
    monkeypatch.setattr("searchlab.commands.terminal._SECONDS_TO_FIRST_LINE", 0)
    index = build({"a": "laptop"})
    shown = command("embed", index.path, "--model", tiny).stderr
    assert "Embedding: 1 of 1, 0:00:00 left." in shown
    assert command("embed", index.path, "--replace", "--quiet").stderr == ""


def test_help_imports_nothing_heavy():
    code = """
import json, sys
from searchlab.commands.main import cli
for name in [[], *([name] for name in cli.commands)]:
    cli([*name, "--help"], standalone_mode=False)
print(json.dumps(list(sys.modules)))
"""
    modules = set(json.loads(python(code).stdout.splitlines()[-1]))
    assert not modules & {"numpy", "numba", "torch", "rich", "faiss"}


def test_a_closed_pipe_gives_no_traceback(sample):
    arguments = [*CLI, "run", sample.path, QUERIES, "--ranker", "dense", "--quiet"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"q1 Q0")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_ctrl_c_gives_no_traceback_and_no_index():
    os.mkfifo("slow")
    process = subprocess.Popen(
        [*CLI, "index", "new", "slow"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process, Path("slow").open("w"):  # This returns once the command is reading.
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip() == b"Aborted!"
    assert process.returncode == 1
    assert not Path("indexes/new").exists()


def test_a_query_need_not_be_quoted(sample, as_json):
    assert as_json("search", sample.path, "lost", "laptop") == as_json(
        "search", sample.path, "lost laptop"
    )


def test_a_run_keeps_its_files_mode_and_can_append_to_stdout(command):
    index = build({"a": "owl"})
    write_jsonl("q", [{"_id": "1", "text": "owl"}])
    Path("out").touch(0o600)
    command("run", index.path, "q", "-o", "out")
    assert Path("out").stat().st_mode & 0o777 == 0o600
    with Path("out").open("a") as out:
        subprocess.run([*CLI, "run", index.path, "q", "-o", "/dev/stdout"], stdout=out, check=True)
    assert Path("out").read_text().count("1 Q0 a 1") == 2


def test_a_lexical_search_loads_no_reader_of_files_and_no_model():
    index = build({"a": "owl"})
    code = "import sys, searchlab; searchlab.Index(sys.argv[1]).search('owl'); print(*sys.modules)"
    modules = set(python(code, index.path).stdout.split())
    assert "llvmlite" in modules
    assert not modules & {"faiss", "numba", "sqlite_utils", "tokenizers", "torch"}
    assert not modules & {"concurrent", "subprocess", "searchlab.store.filters"}
    assert "searchlab.ingest.format_choice" not in modules
