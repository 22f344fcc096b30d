import logging
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support import SAMPLE, read_jsonl

from searchlab import Index, SearchlabError
from searchlab.store import building, segments, writer
from searchlab.store.helper import Helper


@pytest.fixture
def helpers(monkeypatch):
    started = []
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(segments, "CAPACITY", 20)
    monkeypatch.setattr(segments, "_MUCH_TEXT", 1000)
    monkeypatch.setattr(writer, "_BATCH_DOCUMENTS", 16)
    monkeypatch.setattr(building, "Helper", lambda: started.append(Helper()) or started[-1])
    return started


def test_a_helper_builds_the_same_files(helpers, monkeypatch):
    Path("pickle.py").write_text("raise SystemExit(3)")  # A user's file must not be imported.
    monkeypatch.setattr(sys, "path", [own for own in sys.path if own])
    Index("./helped").update(SAMPLE / "corpus.jsonl")
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    Index("./alone").update(SAMPLE / "corpus.jsonl")
    assert len(helpers) == 1
    helped, alone = (
        sorted(own.read_bytes() for own in Path(name).glob("*.s*")) for name in ("helped", "alone")
    )
    assert len(helped) > 6
    assert helped == alone


def test_a_helper_that_dies_leaves_no_index(helpers):
    def documents():
        yield from read_jsonl(SAMPLE / "corpus.jsonl")[:50]
        helpers[0].stop()

    with pytest.raises(SearchlabError, match="ended with status -9"):
        Index("./index").update(documents())
    assert not Path("index").exists()


def test_a_bad_record_stops_the_helper(helpers):
    with pytest.raises(SearchlabError, match="record 122"):
        Index("./index").update([*read_jsonl(SAMPLE / "corpus.jsonl"), {"id": []}])
    assert helpers[0]._process.returncode == -9
    assert not Path("index").exists()


def test_a_helpers_errors_and_messages_reach_its_owner(caplog):
    with closing(Helper()) as helper:
        with pytest.raises(FileNotFoundError):
            helper.call(os.remove, "missing")
        helper.call(logging.getLogger("searchlab.jit").warning, "%d%% done", 100)
    assert caplog.messages == ["100% done"]


def test_a_helper_ends_quietly_with_its_owner():
    code = "import os; from searchlab.store.helper import Helper; own = Helper(); os._exit(7)"
    # The helper shares stderr, so this returns only once it has ended too.
    result = subprocess.run([sys.executable, "-c", code], stderr=subprocess.PIPE, timeout=60)
    assert (result.returncode, result.stderr) == (7, b"")
