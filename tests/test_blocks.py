"""Documents are compressed in blocks, and every promise about them holds all the same."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from support import alter, build, ids, records, stored_documents, write_jsonl

from searchlab import Index, SearchlabError
from searchlab.store import blocks
from searchlab.store.block_packing import Fields, pack
from searchlab.store.block_writer import BlockWriter

FORMAT_2 = Path(__file__).with_name("format2") / "index"


def sql(index, statement):
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog, catalog:
        return catalog.execute(statement).fetchall()


def altered(index, repair=False):
    return [problem.document for problem in index.check(repair=repair).problems]


BITS = st.integers(0, blocks.SPAN - 1)


@given(st.dictionaries(BITS, st.tuples(*[st.text(max_size=70)] * 3), min_size=1))
def test_each_document_is_found_in_its_block(documents):
    bits = sorted(documents)
    fields = Fields.of(*zip(*map(documents.get, bits), strict=True), ["{}"] * len(bits))
    found = {}
    for first, live, _, metadata, content in pack(0, np.array(bits), fields):
        assert metadata == b""
        joined = blocks.unpack_joined(content, first, live)
        for number in blocks.numbers_in(first, live):
            found[number] = blocks.fields_of(joined, number - first, live)
    assert found == documents


def test_a_block_ends_at_its_size_or_at_the_span_of_its_numbers():
    numbers, sizes = [1, 2, 3, 4, 5, 67, 68], [2043, 2043, 0, 9000, 0, 0, 0]
    metadata = ["{}"] * 5 + ['{"a":1}', "{}"]
    fields = Fields.of(["i"] * 7, [""] * 7, ["x" * size for size in sizes], metadata)
    packed = pack(0, np.array(numbers), fields)
    assert [blocks.numbers_in(*block[:2]) for block in packed] == [[1, 2], [3], [4], [5, 67], [68]]
    assert [bool(block.metadata) for block in packed] == [False, False, False, True, False]
    assert blocks.unpack_metadata(packed[3].metadata, *packed[3][:2]) == [b"{}", b'{"a":1}']


@given(st.lists(st.sampled_from([b"\xff", b"\xfe", b"x", b"x" * 61])).map(b"".join), BITS)
def test_no_field_is_sought_beyond_a_block_that_lacks_separators(content, bit):
    assert max(blocks._find_fields(content, bit, 2**blocks.SPAN - 1)) <= len(content)


def test_hits_that_share_a_block_have_it_unpacked_once(monkeypatch):
    index = Index("index")
    index.update(
        {"_id": f"{number % 7}-{number}", "text": f"fox {number}"} for number in range(100)
    )
    unpacked, unpack = [], blocks.unpack_joined
    monkeypatch.setattr(blocks, "unpack_joined", lambda *a: unpacked.append(a) or unpack(*a))
    hits = index.search("fox", 100, "bm25")
    assert [hit.id for hit in hits] == sorted(f"{n % 7}-{n}" for n in range(100))[::-1]
    assert all(hit.snippet == f"fox {hit.id[2:]}" for hit in hits)
    assert len(unpacked) == len(set(unpacked)) > 1


def test_any_series_of_changes_leaves_the_documents_that_it_should():
    choose, index = random.Random(0), Index("i")
    pieces = ["", "owl ", "\0", "\xff\xfe", "\U0001f989", "bat " * 40, "long " * 1200]
    files = {"a.jsonl": {}, "b.jsonl": {}}
    for _ in range(8):
        for number in choose.sample(range(400), 120):
            key = f"\xe9{number}"
            old = files["a.jsonl"].pop(key, None) or files["b.jsonl"].pop(key, None)
            title, text = choose.choices(pieces, [9, 9, 9, 9, 9, 3, 1], k=2)
            new = {"id": key, "title": title, "text": text, "n": choose.randrange(3)}
            if record := choose.choice([None, old, new, new]):
                files[choose.choice(list(files))][key] = record
        paths = [write_jsonl(name, held.values()) for name, held in files.items()]
        index.update(*paths, prune=True)
        if choose.random() < 0.3:
            index.compact()
        wanted = [record for held in files.values() for record in held.values()]
        assert sorted(stored_documents(index)) == sorted(
            (record["id"], record["title"], record["text"], {"n": record["n"]}) for record in wanted
        )
        assert list(index.info().sources.values()) == [len(held) for held in files.values()]
    assert not index.check().problems
    assert set(ids(index.search("bat", 999, "bm25", where="n = 1 and title = 'owl '"))) == {
        record["id"]
        for record in wanted
        if (record["n"], record["title"], record["text"][:3]) == (1, "owl ", "bat")
    }


@pytest.mark.parametrize("features", [zstandard.backend_features, set()])
def test_a_record_meets_those_that_are_still_being_packed(monkeypatch, features):
    monkeypatch.setattr("searchlab.store.blocks.backend_features", features)
    rows = [{"id": str(number), "text": f"owl {number} " * 20} for number in range(2048)]
    bad = {"id": "1023", "text": {}}
    index = Index("i")
    changes = index.update([*rows[:1024], bad, *rows[1024:], rows[-1]], skip_bad=True)
    assert (changes.added, changes.skipped) == (2048, 2)
    assert stored_documents(index) == [(row["id"], "", row["text"], {}) for row in rows]
    assert not index.check().problems


def test_a_commit_that_the_disk_undoes_leaves_no_block(monkeypatch):
    index, count = build({"a": "owl"}), BlockWriter.count

    def fail(writer, *arguments):
        count(writer, *arguments)
        writer._catalog.execute("ROLLBACK")  # as SQLite does when a write fails
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(BlockWriter, "count", fail)
    with pytest.raises(SearchlabError, match="disk I/O error"):
        index.update({"id": number, "text": "bat " * 90} for number in range(600))
    assert (len(stored_documents(index)), index.check().problems) == (1, [])


def test_replaced_text_does_not_pile_up_and_compact_joins_small_blocks():
    index = build({"a": "owl " * 50})
    for number in range(10):
        index.update(records({"a": f"bat {number}", str(number): "barn owl " * 9}))
    size = "SELECT count(*), sum(length(content)) FROM blocks"
    before, [(count, length)] = stored_documents(index), sql(index, size)
    assert count == 10
    index.compact()
    [(count, joined_length)] = sql(index, size)
    assert (count, stored_documents(index)) == (1, before)
    assert joined_length < length / 3


@pytest.mark.parametrize("column", ["content", "metadata"])
def test_a_bad_byte_hurts_one_block_whose_documents_are_named_and_restored(column):
    rows = [{"id": number, "text": f"owl {number} " * 90, "n": number} for number in range(30)]
    index = Index("i")
    index.update(write_jsonl("docs.jsonl", rows))
    whole = sorted(stored_documents(index))
    [(first,), (after,)] = sql(index, "SELECT first FROM blocks LIMIT 2 OFFSET 1")
    hurt = [str(number - 1) for number in range(first, after)]
    cut = f"CAST(substr({column}, 1, 5) || 'x' || substr({column}, 7) AS BLOB)"
    sql(index, f"UPDATE blocks SET {column} = {cut} WHERE first = {first}")
    assert altered(index) == hurt
    with pytest.raises(SearchlabError, match=f"damaged in the document '{hurt[1]}'"):
        index.document(hurt[1])
    if column == "content":
        assert ids(index.search("owl", where="n = 29")) == ["29"]
    else:
        with pytest.raises(SearchlabError, match="check --repair"):
            index.search("owl", where="n = 29")
    assert altered(index, repair=True) == hurt
    assert index.update().updated == len(hurt)
    assert (sorted(stored_documents(index)), altered(index)) == (whole, [])


def test_the_rest_of_a_damaged_block_stays_refused_when_one_document_is_replaced():
    index = build({"a": "barn owl", "b": "bat", "c": "cat", "d": "dog", "e": "eel"})
    alter(index, b"owl", b"cow")
    index.update(records({"b": "bat"}))
    assert altered(index) == ["a", "c", "d", "e"]
    assert index.document("b").text == "bat"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE documents SET number = 3 - number",
        "UPDATE documents SET id = 'x' || id",
        "DELETE FROM documents WHERE id = 'a'",
        "UPDATE counts SET count = 0",
    ],
)
def test_the_lists_of_ids_and_counts_are_checked_and_made_again(damage):
    index = build({"a": "owl", "b": "bat"})
    sql(index, damage)
    report = index.check(repair=True)
    assert (len(report.repaired), report.problems, len(report.losses)) == (1, [], 1)
    assert [index.document(key).text for key in "ab"] == ["owl", "bat"]
    assert list(index.info().sources.values()) == [2]


@pytest.mark.parametrize("number", [2, 99])
def test_a_wrong_number_for_an_id_shows_and_deletes_no_other_document(number):
    index = build({"a": "owl", "b": "bat"})
    sql(index, f"UPDATE documents SET number = {number} WHERE id = 'a'")
    assert index.document("a").text == "owl"
    with pytest.raises(SearchlabError, match="check --repair"):
        index.delete("a")
    assert index.document("b").text == "bat"


def test_a_filter_still_refuses_lost_metadata_once_its_block_is_written_again():
    index, rows = Index("i"), [{"id": key, "text": "owl", "kind": "barn"} for key in "abcde"]
    index.update(rows)
    alter(index, b"barn", b"snow", "metadata")
    index.update(rows[:1])
    with pytest.raises(SearchlabError, match="check --repair"):
        index.search_many(["owl"], where="kind = 'barn'")
    index.update(rows)
    assert len(index.search("owl", where="kind = 'barn'", fold=False)) == 5


def test_a_filter_reads_metadata_exactly_as_it_was_given():
    values = [2**64, 2**64 + 1, "a\0b", "a", "cut \ud83d"]
    index = Index("i")
    index.update({"id": place, "text": "owl", "n": value} for place, value in enumerate(values))
    for where, wanted in (f"n = {2**64 + 1}", "1"), ("n = 'a'", "3"), ("n like 'cut%'", "4"):
        assert ids(index.search("owl", where=where)) == [wanted]


def test_a_grade_follows_the_content_of_its_document():
    index = build({"a": "owl", "b": "bat"})
    index.judging.add_qrels({"q": {"a": 1, "b": 1, "late": 1}}, {"q": "owl"})
    for texts, changed in ({"a": "cow"}, 1), ({"a": "owl"}, 0), ({"late": "owl"}, 1):
        index.update(records(texts))
        assert index.info().judgments.changed == changed


def test_a_migration_keeps_every_document_and_hides_no_damage():
    index = Index(shutil.copytree(FORMAT_2, Path("old")))
    before, grades = stored_documents(index), index.info().judgments
    index.set_default_ranker(None)
    assert (stored_documents(index), index.info().judgments) == (before, grades)

    index = Index(shutil.copytree(FORMAT_2, Path("altered")))
    sql(index, "UPDATE documents SET text = CAST(x'ff' AS TEXT) WHERE id = '1-1'")
    assert altered(index) == ["1-1"]
    index.set_default_ranker(None)
    assert (index.info().format, altered(index)) == (3, ["1-1"])


def test_a_broken_catalogue_of_format_2_is_salvaged():
    index = Index(shutil.copytree(FORMAT_2, Path("old")))
    before, catalog = stored_documents(index), index.path / "catalog.db"
    catalog.write_bytes(catalog.read_bytes().replace(b"tabledocuments", b"tabledocumentz"))
    assert not index.check(repair=True).problems
    assert (index.info().format, stored_documents(index)) == (3, before)
