import logging
import os
import subprocess
import sys
import threading
import tracemalloc
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, read_jsonl, saved

from searchlab import Index, SearchlabError
from searchlab.analysis.analyzer import STOPPED, Analyzer
from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.strings import Interner, Strings
from searchlab.analysis.term_cache import TermCache
from searchlab.arrays import offsets_of
from searchlab.checked_files import CheckedFile
from searchlab.lexical.inversion import invert
from searchlab.lexical.matches import occurrences
from searchlab.lexical.positions import DOCUMENT_SHIFT, FIELD_SHIFT
from searchlab.lexical.segment import Segment
from searchlab.lexical.segment_draft import Rows, SegmentDraft
from searchlab.store.segment_builder import SegmentBuilder
from searchlab.worker_process import WorkerProcess

PIECES = [
    *("running", "Runs", "s", "the", "'s", "C++", "café", "e\u0301", "\u0301", "\u00ad", "ﾃﾞｰﾀ"),
    *("책과", "한국어", "维生", "ภาษา", "ışık", "\x1b[1m", "\x1b]a b\x07", "\0", " ", " ", "\n"),
]
ANALYZERS = [Analyzer(), Analyzer("porter", ()), Analyzer("turkish"), Analyzer(version=1)]


def in_small_steps(monkeypatch):
    monkeypatch.setattr("searchlab.store.segment_builder._BATCH_CHARACTERS", 1000)
    monkeypatch.setattr("searchlab.lexical.segment_draft._MOST_CHARACTERS", 12)
    monkeypatch.setattr("searchlab.analysis.term_cache._CHUNK", 5)


@given(
    st.sampled_from(ANALYZERS),
    st.lists(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), min_size=2, max_size=8),
)
def test_a_segment_holds_what_the_analyzer_finds(monkeypatch, analyzer, fields):
    in_small_steps(monkeypatch)
    fields = fields + [""] * (len(fields) % 2)
    earlier = SegmentDraft(cache := TermCache(analyzer))
    earlier.add(Rows([1], [EncodedTexts.of([" ".join(PIECES[::2]), fields[-1]])]))
    earlier.finish()
    draft = SegmentDraft(cache)
    for row in range(len(fields) // 2):
        draft.add(Rows([7 + 2 * row], [EncodedTexts.of(fields[2 * row : 2 * row + 2])]))
    (path := Path("segment")).unlink(missing_ok=True)
    draft.finish().write(path)
    segment, tokens = Segment(CheckedFile(path)), analyzer.analyze(fields)

    terms = tokens.dictionary.strings
    assert segment.numbers.tolist() == list(range(7, 7 + len(fields), 2))
    assert segment.dictionary.strings.decode() == terms.decode()
    assert segment.dictionary.find(terms).tolist() == list(range(terms.size))
    field = np.arange(len(fields)).repeat(np.diff(tokens.offsets))
    places = np.arange(len(field)) - tokens.offsets[field]
    places += field // 2 << DOCUMENT_SHIFT | field % 2 << FIELD_SHIFT
    for term in range(terms.size):
        found = occurrences(segment, term, np.ones(len(segment), bool))
        assert found.tolist() == places[tokens.terms == term].tolist()
    words, firsts = segment.words(), np.unique(tokens.words, return_index=True)[1]
    assert words.take(np.arange(len(words.terms))) == [
        (spelling, tokens.terms[first], field[first] // 2)
        for spelling, first in zip(tokens.spellings, firsts, strict=True)
        if tokens.terms[first] != STOPPED
    ]


@given(st.lists(st.text("ab", max_size=3).map("abcdefghij".__add__) | st.text("aé", max_size=14)))
def test_words_that_differ_only_late_or_in_length_get_their_own_numbers(words):
    interner, numbers = Interner(1), {word: n for n, word in enumerate(dict.fromkeys(words))}
    for _ in range(2):  # The second time, most are in its cache.
        assert interner.add_all(Strings.of(words)).tolist() == [numbers[word] for word in words]
    assert interner.strings.decode() == list(numbers)


@pytest.mark.parametrize("few", [0, 1000])
@given(st.lists(st.text("a\0é\U0001f989", max_size=5), min_size=1), st.integers(0, 9))
def test_encoded_texts_can_be_cut_and_joined(monkeypatch, few, texts, cut):
    monkeypatch.setattr("searchlab.analysis.encoded_texts._FEW", few)
    whole, cut = EncodedTexts.of(texts), min(cut, len(texts))
    again = EncodedTexts.joined([whole.part(0, cut), whole.part(cut, whole.size)])
    assert (again.decode(), again.lengths.tolist()) == (texts, list(map(len, texts)))
    foreign = [again.data[start : end - 1].decode() for start, end in again.beyond_ascii()]
    assert foreign == [text for text in texts if not text.isascii()]


def test_the_size_of_batches_changes_no_byte(monkeypatch):
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 8)
    records = list(read_jsonl(SAMPLE / "corpus.jsonl"))[:20]
    for number, record in enumerate(records[:6]):
        text = f"# getName{number}\n{record['text']}\n## NOT IN\nos.path.join --dry-run"
        saved(text, f"files/{number}.md")

    def segments(name):
        Index(name).update(records)
        Index(name).update("files")
        return sorted(path.read_bytes() for path in Path(name).glob("*.segment"))

    usual = segments("./usual")
    in_small_steps(monkeypatch)
    assert len(usual) > 3
    assert segments("./small") == usual


def test_a_long_text_is_split_a_piece_at_a_time(monkeypatch):
    monkeypatch.setattr("searchlab.lexical.segment_draft._MOST_CHARACTERS", 10_000)
    draft, text = SegmentDraft(TermCache(Analyzer())), "seven words " * 100_000
    draft.add(Rows([1], [EncodedTexts.of(["", "Load the kernels."])]))
    rows = Rows([2], [EncodedTexts.of(["", text])])
    tracemalloc.start()
    draft.add(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * len(text)
    assert draft.finish().text_lengths.tolist() == [2, 200_000]


def test_a_segment_takes_as_many_pairs_of_counts_as_have_codes():
    def inverted(count):
        """One row, in which each term has its own pair."""
        in_title, in_text = np.divmod(np.arange(1, count + 1), 256)
        terms = np.tile(np.arange(count, dtype=np.int32), 2).repeat(np.r_[in_title, in_text])
        return invert(terms, offsets_of(np.array([in_title.sum(), in_text.sum()])), count)

    for count in 256, 257, 65_536:
        lists = inverted(count)
        pairs = 256 * lists.title_counts + lists.text_counts
        assert np.array_equal(pairs[lists.codes], np.arange(1, count + 1))
    with pytest.raises(SearchlabError, match="titles are too long"):
        inverted(65_537)


@pytest.mark.parametrize("step", ["add", "finish"])
def test_a_failure_in_the_background_leaves_no_index(monkeypatch, step):
    def fail(*_):
        raise SearchlabError("It failed.")

    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 100)
    monkeypatch.setattr(SegmentDraft, step, fail)
    with pytest.raises(SearchlabError, match="It failed"):
        Index("./index").update(SAMPLE / "corpus.jsonl")
    assert not Path("index").exists()


def test_a_draft_that_failed_is_not_finished(monkeypatch):
    monkeypatch.setattr(SegmentDraft, "add", Mock(side_effect=MemoryError))
    monkeypatch.setattr(SegmentDraft, "finish", finish := Mock())
    with closing(SegmentBuilder()) as builder:
        builder.add(Analyzer(), [1], EncodedTexts.of(["title", "text"]), [None])
        builder.write(False, Path("segment"))
        with pytest.raises(MemoryError):
            builder.wait()
        builder.wait()  # for the jobs behind it
    finish.assert_not_called()


def test_a_bad_record_stops_the_threads(monkeypatch):
    monkeypatch.setattr("searchlab.store.segments.CAPACITY", 100)
    records = [{"id": number, "text": "word"} for number in range(3000)]
    before = set(threading.enumerate())
    with pytest.raises(SearchlabError, match="record 3001"):
        Index("./index").update([*records, {"id": []}])
    assert set(threading.enumerate()) <= before
    assert not Path("index").exists()


def test_a_helpers_errors_and_messages_reach_its_parent(caplog):
    with closing(WorkerProcess()) as helper:
        helper.call(os.system, "echo Using a proxy")  # What it prints is no reply.
        with pytest.raises(FileNotFoundError):
            helper.call(os.remove, "missing")
        helper.call(logging.getLogger("searchlab.kernels").warning, "%d%% done", 100)
    assert caplog.messages == ["100% done"]


def test_a_helper_imports_no_file_of_the_users_and_its_death_is_reported(monkeypatch):
    Path("pickle.py").write_text("raise SystemExit(3)")
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    with closing(WorkerProcess()) as helper:
        assert helper.call(abs, -1) == 1
        helper.stop()
        with pytest.raises(SearchlabError, match="ended with status -9"):
            helper.call(abs, -1)


def test_a_helper_ends_quietly_with_its_parent():
    code = "import os, searchlab.worker_process as w; kept = w.WorkerProcess(); os._exit(7)"
    # The helper shares stderr, so this returns only once it has ended too.
    result = subprocess.run([sys.executable, "-c", code], stderr=subprocess.PIPE, timeout=60)
    assert (result.returncode, result.stderr) == (7, b"")
