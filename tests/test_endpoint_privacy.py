"""Text goes only to an address that the user gave in that command, or when embedding that index."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from stub_endpoint import stub_endpoint
from support import build, client_of, ids, indexed, records, saved, write_jsonl

import searchlab
from searchlab import SearchlabError, UsageError
from searchlab.ingest.pool_marks import PoolMark, query_hash
from searchlab.jobs.background_embedder import BackgroundEmbedder
from searchlab.jobs.open_store import open_store
from searchlab.server.engine import Engine
from searchlab.store.folder_reader import FolderReader

pytest_plugins = ["stub_endpoint"]

TEXTS = {"a": "red fox runs", "b": "blue whale sings"}
NOT_NAMED = "You have not named the endpoint"


@pytest.fixture
def stranger():
    """An endpoint that the user never names."""
    with stub_endpoint() as running:
        yield running
    assert running.requests == []


@pytest.fixture
def received(stranger, monkeypatch, tmp_path):
    """An index that another user embedded there."""
    index = indexed({f"{key}.txt": text for key, text in TEXTS.items()})
    with monkeypatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path / "theirs"))
        index.embed(stranger.address)
        searchlab.encode(index.path, output="theirs/out", passages=True)
    stranger.requests.clear()
    return searchlab.Index(index.path)


def test_a_received_index_sends_nothing(received, stranger, caplog):
    saved("my secret", "d/c.txt")
    for job in (
        received.update,
        received.embed,
        lambda: received.embed(replace=True),
        received.model,
        lambda: received.search("fox"),
        lambda: received.search("fox", ranker="dense"),
        lambda: searchlab.encode(received.path, output="out"),
    ):
        with pytest.raises(SearchlabError, match=NOT_NAMED):
            job()
    with closing(BackgroundEmbedder(FolderReader(received.path), print)) as watcher:
        watcher.start()
    assert NOT_NAMED in caplog.text
    assert NOT_NAMED in client_of(received).get("/api/search?q=fox").text
    assert ids(received.search("secret", ranker="bm25")) == ["d/c.txt"]


def test_a_received_index_cannot_have_its_address_named_for_it(received, stranger):
    open_store(received.path).set_default_ranker(spec := f"dense:{stranger.address}")
    received.judging.add_queries({"q": "fox"})
    received.judging.set_rankers(["bm25", spec])
    assert spec not in [received.default_ranker(), *received.rankers(), *received.judging.rankers()]
    received.warm_up()
    reply = client_of(received).get("/api/search", params={"q": "fox", "ranker": spec})
    assert (reply.status_code, "has no model" in reply.text) == (400, True)
    assert (received.models(), received.models(allowed=True)) == ([stranger.address], [])


def test_an_address_in_the_command_is_enough_for_a_copy(stub):
    (index := build(TEXTS)).embed(stub.address)
    specs = ["rerank", f"dense:{stub.address}"]
    records = Path(os.environ["XDG_DATA_HOME"], "searchlab/endpoints")
    before = {*records.iterdir()}

    def served(copy, **given):
        Engine(copy, **given).warm_up()
        return copy.search("fox")

    jobs = (
        lambda copy: copy.search("fox", ranker=specs[1]),
        lambda copy: copy.run({"q": "fox"}, ranker=specs[1]),
        lambda copy: copy.side_by_side("fox", rankers=specs),
        lambda copy: copy.compare({"q": "fox"}, {"q": {"a": 1}}, specs),
        lambda copy: served(copy, rankers=specs),
        lambda copy: served(copy, models=[stub.address]),
    )
    for number, job in enumerate(jobs):
        assert job(searchlab.Index(shutil.copytree(index.path, Path(f"copy{number}"))))
    assert {*records.iterdir()} == before


def test_embedding_needs_no_folder_for_its_leave(stub, monkeypatch, caplog):
    index = build(TEXTS)
    monkeypatch.setenv("XDG_DATA_HOME", str(Path(saved("", "a-file")).absolute()))
    assert index.embed(stub.address).documents == 2
    assert "later commands must name the endpoint again" in caplog.text


def test_leave_is_for_one_index_and_one_embed_gives_it(stub):
    (index := build(TEXTS)).embed(stub.address)
    copy = searchlab.Index(shutil.copytree(index.path, Path("copy")))
    with pytest.raises(SearchlabError, match=f"--model '{stub.address}'` once"):
        copy.search("fox")
    assert copy.embed(stub.address).documents == 0
    Path("link").symlink_to("copy")
    assert ids(searchlab.Index("./link").search("fox", 1)) == ["a"]


def test_a_clusters_index_needs_each_users_leave(stub, empty_address, monkeypatch, tmp_path):
    (index := searchlab.Index(empty_address)).update(records(TEXTS))
    index.embed(stub.address)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "mine"))
    stub.requests.clear()
    with pytest.raises(SearchlabError, match=NOT_NAMED):
        searchlab.Index(empty_address).search("fox")
    assert not stub.requests


@pytest.mark.usefixtures("received")
def test_a_manifest_chooses_no_endpoint():
    index = build(TEXTS)
    with pytest.raises(SearchlabError, match=NOT_NAMED):
        index.embed(vectors_from="theirs/out")
    with pytest.raises(UsageError, match="give that as `model"):
        searchlab.encode(index.path, output="theirs/out", passages=True)


def test_a_request_chooses_no_endpoint(stub, stranger):
    from test_mcp import Assistant

    (index := build(TEXTS)).embed(stub.address)
    server, spec = client_of(index), f"rerank:{stranger.address}"
    for reply in (
        server.get("/api/search", params={"q": "fox", "ranker": spec}),
        server.post("/api/embed", json={"texts": ["fox"], "model": stranger.address}),
        server.put("/api/judging/rankers", json={"rankers": [spec]}),
    ):
        assert (reply.status_code, "has no model" in reply.text) == (400, True)
    assert "There is no ranker" in Assistant(index).refusal("search", query="fox", ranker=spec)
    own = server.get("/api/search", params={"q": "fox", "ranker": f"dense:{stub.address}"})
    assert own.json()[0]["id"] == "a"


def test_a_server_that_is_started_with_an_address_uses_it(stub):
    server = client_of(build(TEXTS), rankers=[spec := f"rerank:{stub.address}"])
    assert server.get("/api/search", params={"q": "fox", "ranker": spec}).json()[0]["id"] == "a"


def test_a_stored_ranker_chooses_no_endpoint(stub, stranger, caplog):
    (index := build(TEXTS)).embed(stub.address)
    spec, own = f"bm25 > dense:{stranger.address}", f"rerank:{stub.address}"
    with pytest.raises(SearchlabError, match="only an endpoint that the index is embedded with"):
        index.set_default_ranker(spec)
    open_store(index.path).set_default_ranker(spec)
    index.judging.add_queries({"q": "fox"})
    index.judging.set_rankers(["bm25", spec, own])
    assert (index.default_ranker(), index.judging.rankers()) == ("rerank", ["bm25", own])
    assert spec not in index.rankers()
    assert "A stored ranker is left out" in caplog.text
    index.warm_up()
    assert index.search("fox")
    assert index.judging.next()
    assert client_of(index).get("/api/search", params={"q": "a", "ranker": spec}).status_code == 400
    index.set_default_ranker(own)
    assert index.default_ranker() == own


def test_a_stored_name_cannot_smuggle_an_address_into_a_ranker(stub, stranger):
    index = build(TEXTS)
    for name in "a", "b":
        index.embed(stub.address + name)
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        misspelt = stranger.address.replace("#", "/#")
        catalog.execute("UPDATE vector_sets SET model = ? WHERE number = 2", [misspelt])
    searchlab.Index(index.path).warm_up()
    assert not any(":" in spec for spec in searchlab.Index(index.path).rankers())


def test_a_file_of_grades_chooses_no_endpoint(stranger):
    index, spec = build(TEXTS), f"rerank:{stranger.address}"
    qrels = saved(f"q {PoolMark(query_hash('fox'), ['bm25', spec])} a 1\n", "qrels.txt")
    with pytest.raises(UsageError, match="a file alone"):
        index.compare({"q": "fox"}, qrels)
    index.judging.add_qrels(qrels, {"q": "fox"})
    assert index.judging.rankers() == ["tfidf", "bm25"]


def test_comparing_on_demand_sends_only_candidates(stub):
    rankers = ["bm25", f"rerank(depth=1):{stub.address}"]
    build(TEXTS).compare({"q": "fox"}, {"q": {"a": 1}}, rankers=rankers)
    assert TEXTS["a"] in stub.texts
    assert TEXTS["b"] not in stub.texts


def test_no_secret_is_stored_or_printed(stub, monkeypatch, command):
    monkeypatch.setenv("SEARCHLAB_API_KEY", "hunter2hunter2")
    source, bad = write_jsonl("x.jsonl", records(TEXTS)), stub.address.replace("//", "//a:hunter2@")
    results = [
        command("index", "x", source),
        command("embed", "x", "--model", stub.address),
        command("encode", source, "-o", "out", "--model", stub.address),
        command("info", "x"),
        command("embed", "x", "--model", bad, status=2),
        command("search", "x", "fox", "--ranker", f"rerank:{bad}", status=2),
        command("search", "x", "fox", "--ranker", f"rerenk:{bad}", status=2),
    ]
    assert stub.requests[-1].headers["Authorization"] == "Bearer hunter2hunter2"
    assert "hunter2" not in "".join(result.output for result in results)
    for folder in ".", os.environ["XDG_DATA_HOME"], f"{os.environ['SEARCHLAB_CACHE']}/endpoints":
        files = filter(Path.is_file, Path(folder).rglob("*"))
        assert not any(b"hunter2" in file.read_bytes() for file in files)
