"""The HTTP API gives what the commands give, in the shapes that it describes."""

import json
import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

import httpx2
import numpy as np
import pytest
from pydantic import TypeAdapter
from support import build, client_of, ids, records, saved, serving
from tiny_pictures import as_bytes, drawn, save_vit

import searchlab
from searchlab import DEFAULT_ANSWERER, DocumentView, Facet, Hit, HitList
from searchlab.commands.main import cli
from searchlab.server import schemas

SearchReply = list[Hit] | list[HitList]
# Building one parses source, which Python 3.11 cannot do on two threads at once.
adapter_of = cache(TypeAdapter)


@pytest.fixture(scope="module")
def client(sample):
    return client_of(sample)


def read(reply, shape):
    assert reply.status_code == 200, reply.text
    adapter_of(shape).validate_json(reply.content, extra="forbid")
    return reply.json()


@pytest.mark.parametrize(
    "params",
    [
        {"q": "parental leave"},
        {"q": '"sick leave"', "k": 3, "ranker": "bm25(k1=2)", "explain": True},
        {"q": "laptop", "ranker": ["tfidf", "dense", "hybrid"], "where": "year >= 2024"},
        {"q": "laptop", "ranker": ["tfidf", "bm25"], "passages": 2},
        {"q": "title:leave NOT parent*", "syntax": True, "rerank": "maxsim(depth=5)"},
        {"like": "lost-property"},
        {"q": "the printer", "passages": 2},
    ],
)
def test_a_search_gives_what_the_command_prints(client, sample, as_json, params):
    arguments = [params["q"]] if "q" in params else []
    for name, given in params.items():
        for value in [] if name == "q" else given if isinstance(given, list) else [given]:
            arguments += ["-k" if name == "k" else f"--{name}", value][: 1 if value is True else 2]
    printed = as_json("search", sample.path, *arguments)
    assert printed
    assert read(client.get("/api/search", params=params), SearchReply) == printed
    assert read(client.post("/api/search", json=params), SearchReply) == printed


def test_the_description_has_every_option_of_the_command(client):
    described = client.get("/api/openapi.json").json()
    names = {
        parameter["name"] for parameter in described["paths"]["/api/search"]["get"]["parameters"]
    }
    options = {option.opts[-1].lstrip("-") for option in cli.commands["search"].params} - {
        "name",
        "words",
        "format",
    }
    chosen_by_serve = {"device", "text-field", "title-field", "id-field", "query-template"}
    assert options - names == {"image", "quiet", *chosen_by_serve}
    assert chosen_by_serve < {
        option.opts[-1].lstrip("-") for option in cli.commands["serve"].params
    }
    assert "post" in described["paths"]["/api/search/image"]
    assert "422" not in json.dumps(described)


@pytest.mark.parametrize(
    ("shape", "fields"),
    [
        (
            "Hit",
            {
                "highlights",
                "span",
                "path",
                "changed",
                "moved",
                "section",
                "url",
                "copies",
                "seconds",
            },
        ),
        ("DocumentView", {"start", "length", "highlights"}),
        ("Facet", {"values"}),
    ],
)
def test_the_description_explains_the_fields_of_replies(client, shape, fields):
    described = client.get("/api/openapi.json").json()["components"]["schemas"][shape]["properties"]
    assert {key for key in described if "description" in described[key]} == fields


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "café au lait à Noël\n".encode("cp1252")),
        ("q.txt", "café à Noël, déjà vu, été, naïve\n".encode() * 9 + b"fox \xff\n"),
        ("q.json", b'{"text": "a", "queries": [{"id": 1, "text": "fox"}]}'),
        ("q.json", b'{"a": [{"id": 1, "text": "fox"}], "b": [{"id": 1, "text": "hen"}]}'),
        ("q.jsonl", b'{"id": 1, "words": "fox"}'),
        ("q.png", as_bytes(drawn(1))),
    ],
    ids=range(6),
)
def test_the_page_is_advised_of_no_option_since_it_has_none(name, content):
    client = client_of(build({"a": "fox"}))
    reply = client.post(f"/api/judging/queries/file?name={name}", content=content).json()
    [message] = reply.get("warnings") or [reply["error"]]
    assert name in message
    assert not re.search(r"--|=|`", message)


def test_places_are_counted_in_code_points_and_a_long_text_comes_in_parts():
    text = "🙂 filler. " * 3000 + "The zebra sleeps. " + "More filler. " * 3000
    client = client_of(build({"a/b c?": text, "other": "horse"}))
    [hit] = read(client.get("/api/search?q=zebra&highlights=true"), SearchReply)
    assert [hit["snippet"][start:end] for start, end in hit["highlights"]] == ["zebra"]

    def view(**params):
        return read(client.get("/api/document", params={"id": "a/b c?"} | params), DocumentView)

    assert (view()["text"], view()["passage"], view(q="horse")["passage"]) == (text, None, None)
    part = view(q="zebra", size=5000)
    passage = part["passage"]
    assert text[passage["start"] : passage["end"]] == passage["text"]
    assert "The zebra sleeps." in passage["text"]
    assert passage["text"] in part["text"]
    assert (part["text"], part["length"]) == (text[part["start"] :][:5000], len(text))
    assert view(start=len(text) - 4)["text"] == text[-4:]


def test_embedding_agrees_with_the_model_and_says_what_was_cut(client, tiny):
    texts = ["a lost laptop", "", "leave " * 200]
    for as_queries in False, True:
        params = {"texts": texts, "as_queries": as_queries}
        found = read(client.post("/api/embed", json=params), schemas.EmbedReply)
        expected = searchlab.Model(tiny).embed(texts, as_queries=as_queries)
        np.testing.assert_allclose(found["vectors"], expected, atol=1e-6)
        assert found["truncated"] == [2]
    assert client.post("/api/embed", json={"texts": []}).json()["vectors"] == []


def test_ask_marks_the_answer_or_gives_none(hub):
    hub(DEFAULT_ANSWERER, for_task=True)
    index = build({"key": "The office key is kept by Maria Keller, at the front desk."})
    client = client_of(index, answerers=[DEFAULT_ANSWERER])
    found = read(client.post("/api/ask", json={"q": "Who keeps the office key?"}), schemas.AskReply)
    [(start, end)] = found["source"]["highlights"]
    assert found["answer"] == found["source"]["snippet"][start:end] == "Maria Keller"
    assert read(client.post("/api/ask", json={"q": "zebras"}), schemas.AskReply)["answer"] is None


def test_each_choice_of_a_facet_is_a_filter_that_finds_its_documents():
    index = searchlab.Index("x")
    values = ["it's", 'a "b"', "é' OR 1=1 --", ["it's", "x"], 7, 2.5, True, None]
    index.update(
        {"id": number, "text": "word", 'odd "name"': value} for number, value in enumerate(values)
    )
    client = client_of(index)
    [facet] = read(client.get("/api/facets"), list[Facet])
    assert len(facet["choices"]) == 7
    for choice in facet["choices"]:
        found = client.get("/api/search", params={"q": "word", "where": choice["where"]})
        assert len(read(found, SearchReply)) == choice["documents"] > 0


def test_pictures_are_found_by_example_and_have_thumbnails(tiny):
    for number in range(3):
        saved(as_bytes(drawn(number)), f"f/{number}.png")
    index = searchlab.Index("x")
    index.update("f", images=True)
    index.embed(tiny, picture_model=save_vit(Path("vit")), precision="fp32")
    client, picture = client_of(index), as_bytes(drawn(1))
    assert read(client.get("/api/info"), schemas.InfoReply)["has_pictures"]
    found = read(client.post("/api/search/image?k=2", content=picture), SearchReply)
    assert [hit["id"] for hit in found] == ids(index.search(image=picture, k=2))
    assert client.get("/api/thumbnail?id=f/1.png").content == index.thumbnail("f/1.png")
    for content in b"", picture[:60], b"f/1.png":
        reply = client.post("/api/search/image", content=content)
        assert (reply.status_code, "the picture given" in reply.text) == (400, True)
    Path("f/1.png").unlink()
    assert client.get("/api/thumbnail?id=f/1.png").status_code == 400


def test_judging_stores_undoes_and_exports():
    index = build({"a": "red fox", "b": "red red hen and a fox", "c": "blue fish"})
    client = client_of(index)
    index.judging.set_rankers(["tfidf", "bm25"])
    [query] = client.post("/api/judging/queries", json={"queries": ["fox", " "]}).json()["ids"]
    loaded = client.post("/api/judging/queries/file?name=q.csv", content="id,text\r\n7,fish\r\n")
    assert loaded.json() == {"ids": ["7"], "added": 1, "warnings": []}
    bad = client.post("/api/judging/queries/file?name=my q.jsonl", content='{"text": "a"}\n{')
    assert bad.json()["error"].startswith("my q.jsonl, line 2")
    turn = read(client.get("/api/judging/next?count=9"), schemas.NextReply)
    assert {pending["document_id"] for pending in turn["pending"]} == {"a", "b", "c"}
    for document, grade in ("a", 2), ("b", 0):
        given = {"query_id": query, "document_id": document, "grade": grade}
        assert client.post("/api/judging/grades", json=given).status_code == 204
    assert read(client.post("/api/judging/undo"), schemas.UndoReply)["undone"] == given
    assert index.judging.qrels() == {query: {"a": 2}}
    key, _, *graded = client.get("/api/judging/export?what=trec").text.split()
    assert (key, graded) == (query, ["a", "2"])
    assert client.delete("/api/judging/queries?id=7").status_code == 204
    assert [stored["text"] for stored in client.get("/api/judging/queries").json()] == ["fox"]


def test_health_and_searches_fail_while_the_index_is_gone_and_then_recover():
    index = build({"a": "fox"})
    client = client_of(index)
    index.path.rename("away")
    assert [client.get(f"/api/{route}").status_code for route in ("health", "search?q=a")] == [
        503,
        503,
    ]
    Path("away").rename(index.path)
    assert read(client.get("/api/health"), schemas.Health) == {"status": "ok"}


def test_a_lost_model_or_a_writers_lock_is_not_the_requests_fault(tiny, monkeypatch):
    index = build({"a": "fox", "b": "hen"})
    index.embed(shutil.copytree(tiny, Path("model")))
    [query] = index.judging.add_queries(["fox"])
    client = client_of(index)
    assert client.head("/api/health").status_code == 200
    shutil.rmtree("model")
    index.delete("b")
    routes = "health", "search?q=fox", "search?q=fox&ranker=bm25", "search?q=fox&ranker=no"
    assert [client.get(f"/api/{route}").status_code for route in routes] == [503, 503, 200, 400]
    monkeypatch.setattr("searchlab.store.transaction.LOCK_SECONDS", 0.01)
    given = {"query_id": query, "document_id": "a", "grade": 1}
    with closing(sqlite3.connect(index.path / "catalog.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert client.post("/api/judging/grades", json=given).status_code == 503


def test_a_document_that_changes_while_it_is_being_graded_comes_again():
    index = build({"a": "fox"})
    index.judging.add_queries({"q": "fox"})
    index.judging.set_rankers(["tfidf", "bm25"])
    client = client_of(index)

    def pending():
        return client.get("/api/judging/next?ranker=").json()["pending"]

    def grade(**changes):
        given = {"query_id": "q", "document_id": "a", "grade": 2} | changes
        return client.post("/api/judging/grades", json=given).status_code

    [seen] = pending()
    index.update(records({"a": "no fox here"}))
    assert grade(version=seen["version"]) == 204
    [again] = pending()
    assert (grade(version=again["version"]), pending()) == (204, [])
    assert [grade(version="x"), grade(query_id="x"), grade(document_id="x")] == [400, 404, 404]


def test_a_facet_lists_numbers_by_their_value():
    index = searchlab.Index("x")
    values = [100, 9, 2020, 2020.0, "b", "C", -1.5]
    index.update({"id": key, "text": "a", "year": year} for key, year in enumerate(values))
    [facet] = client_of(index).get("/api/facets").json()
    assert [choice["value"] for choice in facet["choices"]] == [
        "-1.5",
        "9",
        "100",
        "2020",
        "b",
        "C",
    ]
    assert facet["choices"][3]["documents"] == 2


def test_a_filters_fields_come_with_their_values_however_many():
    index = searchlab.Index("x")
    index.update({"id": key, "text": "a", "size": key, "team": "it"} for key in range(100))
    found = client_of(index).get("/api/facets?where=size > 500 or TEAM = 'x'")
    size, team = read(found, list[Facet])
    sizes = [choice["value"] for choice in size["choices"]]
    assert (size["values"], len(sizes), sizes[0], sizes[-1]) == (100, 12, "0", "99")
    assert [choice["value"] for choice in team["choices"]] == ["it"]


@pytest.mark.parametrize(
    ("route", "early_call"),
    [
        ("search?q=fox&ranker=bm25(b=0)", "default_ranker"),
        ("search?q=fox&ranker=tfidf&ranker=bm25(b=0)", "default_ranker"),
        ("document?id=a&ranker=bm25(b=0)", "default_ranker"),
        ("suggest?q=foxx", "notice"),
        ("info", "info"),
    ],
)
def test_a_request_reads_one_commit_although_another_is_made(monkeypatch, route, early_call):
    index = build({"a": "fox"})
    client, call = client_of(index), getattr(searchlab.Index, early_call)
    before = client.get(f"/api/{route}").json()

    def call_and_commit(pinned, *given, **options):
        result = call(pinned, *given, **options)
        index.update(records({"a": "foxx and a fox"}))
        return result

    with monkeypatch.context() as patch:
        patch.setattr(searchlab.Index, early_call, call_and_commit)
        assert client.get(f"/api/{route}").json() == before
    assert client.get(f"/api/{route}").json() != before


def test_a_running_server_answers_from_whole_commits_while_the_index_changes(tiny):
    def version(number):
        return records({f"{key}": f"fox number{number}" for key in range(5)})

    index = searchlab.Index("x")
    index.update(version(0))
    index.embed(tiny)
    with serving(index.path) as printed, httpx2.Client(trust_env=False, timeout=120) as client:
        client.base_url, token = printed.split("#token=")
        client.headers["authorization"] = f"Bearer {token}"

        def texts():
            return [hit["snippet"] for hit in read(client.get("/api/search?q=fox"), SearchReply)]

        def keep_searching():
            while not writing.done():
                found = texts()
                assert found == found[:1] * 5

        def write():
            for number in range(1, 6):
                index.update(version(number))
                assert texts() == [f"fox number{number}"] * 5
                index.embed(tiny) if number % 2 else index.compact()

        assert texts() == ["fox number0"] * 5
        with ThreadPoolExecutor(4) as pool:
            writing = pool.submit(write)
            for job in [writing, *(pool.submit(keep_searching) for _ in range(3))]:
                job.result()


def test_an_export_of_many_grades_loads_back():
    texts = {f"document-{number}": "fox" for number in range(100)}
    index, fresh = build(texts), build(texts)
    queries = {str(number): f"fox {number}" for number in range(120)}
    index.judging.add_qrels({key: dict.fromkeys(texts, 1) for key in queries}, queries)
    for what, route in ("queries", "queries"), ("qrels", "grades"):
        content = client_of(index).get(f"/api/judging/export?what={what}").content
        client_of(fresh).post(f"/api/judging/{route}/file?name={what}.jsonl", content=content)
    assert len(content) > 1_000_000  # the limit of any other body
    assert fresh.judging.qrels() == index.judging.qrels()
