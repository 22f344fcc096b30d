"""An old index's next update gives its files sections, and keeps their grades and vectors."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import pytest
from support import ids, saved, scores

from searchlab import Index, SearchlabError
from searchlab.ingest.extract.extracted import Extracted
from searchlab.ingest.formats import Format
from searchlab.store.catalog import FORMAT_VERSION

NOTE = "# Lost property\n\nThe lost card is at the office desk.\n"
PAGE = "<title>Owls</title><nav><a href=a>Prev</a></nav><main><h1>Owls</h1><p>They hunt.</main>"


@pytest.fixture(params=["format1", "format2"])
def index(request):
    """Its one folder, `notes`, is not where it was."""
    stored = Path(__file__).with_name(request.param) / "index"
    return Index(shutil.copytree(stored, Path("old")))


def kept(index):
    facts = index.info()
    dense = scores(index, "t1w3 lost card", "dense")
    return index.judging.qrels(), facts.judgments.changed, facts.vectors[0].missing, dense


def sql(index, statement):
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        return catalog.execute(statement).fetchall()


def test_a_file_gets_sections_and_keeps_its_grades_and_vectors(index):
    before = kept(index)
    assert ids(index.search("card", ranker="bm25", where="path like 'notes/%'")) == [
        "notes/lost.md"
    ]
    saved(NOTE, "notes/lost.md")
    assert astuple(index.update("notes")) == (0, 0, 0, 1, 0)
    assert (index.info().format, kept(index)) == (FORMAT_VERSION, before)
    assert sql(index, "SELECT id FROM documents JOIN outlines ON document = number") == [
        ("notes/lost.md",)
    ]
    assert "modified" in index.document("notes/lost.md").metadata
    assert not index.check().problems


def test_a_source_that_has_gone_keeps_all_that_it_had(index):
    before = kept(index)
    with pytest.raises(SearchlabError, match=r"Cannot read .*notes"):
        index.update()
    index.update([])
    assert (index.info().format, kept(index)) == (FORMAT_VERSION, before)
    assert ids(index.search("lost card", 1, "bm25")) == ["notes/lost.md"]
    assert not index.check().problems


def test_a_source_that_is_not_named_waits_for_its_own_update(index, command, tmp_path):
    saved(NOTE, "notes/lost.md")
    sql(index, f"UPDATE sources SET path = json_quote('{tmp_path}/notes') WHERE number = 1")
    saved("okapi", "new.txt")
    assert "notes get their sections" in command("index", index.path, "new.txt").stderr
    assert "sections" not in command("index", index.path, "notes").stderr
    assert len(sql(index, "SELECT * FROM outlines")) == 2


def test_a_better_reader_flags_only_the_grades_of_files_that_changed(monkeypatch):
    names = [f"site/{name}.html" for name in ("same", "edited_before", "edited_after")]
    for name in names:
        saved(PAGE, name)
    index = Index("i")
    with monkeypatch.context() as earlier:
        earlier.setattr(Format, "read", lambda _, file: Extracted("Owls", file.read()))
        index.update("site")
        index.judging.add_qrels({"q": dict.fromkeys(names, 1)}, {"q": "owls"})
        saved(f"{PAGE}At night.", names[1])
        index.update()
    saved(f"{PAGE}At night.", names[2])
    sql(index, "UPDATE files SET is_current = 0")  # as a migration does
    assert index.update().updated == 3
    assert index.judging.qrels() == {"q": dict.fromkeys(names, 1)}
    assert index.info().judgments.changed == 2
    index.delete(*names[1:])
    assert index.info().judgments.changed == 0
