"""Finding a video and the second in it, and playing it in the page."""

import json
import shutil
import signal
from pathlib import Path
from subprocess import PIPE, Popen
from urllib.request import Request, urlopen

import numpy as np
import pytest
from browsing import served, shows, too_wide
from playwright.sync_api import expect
from support import CLI, client_of, ids, saved
from tiny_pictures import as_bytes, drawn, save_vit
from tiny_videos import RATE, SIZE, save_video, scenes, srt

import searchlab
from searchlab.ingest.pictures import query_part
from searchlab.ranking.vector_models import VectorModel
from searchlab.server import tickets
from searchlab.server.guard import Access

pytest_plugins = ["browsing"]

TOKEN = "a-token-of-some-length"
WIDE = drawn(20, (64 + 96, 48))


def panned(seconds):
    left = round(seconds * RATE)
    return WIDE.crop((left, 0, left + 64, 48))


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return save_vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="module")
def index(tmp_path_factory, tiny, vit):
    folder = tmp_path_factory.mktemp("videos")
    save_video(folder / "f/silent.mp4", scenes(0, 1, 2, seconds=4))
    save_video(folder / "f/talk.webm", scenes(3, 4, 5, 6, 7, 8), start=20)
    save_video(folder / "f/pan.mkv", [(at / RATE, panned(at / RATE)) for at in range(96)])
    saved(srt((1, "Hello all"), (13.5, "The ferry leaves at noon")), folder / "f/talk.srt")
    saved("The office opens early.", folder / "f/note.txt")
    index = searchlab.Index(folder / "index")
    index.update(folder / "f", videos=True)
    report = index.embed(tiny, picture_model=vit, precision="fp32")
    assert (report.documents, report.videos, report.pictures) == (4, 3, 0)
    return index


@pytest.mark.parametrize("ranker", [None, "dense", "hybrid(feedback=0, smoothing=0)"])
def test_a_frame_finds_its_video_and_its_second(index, ranker):
    for seed, key, seconds in (1, "f/silent.mp4", 6), (7, "f/talk.webm", 13.5):
        hit = index.search(ranker=ranker, image=as_bytes(drawn(seed, SIZE)), explain=True)[0]
        assert (hit.id, hit.seconds) == (key, pytest.approx(seconds, abs=0.3))
        assert hit.snippet.startswith("A video, 64 × 48, 0:1")
        assert (hit.span, hit.is_picture) == (None, False)
        assert "cosine of the frame at 0:" in str(hit.explanation)


def test_the_second_follows_the_camera_within_a_shot(index):
    for seconds in 0.5, 4, 8, 11:
        [hit] = index.search(image=as_bytes(panned(seconds)), where="extension = mkv")
        assert hit.seconds == pytest.approx(seconds, abs=2)


@pytest.mark.parametrize("ranker", ["tfidf", "bm25", "rerank", "hybrid"])
def test_words_find_the_subtitle(index, ranker):
    hit = next(hit for hit in index.search("ferry noon", ranker=ranker) if hit.id == "f/talk.webm")
    assert (hit.seconds, hit.highlighted()) == (13.5, "…The **ferry** leaves at **noon**")


def test_a_caption_finds_the_frame_of_a_video_that_also_has_words(index, monkeypatch):
    """The query gets a frame's vector, as a caption would from real models."""
    part = query_part(as_bytes(drawn(5, SIZE)))
    monkeypatch.setattr(VectorModel, "embed", lambda model, _: model.embed_image(part)[np.newaxis])
    for query in "a zebra beside the office", "a zebra grazing by the ferry":
        hit = index.search(query, ranker="tfidf + 2*dense")[0]
        assert (hit.id, hit.seconds) == ("f/talk.webm", pytest.approx(7.5, abs=0.3))
    assert index.search("ferry")[0].seconds == 13.5
    assert index.view("f/talk.webm", "a zebra").passage is None


@pytest.mark.parametrize("passages", [False, True])
def test_a_paraphrase_finds_its_cue(tiny, vit, monkeypatch, passages):
    """The query gets the vector of a cue with which it shares no word."""
    cues = [(1, "book a train"), (3, "the office opens early"), (5, "play some music")]
    save_video("f/film.mkv", scenes(0, 1), cues)
    index = searchlab.Index("x")
    index.update("f", videos=True)
    index.embed(tiny, picture_model=vit, precision="fp32")
    embed = VectorModel.embed
    for seconds, text in cues:
        monkeypatch.setattr(VectorModel, "embed", lambda model, _, text=text: embed(model, [text]))
        hit = index.search("zebra", ranker="dense", passages=passages)[0]
        assert (hit.seconds, text in hit.snippet) == (seconds, True)


def test_passages_are_moments(index):
    hits = index.search(image=as_bytes(drawn(3, SIZE)), passages=True, where="extension = webm")
    assert hits[0].seconds == pytest.approx(1.5, abs=0.3)
    assert hits[1].seconds > 11
    [hit] = index.search("ferry", ranker="tfidf", passages=True)
    assert (hit.seconds, hit.snippet) == (13.5, "The ferry leaves at noon")


def test_a_name_and_a_like_video_find_it(index):
    assert [(hit.id, hit.seconds) for hit in index.search("silent", ranker="bm25")] == [
        ("f/silent.mp4", 0)
    ]
    for key in "f/silent.mp4", "f/talk.webm":
        assert len(index.search(like=key)) == 3


def test_the_terminal_says_when(index, command, as_json):
    search = "search", index.path, "ferry", "--ranker", "bm25"
    assert "talk.webm, at 0:13, score" in command(*search).stdout
    assert "talk.webm:1:[0:13] " in command(*search, "--format", "grep").stdout
    [hit] = as_json(*search)
    assert (hit["seconds"], "line" in hit) == (13.5, False)
    assert "duration: 12" in command("show", index.path, "f/silent.mp4").stdout
    assert as_json("show", index.path, "f/talk.webm")["is_video"]


def test_new_subtitles_or_a_new_name_need_no_frame_again(tiny, vit, command, caplog):
    save_video("f/film.mp4", scenes(0, 1))
    assert "To find videos by what they show" in command("index", "x", "f", "--videos").stderr
    said = command("embed", "x", "--model", tiny, "--picture-model", vit).stdout
    assert "Embedded 1 video as 2 passages" in said
    Path("f/film.mp4").rename("f/movie.mp4")
    saved(srt((1, "book a train")), "f/movie.srt")
    index = searchlab.Index("x")
    index.update("f", prune=True)
    report = index.embed()
    assert (report.passages, report.reused) == (3, 2)
    save_video("f/gone.mp4", scenes(2, 3, 4))
    index.update("f")
    Path("f/gone.mp4").unlink()
    assert index.embed().videos == 0
    assert caplog.text.count("gone.mp4") == 1


def test_the_route_streams_ranges_of_indexed_videos_only(index):
    client = client_of(index)
    data = Path(index.document("f/silent.mp4").source).read_bytes()

    def get(asked=None, key="f/silent.mp4"):
        headers = {"range": asked} if asked else {}
        return client.get("/api/video", params={"id": key}, headers=headers)

    for asked in None, "bytes=9-3", "bytes=0-1,5-6", "lines=1-":
        assert (get(asked).status_code, get(asked).content) == (200, data)
    for asked, part in ("3-9", data[3:10]), ("9-", data[9:]), ("-5", data[-5:]), ("0-999999", data):
        assert (get(f"bytes={asked}").status_code, get(f"bytes={asked}").content) == (206, part)
    assert get("bytes=3-9").headers["content-range"] == f"bytes 3-9/{len(data)}"
    assert get(f"bytes={len(data)}-").status_code == 416
    assert get(key="f/talk.webm").headers["content-type"] == "video/webm"
    assert [get(key=key).status_code for key in ("f/note.txt", "f/talk.srt")] == [400, 404]
    for seconds in "nan", "-1":
        assert client.get(f"/api/thumbnail?id=f/pan.mkv&seconds={seconds}").status_code == 400


def test_a_file_that_took_the_place_of_a_video_is_not_sent():
    path = save_video("f/film.mp4", scenes(0, seconds=1))
    index = searchlab.Index("x")
    index.update("f", videos=True)
    secret = saved(b"s" * path.stat().st_size, "secret")
    shutil.copystat(path, secret)
    path.unlink()
    path.symlink_to(secret.absolute())
    assert "has changed" in client_of(index).get("/api/video?id=f/film.mp4").json()["error"]


def test_a_paused_player_does_not_hold_up_ctrl_c():
    with save_video("f/film.mp4", scenes(0, seconds=1)).open("ab") as file:
        file.write((size := 30_000_000).to_bytes(4) + b"free" + bytes(size - 8))
    searchlab.Index("x").update("f", videos=True)
    command = [*CLI, "serve", "x", "--port", "0", "--format", "json"]
    with Popen(command, stdout=PIPE, stderr=PIPE, text=True) as server:
        try:
            url, _, token = json.loads(server.stdout.readline())["url"].partition("#token=")
            headers = {"authorization": f"Bearer {token}"}
            with urlopen(Request(f"{url}api/video?id=f/film.mp4", headers=headers)) as reply:
                reply.read(1)
                server.send_signal(signal.SIGINT)
                assert "ERROR" not in server.communicate(timeout=60)[1]
        finally:
            server.kill()


def test_a_ticket_opens_one_video_for_a_while(index, monkeypatch):
    client = client_of(index, Access(token=TOKEN))

    def new_ticket():
        headers = {"authorization": f"Bearer {TOKEN}"}
        return client.get("/api/video/ticket?id=f/pan.mkv", headers=headers).json()["ticket"]

    def status(ticket, route="video", key="f/pan.mkv", **headers):
        params = {"id": key, "ticket": ticket}
        return client.get(f"/api/{route}", params=params, headers=headers).status_code

    ticket = new_ticket()
    assert status(ticket) == 200
    assert status(ticket, origin="http://example.test") == 403
    assert {status(""), status("é.x"), status(f"9{ticket}"), status(ticket, key="f/talk.webm")} == {
        401
    }
    assert {status(ticket, route) for route in ("thumbnail", "document", "video/ticket")} == {401}
    monkeypatch.setattr(tickets, "_LIFE", -1)
    assert status(new_ticket()) == 401


def test_the_page_shows_the_frame_and_plays_from_there(page, index):
    with served(index, SEARCHLAB_TOKEN=TOKEN) as site:
        page.goto(f"{site.at('q=ferry&ranker=bm25').partition('#')[0]}#token={TOKEN}")
        shows(page, index.search("ferry", ranker="bm25"))
        expect(page.locator("li .id")).to_have_text("f/talk.webm, at 0:13")
        expect(page.locator("li mark")).to_have_text("ferry")
        expect(page.locator("li img")).to_have_js_property("naturalWidth", 64)
        page.locator("li img").click()
        # The colour of the shot that plays first shows that the browser counts as the index does.
        colour = page.wait_for_function(
            """() => {
                const video = document.querySelector("#viewer video");
                if (!video?.played.length || video.paused || video.readyState < 2) return null;
                const canvas = new OffscreenCanvas(64, 48).getContext("2d");
                canvas.drawImage(video, 0, 0);
                return [video.played.start(0), ...canvas.getImageData(32, 24, 1, 1).data];
            }"""
        ).json_value()
        assert colour[0] == pytest.approx(20 + 13.5, abs=0.2)
        assert colour[1:4] == pytest.approx(drawn(7, SIZE).getpixel((32, 24)), abs=25)
        assert not too_wide(page)
        page.keyboard.press("Escape")
        expect(page.locator("video")).to_have_count(0)
        hits = index.search(image=as_bytes(drawn(2, SIZE)))
        page.goto(site.at(f"doc={hits[0].id}&t={hits[0].seconds}"))
        page.wait_for_function("() => document.querySelector('video')?.currentTime > 9")
        assert ids(hits)[0] == "f/silent.mp4"
