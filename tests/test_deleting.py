"""A deleted document stays out, and its text leaves the disk."""

import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest
import zstandard
from support import CLI, ids, records, saved, scores, topical_documents, write_jsonl

from searchlab import Index, UnknownIdError
from searchlab.checked_files import CheckedFile
from searchlab.lexical.segment import Segment


def unpacked(frame):
    """A compressed block, wherever it lies: in a free page or in the log too."""
    with suppress(zstandard.ZstdError):
        return (
            zstandard.ZstdDecompressor().decompressobj().decompress(zstandard.FRAME_HEADER + frame)
        )
    return b""


def holding(index, word):
    """The files of an index that have a word, also in compressed form."""
    found = []
    for path in filter(Path.is_file, index.path.rglob("*")):
        content = subprocess.run(["cat", path], capture_output=True).stdout  # It keeps our locks.
        if path.suffix == ".segment":
            content += " ".join(Segment(CheckedFile(path)).words().spellings.decode()).encode()
        if path.name.startswith("catalog.db"):
            content += b"".join(map(unpacked, content.split(zstandard.FRAME_HEADER)[1:]))
        found += [path.name] * (word.encode() in content)
    return found


@pytest.fixture
def index():
    saved("owl one", "docs/a.txt")
    saved("owl two", "docs/b.txt")
    write_jsonl("zoo.jsonl", [{"id": key, "text": f"owl {key}", "views": 1} for key in "xyz"])
    index = Index("i")
    index.update("docs", "zoo.jsonl")
    index.delete("docs/a.txt", "x")
    return index


def owls(index):
    return sorted(ids(index.search("owl")))


def test_it_stays_out_until_its_text_changes(index, command):
    result = command("index", "i")
    assert "'docs/a.txt'; `index --restore ID`" in result.stderr
    saved("owl one", "docs/a.txt")
    write_jsonl("zoo.jsonl", [{"id": key, "text": f"owl {key}", "views": 2} for key in "zyx"])
    index.update("docs", "zoo.jsonl")
    index.update("zoo.jsonl", text_fields=["text", "views"])
    index.update("zoo.jsonl", text_fields=[])
    index.compact()
    assert (owls(index), index.info().deleted) == (["docs/b.txt", "y", "z"], 2)

    saved("owl three", "docs/a.txt")
    write_jsonl("zoo.jsonl", [{"id": key, "text": f"new owl {key}"} for key in "xyz"])
    assert (index.update().added, index.info().deleted) == (2, 0)


def test_it_stays_out_when_its_file_is_piped_in_or_its_source_is_added_again(index):
    index.delete(sources=["zoo.jsonl"])
    subprocess.run([*CLI, "index", "i", "-"], input=Path("zoo.jsonl").read_bytes(), check=True)
    assert owls(index) == ["docs/b.txt", "y", "z"]


def test_it_stays_out_when_its_file_or_its_folder_is_renamed(index):
    Path("docs/a.txt").rename("docs/moved.txt")
    index.update()
    assert (owls(index), index.info().deleted) == (["docs/b.txt", "y", "z"], 2)
    Path("docs").rename("papers")
    index.delete(sources=["docs"])
    index.update("papers")
    assert owls(index) == ["papers/b.txt", "y", "z"]
    assert index.update(restore=["papers/moved.txt"]).added == 1


def test_a_copy_of_a_deleted_file_is_a_document_of_its_own(index):
    saved("owl one", "docs/copy.txt")
    assert index.update().added == 1
    Path("docs/a.txt").unlink()
    index.update("docs", encoding="utf-8")
    assert "docs/copy.txt" in owls(index)


def test_a_new_file_is_not_taken_for_a_deleted_one_that_has_gone(index, command):
    index.delete(sources=["zoo.jsonl"])
    assert "'x'" not in command("index", "i", saved("bat", "new.txt")).stderr


def test_the_user_can_ask_for_it_back(index, command):
    assert "No deleted document" in command("index", "i", "--restore", "y", status=1).stderr
    assert command("index", "i", "--restore", "docs/a.txt").stdout.startswith("1 added")
    assert index.update([{"id": "x", "text": "owl x", "views": 1}]).added == 1
    assert len(owls(index)) == 5


@pytest.mark.parametrize("by_source", [False, True])
def test_none_of_its_text_stays_in_the_folder(tiny, monkeypatch, by_source):
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 40)
    index = Index("i")
    others = records({str(number): f"laptop {number} " * 30 for number in range(100)})
    secret = {"id": "memo", "title": "Quokkatitle", "text": "firstdraft " * 4000, "by": "quokkaby"}
    index.update(others[:50], write_jsonl("memo.jsonl", [secret]), others[50:])
    index.embed(tiny, truncate=True)
    with closing(sqlite3.connect(index.path / "catalog.db")) as server:  # It keeps the log there.
        server.execute("BEGIN").execute("SELECT count(*) FROM documents").fetchall()
        index.update(write_jsonl("memo.jsonl", [secret | {"text": "seconddraft"}]))
        index.update(records({f"late{number}": "laptop" for number in range(30)}))
        words = "firstdraft", "seconddraft", "uokkatitle", "quokkaby"
        assert all(holding(index, word) for word in words)
        server.rollback()
        index.delete(sources=["memo.jsonl"]) if by_source else index.delete("memo")
        assert [holding(index, word) for word in words] == [[]] * 4
    assert len(index.search("laptop", 200, "bm25")) == 130
    assert not index.check().problems


def test_a_model_that_was_trained_in_the_index_forgets_its_words():
    index = Index("i")
    index.update([*topical_documents(), {"id": "memo", "text": "the quokkaplan t1w3. " * 5}])
    index.embed(train="static", steps=0)
    saved("quokkaplan", index.path / "models/trained-bert.1/unfinished/tokens")
    before = scores(index, "t1w3 t1w5", "dense")
    assert "tokenizer.json" in holding(index, "quokkaplan")
    index.delete("memo")
    assert holding(index, "okka") == []
    del before["memo"]
    assert scores(index, "t1w3 t1w5", "dense") == pytest.approx(before, abs=1e-6)
    assert not index.check().problems
    index.update([{"id": "new", "text": "t2w1"}])
    assert index.embed().documents == 1


def test_the_next_writer_erases_what_a_killed_one_left(index, monkeypatch):
    index.update([{"id": "memo", "text": "quokka"}])
    with closing(sqlite3.connect(index.path / "catalog.db")) as server:
        server.execute("BEGIN").execute("SELECT count(*) FROM documents").fetchall()
        index.update([{"id": "memo", "text": "quokka two"}])
        with monkeypatch.context() as killed:
            killed.setattr("searchlab.store.transaction._erase", lambda _: None)
            index.delete("memo")
        assert holding(index, "quokka")
        server.rollback()
        index.update()
        assert holding(index, "quokka") == []
    with pytest.raises(UnknownIdError, match="No document"):
        index.document("memo")
    with pytest.raises(UnknownIdError, match="none was deleted"):
        index.delete("y", "memo")
