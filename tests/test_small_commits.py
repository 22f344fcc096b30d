"""A small commit writes a delta beside the summary's base, and must score like a fresh build."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import ids, records, write_jsonl

from searchlab import Index, SearchlabError
from searchlab.lexical import statistics
from searchlab.lexical.sorted_ids import SortedIds
from searchlab.store.summary_writer import SummaryWriter

QUERIES = ["w0", "w1 w7 w30", "w2 w90 rare", "w150 w3 w3"]
RANKERS = ["tfidf", "bm25", "tfidf(slope=1, title=2)"]


def text(rng):
    return " ".join(f"w{int(rng.paretovariate(0.4)) % 400}" for _ in range(rng.randint(0, 12)))


def texts(count, seed=0):
    rng = random.Random(seed)
    return {str(number): text(rng) for number in range(count)}


def answers(index):
    rankings = (found for spec in RANKERS for found in index.search_many(QUERIES, 40, spec))
    return [(found.ids, list(found.scores)) for found in rankings]


def fresh(*sources):
    shutil.rmtree("fresh", ignore_errors=True)
    Index("./fresh").update(*sources)
    return Index("./fresh")


def files(index, pattern="*.s*"):
    return set(index.path.glob(pattern))


@pytest.fixture
def amended(monkeypatch):
    """An index of several segments whose last commit was small, and which caches its norms."""
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 90)
    monkeypatch.setattr("searchlab.lexical.norm_cache._FEWEST_ROWS", 0)
    index = Index("./amended")
    index.update(records(texts(200)))
    index.update(records({"7": "w1 rare", "new": "w0 w0"}))
    return index


def test_additions_replacements_and_removals_score_like_a_fresh_build(monkeypatch):
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 150)
    rng, documents, index, summaries = random.Random(1), texts(400), Index("./grown"), []
    for _ in range(14):
        write_jsonl("a.jsonl", records(documents))
        index.update("a.jsonl")
        summaries.append(len(files(index, "*.summary")))
        assert answers(index) == answers(fresh("a.jsonl"))
        assert not index.check().problems
        recent = list(documents)[-3:]
        for key in [*rng.sample(list(documents), rng.randint(0, 2)), *recent[: rng.randint(0, 1)]]:
            documents.pop(key, None)
        for _ in range(rng.randint(0, 4)):
            documents[str(rng.randrange(800))] = f"{text(rng)} rare"
    assert summaries.count(1) >= 2  # The delta has grown into a new base.
    assert summaries.count(2) >= 9


def test_changed_sections_score_like_a_fresh_build():
    rng, index = random.Random(2), Index("./grown")
    Path("notes").mkdir()

    def write(number):
        sections = (f"# w{rng.randrange(9)}\n\n{text(rng)} os.path_{number}\n" for _ in range(2))
        Path(f"notes/{number}.md").write_text("\n".join(sections))

    for number in range(150):
        write(number)
    write_jsonl("a.jsonl", records(texts(100)))
    index.update("notes", "a.jsonl")
    for number in 3, 200, 200:
        write(number)
        index.update()
    Path("notes/5.md").unlink()
    index.update()
    assert len(files(index, "*.summary")) == 2
    assert answers(index) == answers(fresh("notes", "a.jsonl"))
    assert not index.check().problems


def test_small_commits_leave_the_base_alone_and_few_segments():
    index = Index("./grown")
    index.update(records(texts(1000)))
    settled = files(index)
    for number in range(40):
        index.update(records({f"new{number}": "w0 rare"}))
        assert index.info().segments <= 6
    assert settled < files(index)
    assert sum(map(os.path.getsize, files(index, "*.summary") - settled)) < 1000
    assert len(index.search("rare", 100)) == 40


def test_deleting_erases_an_id_from_the_base_and_the_delta(amended):
    amended.update(records({"secret-one": "w0"}))
    amended.compact()
    amended.update(records({"secret-two": "w0"}))
    amended.delete("secret-one", "secret-two")
    assert not any(b"secret" in path.read_bytes() for path in files(amended))


def test_only_the_first_search_after_a_commit_passes_over_the_postings(amended, monkeypatch):
    passes, real = [], statistics.vector_lengths
    monkeypatch.setattr(statistics, "vector_lengths", lambda *a: passes.append(1) or real(*a))
    Index.open(amended.path).search("w0", ranker="bm25")
    assert not passes
    expected = Index.open(amended.path).search("w0", ranker="tfidf")
    amended.set_default_ranker("tfidf")
    assert Index.open(amended.path).search("w0") == expected
    assert len(passes) == amended.info().segments
    assert len(files(amended, "*.norms")) == 1
    amended.update(records({"newer": "w0"}))
    assert not files(amended, "*.norms")


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[::-1]])
def test_damaged_norms_are_derived_again(amended, damage):
    expected = answers(amended)
    [path] = files(amended, "*.norms")
    path.write_bytes(damage(whole := path.read_bytes()))
    assert answers(Index.open(amended.path)) == expected
    assert path.read_bytes() == whole


def test_norms_that_cannot_be_kept_are_still_used(amended):
    expected = answers(amended)
    [path] = files(amended, "*.norms")
    path.unlink()
    path.mkdir()
    assert answers(Index.open(amended.path)) == expected


def test_check_finds_statistics_that_have_drifted(amended, monkeypatch):
    with monkeypatch.context() as faulty:
        faulty.setattr(SummaryWriter, "remove", lambda *_: None)
        amended.update(records({"9": "owl"}))
    [problem] = amended.check().problems
    assert (Path(problem.file).suffix, problem.fault) == (".summary", "altered")
    assert not amended.check(repair=True).problems
    final = texts(200) | {"7": "w1 rare", "new": "w0 w0", "9": "owl"}
    assert answers(amended) == answers(fresh(records(final)))


@pytest.mark.parametrize("which", [min, max])
def test_a_lost_base_or_delta_is_repaired(amended, which):
    expected = answers(amended)
    which(files(amended, "*.summary"), key=os.path.getsize).unlink()
    assert [problem.fault for problem in amended.check().problems] == ["missing"]
    assert not amended.check(repair=True).problems
    assert answers(amended) == expected
    assert ids(amended.search("rare")) == ["7"]


@pytest.mark.parametrize("which", ["min", "max"])
def test_a_segment_that_the_catalogue_has_lost_is_noticed_and_built_again(amended, which):
    expected = answers(amended)
    with closing(sqlite3.connect(amended.path / "catalog.db")) as catalog, catalog:
        catalog.execute(
            f"DELETE FROM segments WHERE number = (SELECT {which}(number) FROM segments)"
        )
    with pytest.raises(SearchlabError, match="check --repair"):  # A write must not hide it.
        amended.update(records({"later": "owl"}))
    with pytest.raises(SearchlabError, match="check --repair"):
        amended.set_default_ranker("bm25")
    with pytest.raises(SearchlabError, match="check --repair"):
        Index(amended.path).search_many(["rare"], ranker="bm25")
    report = amended.check(repair=True)
    assert (report.problems, report.losses, answers(amended)) == ([], [], expected)


def test_norms_that_cannot_be_removed_keep_no_deleted_text(amended):
    amended.update(records({"secret": "secret"}))
    for number in range(50):
        (amended.path / f"{number:032}.norms").mkdir()
    amended.delete("secret")
    assert not any(b"secret" in path.read_bytes() for path in files(amended))


@pytest.mark.parametrize("seed", range(30))
def test_ids_are_sorted_and_merged_by_their_bytes(seed):
    rng = random.Random(seed)
    pieces = ["a", "b", "\x01", "é", "\U0001f989", "https://example.org/"]
    keys = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(rng.randint(0, 60))]
    numbered = list(enumerate(dict.fromkeys(keys), 1))
    cut = rng.randint(0, len(numbered))
    removed = np.array([number for number, _ in numbered if rng.random() < 0.3], np.int64)

    def sort(pairs, removed):
        terminated = "".join(f"{key}\0" for _, key in pairs).encode()
        return SortedIds.sort(terminated, np.array([n for n, _ in pairs], np.int64), removed)

    merged = sort(numbered[:cut], removed[:0]).changed(removed, sort(numbered[cut:], removed))
    expected = sorted((key, number) for number, key in numbered if number not in removed)
    assert list(zip(merged.ids.decode(), merged.numbers, strict=True)) == expected
