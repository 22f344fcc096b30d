"""An Index yields its documents."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from support import build, ids, records

import searchlab
from searchlab.search import listing

KEYS = ["10", "9", "B", "a", "a b", "é", "\uffff", "😀"]  # in the order of their code points


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(listing, "_PAGE", 2)


@pytest.fixture
def index():
    return build(dict.fromkeys(reversed(KEYS), "red fox"))


def test_each_document_comes_whole_in_the_order_of_ids(index):
    assert list(index) == list(map(index.document, KEYS))
    assert pd.DataFrame(index)[["id", "text"]].to_numpy().tolist() == [[k, "red fox"] for k in KEYS]


def test_an_empty_index_yields_nothing_and_is_still_true(index):
    index.delete(*KEYS)
    assert (list(index), bool(index)) == ([], True)


def test_a_writer_makes_it_neither_repeat_nor_miss_a_document(index):
    documents = iter(index)
    seen = [next(documents) for _ in range(4)]
    index.delete("10", "a", "é")  # It would wait for a reader's lock, to erase their text.
    index.update(records({"0": "behind", "z": "ahead", "a b": "changed"}))
    index.compact()
    seen += documents
    assert ids(seen) == ["10", "9", "B", "a", "a b", "z", "\uffff", "😀"]
    assert seen[4].text == "changed"


def test_a_pinned_index_yields_one_commit(index):
    def job(pinned):
        documents = iter(pinned)
        first = next(documents)
        index.update(records({"z": "new"}))
        return ids([first, *documents])

    assert index.pinned(job) == KEYS


def test_another_index_takes_the_documents_as_they_are():
    index, other = searchlab.Index("one"), searchlab.Index("other")
    given = [
        {"id": "a", "title": "Owls", "text": "They hunt.", "metadata": {"_id": 5, "text": "own"}},
        {"id": "b", "text": "They sleep.", "metadata": "plain", "year": 2020},
        {"id": "c", "text": ""},
    ]
    index.update(given)
    other.update(index)
    assert list(other) == list(index)
    other.update(replace(document, title="New") for document in other if document.text)
    assert [document.title for document in other] == ["New", "New", ""]


def test_a_file_becomes_a_record_with_its_fields():
    Path("notes").mkdir()
    Path("notes/owls.md").write_text("# Owls\n\nThey hunt.")
    index, other = searchlab.Index("one"), searchlab.Index("other")
    index.update("./notes")
    other.update(index)
    assert list(other) == [replace(document, source="-") for document in index]


def test_a_clusters_index(index, empty_address):
    remote = searchlab.Index(empty_address)
    remote.update(index)
    assert list(remote) == list(index)
