"""A deleted document leaves no vector behind."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support import build, records

from searchlab.checked_files import CheckedFile
from searchlab.store.writer import open_writer
from searchlab.vectors.faiss_index import map_index
from searchlab.vectors.passage_rows import PassageRow
from searchlab.vectors.shard import Shard

TEXTS = {"secret": "the safe code is with reception", "leave": "parental leave lasts sixteen weeks"}


def query(index, statement):
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog:
        return catalog.execute(statement).fetchall()


def vectors_of(index, key):
    rows = query(
        index,
        "SELECT shards.file, row FROM passages JOIN shards ON shard = shards.number"
        f" JOIN documents ON document = documents.number WHERE id = '{key}'",
    )
    return [
        Shard(CheckedFile(index.path / file)).fetch(np.array([row])).tobytes() for file, row in rows
    ]


def is_on_disk(index, vector):
    return any(vector in path.read_bytes() for path in index.path.glob("*.faiss"))


def test_its_rows_its_old_versions_and_unfinished_rows_go_and_the_others_stay(tiny):
    index = build(TEXTS | {"desk": "the help desk", "train": "book a train"})
    index.embed(tiny)
    secrets, others = vectors_of(index, "secret"), vectors_of(index, "leave")
    index.update(records({"secret": "the safe code has changed"}))
    index.embed()
    with open_writer(index.path) as writer:
        vector = np.random.default_rng(0).random((1, len(others[0]) // 4), np.float32)
        writer.vectors(writer.vector_sets()[0]).add_unfinished(
            [PassageRow(5, 0, 0, b"hash")], vector
        )
    secrets += vectors_of(index, "secret")
    assert [is_on_disk(index, vector) for vector in secrets] == [True] * 3
    index.delete("secret")
    assert not any(is_on_disk(index, vector) for vector in secrets)
    assert query(index, "SELECT document FROM passages ORDER BY document") == [(2,), (3,), (4,)]
    assert vectors_of(index, "leave") == others
    assert not index.check().problems


def test_a_damaged_shard_is_dropped_and_not_copied(tiny, caplog):
    index = build(TEXTS)
    index.embed(tiny)
    [shard] = index.path.glob("*.faiss")
    shard.write_bytes(shard.read_bytes()[:-4] + b"\0\0\0\0")
    index.delete("secret")
    assert not list(index.path.glob("*.faiss"))
    assert "run `embed`" in caplog.text


def test_a_document_deleted_while_it_is_embedded_gets_no_vector(tiny):
    index = build(TEXTS)

    def delete(activity, done, total):
        if done == total and index.info().documents == 2:
            index.delete("secret")

    index.embed(tiny, progress=delete)
    assert query(index, "SELECT document FROM passages") == [(2,)]


@pytest.mark.parametrize("while_building", [False, True])
def test_no_approximate_index_keeps_its_codes(tiny, monkeypatch, while_building):
    monkeypatch.setattr("searchlab.jobs.approximate_index.THRESHOLD", 100)
    index = build(TEXTS | {str(number): f"laptop {number}" for number in range(120)})

    def progress(activity, done, total):
        is_built = (activity, done) == ("Clustering vectors", total)
        if while_building and is_built and index.info().documents == 122:
            index.delete("secret")

    index.embed(tiny, progress=progress)
    if not while_building:
        index.delete("secret")
    assert index.info().vectors[0].approximate
    assert [map_index(path).ntotal for path in index.path.glob("*.faiss")] == [121, 121]
