import math
import random
import zlib
from collections import Counter

import bm25s
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from support import SAMPLE, build, ids, read_jsonl, records

from searchlab.analysis.analyzer import Analyzer
from searchlab.analysis.encoded_texts import EncodedTexts
from searchlab.analysis.strings import Strings
from searchlab.analysis.term_cache import TermCache
from searchlab.lexical.segment_draft import Rows, SegmentDraft
from searchlab.store import segments

analyze = Analyzer()


def exhaustive(documents, query, name, title=1, slope=0.7, k1=1.2, b=0.75):
    """Every matching document's score, straight from the definitions."""
    counts = {}
    for key, (heading, text) in documents.items():
        counts[key] = Counter(text.split())
        for word in heading.split():
            counts[key][word] += title
    holders = Counter(word for bag in counts.values() for word in bag)
    wanted = Counter(word for word in query.split() if word in holders)
    size = len(documents)
    matching = [key for key, bag in counts.items() if any(bag[word] for word in wanted)]
    if name == "bm25":
        mean = sum(bag.total() for bag in counts.values()) / size

        def part(bag, word):
            idf = math.log(1 + (size - holders[word] + 0.5) / (holders[word] + 0.5))
            return idf * bag[word] / (bag[word] + k1 * (1 - b + b * bag.total() / mean))

        return {
            key: sum(n * part(counts[key], w) for w, n in wanted.items() if counts[key][w])
            for key in matching
        }

    def vector(bag):
        idf = {word: math.log((1 + size) / (1 + holders[word])) + 1 for word in bag}
        return {word: (1 + math.log(n) if n >= 1 else n) * idf[word] for word, n in bag.items()}

    vectors, query_vector = {key: vector(bag) for key, bag in counts.items()}, vector(wanted)
    norms = {key: math.hypot(*weights.values()) for key, weights in vectors.items()}
    mean = sum(norms.values()) / size
    return {
        key: sum(weight * vectors[key].get(word, 0) for word, weight in query_vector.items())
        / math.hypot(*query_vector.values())
        / (slope * norms[key] + (1 - slope) * mean)
        for key in matching
    }


WEIGHTINGS = [
    ("tfidf", {}),
    ("tfidf", {"slope": 1, "title": 2}),
    ("tfidf", {"slope": 0, "title": 0.25}),
    ("bm25", {}),
    ("bm25", {"k1": 0.9, "b": 0.4, "title": 3}),
    ("bm25", {"k1": 0, "b": 1, "title": 0}),
]


def random_text(generator, vocabulary, longest):
    words = [f"w{rank}" for rank in range(vocabulary)]
    zipf = [1 / (rank + 1) for rank in range(vocabulary)]
    return " ".join(generator.choices(words, zipf, k=generator.randint(0, longest)))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    size=st.sampled_from([1, 2, 7, 60, 900]),
    vocabulary=st.sampled_from([1, 3, 30, 300]),
    longest=st.sampled_from([2, 12, 120]),
    segment_count=st.integers(1, 4),
    weighting=st.sampled_from(WEIGHTINGS),
)
def test_the_fast_search_equals_an_exhaustive_scorer(
    monkeypatch, seed, size, vocabulary, longest, segment_count, weighting
):
    monkeypatch.setattr(segments, "CAPACITY", math.ceil(size / segment_count))
    generator = random.Random(seed)

    def document():
        return random_text(generator, vocabulary, 3), random_text(generator, vocabulary, longest)

    documents = {f"{generator.choice('aZé')}{number}": document() for number in range(size)}
    index = build(documents)
    changed = {key: document() for key in generator.sample(sorted(documents), size // 4)}
    index.update(records(changed))
    name, options = weighting
    spec = f"{name}({','.join(f'{option}={value}' for option, value in options.items())})"
    queries = [random_text(generator, vocabulary + 1, 7) for _ in range(6)]

    everything = index.search_many(queries, size, spec)  # With room for all, nothing is pruned.
    for query, (found, scores) in zip(queries, everything, strict=True):
        expected = exhaustive(documents | changed, query, name, **options)
        assert dict(zip(found, scores.tolist(), strict=True)) == pytest.approx(expected, rel=2e-6)
        order = [(score, key.encode()) for score, key in zip(scores, found, strict=True)]
        assert order == sorted(order, reverse=True)
    for k in (1, 3, 10, 100):
        for whole, pruned in zip(everything, index.search_many(queries, k, spec), strict=True):
            assert pruned.ids == whole.ids[:k]
            assert pruned.scores.tolist() == whole.scores[:k].tolist()


def score_matrix(index, documents, queries, spec):
    column = {document["_id"]: place for place, document in enumerate(documents)}
    matrix = np.zeros((len(queries), len(documents)))
    for row, (found, scores) in enumerate(index.search_many(queries, len(documents), spec)):
        matrix[row, [column[key] for key in found]] = scores
    return matrix


@pytest.fixture(params=["sample", "cranfield"])
def collection(request):
    is_sample = request.param == "sample"
    folder = SAMPLE if is_sample else request.getfixturevalue("data") / "ir" / request.param
    documents = read_jsonl(folder / "corpus.jsonl")
    index = build({row["_id"]: (row["title"], row["text"]) for row in documents})
    texts = [f"{row['title']} {row['text']}" for row in documents]
    return index, documents, texts, [row["text"] for row in read_jsonl(folder / "queries.jsonl")]


def test_plain_tfidf_equals_scikit_learn(collection):
    index, documents, texts, queries = collection
    vectorizer = TfidfVectorizer(analyzer=analyze, sublinear_tf=True)
    matrix = vectorizer.fit_transform(texts)
    expected = (vectorizer.transform(queries) @ matrix.T).toarray()
    ours = score_matrix(index, documents, queries, "tfidf(slope=1)")
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


@pytest.mark.parametrize(("k1", "b"), [(1.2, 0.75), (0.9, 0.4)])
def test_bm25_equals_bm25s(collection, k1, b):
    index, documents, texts, queries = collection
    peer = bm25s.BM25(k1=k1, b=b, method="lucene")
    peer.index([analyze(text) for text in texts], show_progress=False)
    expected = [peer.get_scores(analyze(query)) for query in queries]
    ours = score_matrix(index, documents, queries, f"bm25(k1={k1},b={b})")
    np.testing.assert_allclose(ours, expected, rtol=2e-6)


def test_title_and_text_score_as_one_field_unless_the_title_is_weighted():
    index = build({"in-title": ("owl", "barn roof"), "in-text": ("barn", "owl roof")})
    for name in ("tfidf", "bm25"):
        first, second = index.search("owl", ranker=name)
        assert first.score == second.score
        first, second = index.search("owl", ranker=f"{name}(title=2)")
        assert first.id == "in-title"
        assert first.score > second.score


def test_counts_stay_exact_past_16_bits():
    documents = {"a": ("w1 " * 300, "w1 " * 70_000 + "w2"), "b": ("", "w1 w2")}
    scores = {hit.id: hit.score for hit in build(documents).search("w1 w2", ranker="tfidf")}
    assert scores == pytest.approx(exhaustive(documents, "w1 w2", "tfidf"), rel=2e-6)


def test_a_full_segment_and_the_next_are_both_searched():
    index = build({f"{number:05}": f"common w{number}" for number in range(65_540)})
    assert index.info().segments == 2
    assert ids(index.search("w0 w65535 w65536")) == ["65536", "65535", "00000"]
    assert ids(index.search("common", 5)) == ["65539", "65538", "65537", "65536", "65535"]


def varints(packed):
    value = shift = 0
    for byte in packed:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield value
            value = shift = 0


def stored_positions(segment, term):
    """Decode a term as docs/formats.md describes it: (document, field, position) in order."""
    sizes = list(varints(zlib.decompress(segment.position_sizes)))
    gaps = varints(segment.positions[sum(sizes[:term]) :][: sizes[term]].tolist())
    for posting in range(*segment.posting_offsets[term : term + 2]):
        for field, counts in enumerate((segment.title_counts, segment.text_counts)):
            position = 0
            for _ in range(counts[segment.codes[posting]]):
                position += next(gaps)
                yield segment.documents[posting], field, position


@given(st.lists(st.lists(st.sampled_from(["x", "y", "the", "of " * 150]), max_size=9), max_size=8))
def test_a_segment_holds_every_position_of_both_fields(parts):
    fields = [" ".join(words) for words in parts + [[]] * (len(parts) % 2)]
    draft = SegmentDraft(TermCache(analyze))
    draft.add(Rows(list(range(len(fields) // 2 + 1)), [EncodedTexts.of([*fields, "", ""])]))
    segment = draft.finish()
    terms = Strings(segment.term_text, segment.term_offsets).decode()
    for wanted in ("x", "y"):
        expected = [
            (place // 2, place % 2, position)
            for place, field in enumerate(fields)
            for position, word in enumerate(field.split())
            if word == wanted
        ]
        found = stored_positions(segment, terms.index(wanted)) if wanted in terms else ()
        assert list(found) == expected
