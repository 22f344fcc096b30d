"""A local index as the source of a cluster's."""

import shutil
from dataclasses import astuple
from pathlib import Path

import pytest
from cluster_twins import Twins, in_folder, on_cluster, record_writes
from support import records, saved, scores, write_jsonl
from tiny_pictures import as_bytes, drawn

import searchlab
from searchlab import SearchlabError, UsageError
from searchlab.ingest.sources.file_source import FileSource

ANIMALS = {"a": "the ant", "b": "a busy bee", "c": "cats sleep", "d": "dogs bark", "e": ""}


@pytest.fixture
def twins(empty_address):
    twins = Twins(empty_address)
    saved("# Leave\n\nAsk first.\n\n## Sick\n\nCall the office.", "notes/leave.md")
    saved("Lock your laptop.", "notes/laptop.txt")
    sources = "notes", write_jsonl("one.jsonl", records(ANIMALS)), records({"s": "a seal"})
    twins.local.update(*sources, stemmer="porter")
    return twins


def copy(twins, **options):
    return astuple(twins.remote.update(twins.local.path, **options))


def test_all_comes_along_and_then_only_changes(twins, tiny, monkeypatch):
    local, remote, writes = twins.local, twins.remote, record_writes(monkeypatch)
    local.delete("d")
    local.embed(tiny)
    local.set_default_ranker("bm25 > dense")
    assert copy(twins) == (7, 0, 0, 0, 0)
    twins.check()
    assert {kind for kind, _ in writes} == {"index"}
    for fact in "stemmer", "default_ranker", "vectors":
        assert getattr(remote.info(), fact) == getattr(local.info(), fact)
    query = "call the busy office"
    assert scores(remote, query, None) == pytest.approx(scores(local, query, None), abs=1e-3)

    writes.clear()
    assert copy(twins) == (0, 0, 0, 7, 0)
    assert writes == []

    write_jsonl("one.jsonl", records(ANIMALS | {"b": "a lazy bee"}))
    local.update("one.jsonl", restore=["d"])
    local.delete("s", sources=["notes"])
    assert copy(twins) == (1, 1, 3, 3, 0)
    twins.check()
    assert remote.info().vectors[0].missing == 2
    local.embed()
    assert copy(twins) == (0, 0, 0, 5, 0)
    assert remote.info().vectors[0].missing == 0


def test_later_updates_refresh_from_the_original_files(twins, tiny, monkeypatch):
    twins.local.delete("d")
    twins.local.embed(tiny)
    copy(twins)
    with monkeypatch.context() as patch:
        patch.setattr(FileSource, "_open", None)
        Path("notes/laptop.txt").touch()
        assert twins.do("update", "notes", "one.jsonl").unchanged == 6
    assert twins.remote.info().vectors[0].missing == 0
    write_jsonl("one.jsonl", records(ANIMALS | {"b": "a lazy bee"}))
    assert twins.do("update", "one.jsonl").updated == 1
    assert twins.remote.info().vectors[0].missing == 1
    twins.do("update")
    assert twins.remote.info().vectors[0].missing == 0


def test_what_was_done_on_the_cluster_stays(twins):
    copy(twins)
    twins.remote.update(records({"own": "its own"}), write_jsonl("x.jsonl", records({"x": "x"})))
    twins.remote.delete("a")
    assert copy(twins) == (0, 0, 0, 7, 0)
    assert {"own", "x", "a"} & {row[0] for row in on_cluster(twins.address)} == {"own", "x"}
    twins.local.delete(sources=["one.jsonl"])
    with pytest.raises(SearchlabError, match="lacks 4 of the 6"):
        copy(twins)
    assert copy(twins, prune=True) == (0, 0, 4, 3, 0)


def test_what_cannot_come_is_named(twins, caplog):
    saved(as_bytes(drawn(0)), "notes/one.png")
    twins.local.update("notes", images=True)
    twins.local.judging.add_queries({"q": "ant"})
    twins.local.judging.grade("q", "a", 1)
    with pytest.raises(UsageError, match="the only source"):
        twins.remote.update(twins.local.path, "notes")
    with pytest.raises(UsageError, match="no preview"):
        twins.remote.preview(twins.local.path)
    assert copy(twins) == (8, 0, 0, 0, 1)
    assert "1 picture or video; its queries and grades" in caplog.text
    assert twins.remote.update().unchanged == 7


@pytest.mark.parametrize("format", ["format1", "format2"])
def test_a_released_format_is_copied_by_its_name(empty_address, format):
    [catalog] = (Path(__file__).parent / format).rglob("catalog.db")
    shutil.copytree(catalog.parent, "indexes/old")
    searchlab.Index(empty_address).update("old")
    assert on_cluster(empty_address) == in_folder(searchlab.Index("old"))
