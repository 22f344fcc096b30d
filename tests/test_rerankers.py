"""The rankers that read their candidates: cross and maxsim."""

import math

import numpy as np
import pytest
from sentence_transformers import CrossEncoder
from support import SAMPLE, build, ids, read_jsonl, scores, topical_documents, train_small
from tiny_models import save_cross_encoder

import searchlab
from searchlab import SearchlabError

[(_, DEFAULT_CROSS_ENCODER)] = searchlab.requirements("bm25 > cross").reranker_models

SHORT = {
    "a": ("Lost laptop", "Tell the desk at once."),
    "b": "a laptop bag, with a spare charger for the train",
    "c": ("Laptop", ""),
}
FILLER = "The committee met on Tuesday and discussed the budget for the garden. "


def reference(model, query, texts):
    joined = [text if isinstance(text, str) else " ".join(text).strip() for text in texts.values()]
    values = CrossEncoder(str(model)).predict([(query, text) for text in joined])
    return dict(zip(texts, values.tolist(), strict=True))


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "electra"])
def test_cross_gives_the_scores_of_sentence_transformers(tmp_path, family):
    model = save_cross_encoder(tmp_path / "cross", family)
    ours = scores(build(SHORT), "my laptop", f"bm25 > cross:{model}")
    assert ours == pytest.approx(reference(model, "my laptop", SHORT), abs=1e-5)


def test_the_default_cross_encoder_gives_the_published_models_scores(hub):
    rows = read_jsonl(SAMPLE / "corpus.jsonl")[:15]
    texts, query = (
        {row["_id"]: (row["title"], row["text"]) for row in rows},
        "can you work from home",
    )
    expected = reference(hub(DEFAULT_CROSS_ENCODER), query, texts)
    ours = scores(build(texts), query, "bm25 > cross")
    assert len(ours) > 5
    assert ours == pytest.approx({key: expected[key] for key in ours}, abs=1e-4)


@pytest.mark.parametrize(
    ("query", "first"), [("when does the ferry leave", "bm25"), ("boat departure time", "dense")]
)
def test_cross_reads_a_long_documents_best_passage(hub, query, first):
    hub(DEFAULT_CROSS_ENCODER), hub("minilm")
    answer = "The ferry to the island leaves at nine every morning. "
    text = FILLER * 150 + answer * 3 + FILLER * 60
    index = build({"long": ("Minutes", text), "short": "The ferry was painted blue."})
    index.embed()
    best, _ = index.search(query, 2, f"{first} > cross", explain=True)
    start, end = (int(word) for word in best.explanation.parts[1].note.split()[-3::2])
    assert best.id == "long"
    assert answer in text[start:end]
    assert 1500 < end - start < 4000


def test_a_depth_limits_what_is_read_and_the_first_stage_continues(sample, tiny_cross):
    first = list(scores(sample, "you can ask your team", "bm25"))
    second = list(scores(sample, "you can ask your team", f"bm25 > cross(depth=8):{tiny_cross}"))
    assert first[8:] == second[8:]
    assert first[:8] != second[:8]


@pytest.mark.parametrize(
    ("stage", "depth"),
    [
        ("maxsim(depth=100) + maxsim(depth=120)", 100),
        ("rrf(maxsim(depth=120), maxsim(depth=7))", 7),
        ("maxsim + maxsim(depth=120)", 120),
        ("rerank(depth=7)", 7),
        ("rerank(depth=100) + maxsim(depth=120)", 100),
        ("rerank", 100),
    ],
)
def test_a_stage_gets_the_least_depth_that_it_names(tiny, stage, depth):
    index = build({str(number): f"laptop {number}" for number in range(130)})
    index.embed(tiny)
    [best] = index.search("laptop", 1, f"bm25 > {stage}", explain=True)
    spec = best.explanation.name  # As it is printed, which must keep the depth.
    hits = index.search("laptop", 130, spec, explain=True)
    assert sum("below the depth" not in hit.explanation.note for hit in hits) == depth


def test_a_depth_holds_inside_a_fusion(sample, tiny_cross):
    query, member = "you can ask your team", f"bm25 > cross(depth=5):{tiny_cross}"
    hits = sample.search(query, 200, f"dense + ({member})", explain=True)
    read = [hit.id for hit in hits if "read the title" in repr(hit.explanation)]
    assert set(read) == set(ids(sample.search(query, 5, "bm25")))
    alone = ids(sample.search(query, 30, member))
    assert ids(sample.search(query, 30, f"rrf(1000*({member}), 0.001*dense)")) == alone


def test_what_the_cross_encoder_cannot_read_keeps_its_place(tiny_cross):
    index = build({"a": "laptop laptop 电脑丢了怎么办呢", "b": "laptop and a bag of other things"})
    assert ids(index.search("laptop", 2, f"bm25 > cross:{tiny_cross}")) == ["a", "b"]
    assert ids(index.search("电脑", 2, f"bm25 > cross:{tiny_cross}")) == ["a"]


@pytest.mark.parametrize(
    "text", ["laptop " * 500, "laptop " + "x" * 9000, "laptop" + " " * 9000 + "a"]
)
def test_cross_takes_any_length_of_query_title_and_text(tiny_cross, text, caplog):
    index = build({"title": (text, ""), "text": text, "both": (text, text)})
    found = scores(index, "laptop " * 200, f"bm25 > cross:{tiny_cross}")
    assert len(found) == 3
    assert all(0 < score < 1 for score in found.values())


def test_a_model_with_no_pair_head_is_refused(sample, tiny):
    with pytest.raises(SearchlabError, match="is no cross-encoder"):
        sample.search("laptop", ranker=f"bm25 > cross:{tiny}")


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("mix", ["", "1,2"], ids=["muted", "contextual"])
@pytest.mark.parametrize("arch", ["bert", "elmo"])
def test_maxsim_is_the_idf_weighted_mean_of_each_words_best_cosine(arch, mix):
    settings = {"tokenizer": "words", "layers_mixed": mix}
    model = train_small("retriever", "model", settings, arch=arch, steps=4).path
    texts = {row["id"]: " ".join(row["text"].split()[:7]) for row in topical_documents()[:24]}
    index = build(texts)
    index.embed(model)
    query = ["the", texts["0-0"].split()[1], texts["1-1"].split()[1]]
    holders = [sum(word in text.split() for text in texts.values()) for word in query[1:]]
    idf = np.array([0, *(math.log1p((24 - held + 0.5) / (held + 0.5)) for held in holders)])
    states = searchlab.Model(model).embed_words
    expected = {
        key: idf @ (unit(states(query)) @ unit(states(text.split())).T).max(axis=1) / idf.sum()
        for key, text in texts.items()
    }
    assert scores(index, " ".join(query), "dense > maxsim") == pytest.approx(expected, abs=2e-3)


def test_maxsim_gives_the_same_when_it_can_keep_nothing(sample, monkeypatch):
    expected = scores(sample, "café laptop 电", "bm25 > maxsim")
    monkeypatch.setattr("searchlab.encoders.token_encoder._KEPT_BYTES", 0)
    for _ in range(2):
        assert scores(sample, "café laptop 电", "bm25 > maxsim") == pytest.approx(
            expected, abs=1e-3
        )


def test_maxsim_without_vectors_scores_as_with_them(tiny_default):
    before = scores(index := build(SHORT), "laptop", "bm25 > maxsim")
    index.embed()
    assert before
    assert before == pytest.approx(scores(index, "laptop", "bm25 > maxsim"), abs=1e-3)
