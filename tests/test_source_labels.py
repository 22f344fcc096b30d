"""Sources of one name get ids that tell them apart, and an id never changes."""

import shutil
from dataclasses import astuple
from itertools import permutations
from pathlib import Path
from unittest.mock import Mock

import pytest
from support import ids, saved, write_jsonl

import searchlab
from searchlab import Index, SearchlabError
from searchlab.ingest.file_documents import SourceReader
from searchlab.ingest.sources import file_source


def manuals(*folders):
    for folder in folders:
        saved(f"owl {folder}", f"{folder}/index.txt")
    return folders


def owls(index):
    """Each folder's label."""
    hits = index.search("owl", 100, "bm25")
    return {hit.snippet.split()[1]: hit.id.removesuffix("/index.txt") for hit in hits}


def test_namesakes_get_the_fewest_parents_that_tell_them_apart_in_any_order():
    labels = {"a/x/html": "a/x/html", "b/x/html": "b/x/html", "c/y/html": "y/html"}
    for number, order in enumerate(permutations(manuals(*labels))):
        index = Index(f"i{number}")
        index.update(*order, *manuals("d/git"))
        assert owls(index) == labels | {"d/git": "git"}
    for again in [], ["a/x/html"], [Path(folder).absolute() for folder in labels]:
        assert astuple(index.update(*again))[:3] == (0, 0, 0)


def test_a_later_namesake_changes_no_id_and_neither_does_its_removal():
    index = Index("i")
    for folder in manuals("a/x/html", "b/x/html", "c/html"):
        index.update(folder)
    assert owls(index) == {"a/x/html": "html", "b/x/html": "b/x/html", "c/html": "c/html"}
    index.delete(sources=["a/x/html"])
    index.update(*manuals("d/html"))
    index.update()
    assert owls(index) == {"b/x/html": "b/x/html", "c/html": "c/html", "d/html": "d/html"}


def test_a_prefix_tells_namesakes_apart_already():
    index = Index("i")
    for folder in manuals("a/html", "b/html"):
        index.update(folder, id_prefix=f"{folder[0]}:")
    assert owls(index) == {"a/html": "a:html", "b/html": "b:html"}


@pytest.mark.parametrize("step", [1, -1])
def test_a_label_is_no_path_in_another_source(step):
    manuals("z/a/html")
    index = Index("i")
    for folders in [["z/a"], manuals("x/a/html", "x/b/html")][::step]:
        index.update(*folders)
    assert len(owls(index)) == 3


def test_single_files_of_one_name(tmp_path, monkeypatch):
    manuals("a", "b", "c", "c/d")
    index = Index(tmp_path / "i")
    index.update(tmp_path / "a/index.txt", tmp_path / "b/index.txt")
    monkeypatch.chdir("c")
    index.update("index.txt", "d/index.txt")
    assert owls(index) == {"a": "a", "b": "b", "c": "index.txt", "c/d": "d"}
    (tmp_path / "a").rename(tmp_path / "e")
    assert astuple(index.update(tmp_path / "e/index.txt")) == (0, 0, 0, 1, 0)


def test_an_export_of_the_same_name_adds_to_one_that_has_gone(tmp_path):
    index = Index("i")
    for month in "may", "june":
        Path(month).mkdir()
        index.update(write_jsonl(tmp_path / month / "export.jsonl", [{"id": month, "text": "owl"}]))
        shutil.rmtree(month)
    assert sorted(ids(index.search("owl"))) == ["june", "may"]


@pytest.mark.parametrize("is_added_later", [False, True])
def test_namesakes_that_move_keep_their_own_ids(is_added_later, tmp_path):
    index = Index("i")
    folders = manuals("old/v1/html", "old/v2/html")
    for sources in zip(folders) if is_added_later else [folders]:
        index.update(*sources)
    before = owls(index)
    Path("old").rename("new")
    assert len(index.preview("new/v2/html").read) == 1
    for folder in "new/v2/html", "new/v1/html":
        assert astuple(index.update(folder)) == (0, 0, 0, 1, 0)
    assert owls(index) == before
    assert set(index.info().sources) == {str(tmp_path / f"new/v{n}/html") for n in (1, 2)}


def test_files_of_one_name_that_move_are_not_compared_in_pairs(monkeypatch, tmp_path):
    def files(folder):
        return [tmp_path / f"{folder}/{number}/README.md" for number in range(20)]

    for number, path in enumerate(files("old")):
        saved(f"owl {number}", path)
    index = Index("i")
    index.update(*files("old"))
    Path("old").rename("new")
    spy = Mock(wraps=file_source.inspect)
    monkeypatch.setattr(file_source, "inspect", spy)
    assert astuple(index.update(*files("new"))) == (0, 0, 0, 20, 0)
    assert spy.call_count <= 40


def test_an_unrelated_namesake_does_not_replace_a_folder_that_is_away():
    saved("owl a", "a/html/first.txt")
    index = Index("i")
    index.update("a/html")
    shutil.rmtree("a")
    index.update(*manuals("b/html"))
    assert owls(index) == {"a": "html/first.txt", "b/html": "b/html"}


@pytest.mark.parametrize("is_added_later", [False, True])
def test_a_file_that_two_sources_hold_is_refused_before_any_is_read(is_added_later, monkeypatch):
    index = Index("i")
    manuals("first", "docs")
    if is_added_later:
        index.update("docs")
    monkeypatch.setattr(SourceReader, "contents", None)
    with pytest.raises(SearchlabError, match=r"'docs/index.txt' belongs to .*docs; give"):
        index.update("first", *["docs"] * (not is_added_later), "docs/index.txt")


def test_encode_gives_the_ids_of_index(tiny):
    searchlab.encode(*manuals("a/html", "b/html"), output="vectors", model=tiny)
    assert searchlab.load_vectors("vectors")[0] == ["a/html/index.txt", "b/html/index.txt"]
