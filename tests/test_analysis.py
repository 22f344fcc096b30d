import re
from unittest.mock import patch

import numpy as np
import pytest
import Stemmer
from hypothesis import given, settings
from hypothesis import strategies as st

from searchlab.analysis.analyzer import LUCENE_STOP_WORDS, STOPPED, Analyzer
from searchlab.analysis.identifiers import camel_parts, identifiers
from searchlab.analysis.sieve import Sieve
from searchlab.analysis.strings import ABSENT, Dictionary, Interner, Strings, intern

analyze = Analyzer()


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("The Running of the bulls", "run bull"),
        ("vitamin D, 25 mg", "vitamin d 25 mg"),
        ("Luther's and Luther’s thesis; O'Shea", "luther luther thesi o shea"),
        ("C++, c#, C and CD4+ cells, issue#4", "c++ c# c cd4 cell issu 4"),
        ("os.path.join --dry-run snake_case", "os path join dri run snake case"),
        ("CAFÉ cafe\u0301 ﬁsh Ｆｉｓｈ Straße", "cafe cafe fish fish strass"),
        ("hy\u00adphen nul\0byte a\u00a0b—c Java™ ❤️", "hyphen nul byte b c java"),
        ("维生素D3片", "维 生 素 d3 片"),
        ("ภาษาไทย 한국어 가", "ภาษ าษา ษาไ าไท ไทย 한국 국어 가"),
        ("ﾃﾞｰﾀ データ", "デー ータ デー ータ"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        (" \u0301 ...", ""),
    ],
)
def test_terms(text, terms):
    assert analyze(text) == terms.split()


_AWKWARD = [
    *"acs'’+#?=-. \n\0\x1b[m]\x07CJoʻl·é\u0301\u0338\u030c\u00ad\u200d\ud800ﾃﾞ维책과을ภา9",
    *("The", "running", "'s", "C++", "\x1b[1;31m", "\x1b]8;;a b\x07", "\x1b[2C"),
]


@pytest.mark.parametrize("analyzer", [analyze, Analyzer(version=1), Analyzer("porter", ("c",))])
@given(st.lists(st.lists(st.sampled_from(_AWKWARD), max_size=20).map("".join), max_size=4))
def test_a_query_has_the_terms_that_it_would_have_as_a_document(analyzer, texts):
    assert analyzer.terms(texts) == list(map(analyzer, texts))
    for text, terms in zip(texts, analyzer.word_terms(texts), strict=True):
        assert [term is None for term in terms] == list(analyzer.analyze([text]).terms == STOPPED)


def test_the_memory_of_queries_words_is_bounded(monkeypatch):
    monkeypatch.setattr("searchlab.analysis.word_cache._MOST_CHARACTERS", 100)
    analyzer = Analyzer()
    for number in range(100):
        assert analyzer.terms([f"the owls w{number}"]) == [["owl", f"w{number}"]]
    assert len(analyzer._piece_terms) < 40


@given(st.text("abehinstTA019 _-.,\n"))
def test_plain_text_is_split_as_by_a_regular_expression(text):
    words = re.findall("[a-z0-9]+", text.lower())
    kept = [word for word in words if word not in LUCENE_STOP_WORDS]
    assert analyze(text) == Stemmer.Stemmer("english").stemWords(kept)


@given(st.lists(st.text() | st.text("cs'+#语ไ한 "), max_size=5))
def test_a_text_is_analysed_alike_in_any_batch(texts):
    tokens = analyze.analyze(texts)
    terms = tokens.dictionary.strings.decode()
    for text, start, end in zip(texts, tokens.offsets, tokens.offsets[1:], strict=False):
        assert [terms[term] for term in tokens.terms[start:end] if term >= 0] == analyze(text)


@given(st.lists(st.text("abé", max_size=5), max_size=200), st.lists(st.text("abéz", max_size=5)))
def test_the_dictionary_behaves_like_a_dict(words, wanted):
    strings = Strings.of(words)
    numbers, dictionary = intern(strings.text, *strings.spans())
    expected = {word: number for number, word in enumerate(dict.fromkeys(words))}
    assert dictionary.strings.decode() == list(expected)
    assert dictionary.strings.take(numbers) == words
    assert dictionary.find(Strings.of(wanted)).tolist() == [expected.get(w, ABSENT) for w in wanted]


def test_the_stored_hash_table_keeps_its_layout():
    terms, slots = Strings.of(["alpha", "beta", "gamma"]), np.full(16, ABSENT, np.int32)
    slots[[0, 12, 7]] = 0, 1, 2  # as formats 1 and 2 have them
    assert Dictionary(terms, slots).find(terms).tolist() == [0, 1, 2]
    assert Dictionary.of(terms).slots.tolist() == [2, ABSENT, 0, ABSENT, 1]


@given(st.lists(st.lists(st.text("abé", max_size=40), max_size=30), max_size=5))
def test_an_interner_keeps_its_numbers_as_it_grows(batches):
    interner, expected = Interner(1), {}
    for batch in batches:
        strings = Strings.of(batch)
        numbers = interner.add(strings.text, *strings.spans())
        assert numbers.tolist() == [expected.setdefault(word, len(expected)) for word in batch]
    assert interner.strings.decode() == list(expected)


CODE = [*"aD1_-.:( \x1c\xa0é\u0483语\ud800", "bc", "Ef", "::"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(CODE), max_size=12).map("".join))
def test_the_sieves_lose_no_identifier(text):
    sifted = identifiers(text), camel_parts(text)
    with patch.object(Sieve, "chunks", lambda _, text: text.split()):
        assert (identifiers(text), camel_parts(text)) == sifted
