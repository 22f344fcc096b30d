"""A hit says which characters its snippet shows, and its document opens there."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build, client_of

from searchlab.analysis.analyzer import Analyzer, compose
from searchlab.analysis.marks import Focus, highlights
from searchlab.analysis.snippets import snippet

CAFE = unicodedata.normalize("NFD", "café")
PIECES = ["owl", CAFE, "café", "x" * 150, "🙂", "ｶﾞ", "\u0958", "\u1112\u1161\u11ab", "東京", "."]
PIECES += [" ", " ", "\n\n", "\t ", "filler " * 20]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_a_span_and_its_matches_are_places_in_the_text_as_written(text):
    analyzer = Analyzer()
    focus = Focus(["owl", "cafe"], np.ones(2), [])
    found = snippet(analyzer, focus, text)
    assert compose(text[slice(*found.span)]).split() == found.text.strip("…").split()
    written, composed = (
        [compose(form[start:end]) for start, end in highlights(analyzer, focus, form)]
        for form in (text, compose(text))
    )
    assert written == composed


def opened(client, hit, **params):
    return client.get("/api/document", params={"id": hit["id"], **params}).json()


@pytest.mark.parametrize("ranker", ["tfidf", "rerank", "dense"])
def test_the_passage_holds_the_snippet(tiny, ranker):
    # The words are commonest in the first part, and closest together in the last.
    apart = "An owl sat there. " * 9 + "Nothing else is said. " * 12 + "A barn stood there. " * 9
    index = build({"a": apart + "Nothing is said. " * 200 + "The barn owl flew.", "b": "Fish."})
    index.embed(tiny)
    client, params = client_of(index), {"q": "barn owl", "ranker": ranker}
    hits = client.get("/api/search", params=params | {"highlights": True}).json()
    assert "The barn owl flew." in next(hit["snippet"] for hit in hits if hit["id"] == "a")
    for hit in hits:
        for found in opened(client, hit, **params), opened(client, hit, span=hit["span"]):
            assert hit["snippet"].strip("…") in found["passage"]["text"]


def test_every_match_is_marked_in_the_title_and_in_the_part_given():
    text = f"{CAFE} owls. " + "Nothing is said. " * 200 + f"An owl in a {CAFE}."
    client = client_of(build({"a": ("The Owl", text), "b": "owl"}))

    def marks(**params):
        found = opened(client, {"id": "a"}, **params)
        return [found["text"][start:end] for start, end in found["highlights"]]

    assert marks(q="owl cafe") == [CAFE, "owls", "owl", CAFE]
    assert marks(q="owl", start=8, size=20) == ["ls"]
    assert marks(like="b") == ["owls", "owl"]
    assert marks() == []
    assert opened(client, {"id": "a"}, q="owl")["title_highlights"] == [[4, 7]]
    assert opened(client, {"id": "a"}, span=[len(text), len(text) + 9])["passage"] is None
