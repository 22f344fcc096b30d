import logging
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support import SAMPLE, read_jsonl

from searchlab import Index, SearchlabError
from searchlab.worker_process import WorkerProcess


@pytest.fixture
def helpers(monkeypatch):
    started = []
    monkeypatch.setattr("searchlab.store.segment_builder.usable_cores", lambda: 2)
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 20)
    monkeypatch.setattr("searchlab.store.segments._MUCH_TEXT", 1000)
    monkeypatch.setattr("searchlab.store.block_writer._BATCH_DOCUMENTS", 16)
    monkeypatch.setattr(
        "searchlab.store.segment_builder.WorkerProcess",
        lambda: started.append(WorkerProcess()) or started[-1],
    )
    return started


def test_a_helper_builds_the_same_files(helpers, monkeypatch):
    Path("pickle.py").write_text("raise SystemExit(3)")  # A user's file must not be imported.
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    calls, real = [], WorkerProcess.call
    monkeypatch.setattr(WorkerProcess, "call", lambda *call: real(*call) or calls.append(call))
    Index("./helped").update(SAMPLE / "corpus.jsonl")
    monkeypatch.setattr("searchlab.store.segment_builder.usable_cores", lambda: 1)
    Index("./alone").update(SAMPLE / "corpus.jsonl")
    assert len(helpers) == 1
    assert len(calls) > 6
    helped, alone = (
        sorted(path.read_bytes() for path in Path(name).glob("*.s*"))
        for name in ("helped", "alone")
    )
    assert len(helped) > 6
    assert helped == alone


def test_a_helper_that_dies_leaves_no_index(helpers):
    def documents():
        yield from read_jsonl(SAMPLE / "corpus.jsonl")  # By now it has been waited for.
        helpers[0].stop()

    with pytest.raises(SearchlabError, match="ended with status -9"):
        Index("./index").update(documents())
    assert not Path("index").exists()


@pytest.mark.parametrize("python", [None, "/missing/python", "/usr/bin/uwsgi"])
def test_with_no_python_to_start_the_work_stays_here(helpers, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    assert Index("./index").update(SAMPLE / "corpus.jsonl").added == 121
    assert not helpers


def test_a_bad_record_stops_the_helper(helpers):
    with pytest.raises(SearchlabError, match="record 122"):
        Index("./index").update([*read_jsonl(SAMPLE / "corpus.jsonl"), {"id": []}])
    assert helpers[0]._process.returncode == -9
    assert not Path("index").exists()


def test_a_helpers_errors_and_messages_reach_its_parent(caplog):
    with closing(WorkerProcess()) as helper:
        helper.call(os.system, "echo Using a proxy")  # What it prints is no reply.
        with pytest.raises(FileNotFoundError):
            helper.call(os.remove, "missing")
        helper.call(logging.getLogger("searchlab.jit").warning, "%d%% done", 100)
    assert caplog.messages == ["100% done"]


def test_a_helper_ends_quietly_with_its_parent():
    code = "import os, searchlab.worker_process as w; kept = w.WorkerProcess(); os._exit(7)"
    # The helper shares stderr, so this returns only once it has ended too.
    result = subprocess.run([sys.executable, "-c", code], stderr=subprocess.PIPE, timeout=60)
    assert (result.returncode, result.stderr) == (7, b"")
