"""Reading videos: their shots, their frames and their subtitles."""

import io
import os
import socket
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import ids, saved
from tiny_pictures import drawn
from tiny_videos import RATE, SIZE, save_video, scenes, srt
from watching import wait_for_word, watching

import searchlab
from searchlab import SearchlabError
from searchlab.ingest import file_state
from searchlab.ingest.video import indexed_video, shots
from searchlab.ingest.video.subtitles import parse_cues, transcript_of

CUES = (1.5, "Good morning"), (4.25, "The ferry leaves at noon"), (7, "Goodbye")
TEXT = "\n".join(text for _, text in CUES)


def indexed(**options):
    index = searchlab.Index("x")
    index.update("f", videos=True, **options)
    return index


def frame(index, key, seconds=None):
    return Image.open(io.BytesIO(index.thumbnail(key, 320, seconds)))


def is_like(one, other):
    return np.abs(np.asarray(one.resize(other.size), int) - np.asarray(other)).mean() < 10


def chosen(frames):
    samples = shots.take_samples(frames, lambda pixels: np.asarray(pixels).astype(np.uint8))
    return samples.times[shots.choose_frames(samples, samples.times[-1] + 1 / RATE)].tolist()


def small(seed):
    return np.asarray(drawn(seed, (24, 24)), float)


def timed(pictures):
    return ((number / RATE, picture) for number, picture in enumerate(pictures))


def test_each_shot_gives_its_middle():
    pictures = [small(0)] * 16 + [small(1)] * 8 + [small(2)] * 32
    assert chosen(timed(pictures)) == [1, 2.5, 5]


def test_fades_and_dissolves_give_no_frames_of_their_own():
    ramp = np.linspace(0, 1, 8)
    pictures = [small(0)] * 16 + [small(0) * (1 - share) for share in ramp] + [0 * small(0)] * 16
    pictures += [small(1)] * 16 + [small(1) * (1 - share) + small(2) * share for share in ramp]
    times = chosen(timed(pictures + [small(2)] * 16))
    assert times == pytest.approx([1.2, 6, 9], abs=0.6)


def test_a_still_shot_gives_one_frame_through_flicker_noise_and_a_flash():
    random = np.random.default_rng(0)
    pictures = [small(0) * random.uniform(0.7, 0.95) + random.uniform(0, 2, 3) for _ in range(480)]
    pictures[201] = np.full((24, 24, 3), 255)
    assert chosen(timed(pictures)) == pytest.approx([1.5], abs=0.3)


def test_a_shot_that_changes_slowly_has_a_frame_near_every_second():
    wide = np.asarray(drawn(3, (24 + 80, 24)))
    times = chosen(timed(wide[:, step // 3 :][:, :24] for step in range(240)))
    assert len(times) == 10
    assert all(np.abs(np.array(times) - second).min() <= 2 for second in range(31))


def test_a_new_line_on_a_slide_gives_a_frame():
    slides = np.full((2, 24, 24, 3), 250)
    slides[1, 10, 2:14] = 200
    assert len(chosen(timed([slides[0]] * 160 + [slides[1]] * 160))) == 2


def test_a_long_video_keeps_to_the_limits_and_keeps_its_end(monkeypatch):
    monkeypatch.setattr(shots, "MAX_FRAMES", 50)
    monkeypatch.setattr(shots, "_MAX_SAMPLES", 1024)
    pictures = [small(seed).astype(np.uint8) for seed in range(7)]
    frames = [(step / 2, pictures[step // 20 % 7]) for step in range(7200)]
    assert len(shots.take_samples(frames, np.asarray).times) <= 1024
    times = chosen(frames)
    assert len(times) == 50
    assert np.diff([0, *times, 3600]).max() < 150


def test_a_black_video_and_a_single_frame_give_one():
    assert len(chosen(timed([0 * small(0)] * 40))) == len(chosen(timed([small(0)]))) == 1


@pytest.mark.parametrize("start", [0, 100])
@pytest.mark.parametrize("suffix", ["mp4", "mov", "webm", "mkv"])
def test_each_container_gives_its_frames_at_their_seconds(suffix, start, caplog):
    key = str(save_video(f"f/film.{suffix}", scenes(0, 1, 2), start=start))
    index = indexed()
    facts = index.document(key).metadata
    assert (facts["width"], facts["height"], facts["frames"]) == (*SIZE, 3)
    assert facts["duration"] == pytest.approx(9, abs=0.2)
    assert facts.get("start_time", 0) == start
    for seconds, seed in (None, 0), (0, 0), (2.9, 0), (3, 1), (5.9, 1), (6, 2), (1e30, 2):
        assert is_like(frame(index, key, seconds), drawn(seed, SIZE))
    assert not caplog.messages


def test_a_frame_that_stays_for_long_is_found():
    frames = [(0, 0), (0.05, 1), (60, 2), (60.05, 3), (90, 3)]
    save_video("f/screen.mkv", [(seconds, drawn(seed, SIZE)) for seconds, seed in frames])
    index = indexed()
    assert index.document("f/screen.mkv").metadata["frames"] == 2
    assert is_like(frame(index, "f/screen.mkv"), drawn(1, SIZE))
    assert is_like(frame(index, "f/screen.mkv", 59), drawn(1, SIZE))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_turned_video_is_upright(degrees, mirrored):
    save_video("f/phone.mp4", scenes(4, seconds=1), turn=(degrees, mirrored))
    shown = drawn(4, SIZE).rotate(degrees, expand=True)
    shown = ImageOps.mirror(shown) if mirrored else shown
    index = indexed()
    facts = index.document("f/phone.mp4").metadata
    assert (facts["width"], facts["height"]) == frame(index, "f/phone.mp4").size == shown.size
    assert is_like(frame(index, "f/phone.mp4"), shown)


def test_pixels_are_made_square():
    save_video("f/dvd.mp4", scenes(0, seconds=1), stretch=Fraction(3, 2), sound=True)
    assert frame(indexed(), "f/dvd.mp4").size == (96, 48)


def test_bad_files_are_named_and_the_rest_is_indexed(caplog):
    whole = save_video("whole.mp4", scenes(0, 1, 2)).read_bytes()
    saved(whole[: len(whole) // 2], "f/no-index.mp4")
    saved(srt(*CUES), "f/no-index.srt")
    saved(b"", "f/empty.mov")
    saved(b"RIFF\0\0\0\0AVI LIST", "f/old.avi")
    save_video("f/song.mp4", [], sound=True)
    for name, options in ("cut.mp4", {"movflags": "faststart"}), ("cut.mkv", {}):
        data = save_video(name, scenes(*range(12)), **options).read_bytes()
        saved(data[: len(data) * 3 // 4], f"f/{name}")
    index = indexed()
    assert index.info().documents == 2
    for said in (
        "no-index.mp4: the video is cut short or damaged",
        "so no-index.srt is not read either",
        "empty.mov: it is empty",
        "old.avi: it is no MP4, MOV, WebM or MKV video",
        "song.mp4: it has only sound",
        "cut.mp4 is cut short, and is read as far as 0:",
        "cut.mkv is cut short, and is read as far as 0:",
    ):
        assert said in caplog.text
    for key in "f/cut.mp4", "f/cut.mkv":
        assert is_like(frame(index, key, 13), drawn(4, SIZE))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_damage_anywhere_is_survived_or_named(suffix, caplog):
    data = save_video(f"whole.{suffix}", scenes(0, 1, seconds=2), CUES[:1]).read_bytes()
    random = np.random.default_rng(0)
    for number in range(40):
        at = random.integers(len(data))
        saved(data[:at] + random.bytes(24) + data[at + 24 :], f"f/{number}.{suffix}")
    index = indexed()
    for key in (f"f/{number}.{suffix}" for number in range(40)):
        assert frame(index, key).size if key in index else f"Skipped {key}" in caplog.text


def test_a_playlist_is_never_followed(caplog):
    save_video("secret.mp4", scenes(0, seconds=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        saved(playlist, "f/list.mp4")
        saved(b"\0\0\0\x08free\n" + playlist.encode(), "f/masked.mp4")
        saved("ffconcat version 1.0\nfile ../secret.mp4\n", "f/concat.mkv")
        assert indexed().info().documents == 0
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert caplog.text.count("Skipped f/") == 3


def test_without_the_option_a_video_is_skipped_with_a_hint(command):
    save_video("f/film.mp4", scenes(0, seconds=1))
    saved("a note", "f/note.txt")
    assert "it is a video, which only `index --videos` reads" in command("index", "x", "f").stderr


@pytest.mark.parametrize(("suffix", "start"), [("mp4", 0), ("mkv", 0), ("mkv", 50)])
def test_subtitles_in_the_file_are_its_text(suffix, start):
    key = str(save_video(f"f/film.{suffix}", scenes(0, 1, 2), CUES, start=start))
    index = indexed()
    assert index.document(key).text == TEXT
    [hit] = index.search("ferry")
    assert (hit.id, hit.seconds, hit.line) == (key, 4.25, None)
    assert [hit.seconds for hit in index.search("ferry", passages=True)] == [4.25]
    assert hit.url == f"{Path(key).absolute().as_uri()}#t={start + 4.25}"


@pytest.mark.parametrize(
    "source",
    [
        srt(*CUES),
        srt(*CUES).replace("\n\n", "\n").replace(",", "."),
        srt(*CUES).replace("\n", "\n\n"),
        srt(*reversed(CUES)).strip(),
        srt((1.5, "<i>Good</i>\nmorning"), (4.25, r"{\an8}The ferry leaves at noon"), CUES[2]),
        "WEBVTT - a film\n\nSTYLE\n::cue { color: red }\n\nNOTE by us\n\nintro\n"
        "00:01.500 --> 00:02.000 align:start\n<v Ann>Good&nbsp;morning</v>\n\nNOTE a\nremark\n\n"
        "00:04.250 --> 00:05.000\nThe<00:00:04.500><c.loud> ferry</c> leaves at noon\n\nend\n"
        "00:00:07.000 --> 00:00:08.000\nThe ferry leaves at noon\nGoodbye\n",
    ],
)
def test_subtitles_as_people_write_them(source):
    text, _, seconds, _ = transcript_of([parse_cues(source)])
    assert (text, seconds) == (TEXT, [1.5, 4.25, 7])


def test_numbers_and_angles_that_are_said_stay():
    source = srt((1, "1984"), (2, "if a < b and c > d"), (3, "room\n101"))
    assert transcript_of([parse_cues(source)]).text == "1984\nif a < b and c > d\nroom 101"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_subtitle_file_in_any_encoding(encoding):
    said = "Le café est fermé, et l'hôtel près de la forêt a été démoli. Ça m'étonne, mon frère."
    save_video("f/film.mp4", scenes(0, seconds=1))
    saved(srt((0, said)).replace("\n", "\r\n").encode(encoding), "f/film.fr.SRT")
    assert indexed().document("f/film.mp4").text == said


@pytest.mark.parametrize("settling", [-1, 2])
def test_subtitle_files_refresh_their_video_and_are_no_documents(settling, monkeypatch):
    monkeypatch.setattr(file_state, "_SETTLING_SECONDS", settling)
    save_video("f/film.mkv", scenes(0, 1, 2), CUES)
    save_video("f/film.2.mkv", scenes(3, seconds=1))
    saved(srt((0, "an orphan")), "f/other.srt")
    index = indexed()
    saved(srt(*CUES), "f/film.en.srt")
    saved(srt((2, "Die Fähre")), "f/film.de.srt")
    saved(srt((0, "a sequel")), "f/film.2.srt")
    assert (index.update().updated, index.update().updated) == (2, 0)
    assert index.document("f/film.mkv").text == f"Die Fähre\n{TEXT}"
    assert ids(index.search("ferry")) == ["f/film.mkv"]
    assert ids(index.search("sequel")) == ["f/film.2.mkv"]
    assert ids(index.search("orphan")) == ["f/other.srt"]
    assert ("f/film.en.srt", "read with film.mkv") in index.preview("f").skipped
    saved(srt((5, "Das Schiff")), "f/film.de.srt")
    index.update()
    assert [(hit.seconds, hit.changed) for hit in index.search("Schiff")] == [(5, False)]
    Path("f/film.de.srt").unlink()
    index.update()
    assert index.document("f/film.mkv").text == TEXT
    index.update("f", videos=False, prune=True)
    assert ids(index.search("ferry")) == ["f/film.en.srt"]


def test_subtitle_files_join_their_videos_without_prune():
    save_video("f/film.mp4", scenes(0, seconds=1))
    saved(srt((0, "heron")), "f/film.srt")
    index = searchlab.Index("x")
    index.update("f")
    index.update("f", videos=True)
    assert ids(index.search("heron")) == ["f/film.mp4"]
    assert index.update().removed == 0


def test_a_watch_follows_subtitle_files():
    for name in "abc":
        saved("a note", f"f/{name}.txt")
    subtitles = saved(srt((0, "heron")), "f/film.srt")
    film = save_video("film.mp4", scenes(0, seconds=1))
    with watching(index := indexed()):
        film = film.rename("f/film.mp4")
        wait_for_word(index, "heron", "f/film.mp4")
        saved(srt((0, "stork")), subtitles)
        wait_for_word(index, "stork", "f/film.mp4")
        film.unlink()
        wait_for_word(index, "stork", "f/film.srt")


def test_unwanted_linked_and_bad_subtitle_files_are_not_read(caplog):
    save_video("f/film.mp4", scenes(0, seconds=1))
    for name in "en", "draft", "ignored":
        saved(srt((0, name)), f"f/film.{name}.srt")
    saved("*.ignored.srt", "f/.gitignore")
    saved("No times here.", "f/film.bad.srt")
    Path("f/film.link.srt").symlink_to(saved(srt((0, "secret")), "secret.srt").absolute())
    index = indexed(include=["*.mp4"], exclude=["*.draft.srt"])
    assert index.document("f/film.mp4").text == "en"
    assert "Skipped f/film.bad.srt: it has no times" in caplog.text


def test_private_subtitles_make_the_index_private():
    save_video("f/film.mp4", scenes(0, seconds=1))
    subtitles = saved(srt(*CUES), "f/film.srt")
    index = searchlab.Index("x")
    index.update("f/film.mp4", videos=True)
    assert index.document("f/film.mp4").text == TEXT
    subtitles.chmod(0o600)
    index.update()
    assert not index.path.stat().st_mode & 0o077


def test_a_frame_is_read_without_hashing_unless_the_file_was_touched(monkeypatch):
    monkeypatch.setattr(file_state, "_SETTLING_SECONDS", -1)
    path = save_video("f/film.mp4", scenes(0, seconds=1))
    index, known = indexed(), indexed_video._digests
    known.clear()
    frame(index, "f/film.mp4")
    assert not known
    os.utime(path, (1, 1))
    frame(index, "f/film.mp4")
    assert list(known.values()) == [index.document("f/film.mp4").metadata["sha256"]]
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(SearchlabError, match="has changed since it was indexed"):
        frame(index, "f/film.mp4")
