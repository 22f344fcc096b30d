import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from support import SAMPLE, build, ids, read_jsonl, records, scores

from searchlab import Index, SearchlabError, UsageError, requirements
from searchlab.checked_files import CheckedFile
from searchlab.ranking.spec import parse_ranker
from searchlab.vectors.collection import VectorCollection
from searchlab.vectors.shard import Shard, write_shard

SPECS = ["tfidf", "bm25", "dense", "rerank", "rerank(depth=5)", "bm25 + dense", "tfidf > dense"]
SPECS += ["2*bm25 + (tfidf > dense)", "dense > bm25 > tfidf + dense"]
SPECS += ["hybrid", "tfidf > hybrid", "rrf(2*bm25, dense, k=10)", "tfidf(feedback=3)"]
SPECS += ["bm25(proximity=0.2,feedback=5)", "bm25 > bm25 + maxsim(depth=12)"]
QUERIES = [row["text"] for row in read_jsonl(SAMPLE / "queries.jsonl")]
# It shares a word with over a hundred documents.
BROAD = "you your from can days have team after when ask use"


@pytest.fixture(scope="module")
def with_gaps(tmp_path_factory, sample):
    """The sample, with documents added and changed after `embed`."""
    index = Index(shutil.copytree(sample.path, tmp_path_factory.mktemp("gaps") / "index"))
    late = {f"late{n}": f"zebra crossing {'you laptop ' * n}" for n in range(5)}
    index.update(records(late | {"screen-lock": "your screen must lock"}))
    return index


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("spec", SPECS)
def test_every_ranker_keeps_the_contract(sample, with_gaps, spec, gaps):
    index = with_gaps if gaps else sample
    queries = [*QUERIES[:4], BROAD, "zebra", "the of", "", " \n"]
    full = index.search_many(queries, 1000, spec, threads=2)
    assert full[-1].ids == full[-2].ids == []
    for query, (found, values) in zip(queries, full, strict=True):
        assert len(set(found)) == len(found) == len(values)
        assert np.isfinite(values).all()
        assert (np.diff(values) <= 0).all()
        for k in (1, 10, 105):
            hits = index.search(query, k, spec)
            assert ids(hits) == found[:k]
            assert [hit.score for hit in hits] == values[:k].tolist()


@pytest.mark.parametrize("spec", SPECS)
def test_every_explanation_adds_up_to_the_score(with_gaps, spec):
    def check(part):
        if part.parts:
            assert sum(inner.share for inner in part.parts) == pytest.approx(part.score, abs=1e-4)
        for inner in part.parts:
            check(inner)

    for hit in with_gaps.search(f"{BROAD} zebra crossing", 110, spec, explain=True):
        assert hit.explanation.score == pytest.approx(hit.score, abs=1e-4)
        check(hit.explanation)


def test_dense_is_the_cosine_that_sentence_transformers_gives(tiny):
    texts = {str(number): text for number, text in enumerate(QUERIES)}
    index = build(texts)
    index.embed(tiny, precision="fp32")
    vectors = SentenceTransformer(str(tiny)).encode(QUERIES, normalize_embeddings=True)
    expected = dict(zip(texts, (vectors @ vectors[0]).tolist(), strict=True))
    assert scores(index, QUERIES[0], "dense") == pytest.approx(expected, abs=1e-4)


def test_a_cascade_reorders_the_best_100_and_then_continues(sample):
    first, second = scores(sample, BROAD, "bm25"), scores(sample, BROAD, "dense")
    recalled = list(first)
    assert len(recalled) > 100
    expected = sorted(recalled[:100], key=second.get, reverse=True) + recalled[100:]
    assert list(scores(sample, BROAD, "bm25 > dense")) == expected


def test_fusion_adds_each_members_real_score_on_one_scale(sample):
    members = [scores(sample, BROAD, spec) for spec in ("bm25", "dense")]
    candidates = {key for member in members for key in list(member)[:100]}
    expected = dict.fromkeys(candidates, 0.0)
    for weight, member in zip((2, 1), members, strict=True):
        best, *_, fiftieth = list(member.values())[:50]
        for key in candidates:
            expected[key] += weight * (member.get(key, 0) - fiftieth) / (best - fiftieth)
    fused = scores(sample, BROAD, "2*bm25 + dense")
    assert {key: fused[key] for key in candidates} == pytest.approx(expected, abs=1e-4)


def test_rerank_is_its_spelt_out_pipeline_and_fills_up_from_vectors(sample):
    assert scores(sample, BROAD, "rerank") == scores(sample, BROAD, "tfidf > tfidf + dense")
    by_words, by_vectors = (list(scores(sample, "laptop", spec)) for spec in ("tfidf", "dense"))
    assert 0 < len(by_words) < 30
    expected = list(dict.fromkeys(by_words + by_vectors))[:30]
    assert set(scores(sample, "laptop", "rerank(depth=30)")) == set(expected)
    assert list(scores(sample, "the of", "rerank")) == list(scores(sample, "the of", "dense"))[:100]
    assert scores(sample, "the of", "tfidf > dense") == {}


@pytest.mark.parametrize(
    "spec", ["dense", "rerank", "tfidf > dense", "bm25 + dense", "2*dense", "hybrid"]
)
def test_a_document_without_a_vector_is_embedded_on_demand(with_gaps, spec, caplog):
    hits = Index.open(with_gaps.path).search("zebra crossing", 200, spec, explain=True)
    late = [hit for hit in hits if hit.id.startswith("late")]
    assert ["embedded on demand" in str(hit.explanation) for hit in late] == [True] * 5
    assert not caplog.text


def test_of_many_documents_without_vectors_dense_finds_only_what_words_do(tiny, caplog):
    index = build({"old": "train"})
    index.embed(tiny)
    index.update(records({f"new{n}": f"laptop {'zebra' * (n < 2)} {n}" for n in range(220)}))
    assert set(scores(index, "zebra", "dense")) == {"old", "new0", "new1"}
    assert len(scores(index, "laptop", "dense")) == 221
    assert caplog.text.count("220 of 221 documents have no vectors") == 1
    assert "searchlab embed" in caplog.text


def test_a_replaced_documents_old_vector_is_never_used(sample, with_gaps):
    fresh = build({"screen-lock": "your screen must lock"})
    fresh.embed(sample.models()[0])
    old, new, expected = (
        scores(index, "the of", "dense")["screen-lock"] for index in (sample, with_gaps, fresh)
    )
    assert old != pytest.approx(expected, abs=1e-3)
    assert new == pytest.approx(expected, abs=1e-3)


def test_a_neural_ranker_without_vectors_names_the_command():
    with pytest.raises(SearchlabError, match="no vectors; run `searchlab embed"):
        build({"a": "word"}).search("word", ranker="dense")


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32), k=st.integers(1, 40), distinct=st.sampled_from([2, 1000]))
def test_vector_search_equals_brute_force(tmp_path_factory, seed, k, distinct):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("shards")
    pool = random.normal(size=(distinct, 8)).astype(np.float32)
    pool /= np.linalg.norm(pool, axis=1, keepdims=True)
    shards, owners, best = [], [], {}
    for place in range(3):
        documents = np.where(random.random(20) < 0.3, -1, np.arange(20) + 20 * place)
        owners.append(np.repeat(documents, random.choice([1, 1, 2, 60], 20)).astype(np.int32))
        vectors = pool[random.integers(distinct, size=len(owners[-1]))]
        write_shard(folder / str(place), vectors)
        shards.append(Shard(CheckedFile(folder / str(place))))
        for owner, vector in zip(owners[-1].tolist(), vectors, strict=True):
            best[owner] = max(best.get(owner, -2), float(vector @ pool[0]))
    best.pop(-1, None)
    [(found, values)] = VectorCollection(shards, owners, 60).search(pool[:1], k)
    ours = sorted(zip(values.tolist(), found.tolist(), strict=True), reverse=True)[:k]
    assert [key for _, key in ours] == sorted(best, key=lambda d: (best[d], d), reverse=True)[:k]


@pytest.mark.parametrize(
    "spec",
    [
        *SPECS,
        "bm25(k1=0.9,b=0.4)",
        "tfidf(slope=1,title=2)",
        "rerank(depth=200):e5",
        "dense:org/model-v2 + dense:./local",
        'dense:"./my model (2)" > bm25',
        "tfidf > (bm25 > dense)",
        "(tfidf + bm25) + 0.5*dense",
        "rrf(bm25 > cross(depth=20):org/model, 2*(tfidf + dense), 1*(3*bm25)) + dense",
        "hybrid(k1=2,dense=0.5,smoothing=0):e5 > rerank(dense=2)",
    ],
)
def test_a_ranker_prints_as_its_spec(spec):
    assert str(parse_ranker(spec)) == spec


def test_spaces_and_default_options_do_not_matter_and_plus_binds_tighter():
    assert parse_ranker(" BM25( k1 = 1.2 )>tfidf()+dense ") == parse_ranker(
        "bm25 > (tfidf + dense)"
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "expected a ranker at the end"),
        ("bm26", "no ranker 'bm26', only tfidf"),
        ("tfidf >", "expected a ranker"),
        ("tfidf bm25", "at 'bm25'"),
        ("(tfidf", "closing bracket"),
        ("bm25(k=1)", "no option 'k', only k1, b, title"),
        ("bm25(b=2)", "from 0 to 1, not 2"),
        ("bm25(k1=1e999)", "not inf"),
        ("bm25(b=0,b=1)", "twice"),
        ("tfidf(slope=high)", "expected a number"),
        ("tfidf:e5", "takes no model"),
        ("dense:", "expected a model"),
        ("rerank(depth=2.5)", "whole number"),
        ("bm25 + cross", "goes after >"),
        ("maxsim > bm25", "goes after >"),
        ("rrf(bm25)", "two rankers or more"),
        ("rrf(bm25, dense, k=-1)", "from 0 to 10000"),
        ("hybrid(b=2)", "from 0 to 1, not 2"),
        ("bm25(feedback=0.5)", "whole number"),
        ("tfidf(mix=1)", "from 0 to 0.99"),
        ("0*tfidf + bm25", "a weight"),
        ("(" * 5000, "more than 50"),
    ],
)
def test_a_malformed_spec_says_why(spec, message):
    with pytest.raises(UsageError, match=message):
        requirements(spec)


@given(
    st.lists(
        st.sampled_from(
            [*"()+>,=*: 2.'", "bm25", "dense", "rerank", "b", "depth", "rrf(", "cross", "k"]
        )
    )
)
def test_any_spec_is_refused_or_parses_back_from_its_printed_form(parts):
    try:
        ranker = parse_ranker("".join(parts))
    except UsageError:
        return
    assert parse_ranker(str(ranker)) == ranker


def test_near_copies_do_not_let_one_member_overrule_the_other(hub):
    hub("minilm")
    notice = "Ticket {}: the toner cartridge of the printer was replaced."
    texts = {f"copy{number}": notice.format(4000 + number) for number in range(55)}
    texts |= {f"other{number}": query for number, query in enumerate(QUERIES[:20])}
    index = build(texts | {"wanted": "New firmware makes printers reject each toner cartridge."})
    index.embed()
    assert "wanted" in ids(index.search("toner cartridge ticket firmware", 3, "rerank"))
