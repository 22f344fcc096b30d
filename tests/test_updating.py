import os
import random
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import CLI, build, ids, records, write_jsonl

from searchlab import Index, SearchlabError
from searchlab.ingest.file_state import FileState, Inspection
from searchlab.ingest.input_file import open_input
from searchlab.ingest.sources import source_kinds
from searchlab.ingest.sources.source import Entry, Source
from searchlab.store import segments

ANIMALS = {"a": "owl", "b": "bat", "c": "cat", "d": "dog"}


def export(path, texts):
    """A file that was written long enough ago for its times to be trusted."""
    write_jsonl(path, records(texts))
    os.utime(path, (1e9, 1e9))
    return path


@pytest.fixture
def index():
    index = Index("zoo")
    index.update(export("zoo.jsonl", ANIMALS))
    return index


def everything(index):
    return sorted(ids(index.search("owl bat cat dog eel", 100, "bm25")))


def test_a_bare_index_refreshes_every_source_and_the_vectors(index, as_json, tiny, monkeypatch):
    index.update(export("more.jsonl", {"a": "eel"}), id_prefix="more/")
    index.embed(tiny)
    export("zoo.jsonl", {"a": "owl", "b": "bat", "c": "old cat", "e": "eel"})
    export("more.jsonl", {"a": "eel", "b": "eel"})
    monkeypatch.chdir(index.path)
    changes = as_json("index", index.path)
    assert changes == {"added": 2, "updated": 1, "removed": 1, "unchanged": 3, "skipped": 0}
    assert everything(index) == ["a", "b", "c", "e", "more/a", "more/b"]
    assert sorted(ids(index.search("owl bat cat eel", ranker="dense"))) == everything(index)
    assert index.info().vectors[0].missing == 0


def test_an_unchanged_file_is_not_parsed_again(index, monkeypatch):
    monkeypatch.setattr("searchlab.ingest.file_documents.SourceReader.records", None)
    assert astuple(index.update("zoo.jsonl", "./zoo.jsonl")) == (0, 0, 0, 4, 0)


def test_a_change_that_keeps_the_size_and_time_is_still_seen(index):
    assert index.update(export("zoo.jsonl", ANIMALS | {"a": "eel"})).updated == 1


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda path: path.unlink(), "Cannot read"),
        (lambda path: path.write_text(""), "4 of the 4 documents.*`prune=True`"),
        (lambda path: export(path, {"a": "owl", "e": "eel"}), "3 of the 4 documents.*`prune=True`"),
        (lambda path: path.write_text(path.read_text()[:-9]), "line 4"),
    ],
)
def test_a_missing_empty_or_half_written_source_drops_nothing(index, mishap, message):
    mishap(Path("zoo.jsonl"))
    with pytest.raises(SearchlabError, match=message):
        index.update()
    assert everything(index) == list(ANIMALS)


def test_prune_drops_most_of_a_source_but_never_a_missing_one(index):
    assert index.update(export("zoo.jsonl", {"a": "owl"}), prune=True).removed == 3
    Path("zoo.jsonl").unlink()
    with pytest.raises(SearchlabError, match="Cannot read"):
        index.update(prune=True)
    assert everything(index) == ["a"]


def test_stdin_never_drops():
    for key in "ab":
        line = f'{{"id": "{key}", "text": "owl"}}'
        subprocess.run([*CLI, "index", "piped", "-", "--prune"], input=line.encode(), check=True)
    assert Index("piped").update(prune=True).removed == 0
    assert Index("piped").info().sources == {"-": 2}


@pytest.mark.parametrize("text", ["owl", "another owl"])
def test_an_id_that_another_source_owns_is_an_error(index, text):
    with pytest.raises(SearchlabError, match=r"other.jsonl, line 1: .*zoo.jsonl.*`id_prefix="):
        index.update(export("other.jsonl", {"a": text}))
    with pytest.raises(SearchlabError, match="belongs to"):
        Index("new").update("other.jsonl", "zoo.jsonl")
    assert list(index.info().sources.values()) == [4]


def test_a_document_may_move_between_files_and_a_file_may_be_renamed(index, tmp_path):
    index.update(export("other.jsonl", {"e": "eel", "f": "eel"}))
    export("zoo.jsonl", {"b": "bat", "c": "cat", "d": "dog", "e": "old eel"})
    export("other.jsonl", {"a": "owl", "f": "eel"})
    assert astuple(index.update()) == (0, 1, 0, 5, 0)
    assert index.update(Path("other.jsonl").rename("renamed.jsonl")).unchanged == 2
    names = {str(tmp_path / "zoo.jsonl"): 4, str(tmp_path / "renamed.jsonl"): 2}
    assert index.info().sources == names


def test_delete_by_id_and_by_source(index, command, as_json):
    assert "'z'" in command("delete", "zoo", "a", "z", status=1).stderr
    assert as_json("delete", "zoo", "a", "b", "a") == {"removed": 2}
    assert everything(index) == ["c", "d"]
    assert index.update(restore=["a", "b"]).added == 2
    assert as_json("delete", "zoo", "--source", "zoo.jsonl") == {"removed": 4}
    assert index.update().added == index.info().documents == 0


def test_compact_shrinks_an_index_and_changes_no_result(tiny, as_json):
    noise = random.Random(0).randbytes  # Text that only repeats itself would take no room.
    index = build({str(number): f"laptop {number} {noise(5000).hex(' ')}" for number in range(60)})
    index.embed(tiny, truncate=True)
    index.update(records({str(number): "laptop" for number in range(25)}))
    index.embed()
    before = [index.search("laptop 30", 50, ranker) for ranker in ("bm25", "rerank")]
    sizes = as_json("compact", index.path)
    assert sizes["bytes"] < 0.8 * sizes["bytes_before"]
    assert index.info().segments == len(list(index.path.glob("*.faiss"))) == 1
    assert [index.search("laptop 30", 50, ranker) for ranker in ("bm25", "rerank")] == before


KEYS = st.sampled_from("abcdefghijkl")
WORDS = st.lists(st.sampled_from(["owl", "owls", "bat", "cat", "the"]), max_size=6).map(" ".join)
TEXTS = st.dictionaries(KEYS, st.tuples(WORDS, WORDS))


class Updates(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.index, self.documents, self.stemmer = build({}), {}, "english"
        self.folder = Path(tempfile.mkdtemp(dir="."))

    @rule(texts=TEXTS)
    def stream(self, texts):
        self.index.update(records(texts))
        self.documents |= texts

    @rule(name=st.sampled_from(["x/", "y/"]), texts=TEXTS)
    def rewrite_a_file(self, name, texts):
        self.index.update(export(self.folder / name[0], texts), id_prefix=name, prune=True)
        kept = {key: text for key, text in self.documents.items() if not key.startswith(name)}
        self.documents = kept | {name + key: text for key, text in texts.items()}

    @rule(data=st.data())
    def delete(self, data):
        gone = [key for key in self.documents if data.draw(st.booleans())]
        assert self.index.delete(*gone) == len(gone)
        self.documents = {key: text for key, text in self.documents.items() if key not in gone}

    @rule()
    def compact(self):
        self.index.compact()

    @rule(stemmer=st.sampled_from(["english", "none"]))
    def change_the_analysis(self, stemmer):
        self.index.update([], stemmer=stemmer)
        self.stemmer = stemmer

    @invariant()
    def equals_a_fresh_build(self):
        fresh = Index(Path(tempfile.mkdtemp(dir=".")))
        fresh.update(records(self.documents), stemmer=self.stemmer)
        queries = ["owl", "owls bat", "cat cat bat owl"]
        for ranker in ("tfidf", "bm25(title=2)"):
            results = (index.search_many(queries, 8, ranker, 1) for index in (self.index, fresh))
            for found, expected in zip(*results, strict=True):
                assert found.ids == expected.ids
                assert found.scores == pytest.approx(expected.scores, abs=1e-6)
        for query in ("owls*", '"owl bat" OR title:cat'):
            found, expected = (index.search(query, syntax=True) for index in (self.index, fresh))
            assert ids(found) == ids(expected)


def test_any_sequence_of_changes_equals_a_fresh_build(monkeypatch):
    monkeypatch.setattr(segments, "CAPACITY", 6)
    run_state_machine_as_test(Updates, settings=settings(max_examples=15, stateful_step_count=15))


def test_a_new_kind_of_source_is_one_class_and_one_row(monkeypatch):
    pages, read = dict(ANIMALS), []

    class Site(Source):
        is_collection = True

        @staticmethod
        def locate(given):
            return given if given == "site:zoo" else None

        def entries(self, is_index):
            return map(Entry, pages)

        def inspect(self, name, old_state, old_format):
            return Inspection(FileState(digest=pages[name]), old_state.digest == pages[name])

        @contextmanager
        def read(self, name, inspection, old_format):
            read.append(name)
            Path("page.html").write_text(f"<p>{pages[name]}")
            with open_input("page.html") as file:
                contents = self.reader.contents(file, self.reader.format_of(file), name)
                yield contents._replace(path=None, state=FileState(digest=pages[name]))

    monkeypatch.setattr(source_kinds, "SOURCE_KINDS", (Site, *source_kinds.SOURCE_KINDS))
    index = Index("zoo")
    assert [file[:2] for file in index.preview("site:zoo").read] == [(n, "html") for n in pages]
    assert index.update("site:zoo").added == 4
    del pages["b"], read[:]
    pages["a"] = "eel"
    assert index.update().removed == 1
    assert read == ["a"]
    assert [hit.id for hit in index.search("eel bat owl")] == ["a"]
