"""A server that was given no token shows another local user only what the disk would."""

import json
import subprocess
import tempfile
from pathlib import Path

import httpx2
import pytest
from starlette.testclient import TestClient
from support import CLI, build, records, saved, unavailable
from tiny_pictures import as_bytes, drawn

import searchlab
from searchlab.server.app import create_app
from searchlab.server.engine import Engine
from searchlab.server.guard import Access, LocalToken


@pytest.fixture
def index():
    """Every user can read it, and the picture in it. pytest's folders are private."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        saved(as_bytes(drawn(1)), folder / "f/1.png")
        saved("a public fox", folder / "f/fox.txt")
        index = searchlab.Index(folder / "index")
        index.update(records({}))
        for path in folder, *folder.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        index.update(folder / "f", images=True)
        if not index.is_public():
            unavailable("other users cannot read /tmp")
        yield index


def local_client(index):
    """A client with no token, the header of one that has it, and the tokens that were printed."""
    printed = []
    token = LocalToken(index, printed.append)
    app = create_app(Engine(index), Access(), token)
    bearer = {"authorization": f"Bearer {token.value}"}
    return TestClient(app, "http://127.0.0.1:8000"), bearer, printed


def test_every_route_of_a_private_index_needs_the_token():
    client, bearer, _ = local_client(build({"a": "fox"}))
    paths = client.get("/api/openapi.json").json()["paths"]
    for path in set(paths) - {"/api/health"}:
        for method in paths[path]:
            for headers in {}, {"authorization": "Bearer wrong"}:
                assert client.request(method, path, headers=headers).status_code == 401
    assert client.get("/api/search?q=fox", headers=bearer).json()[0]["id"] == "a"


@pytest.mark.parametrize("closed", ["..", ".", "catalog.db"])
def test_the_folder_those_above_it_and_the_catalogue_all_count(index, closed):
    client, bearer, printed = local_client(index)
    assert (client.get("/api/search?q=fox").status_code, printed) == (200, [])
    (index.path / closed).chmod(0o750 if closed.startswith(".") else 0o640)
    assert [client.get("/api/search?q=fox").status_code for _ in range(2)] == [401, 401]
    assert [f"Bearer {token}" for token in printed] == [bearer["authorization"]]
    assert client.get("/api/search?q=fox", headers=bearer).status_code == 200


def test_a_reply_is_withheld_if_the_index_became_private_while_it_was_made(index, monkeypatch):
    client, _, _ = local_client(index)
    read = Engine.read

    def read_after_a_private_commit(engine, job, **options):
        index.path.chmod(0o700)
        index.update(records({"secret": "a secret fox"}))
        return read(engine, job, **options)

    monkeypatch.setattr(Engine, "read", read_after_a_private_commit)
    reply = client.get("/api/search?q=fox")
    assert (reply.status_code, "secret" in reply.text) == (401, False)


def test_an_index_that_is_away_is_as_private_as_it_was(index):
    client, _, printed = local_client(index)
    away = index.path.rename(index.path.with_name("away"))
    assert (client.get("/api/info").status_code, printed) == (503, [])
    away.rename(index.path).chmod(0o700)
    assert client.get("/api/info").status_code == 401
    index.path.rename(away)
    assert client.get("/api/info").status_code == 401


def test_a_picture_that_has_become_private_has_no_thumbnail_without_the_token(index):
    client, bearer, printed = local_client(index)
    address = "/api/thumbnail?id=f/1.png"
    assert client.get(address).status_code == 200
    (index.path.parent / "f/1.png").chmod(0o600)
    assert (client.get(address).status_code, len(printed)) == (403, 1)
    assert client.get(address, headers=bearer).content == index.thumbnail("f/1.png")


def test_serve_prints_its_address_again_when_a_private_file_is_indexed(index):
    command = [*CLI, "serve", str(index.path), "--port", "0", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            [url] = json.loads(server.stdout.readline()).values()
            with httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
                assert client.get("/api/search?q=fox").status_code == 200
                saved("a secret", index.path.parent / "f/secret.txt").chmod(0o600)
                index.update(index.path.parent / "f", images=True)
                assert client.get("/api/search?q=secret").status_code == 401
                again = json.loads(server.stdout.readline())
                assert again["url"] == f"{url}#token={again['token']}"
                client.headers["authorization"] = f"Bearer {again['token']}"
                assert client.get("/api/search?q=secret").json()[0]["snippet"] == "a secret"
        finally:
            server.terminate()
