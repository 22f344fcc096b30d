"""Which words of a text are marked, and which window of it is shown."""

import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.marks import Focus, relevances
from searchlab.analysis.snippets import snippet, snippets
from searchlab.analysis.stemmers import shared_opening, stems
from searchlab.analysis.strings import ABSENT
from searchlab.analysis.word_matches import word_matches

analyze = Analyzer()
ENDINGS = "s ies ied ying ing ingly ed eed y ly bility bilities ational ization ivity ogist e es"


def focus_on(query, phrases=(), identifiers=None):
    terms = list(dict.fromkeys(analyze(query)))
    return Focus(terms, np.ones(len(terms)), list(phrases), identifiers)


def shown(query, text):
    return snippet(analyze, focus_on(query), text)


def marked(found):
    return [found.text[start:end] for start, end in found.highlights]


def test_a_snippet_shows_the_window_with_most_query_terms():
    text = "bones " * 3 + "filler " * 100 + "Café  owners break\nbones. " + "filler " * 100
    found = shown("breaking a bone in cafes", text)
    assert marked(found) == ["Café", "break", "bones"]
    assert found.text[0] == found.text[-1] == "…"


def test_a_snippet_with_no_match_is_the_opening():
    assert shown("other", "first " * 100 + "second " * 100).text == "first " * 31 + "first…"


def test_of_equal_windows_the_first_wins_and_near_terms_win_over_far():
    gap = " filler" * 50 + " "
    assert "one" in shown("red fox", gap.join(["red one fox", "red two fox", "red three fox"])).text
    assert "near" in shown("red fox", f"red {'far ' * 10} fox{gap}red near fox").text


def test_every_kind_of_space_becomes_one_and_nothing_else_does():
    spaces = [character for character in map(chr, range(sys.maxunicode)) if character.isspace()]
    near = {chr(ord(space) + step) for space in spaces for step in (-1, 0, 1)}
    texts = [f"{character}owl{character * 2}fox{character}" for character in sorted(near)]
    found = snippets(analyze, focus_on("fox"), texts)
    assert [one.text for one in found] == [
        " ".join(text.replace("\u2000", " ").replace("\u2001", " ").split()) for text in texts
    ]


@given(
    st.lists(st.text() | st.text("ab 语ไe\u0301\n") | st.text("ab._ B"), max_size=13),
    st.sampled_from([None, {"a.b": 2.0, "_a": 0.5}]),
    st.sampled_from([[], ["b ab"]]),
)
def test_texts_are_marked_together_as_alone(texts, identifiers, phrases):
    focus = focus_on(" ".join([*texts[:2], *phrases]), phrases, identifiers)
    together = snippets(analyze, focus, texts)
    assert together == [snippet(analyze, focus, text) for text in texts]
    for text, *weighed in zip(texts, *relevances(analyze, focus, texts), strict=True):
        [score], [has_phrase] = relevances(analyze, focus, [text])
        assert weighed == [pytest.approx(score), has_phrase]


def test_no_phrase_runs_from_one_text_into_the_next():
    texts = ["a barn", "owl", "the barn owl", "barn"]
    _, have_phrase = relevances(analyze, focus_on("barn owl", ["barn owl"]), texts)
    assert have_phrase.tolist() == [False, False, True, False]


@pytest.mark.parametrize("stemmer", ["english", "none", "indonesian"])
@given(
    texts=st.lists(
        st.text()
        | st.text("ab 语ไeÉ\u0301\u00ad\nßﬁ")
        | st.sampled_from(["dying die", "Skies sky", "membaca baca", "naïve NAIVE", "C++ c"]),
        max_size=6,
    )
)
def test_words_match_by_the_terms_that_the_index_has(stemmer, texts):
    analyzer = Analyzer(stemmer)
    wanted = list(dict.fromkeys(analyzer(" ".join(texts[:2]))))
    numbers = {term: number for number, term in enumerate(wanted)}
    terms = word_matches(analyzer, numbers, texts).terms
    assert [wanted[number] for number in terms if number != ABSENT] == [
        term for text in texts for term in analyzer(text) if term in wanted
    ]


@given(st.text("abdeilnorsty", max_size=5))
def test_an_english_word_starts_as_its_stem_is_said_to(opening):
    words = [opening + ending for ending in ENDINGS.split()] + ["skies", "idly", "ugly", "only"]
    for word, stem in zip(words, stems(words, "english", 2), strict=True):
        assert word.startswith(shared_opening(stem, "english"))


def test_snippets_keep_no_long_word_and_split_long_texts_apart():
    texts = [f"needle needle{number}{'x' * 200_000}" for number in range(20)]
    shown("needle", texts[0])
    tracemalloc.start()
    found = snippets(analyze, focus_on("needle"), texts)
    assert list(map(marked, found)) == [["needle"]] * 20
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 200_000
    assert peak < 10_000_000


def test_a_snippet_is_short_and_still_shows_the_match_after_a_long_word():
    found = shown("needle", "x" * 5000 + " needle " + "y" * 5000)
    assert marked(found) == ["needle"]
    assert len(found.text) < 500


@given(st.text(), st.lists(st.text() | st.text("ab 语ไe\u0301"), max_size=3))
def test_highlights_lie_inside_their_snippet_in_order(query, texts):
    for text, highlights, *_ in (shown(query + " ab 语 ไไไ", sample) for sample in texts):
        edges = [edge for highlight in highlights for edge in highlight]
        assert edges == sorted(set(edges))
        assert all(0 <= edge <= len(text) for edge in edges)
