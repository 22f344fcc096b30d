"""`index`, `delete` and `compact` follow the local rules on a cluster."""

import os
import shutil
from dataclasses import astuple
from pathlib import Path
from subprocess import run

import pytest
from cluster_twins import Twins, connect, on_cluster, record_writes
from support import CLI, records, saved, write_jsonl
from tiny_pictures import as_bytes, drawn
from web_site import html

import searchlab
from searchlab import SearchlabError, UsageError
from searchlab.cluster.client.connection import Connection
from searchlab.cluster.writing import update_fields, upload
from searchlab.ingest.sources.file_source import FileSource

pytest_plugins = ["web_site"]


@pytest.fixture
def twins(empty_address):
    return Twins(empty_address)


def export(name, **texts):
    return write_jsonl(name, records(texts))


def indexes_like(address):
    connection = connect(address)
    return sorted(connection.request("GET", f"/{connection.index}*/_alias"))


def test_records_are_added_changed_moved_and_dropped(twins, monkeypatch):
    writes = record_writes(monkeypatch)
    long = "x" * 600
    export("one.jsonl", a="ant", b="bee", c="cat", d="dog", **{long: "eel"})
    assert astuple(twins.do("update", "one.jsonl")) == (5, 0, 0, 0, 0)
    writes.clear()
    export("one.jsonl", a="ant", b="bees", f="fox", **{long: "eel"})
    export("two.jsonl", c="cat")
    assert astuple(twins.do("update", "one.jsonl", "two.jsonl")) == (1, 1, 1, 3, 0)
    assert sorted(writes) == [("delete", "d"), ("index", "b"), ("index", "f"), ("update", "c")]
    writes.clear()
    with Path("one.jsonl").open("a") as file:
        file.write('{"_id": "g", "title": "", "text": "gnu"}\n' * 2)
    assert astuple(twins.do("update")) == (1, 0, 0, 5, 1)
    assert writes == [("index", "g")]


def test_bad_input_changes_nothing(twins):
    export("one.jsonl", a="ant", b="bee", c="cat")
    twins.do("update", "one.jsonl")
    assert "belongs to" in twins.do("update", export("two.jsonl", z="zebra", a="ape"))
    assert "earlier, different" in twins.do("update", [*records({"y": "1"}), *records({"y": "2"})])
    export("one.jsonl", a="ants")
    assert "2 of the 3 documents" in twins.do("update")
    assert twins.do("update", prune=True).removed == 2
    saved('{"_id": "a"}\n{"_id": "b", "text": "bee"}\n', "one.jsonl")
    assert "line 1" in twins.do("update")
    assert astuple(twins.do("update", skip_bad=True, prune=True)) == (1, 0, 1, 0, 1)


def test_a_folder_is_touched_edited_and_moved(twins, monkeypatch):
    monkeypatch.setattr(update_fields, "_PAGE", 3)  # so that files are counted in several requests
    for name in "a.md", "b.md", "c.txt", "d.md":
        saved(f"# Head\n\nOn {name}.\n\n## Sub\n\nMore.", f"old/notes/{name}")
    assert twins.do("update", "old/notes").added == 4
    writes = record_writes(monkeypatch)
    with monkeypatch.context() as patch:
        patch.setattr(FileSource, "_open", None)
        os.utime("old/notes/a.md", (1e9, 1e9))
        assert twins.do("update").unchanged == 4
    assert ("update", "notes/a.md") in writes
    assert {kind for kind, _ in writes} == {"update"}
    assert twins.remote.document("notes/a.md").metadata["modified"] == "2001-09-09T01:46:40Z"
    saved("Other words.", "old/notes/b.md")
    Path("old/notes/d.md").unlink()
    assert astuple(twins.do("update")) == (0, 1, 1, 2, 0)
    shutil.move("old", "new")
    assert twins.do("update", "new/notes").unchanged == 3
    twins.do("update", "new/notes", read_as="text")  # The same texts lose their outlines.
    assert [file.format for file in twins.do("preview").read] == ["text"] * 3
    saved(b"\0\1\2" * 99, "new/notes/a.md")
    assert twins.do("update").removed == 1


def test_deleted_documents_stay_out(twins):
    export("one.jsonl", a="ant", b="bee", c="cat")
    twins.do("update", "one.jsonl", records({"s": "seal"}))
    for unknown in "z", "", "\udcff":
        assert "none was deleted" in twins.do("delete", "a", unknown)
    assert twins.do("delete", "a", "b", "s") == 3
    export("one.jsonl", a="ant", b="bees", c="cat")
    assert astuple(twins.do("update")) == (1, 0, 0, 1, 0)
    assert twins.do("update", restore=["a"]).added == 1
    assert twins.do("update", records({"s": "seal"})).added == 1
    twins.do("compact")
    assert twins.do("delete", sources=["one.jsonl", "-"]) == 4
    assert on_cluster(twins.address) == []


def test_deleting_clears_the_vector_cache_and_admits_what_stays(twins, caplog):
    twins.do("update", records({"a": "ant", "b": "bee"}))
    cache = saved("vectors", twins.remote.path / "vector-cache.db")
    twins.do("delete", "a")
    assert not cache.exists()
    assert "deleted text may still be on its disks" in caplog.text
    twins.do("update", records({"a": "ant"}))


def test_a_site_is_crawled_and_refreshed(twins, site):
    site.pages = {"/": html("Home", "/a", "/b"), "/a": html("Ant"), "/b": html("Bee")}
    assert twins.do("update", site.origin, delay=0).added == 3
    site.pages["/b"] = html("Bees")
    site.visits.clear()
    assert astuple(twins.do("update")) == (0, 1, 0, 2, 0)
    assert site.downloaded == ["/b", "/b"]
    assert not list(twins.remote.path.glob("*.crawl"))
    assert twins.remote.path.stat().st_mode & 0o077 == 0


def test_the_commands(twins, command, as_json):
    address, rows = twins.address, export("in.jsonl", a="Häuser").read_text()
    stdin = {"input": rows, "text": True, "check": True, "capture_output": True}
    assert "1 added" in run([*CLI, "index", address, "-", "--language", "de"], **stdin).stdout
    assert twins.remote.analyze("Häuser") == ["haus"]
    with pytest.raises(UsageError, match="keeps the language"):
        twins.remote.update(language="english")
    assert "Would read 1 file" in command("index", address, "in.jsonl", "--dry-run").stdout
    command("default-ranker", address, "bm25")
    facts = as_json("info", address)
    expected = {"path": address, "documents": 1, "sources": {"-": 1}, "default_ranker": "bm25"}
    assert facts.items() >= expected.items()
    assert min(facts["bytes"], facts["segments"]) > 0
    assert "Compacted" in command("compact", address).stdout
    twins.remote.delete(sources=["-"])
    twins.remote.update([], language="english")
    assert twins.remote.analyze("houses") == ["hous"]


def test_shards_and_replicas(cluster_address):
    index = searchlab.Index(address := cluster_address())

    def layout():
        [found] = connect(address).request("GET", "_settings").values()
        return [found["settings"]["index"][f"number_of_{part}"] for part in ("shards", "replicas")]

    index.update(records({"a": "ant"}), shards=2)
    assert layout() == ["2", "1"]
    index.update(shards=2, replicas=0)
    assert layout() == ["2", "0"]
    with pytest.raises(UsageError, match="has 2 shards"):
        index.update(shards=3)
    with pytest.raises(UsageError, match="from 1 to"):
        index.update(shards=0)
    with pytest.raises(UsageError, match="for an index on a cluster"):
        searchlab.Index("local").update([], replicas=1)


def test_a_failed_first_run_leaves_nothing(cluster_address):
    index = searchlab.Index(address := cluster_address())
    saved('{"_id": "a", "text": "ant"}\n{"_id": "b"\n', "bad.jsonl")
    saved(as_bytes(drawn(0)), "one.png")
    for sources, options, message in [
        (["bad.jsonl"], {}, "line 2"),
        ([], {}, "There is no index"),
        (["."], {"images": True}, "only on a local index"),
        (["one.png"], {}, "image"),
        ([records({"a": "ant"})], {"shards": 1024, "replicas": 9}, "shards open"),
    ]:
        with pytest.raises(SearchlabError, match=message):
            index.update(*sources, **options)
    assert index.preview("bad.jsonl").read
    assert indexes_like(address) == []
    assert not index.path.exists()


@pytest.mark.parametrize("suffix", ["", ".ledger"])
def test_a_strangers_index_is_left_alone(cluster_address, suffix):
    index, theirs = searchlab.Index(address := cluster_address()), connect(address + suffix)
    theirs.request("PUT", "", {"settings": {"number_of_replicas": 0}})
    before = theirs.request("GET", "")
    calls = [lambda: index.update(records({"a": "ant"})), lambda: index.delete("a"), index.compact]
    for call in calls[:1] if suffix else [*calls, lambda: index.set_default_ranker(None)]:
        with pytest.raises(SearchlabError, match="searchlab did not make"):
            call()
    assert theirs.request("GET", "") == before
    assert indexes_like(address) == [theirs.index]


def test_a_ledger_is_believed_only_with_its_index(cluster_address):
    twins = Twins(address := cluster_address())
    twins.remote.update(export("old.jsonl", a="ant", b="bee"), shards=1, replicas=0)
    twins.remote.delete("a")
    connect(address).request("DELETE", "")
    sources = export("new.jsonl", a="ant"), records({"b": "bee"})
    assert twins.remote.update(*sources, shards=1, replicas=0) == twins.local.update(*sources)
    twins.check()
    connect(f"{address}.ledger").request("DELETE", "")
    with pytest.raises(SearchlabError, match="has lost its ledger"):
        twins.remote.update()
    assert twins.remote.document("a").text == "ant"


def test_an_index_that_takes_the_place_of_ours_during_a_run_is_left_alone(cluster_address):
    index, connection = searchlab.Index(address := cluster_address()), connect(address)
    index.update([], shards=1, replicas=0)

    def replacing():
        connection.request("DELETE", "")
        connection.request("PUT", "", {"settings": {"number_of_replicas": 0}})
        yield from records({"a": "ant"})

    with pytest.raises(SearchlabError, match="was deleted while this ran"):
        index.update(replacing())
    assert connection.mappings() == {connection.index: {}}


def test_an_index_that_a_late_write_makes_again_is_not_taken_for_ours(cluster_address):
    index, connection = searchlab.Index(address := cluster_address()), connect(address)

    def progress(activity, done, total):
        if activity == "Uploading":
            connection.request("DELETE", "")

    with pytest.raises(SearchlabError, match="was deleted while this ran"):
        index.update(records({"a": "ant"}), shards=1, replicas=0, progress=progress)
    assert "_meta" not in connection.mappings()[connection.index]


def test_a_refused_document_stops_the_run_and_is_sent_by_the_next(twins, monkeypatch):
    export("one.jsonl", a="ant", b="bee")
    with monkeypatch.context() as patch:
        patch.setattr(upload, "filter_fields", lambda one, *_: {"odd": 1} if one.id == "b" else {})
        with pytest.raises(SearchlabError, match="refused the document b") as caught:
            twins.remote.update("one.jsonl")
    assert "run it again" in caught.value.__notes__[0]
    assert astuple(twins.remote.update()) == (1, 0, 0, 1, 0)


@pytest.mark.parametrize(("replicas", "copies"), [(None, 6), (5, 6), (0, 3)])
def test_no_document_is_sent_before_the_replicas_have_started(
    cluster_address, monkeypatch, replicas, copies
):
    send, active = Connection.bulk, []

    def count_and_send(self, lines, count, **where):
        if b'"barn owl' in lines:
            active.append(self.request("GET", f"/_cluster/health/{self.index}")["active_shards"])
        return send(self, lines, count, **where)

    monkeypatch.setattr(Connection, "bulk", count_and_send)
    searchlab.Index(cluster_address()).update(records({"a": "barn owl"}), replicas=replicas)
    assert active[0] == copies
