"""A file's `path` and `modified`, which are metadata but no part of its document."""

import os
from dataclasses import astuple
from datetime import datetime

import pytest
from support import client_of, ids, saved

from searchlab import Index, SearchlabError

TIMES = {
    "docs/a.txt": "2025-12-31T23:59:59Z",
    "docs/guide/b.txt": "2026-01-01T00:00:00Z",
    "docs/guide/c.txt": "2026-03-04T05:06:07Z",
}


def touch(path, time):
    os.utime(path, (0, datetime.fromisoformat(time).timestamp()))


@pytest.fixture
def index(tmp_path):
    for path, time in TIMES.items():
        touch(saved(f"owl {path}", path), time)
    index = Index("i")
    index.update(tmp_path / "docs")
    return index


def passing(index, where):
    return sorted(ids(index.search("owl", ranker="bm25", where=where)))


def test_hits_and_documents_show_them(index):
    expected = {key: {"extension": "txt", "path": key, "modified": TIMES[key]} for key in TIMES}
    assert {hit.id: hit.metadata for hit in index.search("owl")} == expected
    assert {key: index.document(key).metadata for key in TIMES} == expected


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("modified>=2026-01-01", "bc"),
        ("modified < 2026", "a"),
        ("Modified = 2026-03", "c"),
        ("modified > 2026-01-01T00:59:59+01:00", "bc"),
        ("path like 'docs/guide/%'", "bc"),
        ("path = 'docs/a.txt'", "a"),
        ("path like '/%'", ""),
    ],
)
def test_filters(index, where, names):
    assert passing(index, where) == [key for key in TIMES if key[-5] in names]


def test_touching_a_file_changes_only_its_time(index, tiny):
    index.embed(tiny)
    index.judging.add_qrels({"q": {"docs/a.txt": 1}}, {"q": "owl"})
    assert passing(index, "modified >= 2027") == []
    touch("docs/a.txt", "2027-01-01T00:00:00Z")
    assert astuple(index.update("docs")) == (0, 0, 0, 3, 0)
    assert passing(index, "modified >= 2027") == ["docs/a.txt"]
    assert index.info().vectors[0].missing == index.info().judgments.changed == 0


def test_records_keep_their_own_fields_and_get_none(index):
    index.update(saved("id,text,Path\nown,owl,docs/guide/x\n", "a.csv"))
    assert index.document("own").metadata == {"Path": "docs/guide/x"}
    assert passing(index, "path like 'docs/guide/%'") == [*list(TIMES)[1:], "own"]
    assert passing(index, "modified is null") == ["own"]
    with pytest.raises(SearchlabError, match=r"there are .*path, modified"):
        passing(index, "date = 1")


def test_facets_choose_a_subfolder_or_a_period_and_show_no_absolute_path(index, tmp_path):
    choices = {facet.field: facet.choices for facet in index.facets()}
    assert [(choice.value, choice.documents) for choice in choices["modified"]] == [
        ("2025", 1),
        ("2026", 2),
    ]
    assert [(choice.value, choice.documents) for choice in choices["path"]] == [("docs/guide/", 2)]
    for choice in choices["modified"] + choices["path"]:
        assert len(passing(index, choice.where)) == choice.documents
    reply = client_of(index).get("/api/facets?where=path = 'x'").text
    assert "docs/a.txt" in reply
    assert tmp_path.name not in reply
