"""Each command and public method takes a cluster's address, or refuses it in one sentence."""

import copy
import json
import os
import pickle
import shlex
import stat
from pathlib import Path

import pytest
import trustme
from browsing import Site, shows
from cluster_proxy import proxy_to
from playwright.sync_api import expect
from support import SAMPLE, client_of, read_jsonl, saved, serving

from searchlab import (
    DEFAULT_ANSWERER,
    Index,
    SearchlabError,
    StaleGradeError,
    UnknownIdError,
)
from searchlab.cluster.client.address import parse_address
from searchlab.cluster.client.bulk import Action, write_bulk
from searchlab.cluster.client.connection import Connection
from searchlab.server.mcp_arguments import GetArguments, InfoArguments, SearchArguments
from searchlab.server.mcp_tools import Tools

pytest_plugins = ["browsing"]

CORPUS = SAMPLE / "corpus.jsonl"
JUDGED = SAMPLE / "qrels/test.tsv", SAMPLE / "queries.jsonl"
FIELDS = {"text_fields": ["body"], "title_field": "name"}
FLAGS = ["--text-field", "body", "--title-field", "name"]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    (index := Index(tmp_path_factory.mktemp("local"))).update(CORPUS)
    return index


@pytest.fixture(scope="module")
def ours(cluster_address):
    (index := Index(cluster_address())).update(CORPUS, shards=2, replicas=0)
    return index


@pytest.fixture(scope="module")
def theirs(cluster_address):
    connection = Connection(parse_address(address := cluster_address()))
    connection.request("PUT", "", {"settings": {"number_of_replicas": 0}})
    rows = ((row["_id"], {"body": row["text"], "name": row["title"]}) for row in read_jsonl(CORPUS))
    write_bulk(connection, (Action("index", *row) for row in rows))
    connection.request("POST", "_refresh")
    return Index(address, **FIELDS)


@pytest.fixture(params=["ours", "theirs"])
def either(request):
    """An index with no stored queries, and the flags that it needs."""
    index = request.getfixturevalue(request.param)
    (index.path / "grades.db").unlink(missing_ok=True)
    return index, FLAGS * (request.param == "theirs")


@pytest.mark.parametrize(
    "line",
    [
        "index local @",
        "index local a.txt --stopwords @",
        "embed local --from @",
        "embed local --model @",
        "encode @ -o vectors",
        "encode a.txt -o @",
        "train bert @ -o model",
        "train bert a.txt -o @",
        "run local @",
        "run local a.txt -o @",
        "compare local a.txt --report @",
        "compare local a.txt --save-runs @",
        "judgments local --save-qrels @",
    ],
)
def test_an_address_is_never_taken_for_a_file(command, line):
    command("index", "local", saved("Hello.", "a.txt"))
    address = "opensearch+http://ann:hunter2@127.0.0.1/docs"
    said = command(*(address if word == "@" else word for word in line.split()), status=2).stderr
    assert said.startswith("Error: A cluster's address can only be the INDEX")
    assert "hunter2" not in said
    assert sorted(os.listdir()) == ["a.txt", "indexes"]  # noqa: PTH208


@pytest.mark.parametrize("line", ["check", "annotate --field f", "index --watch", "serve --watch"])
def test_a_local_job_is_refused(command, ours, line):
    name, *flags = line.split()
    said = command(name, ours.name, *flags, status=2).stderr
    assert said.endswith(f"works only on a local index, and {ours.name} is a cluster's.\n")


@pytest.mark.parametrize("line", ["delete a", "compact", "embed", "default-ranker bm25"])
def test_their_index_is_only_read(command, theirs, line):
    name, *rest = line.split()
    assert "did not make" in command(name, theirs.name, *rest, status=2).stderr


def test_the_best_ranker_is_refused_on_their_index_before_any_run(command, theirs):
    said = command("compare", theirs.name, SAMPLE, *FLAGS, "--use-best", status=2)
    assert said.output.endswith(
        f"--use-best does not work on {theirs.name}, which searchlab did not make.\n"
    )
    assert not said.stdout


def test_a_search_by_picture_gives_no_advice_that_cannot_be_followed(command, either):
    index, flags = either
    said = command("search", index.name, "--image", saved("", "a.png"), *flags, status=2).stderr
    assert said.startswith("Error: A search by picture")
    assert "--images" not in said


def test_show_and_analyze(as_json, local, ours, theirs):
    for words in ("show", "lost-property"), ("analyze", "The Laptops"):
        assert as_json(words[0], ours.name, words[1]) == as_json(words[0], local.name, words[1])
    shown = as_json("show", theirs.name, "lost-property", *FLAGS)
    assert shown["text"] == local.document("lost-property").text
    assert as_json("analyze", theirs.name, "The Laptops", *FLAGS) == ["the", "laptops"]


def test_ask(as_json, either, hub):
    hub(DEFAULT_ANSWERER, for_task=True)
    index, flags = either
    found = as_json("ask", index.name, "How often are laptops replaced?", *flags)
    assert "three years" in found["answer"]


def test_every_reading_method_answers_or_refuses_in_a_sentence(either):
    index, key = either[0], "lost-property"
    words = index.word_ranker()
    for same in index, pickle.loads(pickle.dumps(index)), copy.deepcopy(index):
        assert same.search("umbrellas")[0].id == key
    assert (key in index, "none" in index, index.has_pictures()) == (True, False, False)
    assert (index.models(), index.saved_ranker(), index.default_ranker()) == ([], None, words)
    assert index.pinned(lambda pinned: pinned.commit()) == index.commit()
    assert index.view(key, "umbrellas").highlights
    assert [len(one.hits) for one in index.side_by_side("laptop", 2, [words, "bm25"])] == [2, 2]
    assert index.notice("laptop") is index.suggest("laptop") is index.ping() is None
    assert isinstance(index.facets(), list)
    assert index.fields()
    for refused in (
        lambda: index.thumbnail(key),
        lambda: index.open_video(key),
        lambda: index.search(image=b"x"),
        lambda: index.drop_annotation("field"),
        index.model,
    ):
        with pytest.raises(SearchlabError, match=r"picture|video|local index|vectors"):
            refused()


def test_grades_are_kept_on_this_machine(command, either):
    index, flags = either
    command("judgments", index.name, "--add", JUDGED[1], "--add-qrels", JUDGED[0], *flags)
    assert stat.S_IMODE(index.path.stat().st_mode) == 0o700
    assert (index.info().judgments.grades, index.info().judgments.changed) == (68, 0)
    words = index.word_ranker()
    stored, given = index.compare(rankers=[words]), index.compare(*JUDGED[::-1], [words])
    assert stored.rankers[0].metrics["nDCG@10"] == given.rankers[0].metrics["nDCG@10"] > 0.3


def test_judging_goes_as_on_a_local_index(cluster_address):
    def story(index, **layout):
        index.update(
            ({"id": key, "title": key.upper(), "text": "red fox"} for key in "abc"), **layout
        )
        judging = index.judging
        judging.add_queries({"q": "fox"})
        judging.set_rankers(["bm25"])
        yield (due := judging.next(count=3))
        for pending in due:
            judging.grade("q", pending.document_id, 2, version=pending.version)
        with pytest.raises(StaleGradeError):
            judging.grade("q", due[0].document_id, 0, version=due[0].version)
        with pytest.raises(UnknownIdError):
            judging.grade("q", "none", 1)
        yield judging.grades(), judging.progress()
        index.update([{"id": "a", "text": "grey fox"}])
        index.delete("b")
        yield judging.next(count=3), judging.grades(), index.info().judgments, judging.undo()

    told = list(story(Index(cluster_address()), shards=1, replicas=0))
    assert told == list(story(Index("local")))
    assert [pending.document_id for pending in told[2][0]] == ["a"]


def test_grades_are_looked_up_in_batches_and_once(cluster, ours):
    with proxy_to(cluster) as proxy:
        judging = Index(proxy.before(ours.name)).judging
        judging.add_qrels(*JUDGED)
        judging.grades()
        assert sum(b'"ids"' in request.body for request in proxy.requests) < 10
        proxy.requests.clear()
        assert sum(map(len, judging.qrels().values())) == 68
        assert not any(b'"ids"' in request.body for request in proxy.requests)


def test_damaged_grades_are_named_and_kept(either):
    file = saved("not a database" * 99, either[0].path / "grades.db")
    for call in either[0].judging.queries, lambda: either[0].judging.add_queries(["fox"]):
        with pytest.raises(SearchlabError, match="Cannot use the grades in"):
            call()
    assert file.read_text() == "not a database" * 99
    file.unlink()


def test_an_assistant_searches_beside_a_local_index(command, either, local):
    index, flags = either
    printed = json.loads(command("mcp", index.name, "--show-config", *flags).stdout)
    assert printed["mcpServers"]["searchlab"]["args"] == ["mcp", index.name, *flags]
    tools, name = Tools([index, local]), index.name.rpartition("/")[2]
    found = tools.search(SearchArguments(query="umbrellas", k=2)).fields["passages"]
    assert {(one["index"], one["id"]) for one in found} == {
        (holder, "lost-property") for holder in (name, local.path.name)
    }
    assert "umbrellas" in tools.get(GetArguments(id="lost-property", index=name)).fields["text"]
    assert tools.info(InfoArguments(index=name)).fields["indexes"][0]["documents"] == 121


def test_the_page_searches_reads_and_judges(page, theirs):
    """Their index takes the most options to reach the server."""
    (index := theirs).path.joinpath("grades.db").unlink(missing_ok=True)
    index.judging.set_rankers([words := index.word_ranker()])
    with serving(index.name, *FLAGS) as printed:
        assert "token" not in printed
        failed = []
        page.on("response", lambda reply: reply.ok or failed.append(reply.url))
        page.goto(Site(printed).at("q=parental leave"))
        shows(page, hits := index.search("parental leave"))
        expect(page.locator("#about")).to_have_text(f"{index.name.split('/')[-1]} · 121 documents")
        page.locator(".why summary").first.click()
        page.locator("a.open").first.click()
        expect(page.locator("#viewer h2")).to_have_text(hits[0].title)
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Filters").click()
        page.locator("#where").fill(where := f"id != '{hits[0].id}'")
        page.keyboard.press("Enter")
        shows(page, index.search("parental leave", where=where))
        page.goto(Site(printed).at("view=judge"))
        page.get_by_label("New queries").fill("laptop")
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator("#turn")).to_have_attribute("aria-busy", "false")
        page.get_by_role("button", name="Yes").click()
        expect(page.locator("#standing")).to_contain_text("1 grade;")
        advised = page.request.get(f"{printed}api/judging/next").json()["command"]
    assert shlex.split(advised) == ["searchlab", "compare", index.name, *FLAGS, "--ranker", words]
    assert [grade.grade for grade in index.judging.grades()] == [2]
    assert not failed


def test_the_pages_routes_answer_on_our_index(ours, local):
    (ours.path / "grades.db").unlink(missing_ok=True)
    ours.judging.add_queries(["laptop"])
    ours.judging.set_rankers(["tfidf"])
    asked = {"q": "parental leave", "where": "id != 'hotels'", "explain": True}
    expected, found = (
        client_of(one).get("/api/search", params=asked).json() for one in (local, ours)
    )
    assert [hit["id"] for hit in found] == [hit["id"] for hit in expected] != []
    assert ours.name in client_of(ours).get("/api/judging/next").json()["command"]


def test_what_needs_credentials_is_served_only_with_a_token(
    cluster, ours, page, command, monkeypatch
):
    (authority := trustme.CA()).cert_pem.write_to_path("authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    monkeypatch.setenv("SEARCHLAB_CLUSTER_AUTH", "ann:hunter2")
    with proxy_to(cluster, authority.issue_cert("127.0.0.1"), "ann:hunter2") as proxy:
        with serving(address := proxy.before(ours.name)) as printed:
            assert page.request.get(f"{printed.split('#')[0]}api/search?q=leave").status == 401
            page.goto(Site(printed).at("q=leave"))
            shows(page, hits := ours.search("leave"))
            page.locator("a.open").first.click()
            expect(page.locator("#viewer h2")).to_have_text(hits[0].title)
        shown = command("mcp", address, "--show-config")
    settings = json.loads(shown.stdout)["mcpServers"]["searchlab"]["env"]
    assert settings == {"SSL_CERT_FILE": str(Path("authority.pem").absolute())}
    assert "SEARCHLAB_CLUSTER_AUTH" in shown.stderr
    assert "hunter2" not in shown.output
