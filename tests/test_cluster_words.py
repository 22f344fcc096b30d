"""Words on a cluster, against a local index of the same documents."""

import json
import random
from typing import NamedTuple

import numpy as np
import pytest

from searchlab import Index
from searchlab.analysis.strings import Strings
from searchlab.cluster import description
from searchlab.cluster.client.nodes import NodePool
from searchlab.cluster.words import scoring, searcher, section_hits, vocabulary
from searchlab.errors import UsageError
from searchlab.lexical.term_weights import Bm25, TfIdf
from searchlab.ranking.query_batch import QueryBatch
from searchlab.search import retrieval
from searchlab.search.search_request import SearchRequest

WORDS = [
    *("the", "of", "in", "not", "wing", "wings", "flow", "flowing", "flower", "heat", "plate"),
    *("shock", "layer", "how", "path", "join", "element", "café", "東京都", "C++", "os.path.join"),
    *("getElementById", "__init__", "--force", "NOT IN", "x" * 300, "ﷺ", "𠮷" * 2, "boundary"),
    *(f"rare{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"),
]
MANY = [f"w{number}" for number in range(1100)]


def words(rng, least, most):
    chances = [1 / (rank + 5) for rank in range(len(WORDS))]
    return " ".join(rng.choices(WORDS, chances, k=rng.randint(least, most)))


def write_records(path, rng):
    rows = [
        {"id": f"r{number}", "title": words(rng, 0, 4), "text": words(rng, 1, 30)}
        for number in range(80)
    ]
    rows += [{"id": key, "text": "twin wing"} for key in ("tie", "tié", "tie2", "Tie", "tie😀")]
    rows += [
        {"id": "long", "text": "y" * 40_000 + " heat"},
        {"id": "many", "text": " ".join(MANY)},
        {"id": "titled", "title": "of the wing"},
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_files(folder, rng):
    folder.mkdir()
    for number in range(25):
        sections = (
            f"{'#' * rng.randint(1, 3)} {words(rng, 1, 3)}\n\n{words(rng, 0, 25)}\n\n"
            for _ in range(rng.randint(1, 6))
        )
        (folder / f"{number}.md").write_text("".join(sections), encoding="utf-8")
    (folder / "many.md").write_text(" ".join(MANY))
    return folder


class Both(NamedTuple):
    local: Index
    remote: Index

    def each(self, job):
        return [index._read(job) for index in self]


@pytest.fixture(scope="module")
def built(cluster_address, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("words"), random.Random(0)
    records, files = write_records(folder / "r.jsonl", rng), write_files(folder / "files", rng)
    pairs = {}
    for kind, sources in {
        "records": [records],
        "files": [files],
        "mixed": [records, files],
    }.items():
        pairs[kind] = Both(Index(folder / f"{kind}.index"), Index(cluster_address()))
        pairs[kind].local.update(*sources)
        pairs[kind].remote.update(*sources, shards=3, replicas=0)
    return pairs


@pytest.fixture(params=["records", "files", "mixed"])
def both(built, request):
    return built[request.param]


def queries(count, seed=1):
    rng = random.Random(seed)
    return [words(rng, 1, 6) for _ in range(count)] + ["unknown", "the", "", "wing unknown flow"]


def scores(index, texts, ranker):
    return [dict(zip(*found, strict=True)) for found in index.search_many(texts, 200, ranker)]


@pytest.mark.parametrize(
    "ranker",
    [
        "tfidf",
        "tfidf(slope=0.2)",
        "bm25(k1=0.9,b=1,title=2.5)",
        "bm25(k1=0,title=0)",
        "bm25(k1=2,proximity=0.5)",
    ],
)
def test_scores_are_the_local_ones(both, ranker):
    expected, found = (scores(index, queries(12), ranker) for index in both)
    assert sum(map(len, expected)) > 100
    assert found == [pytest.approx(one, rel=1e-4) for one in expected]


def test_default_bm25_has_all_shards_statistics(both):
    """Lucene rounds the lengths above 40."""
    expected, found = (scores(index, queries(12), "bm25") for index in both)
    assert found == [pytest.approx(one, rel=0.02) for one in expected]


def test_feedback_adds_the_same_terms(built):
    ranker = "tfidf(feedback=3,terms=1000)"
    expected, found = (scores(index, queries(3), ranker) for index in built["mixed"])
    assert found == [pytest.approx(one, rel=1e-4) for one in expected]


@pytest.mark.parametrize("ranker", ["tfidf", "bm25"])
def test_ties_go_by_id_across_pages(built, ranker, monkeypatch):
    local, remote = built["records"]
    whole = remote.search_many(["twin wing"], 200, ranker)
    monkeypatch.setattr(searcher, "_PAGE", 2)
    assert [hit.id for hit in remote.search("twin", 5, ranker)] == [
        hit.id for hit in local.search("twin", 5, ranker)
    ]
    assert remote.search_many(["twin wing"], 200, ranker)[0].ids == whole[0].ids


@pytest.mark.parametrize("ranker", ["tfidf", "bm25", "bm25(proximity=1)"])
def test_an_explanation_adds_up(both, ranker):
    for query in ("wing flow", "how heat of the plate flow"):
        expected, found = (
            {hit.id: hit for hit in index.search(query, k, ranker, explain=True, fold=False)}
            for index, k in zip(both, (200, 2), strict=True)
        )
        assert len(found) == 2
        for key, hit in found.items():
            shares = {part.name: part.share for part in hit.explanation.parts}
            assert sum(shares.values()) == pytest.approx(hit.score, rel=1e-5)
            wanted = {part.name: part.share for part in expected[key].explanation.parts}
            assert shares == pytest.approx(wanted, rel=0.02)
            assert (hit.snippet, hit.highlights) == (
                expected[key].snippet,
                expected[key].highlights,
            )


def test_bm25_with_snippets_is_one_request(built, monkeypatch):
    remote, sent, send = built["records"].remote, [], NodePool.send
    monkeypatch.setattr(description, "_FRESH_SECONDS", 600)
    remote.search("wing", ranker="bm25")
    monkeypatch.setattr(NodePool, "send", lambda *given: sent.append(given) or send(*given))
    for requests in (1, 2):
        assert remote.search("shock layer never asked", ranker="bm25")[0].highlights
        assert len(sent) == requests


def test_each_section_scores_as_it_does_locally(built, monkeypatch):
    monkeypatch.setattr(section_hits, "_USUAL_SECTIONS", 2)
    monkeypatch.setattr(section_hits, "_DOCUMENTS_AT_ONCE", 20)
    keys = scores(built["mixed"].local, ["wing flow heat"], "tfidf")[0]

    def job(snapshot):
        found = snapshot.ordinals_of(keys)
        ordinals = np.array([found[key] for key in keys], np.int32)
        bags, words = QueryBatch(snapshot, queries(3)).bags, snapshot.searcher
        by_section = [
            each.tolist()
            for weighting in (TfIdf(), Bm25())
            for row in range(4)
            for each in words.section_scores(weighting, bags, row, ordinals)
        ]
        return by_section, words.sections_holding(Strings.of(["wing", "no", "id"]), ordinals)

    (expected, held), (found, counts) = built["mixed"].each(job)
    assert found == [pytest.approx(each, rel=1e-4) for each in expected]
    assert held.max() > 2
    assert counts.tolist() == held.tolist()


def condition(rng):
    field = rng.choice(["", "", "title:", "text:"])
    phrase = f'"{words(rng, 1, rng.choice([2, 3]))}"'
    return field + rng.choice([phrase, phrase, rng.choice(["flow*", "flowi*", "rare*", "ele*"])])


def test_conditions_keep_the_same_documents(both):
    rng = random.Random(2)
    forms = ["{} {}", "{} OR {}", "{} AND {}", "{} NOT {}", "wing {}", "{}", "{}"]
    texts = [rng.choice(forms).format(condition(rng), condition(rng)) for _ in range(24)]
    texts += ['"__init__"', 'wing "NOT IN"', 'wing NOT "NOT IN"', '"flow of the wing"', "xxx*"]

    def ids(snapshot, text):
        found = retrieval.rank(snapshot, SearchRequest(text, syntax=True), 200, "bm25")
        return {*snapshot.ids_at(found.ordinals)}

    expected, found = both.each(lambda snapshot: {text: ids(snapshot, text) for text in texts})
    assert sum(map(bool, expected.values())) > 9
    assert found == expected


def test_a_phrase_spans_sections_but_not_title_and_text(cluster_address, tmp_path):
    (tmp_path / "a.md").write_text("# Alpha\n\nbravo charlie\n\n## Delta\n\necho\n")
    (tmp_path / "r.jsonl").write_text('{"id": "r", "title": "golf", "text": "hotel and india"}')
    index = Index(cluster_address())
    index.update("a.md", "r.jsonl", shards=1, replicas=0)
    assert len(index.search('"charlie delta echo"')) == 1
    assert len(index.search('"hotel of india"')) == 1
    for phrase in ('"golf hotel"', '"hotel india"', '"charlie alpha"'):
        assert index.search(phrase) == []

    assert index.suggest("indja") == "india"
    index.delete("r")
    assert index.suggest("indja") is None
    assert index.notice("india").cause == "unknown_words"


def test_completions_and_near_words(both, monkeypatch):
    monkeypatch.setattr(vocabulary, "_PAGE", 7)

    def job(snapshot):
        terms = [{*dict(snapshot.completions(start))} for start in ("rare", "flow", "wings", "q")]
        typos = [("lpate", 1), ("blate", 1), ("bondari", 2), ("flowe", 1), ("qqqqq", 2)]
        return terms, [snapshot.nearest_word(*typo) for typo in typos]

    expected, found = both.each(job)
    assert found == expected
    assert found[1] == ["plate", "plate", "boundary", "flow", None]


@pytest.mark.parametrize("ranker", ["tfidf", "bm25", "bm25(k1=0,title=0)", "bm25(title=2.5)"])
def test_a_query_past_the_limit_on_clauses_scores_the_same(both, ranker, monkeypatch):
    monkeypatch.setattr(scoring, "_MAX_CLAUSES", 1)
    expected, found = (
        scores(index, ["wing flow " + "x" * 300, words(random.Random(0), 30, 30)], ranker)
        for index in both
    )
    assert all(expected)
    assert found == [pytest.approx(one, rel=1e-4) for one in expected]


@pytest.mark.parametrize(
    ("kind", "ranker", "count"),
    [
        ("records", "bm25", 900),
        ("records", "bm25", 1100),
        ("records", "tfidf", 450),
        ("mixed", "tfidf", 225),
        ("mixed", "tfidf", 1100),
    ],
)
def test_a_whole_document_can_be_the_query(built, kind, ranker, count):
    query = " ".join(MANY[:count])
    expected, found = (scores(index, [query], ranker) for index in built[kind])
    assert "many" in expected[0]
    rounding = 0.1 if (ranker, count) == ("bm25", 900) else 1e-4  # Lucene's, of a long length
    assert found == [pytest.approx(one, rel=rounding) for one in expected]


def test_a_title_weight_for_tfidf_is_refused(built):
    with pytest.raises(UsageError, match="title option of tfidf works only on a local index"):
        built["records"].remote.search("wing", ranker="tfidf(title=2)")
