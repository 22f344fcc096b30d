"""A folder in BEIR's layout is read as the collection that it is."""

import gzip
import logging
import shutil
from dataclasses import astuple
from pathlib import Path

import pytest
from support import SMALL, ids, read_documents, saved, topical_documents, write_jsonl

import searchlab
from searchlab import Index, SearchlabError
from searchlab.ingest.beir import find_beir_folder

LINES = [f'{{"_id": "d{number}", "text": "owl {number}"}}\n' for number in range(3)]
RECORDS = ["d0", "d1", "d2"]
FILES = ["set/README.md", "set/corpus.jsonl", "set/qrels/test.tsv", "set/queries.jsonl"]


@pytest.fixture(autouse=True)
def collection():
    saved("".join(LINES), "set/corpus.jsonl")
    saved('{"_id": "q", "text": "owl"}\n', "set/queries.jsonl")
    saved("query-id\tcorpus-id\tscore\nq\td1\t1\n", "set/qrels/test.tsv")
    saved("About owls", "set/README.md")


def read(source, **reading):
    return sorted(row[0] for row in read_documents(source, **reading))


def test_the_corpus_is_read_and_one_line_says_so(command, as_json):
    notes = command("index", "i", "set").stderr
    assert notes.count("BEIR's layout") == 1
    assert "README.md" in notes
    assert sorted(ids(Index("i").search("owl"))) == RECORDS == read("set", records=True)
    assert as_json("index", "i")["unchanged"] == 3
    assert [file.path for file in Index("i").preview("set").read] == ["set/corpus.jsonl"]


@pytest.mark.parametrize(
    "names",
    [
        ["corpus.jsonl.gz"],
        ["corpus-00000-of-00002.jsonl", "corpus-00001-of-00002.jsonl.gz"],
        ["corpus/a.jsonl", "corpus/b.jsonl"],
    ],
)
def test_a_corpus_may_be_packed_or_in_shards(names):
    Path("set/corpus.jsonl").unlink()
    for number, name in enumerate(names):
        text = "".join(LINES[number :: len(names)]).encode()
        saved(gzip.compress(text) if name.endswith(".gz") else text, f"set/{name}")
    assert read("set") == RECORDS


def test_encode_reads_it_so_too(tiny):
    searchlab.encode("set", output="vectors", model=tiny)
    assert searchlab.load_vectors("vectors")[0] == RECORDS


def test_train_reads_it_so_too():
    write_jsonl("set/corpus.jsonl", topical_documents())
    saved('{"_id": "q", "text": "okapi okapi okapi"}\n' * 50, "set/queries.jsonl")
    searchlab.train("word2vec", "set", output="model", steps=1, settings=SMALL["static"])
    words = Path("model/tokenizer.json").read_text()
    assert ("t1w3" in words, "okapi" in words) == (True, False)


def test_a_corpus_that_cannot_be_read_fails_and_drops_nothing():
    index = Index("i")
    index.update("set")
    saved(gzip.compress("".join(LINES).encode())[:-12], "set/corpus.jsonl")
    with pytest.raises(SearchlabError, match="half written"):
        index.update()
    assert index.info().documents == 3


def test_an_index_that_held_its_files_gets_its_records():
    index = Index("i")
    index.update("set", include=["*"])
    assert astuple(index.update("set", include=[])) == (3, 0, 4, 0, 0)
    assert sorted(ids(index.search("owl"))) == RECORDS


def test_a_folder_of_notes_that_becomes_a_collection_keeps_them_without_prune(caplog):
    Path("set/qrels").rename("qrels")
    for number in range(5):
        saved("owl", f"set/notes/{number}.md")
    index = Index("i")
    assert index.update("set").added == 8
    Path("qrels").rename("set/qrels")
    with pytest.raises(SearchlabError, match="`prune=True`"):
        index.update()
    assert "Left out: queries, qrels, README.md, notes/. Name those" in caplog.text
    assert index.update("set", include=["*"]).added == 1


def test_a_user_may_choose_among_its_files():
    assert read("set", include=["*.md"]) == FILES[:1]
    assert read("set", exclude=["*.jsonl", "qrels/"]) == FILES[:1]
    assert read("set", exclude=["*.md"]) == RECORDS


def test_a_collection_within_a_folder_is_read_as_files_with_a_warning(caplog):
    shutil.copytree("set", "all/set")
    assert read("all") == [f"all/{name}" for name in FILES]
    [warning] = [record for record in caplog.records if record.levelno == logging.WARNING]
    assert warning.getMessage().startswith("all/set is a collection")


def test_its_queries_and_judgments_are_found():
    saved("", "set/qrels/train.tsv")
    found = find_beir_folder("set")
    assert (found.queries, found.qrels) == (Path("set/queries.jsonl"), Path("set/qrels/test.tsv"))
    found.qrels.rename("set/qrels/other.tsv")
    with pytest.raises(SearchlabError, match=r"one file of judgments: .*other.tsv, .*train.tsv"):
        _ = find_beir_folder("set").qrels
    assert find_beir_folder("set/corpus.jsonl") is find_beir_folder("missing") is None
