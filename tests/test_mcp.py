"""The MCP tools, through the SDK's client in this process."""

import io
import json
import random
import shutil
import threading
from base64 import b64decode
from pathlib import Path

import anyio
import pptx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client, MCPError
from PIL import Image
from support import build, indexed, saved
from tiny_videos import save_video, scenes
from web_site import Reply, html, running

import searchlab
from searchlab import Index
from searchlab.cancellation import CancelledWorkError, stop_if_cancelled
from searchlab.server.mcp_server import create_server
from searchlab.server.mcp_tools import Tools
from searchlab.server.reply_budget import abridged, size

VPN = "# VPN\n\nInstall the client first.\n\n## Errors\n\nError 809 means that UDP is blocked.\n"


class Assistant:
    def __init__(self, *indexes, rankers=()):
        self.tools = Tools(indexes, rankers)

    def session(self, job, **options):
        async def run():
            async with Client(create_server(self.tools), **options) as client:
                return await job(client)

        return anyio.run(run)

    def call(self, tool, **arguments):
        return self.session(lambda client: client.call_tool(tool, arguments))

    def __call__(self, tool, **arguments):
        result = self.call(tool, **arguments)
        text = result.content[0].text
        assert not result.is_error, text
        assert len(text) <= (arguments.get("max_characters") or 16_000)
        assert result.structured_content is None
        return json.loads(text)

    def refusal(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.is_error
        return result.content[0].text

    def read(self, passage):
        return self("get", **{key: passage[key] for key in ("index", "id", "start", "end")})["text"]

    def found(self, query, **arguments):
        passages = self("search", query=query, **arguments)["passages"]
        return [(passage["index"], passage["id"]) for passage in passages]


def index_of(name, *rows):
    index = Index(Path(name))
    index.update(rows)
    return index


def test_the_tools_are_read_only_and_every_argument_is_described():
    tools = Assistant(index_of("a", {"id": "1", "text": "owl"})).session(Client.list_tools).tools
    assert {tool.name: tool.input_schema.get("required") for tool in tools} == {
        "search": ["query"],
        "get": ["id"],
        "info": None,
    }
    for tool in tools:
        assert tool.annotations.read_only_hint
        assert tool.annotations.open_world_hint is False
        assert tool.input_schema["properties"]["index"]["enum"] == ["a"]
        assert all(one["description"] for one in [*tool.input_schema["properties"].values()])


def test_a_passage_has_its_source_and_the_range_that_get_reads():
    ask = Assistant(indexed({"vpn.md": VPN, "other.md": "# Lunch\n\nSoup."}))
    [passage] = ask("search", query="udp blocked")["passages"]
    assert (passage["index"], passage["id"], passage["title"]) == ("index", "d/vpn.md", "VPN")
    assert passage["section"] == ["VPN", "Errors"]
    assert passage["path"] == str(Path("d/vpn.md").absolute())
    assert (passage["line"], passage["url"][-14:]) == (5, "/vpn.md#errors")
    assert "Error 809 means" in passage["text"]
    read = ask("get", **{key: passage[key] for key in ("index", "id", "start", "end")})
    assert (read["text"], read["source"]) == (passage["text"], passage["path"])
    assert "next" not in read


def test_a_passage_that_is_cut_or_has_no_text_also_has_its_exact_range():
    index = indexed({"long.txt": f"😀 {'x' * 9000} owl,{'y' * 9000}"})
    index.update([{"id": "bare", "title": "Owl"}])
    ask = Assistant(index)
    passages = {one["id"]: one for one in ask("search", query="owl")["passages"]}
    assert passages["d/long.txt"]["abridged"] == ["text"]
    assert (passages["bare"]["title"], passages["bare"]["text"]) == ("Owl", "")
    assert all(ask.read(one) == one["text"] for one in passages.values())


def test_a_full_reply_at_the_largest_budget_does_not_ask_for_a_larger_one():
    ask = Assistant(build({f"{n:02000}": "owl" for n in range(60)}))
    [note] = ask("search", query="owl", k=60, max_characters=100_000)["notes"]
    assert note.endswith("did not fit; narrow the search.")


def test_a_crawled_page_and_a_slide_are_cited_and_read_once_their_site_has_gone():
    deck = pptx.Presentation()
    for title in "Plans", "Owl budget":
        deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = title
    deck.save(slides := io.BytesIO())
    with running() as site:
        site.pages["/"] = html("Birds <h2 id=night>At night</h2> The owl hunts.", "a.pptx")
        site.pages["/a.pptx"] = Reply(slides.getvalue(), headers={"Content-Type": None})
        site.crawl()
    ask = Assistant(site.index)
    passages = ask("search", query="owl")["passages"]
    assert {one["url"].removeprefix(site.origin): one["section"][-1] for one in passages} == {
        "/#night": "At night",
        "/a.pptx#page=2": "Slide 2: Owl budget",
    }
    assert all(ask.read(one) == one["text"] for one in passages)


def test_a_videos_passage_has_its_second_and_get_shows_that_frame():
    save_video("d/film.mkv", scenes(0, 1, seconds=1), [(1.5, "The ferry leaves at noon")])
    index = Index("a")
    index.update("d", videos=True)
    ask = Assistant(index)
    [passage] = ask("search", query="ferry")["passages"]
    assert passage["seconds"] == 1.5
    assert len(ask.call("get", id=passage["id"]).content) == 1
    _, image = ask.call("get", id=passage["id"], seconds=1.5).content
    first, wanted = (index.thumbnail(passage["id"], 768, seconds) for seconds in (0, 1.5))
    assert b64decode(image.data) == wanted != first


@pytest.mark.parametrize("budget", [1000, 1700, 5000, 100_000])
def test_the_budget_bounds_the_whole_reply_which_says_what_is_missing(budget):
    huge = {f"field {number}": ['"\x01' * 200] * 3 for number in range(100)}
    rows = [
        {"id": f"n{number}", "title": "T\x02" * 9000, "text": "\x03 filler " * 90 + "owl", **huge}
        for number in range(12)
    ]
    ask = Assistant(index_of("a", *rows))
    reply = ask("search", query="owl", k=12, max_characters=budget)
    assert len(reply["passages"]) + reply["left_out"] == 12
    assert bool(reply["left_out"]) == ("notes" in reply) == (budget < 100_000)
    assert reply["passages"][0]["rank"] == 1
    for passage in reply["passages"]:
        assert "owl" in passage["text"]
        assert {"title", "metadata"} <= {*passage["abridged"]}
        assert passage["text"] == ask.read(passage)
        assert ("text" in passage["abridged"]) == (passage["start"] > 0)
    assert ask("get", id="n3", max_characters=budget)["text"]
    assert ask("info", max_characters=budget)["indexes"][0]["documents"] == 12


def test_an_id_is_never_cut_and_a_long_one_blocks_no_other_passage():
    ask = Assistant(build({"x" * 4000: "owl owl", "short": "owl barn"}))
    reply = ask("search", query="owl", max_characters=1000)
    assert [(one["rank"], one["id"]) for one in reply["passages"]] == [(2, "short")]
    assert reply["left_out"] == 1
    assert "raise max_characters" in ask.refusal("get", id="x" * 4000, max_characters=1000)
    assert ask("search", query="owl")["passages"][0]["id"] == "x" * 4000


@settings(max_examples=30)
@given(
    st.recursive(
        st.text(max_size=80) | st.integers() | st.none(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=15,
    ),
    st.integers(30, 300),
)
def test_any_value_can_be_abridged_to_its_room(value, room):
    assert size(abridged(value, room)) <= room
    assert (abridged(value, room) is value) == (size(value) <= room)


def test_deeply_nested_metadata_is_abridged_too():
    nested = json.loads("[" * 700 + "]" * 700)
    assert size(abridged([nested, "x" * 30_000], 25_000)) <= 25_000


def test_following_next_reads_a_range_exactly_once():
    text = "".join(random.Random(0).choices('ab "\\\n\x01\x9b\u202e猫😀', k=5000))
    index = build({"key\x1b\u202e": f"owl {text} owl"})
    ask = Assistant(index)
    [(_, key)] = ask.found("owl", k=1)
    stored = index.document(key).text
    for arguments, wanted in ({}, stored), ({"start": 7, "end": 3000}, stored[7:3000]):
        parts, arguments = [], arguments | {"id": key}
        while arguments:
            reply = ask("get", **arguments, max_characters=1500)
            parts.append(reply["text"])
            arguments = reply.get("next")
        assert len(parts) > 3
        assert "".join(parts) == wanted
    sent = ask.call("get", id=key).content[0].text
    assert "猫" in sent
    assert not {*"\x01\x1b\x9b\u202e"} & {*sent}


def test_a_file_whose_name_is_not_unicode_is_found_and_read():
    saved("The owl.", "d/caf\udce9.txt")
    index = Index(Path("ind\udce9x"))
    index.update("d")
    ask = Assistant(index)
    [passage] = ask("search", query="owl")["passages"]
    assert passage["url"].endswith("caf%E9.txt")
    assert ask("get", id=passage["id"], index=passage["index"])["text"] == "The owl."
    assert ask("info")["indexes"][0]["documents"] == 1


def test_indexes_take_turns_whatever_their_scores():
    birds = index_of("birds", *({"id": f"b{n}", "text": "owl " + "x " * n} for n in range(3)))
    barns = index_of("barns", *({"id": f"f{n}", "text": "barn owl" + " y" * n} for n in (40, 50)))
    assert birds.search("barn owl")[0].score > barns.search("barn owl")[0].score
    ask = Assistant(birds, barns)
    assert [key for _, key in ask.found("barn owl", k=4)] == ["f40", "b0", "f50", "b1"]
    assert {name for name, _ in ask.found("barn owl", index="birds")} == {"birds"}


def test_an_index_with_no_word_of_the_query_comes_last(sample):
    ask = Assistant(sample, index_of("birds", *({"id": n, "text": "owl"} for n in range(2))))
    reply = ask("search", query="owl", k=3)
    assert [one["index"] for one in reply["passages"]] == ["birds", "birds", sample.path.name]
    assert reply["notes"][0].startswith(
        f"{sample.path.name}: No word of the query is in the index."
    )


def test_an_index_that_has_gone_is_named_and_the_rest_answer():
    ask = Assistant(*(index_of(name, {"id": name, "text": "owl"}) for name in "ab"))
    assert len(ask.found("owl")) == 2
    shutil.rmtree("a")
    assert "There is no index at" in ask("search", query="owl")["notes"][0]
    assert ["error" in one for one in ask("info")["indexes"]] == [True, False]
    assert ask("get", id="b", index="b")["text"] == "owl"


def test_many_indexes_share_a_small_budget():
    index = index_of("a", {"id": "1", "text": "owl"})
    ask = Assistant(*(Index(shutil.copytree(index.path, Path(f"copy{n}"))) for n in range(60)))
    assert "more" in ask("info", max_characters=1000)["indexes"][-1]
    assert ask("search", query="owl", k=100, max_characters=1000)["left_out"] > 40


def test_an_index_that_lacks_a_filters_field_is_named_and_the_rest_are_searched():
    dated = index_of("dated", {"id": "1", "text": "owl", "year": 2020})
    ask = Assistant(index_of("plain", {"id": "2", "text": "owl"}), dated)
    reply = ask("search", query="owl", where="year > 2000")
    assert [passage["id"] for passage in reply["passages"]] == ["1"]
    assert reply["notes"][0].startswith(
        "plain could not be searched. No document has the field 'year'"
    )


def test_indexes_that_fail_for_one_cause_share_a_note():
    plain = [index_of(name, {"id": name, "text": "owl"}) for name in "ab"]
    ask = Assistant(*plain, index_of("c", {"id": "1", "text": "owl", "year": 2020}))
    [note] = ask("search", query="owl", where="year > 2000")["notes"]
    assert note.startswith("a, b could not be searched. No document has the field 'year'")
    assert ask.refusal("search", query="owl", where="size > 1").count("could not") == 2
    said = Assistant(*plain).refusal("search", query="owl", where="size > 1")
    assert said.startswith("No document has the field")


def test_folders_of_one_name_are_told_apart_and_one_given_twice_is_served_once():
    work, home = (index_of(f"{who}/docs", {"id": "1", "text": who}) for who in ("work", "home"))
    ask = Assistant(work, home, Index("work/../work/docs"), index_of("c", {"id": 2, "text": "c"}))
    assert [one["index"] for one in ask("info")["indexes"]] == ["work/docs", "home/docs", "c"]
    assert "work/docs and home/docs" in ask.refusal("get", id="1")
    assert ask("get", id="1", index="home/docs")["text"] == "home"
    assert ask("get", id=2)["index"] == "c"


def test_info_lists_every_field_and_filters_that_work():
    rows = [{"id": n, "text": "owl", "serial": n, "lang": "en" if n else "de"} for n in range(99)]
    rows[1]["rare"] = True
    saved(VPN, "d/vpn.md")
    index = index_of("a", *rows)
    index.update("d")
    ask = Assistant(index)
    [facts] = ask("info")["indexes"]
    assert (facts["documents"], facts["rankers"]) == (100, ["tfidf", "bm25"])
    assert {"id", "title", "serial", "lang", "rare", "path", "modified"} <= {*facts["fields"]}
    assert len({*facts["fields"]["serial"]} & {*range(99)}) == 3
    assert facts["filters"]["\"lang\" = 'de'"] == 1
    assert ask.found("owl", where="\"lang\" = 'de'") == [("a", "0")]
    assert ask("search", query="owl", where="lang = 'fr'")["notes"] == [
        "No passage matches. The field lang has values such as de, en."
    ]
    assert "Try the query 'install'." in ask("search", query="instsll")["notes"][0]


def test_an_empty_index_has_no_passages():
    ask = Assistant(index_of("a"))
    assert ask("info")["indexes"][0]["documents"] == 0
    assert ask.found("owl") == []


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("search", {}, "The argument query is required."),
        ("search", {"q": "owl"}, "There is no argument 'q', only index, max_characters, query,"),
        ("search", {"query": " "}, "The query is empty."),
        ("search", {"query": ["owl"]}, "The argument query should be a valid string."),
        ("search", {"query": "o" * 200_000}, "at most 100,000 characters"),
        ("search", {"query": "owl", "k": 10**30}, "k should be less than or equal to 100."),
        ("search", {"query": "owl", "max_characters": 5}, "greater than or equal to 1000."),
        ("search", {"query": "owl", "where": "year >"}, "Cannot read the filter"),
        ("search", {"query": "owl", "where": "y" * 5000 + " = 1"}, "No document has the field"),
        ("search", {"query": "owl", "index": "./b"}, "There is no index './b', only a."),
        ("search", {"query": "owl", "ranker": "rerank"}, "no ranker 'rerank', only tfidf, bm25."),
        ("search", {"query": "owl", "ranker": "bm25 > cross:./b"}, "There is no ranker"),
        ("get", {"id": "secret.txt"}, "No document has the id 'secret.txt'."),
        ("get", {"id": "2", "index": "a"}, "No document of a has the id '2'. Give the id and"),
        ("get", {"id": "1", "start": 4}, "only 3 characters"),
        ("get", {"id": "1", "start": 2, "end": 1}, "end should not be less than start"),
        ("get", {"id": "1", "start": -1}, "start should be greater than or equal to 0."),
    ],
)
def test_a_bad_argument_gives_one_sentence(tool, arguments, cause):
    saved("secret", "secret.txt")
    index_of("b", {"id": "1", "text": "owl"})
    said = Assistant(index_of("a", {"id": "1", "text": "owl"})).refusal(tool, **arguments)
    assert cause in said
    assert len(said) <= 1000
    assert "\n" not in said


def test_null_and_empty_arguments_count_as_absent():
    ask = Assistant(index_of("a", {"id": "1", "text": "owl"}))
    assert ask.found("owl", k=None, index="", where=" ", ranker=None) == [("a", "1")]


def test_a_number_will_do_as_a_query():
    assert Assistant(index_of("a", {"id": "1", "text": "Error 809"})).found(809) == [("a", "1")]


def test_an_unknown_tool_is_an_error_of_the_protocol():
    async def job(client):
        with pytest.raises(MCPError, match="no tool 'delete', only search, get, info"):
            await client.call_tool("delete", {})

    Assistant(build({"1": "owl"})).session(job)


def test_the_first_given_ranker_is_the_default(sample):
    query = "I left my computer on the train"

    def expected(ranker):
        return [hit.id for hit in sample.search(query, 8, ranker, passages=True)]

    def found(ask, **arguments):
        return [key for _, key in ask.found(query, **arguments)]

    assert len({tuple(expected(ranker)) for ranker in ("rerank", "dense", "bm25(b=0)")}) == 3
    assert found(Assistant(sample)) == expected("rerank")
    assert found(Assistant(sample), ranker="dense") == expected("dense")
    assert found(Assistant(sample, rankers=["bm25(b=0)"])) == expected("bm25(b=0)")


def test_a_ranker_that_cannot_warm_up_is_a_warning(caplog):
    ask = Assistant(build({"1": "owl"}), rankers=["dense"])
    ask.tools.warm_up()
    assert "has no vectors" in caplog.text
    assert len(ask.found("owl", ranker="bm25")) == 1


def test_a_picture_comes_as_an_image_while_its_file_is_there():
    Path("d").mkdir()
    Image.new("RGB", (1600, 800), "red").save("d/sunset.png")
    index = Index("a")
    index.update("d", images=True)
    ask = Assistant(index)
    [passage] = ask("search", query="sunset")["passages"]
    assert passage["is_picture"]
    _, image = ask.call("get", id=passage["id"]).content
    assert Image.open(io.BytesIO(b64decode(image.data))).size == (768, 384)
    Path("d/sunset.png").unlink()
    assert "sunset.png" in ask("get", id=passage["id"])["note"]


@pytest.mark.filterwarnings("ignore:ping is removed")
def test_a_slow_search_blocks_nothing_and_stops_when_it_is_cancelled(monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    def slow(*_, **__):
        started.set()
        try:
            for _ in range(3000):
                stopped.wait(0.01)
                stop_if_cancelled()
        except CancelledWorkError:
            stopped.set()
            raise

    async def job(client):
        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "search", {"query": "owl"})
            assert await anyio.to_thread.run_sync(started.wait, 30)
            await client.send_ping()
            assert not (await client.call_tool("get", {"id": "1"})).is_error
            assert not stopped.is_set()
            group.cancel_scope.cancel()
        assert await anyio.to_thread.run_sync(stopped.wait, 30)

    ask = Assistant(build({"1": "owl"}))
    monkeypatch.setattr(searchlab.Index, "search", slow)
    ask.session(job, mode="legacy")
