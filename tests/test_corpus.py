"""`corpus get`, against a server of the test's own."""

import hashlib
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from searchlab import COLLECTIONS

FILES = {"scifact/corpus.jsonl": '{"_id": "1", "text": "owl"}', "scifact/qrels/test.tsv": "1\t1\t1"}


@pytest.fixture
def publish(tmp_path, monkeypatch):
    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            """The command's own messages are under test."""

    def put(files):
        with zipfile.ZipFile("scifact.zip", "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        digest = hashlib.md5(Path("scifact.zip").read_bytes()).hexdigest()
        monkeypatch.setitem(COLLECTIONS, "scifact", digest)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("SEARCHLAB_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield put
        server.shutdown()


def test_a_collection_is_unpacked_once(publish, command, as_json):
    publish(FILES)
    assert as_json("corpus", "get", "scifact") == {"path": "corpora/scifact"}
    assert {name: Path("corpora", name).read_text() for name in FILES} == FILES
    assert "exists already" in command("corpus", "get", "scifact", status=1).stderr
    assert "scifact" in as_json("corpus", "list")


def test_an_archive_from_windows_is_unpacked_into_folders(publish, command):
    publish({name.replace("/", "\\"): text for name, text in FILES.items()})
    command("corpus", "get", "scifact")
    assert {name: Path("corpora", name).read_text() for name in FILES} == FILES


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        (FILES, ["scifact", "--md5", "0" * 32], "has the checksum"),
        (FILES, ["fiqa"], "Cannot download"),
        (FILES | {"scifact/../../../out": ""}, ["scifact"], "could lead out"),
    ],
)
def test_a_bad_download_leaves_nothing(publish, command, files, arguments, cause):
    publish(files)
    assert cause in command("corpus", "get", *arguments, status=1).stderr
    assert list(Path("corpora").iterdir()) == []


def test_an_unknown_name_lists_the_known_ones(publish, command):
    assert "nfcorpus" in command("corpus", "get", "../x", status=2).stderr
