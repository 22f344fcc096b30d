"""Damaged bytes never become a result, and every kind of damage has a next step that works."""

import errno
import os
import random
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support import CLI, alter, build, ids, records, write_jsonl
from xxhash import xxh3_64_digest

from searchlab import Index, SearchlabError, encode

QUERIES = [('"barn owl"', "tfidf"), ("w7 w300 owl", "bm25"), ("w1 w2", "bm25(k1=2)")]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    choose, folder = random.Random(0), tmp_path_factory.mktemp("original")
    texts = {
        str(number): " ".join(f"w{choose.randrange(3000)}" for _ in range(40))
        + " barn owl" * (number % 15 == 0)
        for number in range(1500)
    }
    index = Index(folder / "index")
    index.update(write_jsonl(folder / "docs.jsonl", records(texts)))
    index.judging.add_queries({"q": "owl"})
    return index


def copy_of(index, name="copy"):
    shutil.rmtree(name, ignore_errors=True)
    return Index(shutil.copytree(index.path, Path(name)))


def overwrite(path, start, size=16384, seed=0):
    size = min(size, path.stat().st_size - start)
    with path.open("r+b") as file:
        file.seek(start)
        file.write(random.Random(seed).randbytes(size) if seed else bytes(size))


def results(index, queries=QUERIES):
    """Each search's hits, or None where it refuses and names the cure."""
    found = []
    for query, ranker in queries:
        try:
            hits = index.search(query, 100, ranker)
            found.append([(hit.id, hit.score, hit.snippet) for hit in hits])
        except SearchlabError as error:
            found.append(None if "check --repair" in str(error) else error)
    return found


@pytest.mark.parametrize("pattern", ["*.segment", "*.summary"])
def test_a_search_is_right_or_refused_wherever_the_damage_is(original, pattern):
    whole, refusals = results(original), 0
    assert len(whole[0]) == 100
    size = next(original.path.glob(pattern)).stat().st_size
    for seed, start in enumerate(range(0, size, min(16000, size // 5))):
        index = copy_of(original)
        overwrite(next(index.path.glob(pattern)), start, seed=seed % 2 * seed)
        found = results(index)
        assert all(hits in (None, right) for hits, right in zip(found, whole, strict=True))
        refusals += None in found
    assert refusals > 3


@pytest.mark.parametrize("start", [0.1, 0.5, 0.7, 0.95])
@pytest.mark.parametrize("job", ["compact()", "delete('3')", "update([{'text': 'owl'}])"])
def test_no_writer_reads_damage_or_hides_it(original, job, start):
    index, twin = copy_of(original), copy_of(original, "twin")
    segment = next(index.path.glob("*.segment"))
    overwrite(segment, int(start * segment.stat().st_size), seed=1)
    eval(f"twin.{job}", {"twin": twin})
    try:
        eval(f"index.{job}", {"index": index})
    except SearchlabError as error:
        assert "check --repair" in str(error)  # noqa: PT017
        assert not index.check(repair=True).problems
        eval(f"index.{job}", {"index": index})
    index.check(repair=True)
    assert results(index) == results(twin)


def test_a_search_verifies_only_what_it_reads(original, monkeypatch):
    verified, (source,) = [], original.info().sources
    monkeypatch.setattr("searchlab.checked_files.BLOCK", 1024)
    index = Index("small-blocks")
    index.update(source)
    monkeypatch.setattr(
        "searchlab.checked_files.xxh3_64_digest",
        lambda block: verified.append(len(block)) or xxh3_64_digest(block),
    )
    index.search("w7")
    assert 0 < sum(verified) < next(index.path.glob("*.segment")).stat().st_size / 2
    verified.clear()
    index.search("w7")
    assert verified == []


def test_damage_under_an_open_index_is_seen(original):
    index = copy_of(original)
    os.utime(segment := next(index.path.glob("*.segment")), (1e9, 1e9))
    assert None not in results(index)
    overwrite(segment, 0, segment.stat().st_size - 4096)
    assert results(index) == [None] * 3


@pytest.mark.parametrize("start", [0, 0.5])
@pytest.mark.parametrize("ranker", ["dense", "rerank"])
def test_damaged_vectors_are_refused(sample, start, ranker):
    index = copy_of(sample)
    shard = max(index.path.glob("*.faiss"), key=os.path.getsize)
    overwrite(shard, int(start * shard.stat().st_size), 2000, seed=1)
    assert results(index, [("hotel travel policy", ranker)]) == [None]


@pytest.mark.parametrize("pattern", ["*.segment", "*.summary", "*.faiss"])
def test_format_1_is_verified_before_and_after_its_first_write(pattern):
    for is_written in False, True:
        index = copy_of(Index(Path(__file__).with_name("format1") / "index"))
        overwrite(next(index.path.glob(pattern)), 100, 1, seed=1)
        if is_written:
            index.set_default_ranker(None)
        assert results(index, [("t1w3", "rerank")]) == [None]


def test_any_page_of_the_catalogue_may_go_and_the_advice_works(original):
    whole, (source,) = results(original), original.info().sources
    size = (original.path / "catalog.db").stat().st_size
    for seed, start in enumerate([*range(0, 22 * 16384, 16384), *range(9000, size, 5 * 16384)]):
        index = copy_of(original)
        overwrite(index.path / "catalog.db", start, seed=seed % 2 * seed)
        found = results(index)
        assert all(hits in (None, right) for hits, right in zip(found, whole, strict=True)), start
        assert index.check().problems
        report = index.check(repair=True)
        assert report.losses
        if "now empty" not in report.losses[0] and "documents may" not in report.losses[0]:
            assert index.info().documents == 1500
        index.update(source)
        assert (results(index), index.check().problems) == (whole, []), start
        assert "grades" in " ".join(report.losses) or index.judging.queries()


def test_a_repair_keeps_the_documents_around_a_broken_page(tiny):
    noise = random.Random(0).randbytes  # 200 bytes of each document that no compression removes
    index = build({str(number): f"laptop {noise(200).hex()}" for number in range(600)})
    index.embed(tiny, truncate=True)
    with closing(sqlite3.connect(catalog := index.path / "catalog.db")) as connection:
        [(block,)] = connection.execute("SELECT content FROM blocks WHERE first > 300 LIMIT 1")
    overwrite(catalog, catalog.read_bytes().index(block) // 16384 * 16384)
    assert not index.check(repair=True).problems
    assert 600 - 16384 / 200 < index.info().documents < 600
    assert index.info().vectors[0].missing == 0
    assert {"0", "599"} < set(ids(index.search("laptop", 600)))
    index.delete("0")
    assert list(index.path.glob("damaged*")) == []


@pytest.mark.parametrize("name", [b"tabledocuments", b"tableblocks"])
def test_a_repair_keeps_a_table_whose_name_is_damaged(name):
    index = build({"a": "owl"})
    catalog = index.path / "catalog.db"
    catalog.write_bytes(catalog.read_bytes().replace(name, name[:-1] + b"z"))
    report = index.check(repair=True)
    assert (bool(report.repaired), report.problems) == (True, [])
    assert ids(index.search("owl")) == ["a"]


@pytest.mark.parametrize("repairs", [False, True])
@pytest.mark.parametrize("mishap", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_deleted_or_emptied_catalogue(command, tiny, mishap, repairs):
    command("index", "i", write_jsonl("docs.jsonl", records({"a": "laptop"})))
    command("embed", "i", "--model", tiny)
    mishap(Path("indexes/i/catalog.db"))
    for job in ("search", "i", "laptop"), ("index", "i"), ("check", "i"):
        assert "check --repair" in command(*job, status=1).stderr
    if repairs:
        assert "Name its sources to `searchlab index`" in command("check", "--repair", "i").stdout
    command("index", "i", "docs.jsonl")
    assert ids(Index("i").search("laptop")) == ["a"]
    assert not list(Path("indexes/i").glob("*.faiss"))


@pytest.mark.parametrize("is_counted", [True, False])
def test_a_repair_says_that_commits_are_missing(command, is_counted):
    index = build({"a": "owl"})
    shutil.copy(index.path / "catalog.db", "older.db")
    index.update(records({"b": "owl"}))
    index.update(records({"c": "owl"}))
    shutil.copy("older.db", index.path / "catalog.db")
    if not is_counted:
        (index.path / "commits.count").unlink()
    assert "catalog.db is behind" in command("check", index.path, status=1).stdout
    if is_counted:
        with pytest.raises(SearchlabError, match="lacks its latest commits"):
            index.update(records({"d": "owl"}))
    printed = command("check", index.path, "--repair").stdout
    assert ("2 commits" if is_counted else "1 commit") + " had gone" in printed
    assert "are whole" not in printed
    assert (ids(index.search("owl")), index.check().problems) == (["a"], [])


def test_a_lost_grade_is_a_missing_commit():
    index = build({"a": "owl"})
    shutil.copy(index.path / "catalog.db", "older.db")
    index.judging.add_queries({"q": "owl"})
    shutil.copy("older.db", index.path / "catalog.db")
    assert "1 commit had gone" in index.check(repair=True).losses[0]


def test_altered_text_is_never_shown():
    index = build({"a": "barn owl"})
    index.update(records({"b": "bat"}))  # in another block
    alter(index, b"owl", b"cow")
    assert results(index, [("owl", "tfidf")]) == [None]
    assert ids(index.search("bat")) == ["b"]


def test_altered_text_is_never_indexed():
    index = build({"a": "barn owl", "b": "bat"})
    alter(index, b"owl", b"cow")
    with pytest.raises(SearchlabError, match="damaged in the document 'a'"):
        index.delete("b")
    assert results(index, [("owl", "tfidf")]) == [None]
    assert index.delete("a", "b") == 2


@pytest.mark.parametrize("seed", [0, 1])
def test_a_damaged_list_of_a_shards_documents_is_refused_and_repaired(sample, seed):
    index = copy_of(sample)
    with closing(sqlite3.connect(catalog := index.path / "catalog.db")) as connection:
        [(documents,)] = connection.execute("SELECT documents FROM shards LIMIT 1")
    overwrite(catalog, catalog.read_bytes().rindex(documents) + 16, 64, seed)
    assert results(index, [("hotel travel policy", "dense")]) == [None]
    assert "The vectors were lost" in index.check(repair=True).losses[0]
    assert (index.info().documents, index.check().problems) == (sample.info().documents, [])


def test_a_document_whose_listed_id_is_damaged_is_not_called_unknown():
    index = build({"a": "owl", "ab": "bat", "\xe9": "cow"})
    with closing(sqlite3.connect(index.path / "catalog.db")) as connection, connection:
        connection.execute("UPDATE documents SET id = 'x' || id")
    assert [index.document(key).text for key in ("a", "ab", "\xe9")] == ["owl", "bat", "cow"]
    for key in "", "aa", "\xff":
        with pytest.raises(SearchlabError, match="No document"):
            index.document(key)


def test_a_write_to_a_full_disk_names_the_cause(monkeypatch):
    index, usage = build({"a": "owl"}), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(SearchlabError, match="its disk is full"):
            index.delete("a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("has_log", [False, True])
def test_searching_works_on_a_full_disk(has_log):
    """A limit on the size of files makes writes fail as a full disk does."""
    index = build({"a": "owl"})
    with closing(sqlite3.connect(index.path / "catalog.db")) as server:
        if has_log:  # A reader of the last commit keeps the next one in the log.
            server.execute("BEGIN").execute("SELECT count(*) FROM documents").fetchall()
        index.update(records({"b": "owl"}))
        full = copy_of(index)
    result = subprocess.run(
        [*CLI, "search", full.path, "owl", "--format", "json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        text=True,
        env=os.environ | {"NUMBA_CACHE_DIR": str(Path("cache").absolute())} if has_log else None,
    )
    assert result.stdout.count('"id"') == 2, result.stderr


def test_an_old_sqlite_is_refused_in_a_sentence(command, monkeypatch):
    index = build({"a": "owl"})
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    for job in ("search", index.path, "owl"), ("index", "new", "-"), ("check", index.path):
        assert (
            "needs SQLite 3.35 or later, and this Python has 3.31.1"
            in command(*job, status=1).stderr
        )
    assert not Path("indexes").exists()


def test_altered_text_is_never_encoded(tiny):
    index = build({"a": "barn owl"})
    alter(index, b"owl", b"cow")
    with pytest.raises(SearchlabError, match="check --repair"):
        encode(index.path, output="vectors", model=tiny)


def test_a_query_is_embedded_where_nothing_can_be_cached(tiny, monkeypatch):
    index = build({"a": "laptop", "b": "hotel"})
    index.embed(shutil.copytree(tiny, Path("model").absolute()))

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("searchlab.encoders.native.cached_folder", fail)
    assert ids(index.search("laptop", ranker="dense")) == ["a", "b"]
