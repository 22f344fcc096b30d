"""What the commands and the server do, a Python user can do."""

import io

import pytest
from support import build, ids, records

import searchlab
from searchlab import UsageError


@pytest.fixture
def index():
    return build({"a": "red fox", "b": "A hen sleeps. A red red fox and a hen.", "c": "blue fish"})


def test_every_public_name_loads():
    assert {"Index", "train", "write_run"} <= set(searchlab.__all__)
    assert all(getattr(searchlab, name) for name in searchlab.__all__)
    assert not hasattr(searchlab, "Snapshot")


def test_a_pinned_index_sees_one_commit_while_another_is_made(index):
    def job(pinned):
        before = pinned.commit()
        index.update(records({"d": "a new fox"}))
        assert ("d" in index, "d" in pinned, pinned.commit()) == (True, False, before)
        assert sorted(ids(pinned.search("fox"))) == ["a", "b"]
        return pinned

    assert "d" in index.pinned(job)


def test_a_pinned_index_lists_the_fields_of_its_commit(index):
    def job(pinned):
        index.update([{"id": name, "text": "fox", "colour": name} for name in ("red", "grey")])
        assert "colour" in index.fields()
        assert [facet.field for facet in index.facets()] == ["colour"]
        return "colour" in pinned.fields(), pinned.facets()

    assert index.pinned(job) == (False, [])


def test_lists_side_by_side_default_to_the_usual_rankers(index):
    lists = index.side_by_side("fox")
    assert [found.ranker for found in lists] == index.rankers() == ["tfidf", "bm25"]
    for found in lists:
        assert ids(found.hits) == ids(index.search("fox", ranker=found.ranker))
    assert [hit.moved for hit in lists[0].hits] == [0, 0]
    with pytest.raises(UsageError, match="at least 1"):
        index.side_by_side("fox", 0)


def test_a_hit_and_its_document_show_the_same_matches(index):
    [hit] = index.search("fish")
    assert hit.highlighted() == "blue **fish**"
    view = index.view(hit.id, "fish", span=hit.span)
    assert (view.text, view.highlights) == ("blue fish", ((5, 9),))
    assert view.passage.highlights == view.highlights
    assert index.view(hit.id, "fish", start=5, size=2).highlights == ((0, 2),)
    with pytest.raises(UsageError, match="negative"):
        index.view(hit.id, start=-1)


def test_an_unknown_id_has_the_documented_error(index):
    for call in index.document, index.view, index.thumbnail, lambda key: index.search(like=key):
        with pytest.raises(searchlab.UnknownIdError, match="'nothing'"):
            call("nothing")


def test_an_index_gives_the_model_that_embedded_it(sample, tiny, index):
    assert (sample.models(), index.models()) == ([str(tiny)], [])
    assert (sample.model().embed(["a"]) == searchlab.Model(tiny).embed(["a"])).all()


def test_warming_up_refuses_a_ranker_that_cannot_run(index):
    index.warm_up()
    with pytest.raises(searchlab.SearchlabError, match="no vectors"):
        index.warm_up(["dense"])


def test_a_run_is_written_as_the_command_writes_it(index, command, tmp_path):
    (tmp_path / "queries.jsonl").write_text('{"_id": "1", "text": "fox"}\n')
    searchlab.write_run(index.run("queries.jsonl"), text := io.StringIO(), ranker="tfidf")
    assert text.getvalue() == command("run", index.path, "queries.jsonl").stdout != ""
