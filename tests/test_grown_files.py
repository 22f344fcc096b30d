"""A file that has grown is read from where it ended, but only if its earlier part is unchanged."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import ids, write_jsonl

from searchlab import Index
from searchlab.ingest.file_state import FileState, Start, inspect

LINE = b'{"id": "abcde"}\n'  # 16 bytes


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("searchlab.ingest.piecewise_digest._PIECE", 32)
    monkeypatch.setattr("searchlab.ingest.piecewise_digest._LEAST_RUN", 2)


def inspected(content, old=None):
    Path("a.jsonl").write_bytes(content)
    return inspect(Path("a.jsonl"), old or FileState(), is_appendable=True)


@pytest.mark.parametrize("lines", [1, 2, 3, 8, 9])
@pytest.mark.parametrize("more", [0, 1, 2, 5])
def test_a_grown_file_gets_the_digest_of_a_fresh_one(lines, more):
    grown = inspected(LINE * (lines + more), inspected(LINE * lines).state)
    assert grown.appended_at == Start(16 * lines, lines)
    assert grown.is_same == (more == 0)
    assert grown.state[1:] == inspected(LINE * (lines + more)).state[1:]


def test_an_edit_to_any_earlier_byte_is_seen():
    old = inspected(content := LINE * 9).state
    for place in range(len(content)):
        edited = content[:place] + b"#" + content[place + 1 :] + LINE
        for changed in edited, content[:place]:
            found = inspected(changed, old)
            assert (found.is_same, found.appended_at) == (False, None)
            assert found.state[1:] == inspected(changed).state[1:]


@pytest.fixture
def with_sha256():
    """An index that knows its file as formats 1 and 2 did, and has a deleted document."""
    rows = [{"id": key, "text": "owl", "other": "bat"} for key in "abc"]
    index = Index("./old")
    index.update(write_jsonl("a.jsonl", rows))
    index.delete("a")
    digest = hashlib.sha256(Path("a.jsonl").read_bytes()).hexdigest()
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        catalog.execute("UPDATE files SET sha256 = ?, stamp = ''", (digest,))
        catalog.execute("UPDATE deletions SET file_sha256 = ?", (digest,))
    return index


def test_a_file_known_by_its_sha256_is_unchanged_until_it_changes(with_sha256):
    assert with_sha256.update().unchanged == 2
    for key in "de":
        with Path("a.jsonl").open("a") as file:
            file.write(f'{{"id": "{key}", "text": "owl"}}\n')
        assert with_sha256.update().added == 1
    assert sorted(ids(with_sha256.search("owl"))) == ["b", "c", "d", "e"]


def test_a_deletion_known_by_its_files_sha256_outlasts_other_options(with_sha256):
    with_sha256.update("a.jsonl", text_fields=["other"])
    assert sorted(ids(with_sha256.search("bat"))) == ["b", "c"]
