"""What each format stored opens whole, and gives what it gave then."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import ids, scores

import searchlab

STORED = Path(__file__).with_name("format1")
EXPECTED = json.loads((STORED / "expected.json").read_text())
QUERY = "t1w3 t1w5 lost card"


@pytest.fixture
def index():
    return searchlab.Index.open(shutil.copytree(STORED / "index", Path("index")))


def test_the_index_has_its_documents_vectors_labels_and_grades(index):
    assert not index.check().problems
    assert (index.info().documents, index.info().vectors[0].missing) == (16, 0)
    assert index.document("notes/lost.md").text.endswith("The lost card is at the office desk.\n")
    for ranker, expected in EXPECTED["scores"].items():
        assert scores(index, QUERY, ranker) == pytest.approx(expected, abs=1e-4)
    assert ids(index.search('"lost card"', where="mood = 'bad'")) == ["notes/lost.md"]
    assert set(ids(index.search("t1w3", ranker="dense", where="topic = 1"))) == {"1-1", "1-9"}
    assert [(query.id, query.text) for query in index.judging.queries()] == [("q1", QUERY)]
    assert index.judging.qrels() == {"q1": {"1-1": 2, "notes/lost.md": 1, "7-7": 0}}


def test_the_index_can_be_changed(index):
    index.update([{"id": "new", "text": "t1w3 okapi"}])
    assert index.embed().documents == 1
    index.compact()
    assert ids(index.search("okapi", ranker="bm25")) == ["new"]
    assert [index.judging.undo().grade for _ in range(3)] == [0, 1, 2]
    assert index.judging.qrels() == {"q1": {"1-1": 0}}
    assert not index.check().problems


def layout(index):
    """The format, and each table's columns and indexes."""
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog:
        columns = "SELECT m.name, c.* FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c"
        return index.info().format, set(catalog.execute(columns))


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_reading_an_old_index_changes_no_byte(name):
    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    stored = STORED.with_name(name) / "index"
    index = searchlab.Index.open(shutil.copytree(stored, Path("old")))
    assert index.search(QUERY, ranker="hybrid", where="id != ''", explain=True)
    assert index.facets()
    assert index.info().documents == 16
    assert not index.check(repair=True).problems
    assert index.judging.grades()
    assert index.judging.progress().pool_left == len(index.judging.next(count=99))
    assert contents(index.path) == contents(stored)


@pytest.mark.parametrize(
    "job",
    [
        lambda index: index.update([{"id": "new", "text": "okapi"}]),
        lambda index: index.delete("1-1"),
        lambda index: index.judging.add_qrels({"new": {"1-1": 2}}, {"new": "okapi"}),
        lambda index: index.judging.remove_query("q1"),
        lambda index: index.judging.take_back("q1", "7-7", 0),
    ],
)
def test_a_write_and_its_migration_are_one_transaction(index, monkeypatch, job):
    """sqlite-utils commits by itself in some cases, and so does `executescript`."""
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    job(index)
    inside = statements[statements.index("BEGIN IMMEDIATE") : statements.index("COMMIT")]
    assert statements.count("COMMIT") == 1
    assert inside[-1].startswith("REPLACE INTO settings VALUES ('commits'")  # the last step of all


def test_a_failed_write_migrates_nothing(index):
    before = layout(index)
    with pytest.raises(searchlab.SearchlabError, match="record 2"):
        index.update([{"id": "new", "text": "okapi"}, {"id": []}])
    assert layout(index) == before
    assert before[0] == 1


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_a_write_gives_an_old_index_the_tables_of_a_new_one(name):
    old = searchlab.Index(shutil.copytree(STORED.with_name(name) / "index", Path("old")))
    new = searchlab.Index("./new")
    for index in old, new:
        index.update([{"id": "okapi", "text": "okapi"}])
    assert layout(old) == layout(new)


def test_a_search_does_not_load_the_migrations(index):
    code = (
        "import sys, searchlab; searchlab.Index(sys.argv[1]).search('card', ranker='bm25');"
        "sys.exit('sqlite_utils' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, index.path], check=True)


def test_format_2_has_its_deletions_and_pooled_rankers():
    index = searchlab.Index.open(
        shutil.copytree(STORED.with_name("format2") / "index", Path("two"))
    )
    assert not index.check().problems
    facts = index.info()
    assert (facts.format, facts.documents, facts.deleted, facts.vectors[0].missing) == (2, 16, 1, 0)
    assert ids(index.search("boeuf", ranker="bm25")) == ["new"]
    assert ids(index.search(QUERY, 1, "dense")) == ["notes/lost.md"]
    assert index.judging.rankers() == ["bm25", "rerank"]
    assert index.judging.qrels() == {"q1": {"1-1": 2, "notes/lost.md": 1, "7-7": 0}}
    index.update([], restore=["2-2"])
    assert index.info().deleted == 0


@pytest.mark.parametrize("name", ["vectors", "passages"])
def test_an_output_of_encode_loads(name):
    keys, rows = searchlab.load_vectors(STORED / name)
    assert dict(zip(keys, rows[:, 0], strict=True)) == pytest.approx(EXPECTED["first columns"])
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", ["bert", "elmo"])
def test_an_encoder_gives_the_same_vector(name):
    [vector] = searchlab.Model(STORED / name).embed([QUERY])
    np.testing.assert_allclose(vector, EXPECTED[name], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "key", "expected"),
    [
        ("classifier", "the desk is good", "label", "good"),
        ("classifier", "the late train", "label", "bad"),
        ("gpt", "the red", "text", " fox runs home"),
        ("translator", "zwei vier", "text", "two four"),
    ],
)
def test_a_model_predicts_what_it_learned(name, text, key, expected):
    assert searchlab.Predictor(STORED / name).predict([text])[0][key] == expected
