import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import zstandard

import searchlab
from searchlab.store.catalog import open_to_read
from searchlab.store.stored_documents import all_documents

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "corpora/sample"
CLI = [sys.executable, str(ROOT / "cli.py")]
# As in the command line. Scans for cycles would otherwise slow torch's import, and the exit.
_FEW_SCANS = "import atexit, gc; gc.set_threshold(100_000); atexit.register(gc.freeze)\n"


def unavailable(reason):
    """Skip for want of data or a network, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def records(texts):
    """Documents from {id: text} or {id: (title, text)}."""
    pairs = {key: ("", text) if isinstance(text, str) else text for key, text in texts.items()}
    return [{"_id": key, "title": title, "text": text} for key, (title, text) in pairs.items()]


def build(texts):
    index = searchlab.Index(Path(tempfile.mkdtemp(dir=".")))
    index.update(records(texts))
    return index


def saved(content, name="file"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def indexed(files):
    for name, text in files.items():
        saved(text, f"d/{name}")
    index = searchlab.Index("index")
    index.update("d")
    return index


def read_documents(source, **reading):
    """The id, title, text and metadata of a source's documents, in the order of reading."""
    index = searchlab.Index(Path(tempfile.mkdtemp(dir=".")))
    index.update(source, **reading)
    return stored_documents(index)


def stored_documents(index):
    with closing(open_to_read(index.path)) as catalog:
        return [(*one[2:5], json.loads(one.metadata)) for one in all_documents(catalog)]


def alter(index, old, new, column="content"):
    """Change bytes within the catalogue's blocks, and leave their checksums as they were."""
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        for first, packed in catalog.execute(f"SELECT first, {column} FROM blocks").fetchall():
            if old in (content := zstandard.decompress(packed[4:])):
                packed = packed[:4] + zstandard.compress(content.replace(old, new))
                catalog.execute(f"UPDATE blocks SET {column} = ? WHERE first = ?", (packed, first))


def ids(hits):
    return [hit.id for hit in hits]


def scores(index, query, spec):
    [(found, values)] = index.search_many([query], 1000, spec)
    return dict(zip(found, values.tolist(), strict=True))


def read_jsonl(path):
    with Path(path).open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(path)


def python(code, *arguments, **options):
    """Run code in a new process."""
    command = [sys.executable, "-c", _FEW_SCANS + code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def topical_documents():
    """Eight topics with words of their own. A document's id starts with its topic."""
    choose = random.Random(0)
    rows = []
    for number in range(160):
        words = choose.sample([f"t{number % 8}w{word}" for word in range(20)], 6)
        sentences = (" ".join(["the", *choose.choices(words, k=7)]) + "." for _ in range(5))
        rows.append({"id": f"{number % 8}-{number}", "text": " ".join(sentences)})
    return rows


SMALL = {
    "bert": {"width": 32, "hidden": 64, "heads": 2, "batch_tokens": 1024},
    "modernbert": {"width": 32, "hidden": 48, "heads": 2, "batch_tokens": 1024},
    "elmo": {"width": 32, "hidden": 48, "batch_tokens": 1024},
    "static": {"width": 32, "batch_tokens": 1024},
}


def train_small(kind, output, settings=None, **options):
    """A model that trains in a second or two, on the topical documents.

    It is in fp32 unless a test asks otherwise, since bf16 is far slower at this size.
    """
    arch = {"retriever": options.get("arch", "bert"), "word2vec": "static"}.get(kind, kind)
    small = {"batch_tokens": 1024} if "start_from" in options else SMALL[arch]
    data = write_jsonl("docs.jsonl", topical_documents())
    settings = small | {"precision": "fp32"} | (settings or {})
    return searchlab.train(kind, data, output=output, settings=settings, **options)


@contextmanager
def serving(index, *options, **environment):
    """A `serve` process on a free port of loopback, by its address."""
    command = [*CLI, "serve", str(index), "--port", "0", "--format", "json", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


@contextmanager
def in_a_thread(server, tls=None):
    """Run a server of `http.server`."""
    with server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def client_of(index, access=None, **offered):
    """A server's routes and guards in this process, with no socket."""
    from starlette.testclient import TestClient

    from searchlab.server.app import create_app
    from searchlab.server.engine import Engine
    from searchlab.server.guard import Access

    engine = Engine(index if index.address else searchlab.Index(index.path), **offered)
    return TestClient(create_app(engine, access or Access()), "http://127.0.0.1:8000")
