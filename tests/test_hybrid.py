import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLE, build, ids, read_jsonl, records, scores

from searchlab import Index, encode, load_vectors

QUERIES = [row["text"] for row in read_jsonl(SAMPLE / "queries.jsonl")]
BIRDS = {
    "a": "owl feathers wing",
    "b": "owl feathers nest",
    "wordless": "feathers wing nest",
    "unrelated": "tax form deadline",
    "other": "tax office",
}


@pytest.mark.parametrize("name", ["bm25", "tfidf"])
def test_feedback_finds_a_document_that_shares_no_word_with_the_query(name):
    index = build(BIRDS)
    assert set(scores(index, "owl", name)) == {"a", "b"}
    assert list(scores(index, "owl", f"{name}(feedback=2)"))[2:] == ["wordless"]
    assert scores(index, "owl", f"{name}(feedback=2,mix=0)") == scores(index, "owl", name)
    assert scores(index, "unheard", f"{name}(feedback=2)") == {}


def test_feedback_adds_the_weightiest_terms_as_a_share_of_the_query():
    index = build({"a": "owl wing wing wing unique", "b": "wing", "c": "owl x y z q r s t"})
    owl, wing = (scores(index, word, "bm25") for word in ("owl", "wing"))
    expected = {key: owl.get(key, 0) + 0.25 * wing.get(key, 0) for key in "abc"}
    assert scores(index, "owl", "bm25(feedback=1,terms=1,mix=0.2)") == pytest.approx(expected)
    [hit] = index.search("owl", 1, "bm25(feedback=1,terms=1)", explain=True)
    assert {part.name: part.note for part in hit.explanation.parts} == {
        "owl": "",
        "wing": "added by feedback",
    }


def test_feedback_reads_a_long_document_where_it_matches():
    long = "tax form " * 3000 + "wing feathers " * 300 + "owl " + "wing feathers " * 300
    index = build({"long": long, "bird": "wing feathers", "office": "tax form"})
    assert list(scores(index, "owl", "bm25(feedback=1)")) == ["long", "bird"]


def test_feedback_obeys_a_filter():
    index = Index("./birds")
    index.update([row | {"is_kept": row["_id"] != "wordless"} for row in records(BIRDS)])
    assert set(ids(index.search("owl", 9, "bm25(feedback=2)", where="is_kept = true"))) == {
        "a",
        "b",
    }


WORDS = st.lists(st.sampled_from(["owl", "bat", "cat", "the"]), max_size=14)


@settings(max_examples=25)
@given(documents=st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=6), query=WORDS)
def test_proximity_equals_counting_the_pairs_one_by_one(documents, query):
    texts = {str(n): (" ".join(title), " ".join(text)) for n, (title, text) in enumerate(documents)}
    index = build(dict(list(texts.items())[:3]))
    index.update(records(texts))
    kept = [[word for word in title + text if word != "the"] for title, text in documents]
    terms = [word for word in query if word != "the"]

    def idf(word):
        holders = sum(word in words for words in kept)
        return math.log1p((len(kept) - holders + 0.5) / (holders + 0.5))

    expected = scores(index, " ".join(query), "bm25")
    for key in expected:
        norm = 1.2 * (0.25 + 0.75 * len(kept[int(key)]) / np.mean([len(words) for words in kept]))
        for one, other in pairwise(terms):
            gaps = [
                b - a
                for field in documents[int(key)]
                for a, first in enumerate(field)
                for b, second in enumerate(field)
                if (first, second) == (one, other) and one != other
            ]
            for count in (sum(1 <= gap <= 2 for gap in gaps), sum(abs(gap) <= 7 for gap in gaps)):
                expected[key] += 0.5 * min(idf(one), idf(other)) * count / (count + norm)
    assert scores(index, " ".join(query), "bm25(proximity=0.5)") == pytest.approx(
        expected, rel=1e-5
    )


def test_rank_fusion_is_the_textbook_formula(sample):
    query = "laptop stolen"
    members = [list(scores(sample, query, spec)) for spec in ("bm25", "dense")]
    assert len(members[0]) < 50
    fused = scores(sample, query, "rrf(2*bm25, dense, k=10)")
    for key in members[1][:100]:
        by_words = 2 / (11 + members[0].index(key)) if key in members[0] else 0
        assert fused[key] == pytest.approx(by_words + 1 / (11 + members[1].index(key)))


def test_hybrid_without_its_refinements_is_plain_fusion(sample):
    plain = "hybrid(proximity=0,dense=1,feedback=0,smoothing=0)"
    for query in ("a stolen laptop", "can you work from home", "the of"):
        assert scores(sample, query, plain) == scores(sample, query, "bm25 + dense")


def test_hybrid_damps_a_repeated_word(sample):
    def gain(query):
        [hit] = sample.search(query, 1, "hybrid(dense=0.001,feedback=0)", explain=True)
        return hit.explanation.parts[0].parts[0].score

    assert gain("vpn vpn vpn") == pytest.approx((1 + math.log(3)) * gain("vpn"))


def test_hybrid_moves_both_queries(sample, tiny):
    from sentence_transformers import SentenceTransformer

    def parts(spec):
        hits = sample.search(QUERIES[0], 10, spec, explain=True)
        return {hit.id: hit.explanation.parts[0].parts for hit in hits}

    still, moved = parts("hybrid(feedback=0,smoothing=0)"), parts("hybrid(feedback=1,smoothing=0)")
    best = next(iter(still))
    assert any(term.note == "added by feedback" for term in moved[best][0].parts)

    encode(sample.path, output="passages", model=tiny, passages=True)
    owners, rows = load_vectors("passages")
    average = rows[np.unique(owners, return_index=True)[1]].mean(axis=0)
    passages = rows[np.asarray(owners) == best]
    target = passages.sum(axis=0) / np.linalg.norm(passages.sum(axis=0))
    query = SentenceTransformer(str(tiny)).encode(QUERIES[0], normalize_embeddings=True)
    query += 2.5 * 0.3 * (target - average)
    cosine = max(passages @ query) / np.linalg.norm(query)
    assert moved[best][1].score == pytest.approx(cosine, abs=1e-3)
    assert moved[best][1].share > still[best][1].share


def test_smoothing_keeps_the_best_30_together_and_within_their_range(sample):
    rough, smooth = (scores(sample, QUERIES[0], f"hybrid(smoothing={n})") for n in (0, 1))
    assert list(rough.items())[30:] == list(smooth.items())[30:]
    before, after = list(rough.values())[:30], list(smooth.values())[:30]
    assert before[-1] < after[-1] <= after[0] < before[0]


def test_near_copies_do_not_overtake_the_one_that_was_asked_for(hub):
    hub("minilm")
    notice = "Ticket {}: the toner cartridge of the printer was replaced."
    texts = {f"copy{number}": notice.format(4000 + number) for number in range(55)}
    index = build(texts | {f"other{number}": query for number, query in enumerate(QUERIES[:20])})
    index.embed()
    for number in (7, 31):
        assert ids(index.search(f"ticket {4000 + number}", 1, "hybrid")) == [f"copy{number}"]


@pytest.mark.parametrize("texts", [{"a": "owl"}, {"a": ""}, {"a": "owl", "b": "owl", "c": ""}])
def test_hybrid_runs_on_the_smallest_indexes(tiny, texts):
    index = build(texts)
    index.embed(tiny)
    assert ids(index.search("owl", 5, "hybrid")) == [key for key in "ba" if texts.get(key)]


def test_hybrid_scores_an_updated_index_like_a_fresh_one(tiny):
    texts = {str(number): text for number, text in enumerate(QUERIES)}
    fresh, grown = build(texts), build(dict(list(texts.items())[20:]) | {"gone": "laptop"})
    grown.embed(tiny, precision="fp32")
    grown.update(records(texts))
    grown.delete("gone")
    for index in (fresh, grown):
        index.embed(tiny, precision="fp32")
    expected = pytest.approx(scores(fresh, "my laptop", "hybrid"), abs=1e-3)
    assert scores(grown, "my laptop", "hybrid") == expected
