import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import pytest
from support import SAMPLE, build, ids, python, read_jsonl, records

from searchlab import Index, SearchlabError
from searchlab.store.merge_policy import Occupancy, plan_merge


def data_files(index):
    return sorted(path.suffix for path in index.path.iterdir() if len(path.stem) == 32)


def test_an_update_counts_what_it_changed():
    index = build({"a": "owl", "b": "bat"})
    changes = index.update(records({"a": "owl", "b": "cat", "c": "dog"}), records({"c": "dog"}))
    assert astuple(changes) == (1, 1, 0, 1, 1)
    assert ids(index.search("bat")) == []
    assert ids(index.search("owl cat dog")) == ["c", "b", "a"]


def test_many_updates_equal_a_fresh_build_and_leave_few_files():
    rows = read_jsonl(SAMPLE / "corpus.jsonl")
    queries = [row["text"] for row in read_jsonl(SAMPLE / "queries.jsonl")]
    fresh, grown = Index("fresh"), Index("grown")
    fresh.update(rows)
    grown.update([row | {"text": "an early draft"} for row in rows[::2]])
    for start in range(0, len(rows), 3):
        grown.update(rows[start : start + 3])
    assert 1 < grown.info().segments <= 6
    segments = [".segment"] * grown.info().segments
    assert data_files(grown) in ([*segments, ".summary"], [*segments, ".summary", ".summary"])
    for ranker in ("tfidf", "bm25", "tfidf(title=2)"):
        pairs = zip(
            *(index.search_many(queries, 50, ranker) for index in (fresh, grown)), strict=True
        )
        for expected, found in pairs:
            assert found.ids == expected.ids
            assert found.scores == pytest.approx(expected.scores, rel=1e-6)


def test_merging_leaves_large_and_live_pieces_alone():
    assert plan_merge([Occupancy(1, 1), Occupancy(0.4, 1), Occupancy(0.01, 1)]) == []
    assert plan_merge(
        [Occupancy(1, 1), Occupancy(0.4, 1), Occupancy(0.01, 1), Occupancy(0.01, 1)]
    ) == [2, 3]
    assert plan_merge([Occupancy(0.01, 1)] * 3, fewest=4) == []
    assert plan_merge([Occupancy(0.01, 1)] * 4, fewest=4) == [0, 1, 2, 3]
    assert plan_merge([Occupancy(0.4, 0.4), Occupancy(0, 0), Occupancy(0.9, 0.9)]) == [0, 1]


def test_input_is_streamed(monkeypatch):
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 500)
    index = Index("new")

    monkeypatch.setattr("searchlab.ingest.documents.BATCH_DOCUMENTS", 512)

    def rows():
        yield from ({"id": number, "text": "word"} for number in range(5000))
        # Nine have been handed to the builder, which may be four behind: one segment that it
        # is writing, and three among the five jobs that its other thread has not finished.
        assert len(list(index.path.glob("*.segment"))) >= 5

    assert index.update(rows()).added == 5000


def test_names_paths_and_searchlab_home(tmp_path, monkeypatch):
    assert Index("name").path == tmp_path / "indexes/name"
    assert Index("./name").path == Index(Path("name")).path == tmp_path / "name"
    monkeypatch.setenv("SEARCHLAB_HOME", str(tmp_path / "a home?#%41"))
    Index("name").update(records({"a": "owl"}))
    assert ids(Index.open(tmp_path / "a home?#%41/name").search("owl")) == ["a"]


def test_a_folder_that_is_not_an_index_is_never_written_to(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SearchlabError, match="is not an index"):
        Index(tmp_path).update([])
    with pytest.raises(SearchlabError, match="no index at"):
        Index(tmp_path).embed()
    with closing(sqlite3.connect(tmp_path / "catalog.db")) as other:
        other.execute("CREATE TABLE books (title)")
    with pytest.raises(SearchlabError, match="not the catalogue"):
        Index(tmp_path).update([])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["catalog.db", "notes.txt"]


def test_a_newer_format_is_refused_by_name():
    index = build({"a": "owl"})
    assert index.info().format == 3
    with closing(sqlite3.connect(index.path / "catalog.db")) as connection:
        connection.execute("PRAGMA user_version = 4")
    with pytest.raises(SearchlabError, match=r"has format 4.*upgrade"):
        Index.open(index.path)


@pytest.mark.parametrize("pattern", ["*.segment", "*.summary", "*.faiss", "catalog.db"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 200)])
def test_a_damaged_index_gets_a_sentence(sample, pattern, damage):
    folder = shutil.copytree(sample.path, Path("copy"))
    damage(next(folder.glob(pattern)))
    with pytest.raises(SearchlabError, match="copy"):
        Index.open(folder).search("laptop")


def test_a_second_writer_is_refused_while_readers_see_the_old_commit(monkeypatch):
    monkeypatch.setattr("searchlab.store.transaction.LOCK_SECONDS", 0)
    index = build({"a": "owl"})

    def rows():
        yield from ({"id": number, "text": "owl"} for number in range(2000))
        assert ids(Index.open(index.path).search("owl")) == ["a"]
        with pytest.raises(SearchlabError, match="Another process is writing"):
            Index.open(index.path).update([])

    assert index.update(rows()).added == 2000


def test_a_reader_moves_to_the_next_commit_when_its_file_has_gone(tiny):
    index = build({"a": "owl"})
    index.embed(tiny)
    attempts = []

    def job(pinned):
        attempts.append(pinned.commit())
        if len(attempts) == 1:
            index.embed(replace=True)
        return pinned.search("owl", ranker="dense")

    assert ids(index.pinned(job)) == ["a"]
    assert len(attempts) == len(set(attempts)) == 2


def test_readers_never_see_a_mixture_of_commits():
    index = build({str(number): "owl v0" for number in range(50)})
    code = """
import sys, searchlab
for version in range(1, 40):
    rows = [{"id": number, "text": f"owl v{version}"} for number in range(50)]
    searchlab.Index.open(sys.argv[1]).update(rows)
"""
    seen = set()
    with subprocess.Popen([sys.executable, "-c", code, index.path]) as writer:
        while writer.poll() is None:
            hits = Index.open(index.path).search("owl", 100)
            assert len(hits) == 50
            [version] = {hit.snippet for hit in hits}
            seen.add(version)
    assert writer.returncode == 0
    assert len(seen) > 1


def test_a_read_only_copy_can_be_searched(sample):
    # Root may write anywhere, so it reads as nobody, after loading what only root can read.
    code = """
import os, sys, searchlab
expected = searchlab.Index.open(sys.argv[1]).search("laptop", ranker="bm25")
if os.getuid() == 0:
    os.setuid(65534)
index = searchlab.Index.open(sys.argv[2])
assert not os.access(index.path, os.W_OK)
assert index.search("laptop", ranker="bm25") == expected
"""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(sample.path, folder, dirs_exist_ok=True)
        for path in [*Path(folder).iterdir(), Path(folder)]:
            path.chmod(0o555)
        result = python(code, sample.path, folder)
    assert result.returncode == 0, result.stderr
