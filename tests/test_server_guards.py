"""What a server refuses, and that it says why."""

import json
import shutil
import socket
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build, client_of

import searchlab
from searchlab.checkpoints.hub import fetch_model
from searchlab.server.guard import Access

MAX_BODY = 1_000_000
TOKEN = "a-token-of-some-length"


@pytest.fixture(scope="module")
def client(sample):
    return client_of(sample)


def refused(reply, status, cause):
    return reply.status_code == status and cause in reply.json()["error"]


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("search", 400, "Give a query"),
        ("search?q=a&k=0", 400, "k: "),
        ("search?q=a&k=1001", 400, "1000"),
        ("search?q=a&k=ten", 400, "integer"),
        ("search?q=a&passages=1001", 400, "1000"),
        ("search?query=a", 400, "no option 'query'"),
        ("search?q=a&ranker=best", 400, "no ranker 'best'"),
        ("search?q=a&ranker=rerank(depth=1001)", 400, "depth of at most 1,000"),
        ("search?q=a&rerank=maxsim(depth=201)", 400, "at most 200"),
        ("search?q=a&ranker=" + ">".join(["bm25"] * 9), 400, "8 parts"),
        ("search?q=a" + "&ranker=bm25" * 5, 400, "at most 4"),
        ("search?q=a&where=year >", 400, "filter"),
        ("search?q=(a&syntax=true", 400, "bracket"),
        ("search?like=nothing", 404, "'nothing'"),
        ("document?id=nothing", 404, "'nothing'"),
        ("document", 400, "id: Field required"),
        ("thumbnail?id=lost-property", 400, "picture"),
        ("embed", 405, "no GET /api/embed"),
        ("nothing", 404, "openapi.json"),
    ],
)
def test_a_bad_request_is_told_its_cause(client, address, status, cause):
    reply = client.get(f"/api/{address}")
    assert refused(reply, status, cause), reply.text


def test_a_bad_body_is_told_its_cause(client):
    def post(content, kind="application/json"):
        return client.post("/api/search", content=content, headers={"content-type": kind})

    assert refused(post("{"), 400, "not JSON")
    assert refused(post("[]"), 400, "JSON object")
    assert refused(post('{"q": "a"}', "text/plain"), 400, "application/json")
    assert refused(post(b'{"q": "\xff"}'), 400, "body")
    assert refused(post("[" * 100_000), 400, "body")
    assert refused(post(" " * (MAX_BODY + 1)), 413, "1,000,000 bytes")
    assert refused(post(iter([b" " * MAX_BODY, b"{}"])), 413, "1,000,000 bytes")
    assert refused(client.post("/api/embed", json={"texts": ["a"] * 257}), 400, "256")
    assert refused(client.post("/api/ask", json={"q": "a"}), 400, "answers no questions")


_TEXTS = st.text(st.characters() | st.sampled_from("\0\ud800'\"(*:"), max_size=8)
_VALUES = _TEXTS | st.integers() | st.floats() | st.booleans() | st.none() | st.lists(_TEXTS)
_OPTIONS = ["q", "k", "ranker", "rerank", "where", "like", "syntax", "passages"]


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(_OPTIONS), _VALUES, max_size=2))
def test_no_search_fails_as_the_servers_fault(client, params):
    body, headers = json.dumps({"q": "leave"} | params), {"content-type": "application/json"}
    assert client.post("/api/search", content=body, headers=headers).status_code in (200, 400, 404)


def _fetch_nothing(name, **_):
    raise AssertionError(f"A request has looked for the model {name}.")


def _recording(method, paths):
    return lambda path, *given, **options: paths.append(path) or method(path, *given, **options)


def test_a_request_names_only_models_that_the_server_has(sample, tiny, tiny_cross, monkeypatch):
    other = shutil.copytree(tiny, Path("other")).resolve()
    client = client_of(sample, rankers=[f"tfidf > cross:{tiny_cross}"])
    for spec in f"dense:{tiny}", f"bm25 > cross(depth=3):{tiny_cross}":
        assert client.get("/api/search", params={"q": "leave", "ranker": spec}).json()[0]["id"]
    # Each module that has imported it holds a name for it, and they all reach the same code.
    monkeypatch.setattr(fetch_model, "__code__", _fetch_nothing.__code__)
    with pytest.raises(AssertionError, match="looked for"):
        searchlab.Model(other)
    looked_at = []
    for method in "open", "resolve", "stat":
        monkeypatch.setattr(Path, method, _recording(getattr(Path, method), looked_at))
    for name in other, "./other", "other", "minilm", "someone/model":
        for kind in "dense", "tfidf > maxsim", "tfidf > cross", "tfidf > likelihood":
            params = {"ranker": f"{kind}:{name}"}
            for reply in (
                client.get("/api/search", params=params | {"q": "a"}),
                client.get("/api/document", params=params | {"id": "lost-property", "q": "a"}),
                client.get("/api/judging/next", params=params),
            ):
                assert refused(reply, 400, "This server"), reply.text
        reply = client.post("/api/embed", json={"texts": ["a"], "model": str(name)})
        assert refused(reply, 400, "has no model")
    assert refused(client.get("/api/search?q=a&rerank=cross"), 400, "start it with that ranker")
    assert looked_at
    assert not [path for path in looked_at if {"other", "minilm", "someone"} & set(path.parts)]


def test_a_model_that_the_server_was_started_with_embeds(tiny):
    index, params = build({"a": "fox"}), {"texts": ["fox"]}
    assert refused(client_of(index).post("/api/embed", json=params), 400, "has no model")
    found = client_of(index, models=[str(tiny)]).post("/api/embed", json=params).json()
    assert (found["model"], len(found["vectors"])) == (str(tiny), 1)


def test_a_model_keeps_the_name_that_the_server_was_given(tiny):
    shutil.copytree(tiny, "mine")
    client = client_of(build({"a": "fox"}), models=["./mine"])
    assert client.get("/api/info").json()["models"] == ["./mine"]
    found = client.post("/api/embed", json={"texts": ["fox"], "model": "./mine"}).json()
    assert found["model"] == "./mine"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000"}, 200),
        ({"host": "[::1]:8000", "origin": "http://[::1]:8000"}, 200),
        ({"host": "elsewhere.example"}, 403),
        ({"host": "127.0.0.1.elsewhere.example"}, 403),
        ({"origin": "http://elsewhere.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_only_its_own_names_and_its_own_page_may_ask(client, headers, status):
    assert client.get("/api/info", headers=headers).status_code == status
    assert client.post("/api/search", json={"q": "a"}, headers=headers).status_code == status


def test_a_token_guards_all_but_the_page_and_health(sample):
    client = client_of(sample, Access("0.0.0.0", ("search.example",), TOKEN))
    described = client.get("/api/openapi.json").json()
    guarded = set(described["paths"]) - {"/api/health"}
    for path in guarded:
        for method in described["paths"][path]:
            for given_token in "", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}":
                reply = client.request(method, path, headers={"authorization": given_token})
                assert refused(reply, 401, "token")
    assert [client.get(route).status_code for route in ("/", "/api/health")] == [200, 200]
    for host, status in ("search.example:80", 200), ("192.0.2.1", 200), ("other.example", 403):
        headers = {"authorization": f"Bearer {TOKEN}", "host": host}
        assert client.get("/api/info", headers=headers).status_code == status


def test_serve_says_why_it_cannot_start(sample, command):
    for options, cause in (
        (["--host", "0.0.0.0"], "needs a token"),
        (["--allow-host", "search.example"], "needs a token"),
        (["--token", "short"], "16 or more"),
        (["--ranker", "best"], "no ranker"),
    ):
        assert cause in command("serve", sample.path, *options, status=2).stderr
    assert "no index" in command("serve", "nothing", "--port", 0, status=1).stderr.lower()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failed = command("serve", sample.path, "--port", taken.getsockname()[1], status=1)
    assert "already in use; see --host and --port" in failed.stderr
