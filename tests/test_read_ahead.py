"""A folder that workers read gives just what it gives to one process."""

import gzip
import logging
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from handmade import pdf_file, word_file
from support import ids, saved
from tiny_pictures import as_bytes, drawn

from searchlab import Index, SearchlabError, worker_process
from searchlab.ingest.sources import read_ahead
from searchlab.ingest.sources.folder_source import FolderSource
from searchlab.ingest.sources.source import Source
from searchlab.worker_process import WorkerPool

FILES = {
    "a.html": "<title>Owls</title><nav>Menu</nav>\n<h1 id=diet>Diet</h1>\n<p>An owl eats voles.",
    "b.md": "---\ntitle: [open\n---\n# Nests\nAn owl nests in lofts.",
    "c.txt": "Une chouette âgée, déjà très éveillée, est une owl.".encode("cp1252"),
    "d.bin": bytes(range(256)),
    "e.pdf": pdf_file("BT /F 12 Tf 50 700 Td (An owl on paper) Tj ET"),
    "f.pdf": b"%PDF-1.4\n1 0 obj",
    "g.docx": word_file("<w:p><w:r><w:t>An owl in Word</w:t></w:r></w:p>"),
    "h.eml": "From: ann@example.org\nSubject: News\n\nI saw an owl.",
    "i.jsonl": '{"id": "r1", "text": "An owl on record", "body": "More"}\n',
    "j.png": as_bytes(drawn(1)),
    "k.txt.gz": gzip.compress(b"A packed owl. " * 300_000),  # It is too large to wait.
    "l.txt": "The last owl",
}


@pytest.fixture
def workers(monkeypatch):
    """They start at once, however little there is to read."""
    started, real = [], worker_process.WorkerProcess
    monkeypatch.setattr(read_ahead._Pace, "workers_for", lambda *_: 2)
    monkeypatch.setattr(
        worker_process, "WorkerProcess", lambda: started.append(real()) or started[-1]
    )
    return started


def have_ended(workers):
    return len(workers) == 2 and all(worker._process.returncode == -9 for worker in workers)


def notes(count):
    for number in range(count):
        saved(f"Owl {number}", f"d/{number:03}.txt")


@pytest.mark.parametrize("options", [{}, {"records": True, "images": True}])
def test_workers_give_the_same_index_and_messages(workers, monkeypatch, caplog, options):
    for name, content in FILES.items():
        saved(content, f"d/{name}")
    with closing(sqlite3.connect("d/app.db")) as database:
        database.executescript("CREATE TABLE t (id, text); INSERT INTO t VALUES ('r2', 'owl')")
    caplog.set_level(logging.INFO)
    read_here, read = [], FolderSource.read
    monkeypatch.setattr(FolderSource, "read", lambda *a: read_here.append(a[1]) or read(*a))

    def outcome(name):
        caplog.clear()
        changes = Index(name).update("d", **options)
        messages = caplog.record_tuples
        return changes, messages, [vars(hit) for hit in Index(name).search("owl", k=20)]

    helped = outcome("helped")
    assert read_here == ["app.db", "i.jsonl"] * bool(options) + ["k.txt.gz", "l.txt"]
    assert have_ended(workers)
    monkeypatch.setattr(read_ahead._Pace, "workers_for", lambda *_: 1)
    assert helped == outcome("alone")
    assert len(helped[1]) >= 4
    assert len(helped[2]) == 9 + bool(options)


def test_an_error_comes_in_its_turn(workers):
    notes(3)
    with pytest.raises(SearchlabError, match="'nonsense' is not the name of a text encoding"):
        Index("index").update("d", encoding="nonsense")
    assert have_ended(workers)


def test_few_files_wait_in_memory(workers, monkeypatch):
    notes(60)
    monkeypatch.setattr(read_ahead, "_BATCH_BYTES", 1)
    submitted, leads, submit, replay = [], [], WorkerPool.submit, read_ahead._replay
    monkeypatch.setattr(WorkerPool, "submit", lambda *a: submitted.extend(a[-1]) or submit(*a))
    monkeypatch.setattr(
        read_ahead,
        "_replay",
        lambda each: leads.append(len(submitted) - len(leads)) or replay(each),
    )
    assert Index("index").update("d").added == 60
    assert max(leads) == 17


def test_a_worker_that_dies_changes_nothing(workers, monkeypatch):
    index = Index("index")
    index.update(saved("A gull", "gull.txt"))
    notes(2)
    size = Source.size
    monkeypatch.setattr(Source, "size", lambda *a: [w.stop() for w in workers] and size(*a))
    with pytest.raises(SearchlabError, match=r"status -9.*\nIt was reading d/000.txt, d/001.txt"):
        index.update("d")
    assert ids(index.search("gull owl")) == ["gull.txt"]


def test_ctrl_c_stops_the_workers(workers, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    notes(100)
    monkeypatch.setattr("searchlab.jobs.refresh_source.Refresh._put", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Index("index").update("d")
    assert have_ended(workers)
    assert not Path("index").exists()


@pytest.mark.parametrize("python", [None, "/missing/python", "/usr/bin/uwsgi", "./python"])
def test_if_no_worker_can_start_the_files_are_read_here(workers, monkeypatch, python):
    saved("#!/bin/sh\nexit 1", "python").chmod(0o700)
    monkeypatch.setattr(sys, "executable", python)
    notes(3)
    assert Index("index").update("d").added == 3


def test_workers_run_no_file_of_the_users():
    notes(3)
    saved("raise SystemExit(3)", "pickle.py")
    script = """
import searchlab
from searchlab.ingest.sources import folder_source, read_ahead
read_ahead._Pace.workers_for = lambda *_: 2
folder_source.FolderSource.read = None  # so that only workers can read
open("runs", "a").write("once")
print(searchlab.Index("index").update("d").added)
"""
    command = [sys.executable, saved(script, "scripts/unguarded.py")]
    assert subprocess.run(command, capture_output=True, timeout=300).stdout == b"3\n"
    assert Path("runs").read_text() == "once"


@pytest.mark.parametrize(
    ("seconds", "files", "cores", "expected"),
    [
        ([0.01] * 10, 1000, 4, (4, 5)),
        ([0.01] * 10, 1000, 1, (1, 5)),
        ([0.01] * 10, 20, 4, (0, 5)),
        ([1, 0.001, 0.001], 1000, 4, (0, 32)),
        ([5, 5], 3, 64, (3, 1)),
    ],
)
def test_workers_start_only_where_they_pay(monkeypatch, seconds, files, cores, expected):
    monkeypatch.setattr(read_ahead, "usable_cores", lambda: cores)
    pace = read_ahead._Pace()
    pace._files, pace._seconds, pace._slowest = len(seconds), sum(seconds), max(seconds)
    assert (pace.workers_for(files), pace.batch_files()) == expected


@pytest.mark.parametrize("name", ["-", "~"])
def test_a_files_name_is_only_a_name(name, monkeypatch):
    monkeypatch.chdir(saved("An owl", f"d/{name}").parent)
    index = Index("../index")
    index.update(".")
    assert ids(index.search("owl")) == [f"d/{name}"]
