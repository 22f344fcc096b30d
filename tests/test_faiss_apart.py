"""The arrangement for macOS, where FAISS and torch cannot share a process."""

import gc
import operator
import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pytest
from support import python

from searchlab import SearchlabError
from searchlab.checked_files import CheckedFile
from searchlab.errors import DamageError
from searchlab.vectors import approximate, faiss_index
from searchlab.vectors.approximate import Approximate
from searchlab.vectors.collection import VectorCollection
from searchlab.vectors.faiss_index import FaissIndex, Helper
from searchlab.vectors.shard import Shard, write_shard

VECTORS = np.random.default_rng(0).normal(size=(1000, 16)).astype(np.float32)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
ALL = np.ones(len(VECTORS), bool)

# Every Python process that has it on its path notes which of the two it imports.
WATCHER = """
import os, sys

def note(event, arguments):
    if event == "import" and arguments[0] in ("faiss", "torch"):
        with open(os.environ["IMPORTS"], "a") as file:
            print(os.getpid(), arguments[0], file=file)

sys.addaudithook(note)
"""
PROGRAM = """
import sys, torch
from searchlab import Index
from searchlab.commands.main import cli
from searchlab.jobs import approximate_index
from searchlab.vectors import faiss_index
from support import client_of, topical_documents

faiss_index.RUNS_APART, approximate_index.THRESHOLD = True, 100
tiny, cross = sys.argv[1:]
index = Index("./index")
index.update(topical_documents())
index.embed(tiny)
assert index.info().vectors[0].approximate
index.embed(train="static", steps=2)
queries, qrels = {"q": "t1w1 t1w2", "r": "t2w3"}, {"q": {"1-1": 1}, "r": {"2-2": 1}}
rankers = ["dense(exact=1)", "hybrid", f"dense > cross:{cross}", "dense > maxsim"]
assert len(index.compare(queries, qrels, rankers).rankers) == 4
index.delete("0-0")
index.compact()
assert not index.check().problems
cli(["search", "./index", "t1w1", "--ranker", rankers[2]], standalone_mode=False)
assert len(client_of(index).get("/api/search?q=t1w1&ranker=dense").json()) == 10
"""


@pytest.fixture
def apart(monkeypatch):
    monkeypatch.setattr(faiss_index, "RUNS_APART", True)


def test_no_process_imports_both(tiny, tiny_cross):
    Path("sitecustomize.py").write_text(WATCHER)
    tests = Path(__file__).parent
    folders = os.pathsep.join(map(str, [Path.cwd(), tests, tests.parent]))
    settings = {"PYTHONPATH": folders, "IMPORTS": str(Path("imports").absolute())}
    result = python(PROGRAM, tiny, tiny_cross, env=os.environ | settings)
    assert result.returncode == 0, result.stderr
    imported = defaultdict(set)
    for process, module in map(str.split, Path("imports").read_text().splitlines()):
        imported[process].add(module)
    assert {" ".join(sorted(modules)) for modules in imported.values()} == {"faiss", "torch"}


@pytest.mark.parametrize("vectors", [VECTORS, VECTORS[:1, :3], VECTORS[::2], VECTORS[:0]])
def test_a_shard_has_the_bytes_that_faiss_writes(vectors):
    theirs = faiss.IndexFlatIP(vectors.shape[1])
    theirs.add(vectors)
    write_shard(path := Path("shard"), vectors)
    assert path.read_bytes() == faiss.serialize_index(theirs).tobytes()
    assert (Shard(CheckedFile(path)).fetch(np.arange(len(vectors))) == vectors).all()


@pytest.mark.parametrize("kept", [20, -1, -4, -64])
def test_a_cut_shard_is_damaged(kept):
    write_shard(path := Path("shard"), VECTORS)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DamageError):
        Shard(CheckedFile(path))


def test_a_helper_finds_what_this_process_does(monkeypatch):
    write_shard(Path("shard"), VECTORS)
    owners, found = np.arange(len(VECTORS)), {}
    for is_apart in (False, True):
        monkeypatch.setattr(faiss_index, "RUNS_APART", is_apart)
        shards, path = [Shard(CheckedFile(Path("shard")))], Path(f"clusters-{is_apart}")
        approximate.write(path, approximate.build(shards, owners + 1, lambda _: None))
        clusters = Approximate(CheckedFile(path), [(slice(0, len(owners)), len(owners))])
        collection = VectorCollection(shards, [owners], len(owners), clusters)
        found[is_apart] = [
            documents[np.argsort(-scores)[:5]].tolist()
            for allowed in (None, owners % 3 == 0)
            for documents, scores in collection.search(VECTORS[:9], 5, allowed)
        ]
    assert found[True] == found[False]
    assert [top[0] for top in found[True][:9]] == list(range(9))


def test_a_shard_that_a_writer_removed_is_reported_so_that_the_read_runs_again(apart):
    write_shard(path := Path("shard"), VECTORS)
    shard = Shard(CheckedFile(path))
    path.unlink()
    with pytest.raises(FileNotFoundError):
        shard.search(VECTORS[:1], 1, ALL)


def test_a_search_works_again_after_its_helper_has_died(apart):
    write_shard(path := Path("shard"), VECTORS)
    shard = Shard(CheckedFile(path))
    assert shard.search(VECTORS[7:8], 1, ALL)[1].item() == 7
    with pytest.raises(SearchlabError, match="ended with status 3"):
        FaissIndex(partial(int, 3)).run(os._exit)
    assert shard.search(VECTORS[8:9], 1, ALL)[1].item() == 8


def test_a_helper_lets_go_of_unused_indexes_and_ends_with_its_last(apart):
    helper = Helper()
    file = FaissIndex(partial(open, Path("file").absolute(), "w"), helper)
    process = FaissIndex(os.getpid, helper)
    file.run(operator.methodcaller("write", "flushed on closing"))
    assert not Path("file").read_text()
    del file, helper
    gc.collect()
    number = process.run(int)
    assert Path("file").read_text()
    del process
    with pytest.raises(ChildProcessError):
        os.waitpid(number, os.WNOHANG)
