"""An Index keeps its connection between searches, and that must never show."""

import copy
import os
import pickle
import shutil
import signal
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support import build, ids, records

from searchlab import Index, SearchlabError
from searchlab.checked_files import CheckedFile
from searchlab.lexical.term_weights import Bm25
from searchlab.search import retrieval


def found(index):
    return sorted(ids(index.search("owl")))


def resting(index):
    """Search it once its last write is old enough for the connection to be kept."""
    while not index._reader._idle:
        time.sleep(0.01)
        found(index)
    return index


def busy(index):
    """Call it until its files are watched."""
    for _ in range(110):
        index.commit()
    return index


def damage(file):
    with file.open("r+b") as opened:
        opened.write(bytes(file.stat().st_size))


@pytest.fixture
def index():
    return resting(build({"a": "owl", "b": "bat"}))


@pytest.fixture
def connections(monkeypatch):
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda to, **options: opened.append(to) or connect(to, **options)
    )
    return opened


def test_searches_open_nothing_and_leave_nothing_in_the_folder(index, connections):
    assert (found(index), index.search_many(["bat"])[0].ids) == (["a"], ["b"])
    assert connections == []
    assert list(index.path.glob("catalog.db-*")) == []


def test_a_transaction_does_not_cost_the_kept_connection(index, connections):
    assert index.pinned(found) == found(index) == ["a"]
    assert len(connections) == 1


def test_each_commit_is_seen_at_once(index):
    for key in "cde":
        Index(index.path).update(records({key: "owl"}))
        assert found(index)[-1] == key
        resting(index)
    Index(index.path).judging.add_queries({"q": "owl"})
    assert index.judging.queries()


def test_a_commit_that_waits_in_the_log_is_seen(index):
    with closing(sqlite3.connect(index.path / "catalog.db")) as other:
        other.execute("BEGIN").execute("SELECT * FROM settings").fetchall()
        before = (index.path / "catalog.db").stat().st_mtime_ns
        Index(index.path).update(records({"c": "owl"}))
        assert (index.path / "catalog.db").stat().st_mtime_ns == before
        assert found(index) == ["a", "c"]


def test_a_writer_empties_the_log_although_others_have_it_open(index):
    with closing(sqlite3.connect(index.path / "catalog.db")) as other:
        other.execute("SELECT * FROM settings").fetchall()
        index.update(records({"c": "owl"}))
        assert (index.path / "catalog.db-wal").stat().st_size == 0


@pytest.mark.parametrize("fails", [False, True])
def test_a_search_that_a_writer_overtakes_runs_again(index, monkeypatch, caplog, fails):
    commits, search = [], retrieval.search

    def overtaken(snapshot, *given):
        commits.append(snapshot.commit_name)
        hits = search(snapshot, *given)
        if len(commits) == 1:
            Index(index.path).delete("a")
            if fails:
                raise ValueError
        return hits

    monkeypatch.setattr(retrieval, "search", overtaken)
    assert found(index) == []
    assert len(commits) == len(set(commits)) == 2
    assert caplog.messages == []  # It did not hold up the erasing.


def test_what_an_overtaken_search_read_is_not_shared(index):
    def job(snapshot):
        if not readings:
            Index(index.path).judging.add_queries({"q": "owl"})  # The commit stays the same.
        return snapshot.once("key", lambda: readings.append(0) or len(readings))

    readings = []
    assert index._read(job) == index._read(job) == 2


@pytest.mark.parametrize("in_place", [False, True])
def test_the_folder_may_be_replaced(index, in_place):
    other = build({"x": "owl", "y": "bat"})
    if not in_place:
        shutil.rmtree(index.path)
        with pytest.raises(SearchlabError, match="no index"):
            found(index)
    shutil.copytree(other.path, index.path, dirs_exist_ok=True)
    assert found(index) == found(resting(index)) == ["x"]


def test_a_link_may_be_turned_to_another_index(index):
    Path("link").symlink_to(index.path)
    linked = resting(Index("./link"))
    Path("link").unlink()
    Path("link").symlink_to(build({"x": "owl"}).path)
    assert found(linked) == ["x"]


def test_a_commit_in_the_log_is_seen_after_a_linked_folder_has_moved(index):
    Path("link").symlink_to(index.path)
    linked = resting(Index("./link"))
    Path("link").unlink()
    Path("link").symlink_to(moved := index.path.rename("moved"))
    with closing(sqlite3.connect(moved / "catalog.db")) as other:
        other.execute("BEGIN").execute("SELECT * FROM settings").fetchall()
        Index(moved).set_default_ranker("bm25")  # It replaces no file.
        assert linked.default_ranker() == "bm25"


def test_a_busy_index_works_again_once_a_backup_replaces_its_damaged_folder(monkeypatch):
    monkeypatch.setattr("searchlab.checked_files.BLOCK", 64)  # So the damaged index still opens.
    index = resting(build({"a": "owl"}))
    backup = shutil.copytree(index.path, Path("backup"))
    with next(index.path.glob("*.summary")).open("r+b") as summary:
        summary.write(b"?")
    with pytest.raises(SearchlabError, match="check --repair"):
        found(index)
    busy(index).path.rename("damaged")
    backup.rename(index.path)
    assert found(index) == ["a"]


@pytest.mark.parametrize("state", ["quiet", "busy", "refused a watch"])
@pytest.mark.parametrize("pattern", ["*.segment", "*.summary", "catalog.db"])
def test_damage_is_seen_even_if_the_files_time_is_put_back(index, pattern, state, monkeypatch):
    if state == "refused a watch":
        monkeypatch.setattr("searchlab.store.file_watch._WRITES", 0)
    if state != "quiet":
        busy(index)
    file = next(index.path.glob(pattern))
    facts = file.stat()
    damage(file)
    os.utime(file, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    with pytest.raises(SearchlabError, match="check --repair"):
        index.search_many(["owl"])
    index.check(repair=True)
    index.update(records({"a": "owl"}))
    assert found(index) == ["a"]


@pytest.mark.skipif(sys.platform != "linux", reason="It has no inotify.")
def test_a_busy_index_reads_its_files_stamps_only_after_a_write(index, monkeypatch):
    busy(index)
    stamped = []
    monkeypatch.setattr(CheckedFile, "was_overwritten", stamped.append)
    assert (found(index), stamped) == (["a"], [])
    next(index.path.glob("*.segment")).touch()
    assert (found(index), len(stamped)) == (["a"], 2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_write_through_a_hard_link_is_seen_by_every_index_and_fork(index):
    def all_refuse():
        for each in indexes:
            with pytest.raises(SearchlabError, match="check --repair"):
                each.search_many(["owl"])

    Path("link").hardlink_to(next(index.path.glob("*.summary")))
    indexes = [busy(resting(Index(index.path))) for _ in range(2)]
    damage(Path("link"))
    if not (child := os.fork()):
        try:
            all_refuse()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    all_refuse()


def test_a_new_commit_keeps_the_segments_that_are_loaded():
    index = build({str(number): "owl" for number in range(5000)})
    [before] = index._read(lambda snapshot: snapshot.segments)
    index.update(records({"late": "owl"}))
    assert index._read(lambda snapshot: snapshot.segments[0]) is before


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, pickle.dumps])
def test_an_index_in_use_can_be_copied_and_pickled(index, copied):
    other = copied(index)
    assert found(pickle.loads(other) if isinstance(other, bytes) else other) == ["a"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_opens_its_own_connection(index, connections):
    if not (child := os.fork()):
        try:
            os._exit(0 if found(index) == ["a"] and len(connections) == 1 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert (found(index), connections) == (["a"], [])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_searches_though_another_thread_was_deriving_a_term(index):
    cache = index._read(lambda snapshot: snapshot.searcher._cache(Bm25()))
    with cache._lock:
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                os._exit(0 if [hit.id for hit in index.search("owl", 1, "bm25")] == ["a"] else 1)
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_an_index_that_is_dropped_closes_its_files(index):
    def open_files():
        return len(list(Path("/dev/fd").iterdir()))

    before = open_files()
    for _ in range(20):
        assert found(Index(index.path)) == ["a"]
    assert open_files() <= before


def test_threads_see_whole_commits_while_a_writer_comes_and_goes():
    def version(number):
        return {str(key): f"owl v{number}" for key in range(10)}

    def search():
        seen = set()
        while not writing.done():
            least = len(committed)
            [snippet] = {hit.snippet for hit in index.search("owl")}
            assert int(snippet.removeprefix("owl v")) >= least
            seen.add(snippet)
            time.sleep(0.001)
        return seen

    def write():
        for number in range(1, 9):
            time.sleep(0.05)
            Index(index.path).update(records(version(number)))
            committed.append(number)

    index, committed = resting(build(version(0))), []
    with ThreadPoolExecutor(4) as pool:
        writing = pool.submit(write)
        searching = [pool.submit(search) for _ in range(3)]
    writing.result()
    assert len(set().union(*(thread.result() for thread in searching))) > 1
