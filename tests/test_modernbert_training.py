"""A ModernBERT trains as a BERT does, and transformers reads what is saved."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder
from suite_data import learn, opinions, questions, slots
from support import build, scores, train_small
from tiny_models import save_network

from searchlab import Model, Predictor, SearchlabError
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.encoders.cross_encoder import load_cross_encoder
from searchlab.models.bert import read_published

TOKENS = torch.arange(5, 45).view(2, 20)
MASK = torch.arange(20) < torch.tensor([[20], [7]])


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    settings = {"classifier_pooling": "mean", "classifier_activation": "silu"}
    settings |= {"decoder_bias": False, "tie_word_embeddings": False}  # unlike the head we train
    return save_network(tmp_path_factory.mktemp("modernbert"), "modernbert", **settings)


def in_transformers(task, folder="model"):
    model, loading = getattr(transformers, task).from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values())
    return model(TOKENS, MASK.long())


@pytest.mark.parametrize("is_new", [True, False])
def test_it_learns_to_predict_hidden_tokens(parent, is_new):
    start = {"arch": "modernbert"} if is_new else {"start_from": parent}
    report = train_small("bert", "model", steps=60, settings={"rate": 5e-3}, **start)
    assert report.after < report.before
    checkpoint = read_checkpoint("model", Path("model"))
    objective, stored = checkpoint.load_network().pretraining(), read_published(checkpoint.weights)
    for name, tensor in objective.stored_head().items():
        tensor.copy_(stored[name])
    logits = objective.token_logits(objective.bert(TOKENS, MASK))
    expected = in_transformers("AutoModelForMaskedLM").logits
    torch.testing.assert_close(logits[MASK], expected[MASK], atol=1e-4, rtol=0)


def test_heads_of_an_odd_width_are_refused():
    with pytest.raises(SearchlabError, match="odd width 3"):
        train_small("bert", "model", arch="modernbert", steps=1, settings={"width": 6, "heads": 2})


@pytest.mark.parametrize(
    ("kind", "examples", "task"),
    [
        ("classifier", opinions, "AutoModelForSequenceClassification"),
        ("tagger", slots, "AutoModelForTokenClassification"),
        ("qa", questions, "AutoModelForQuestionAnswering"),
    ],
)
def test_its_heads_learn(parent, kind, examples, task):
    model, report = learn(kind, examples(), "model", {"rate": 4e-3}, start_from=parent, steps=40)
    assert report.after < report.before
    theirs = in_transformers(task)
    ours = model._task.module(TOKENS, MASK, torch.zeros_like(TOKENS))
    both = theirs.logits if kind != "qa" else torch.stack(theirs.to_tuple()[:2], -1)
    counted = slice(None) if kind == "classifier" else MASK
    torch.testing.assert_close(ours[counted], both[counted], atol=1e-4, rtol=0)


def test_a_published_classifier_predicts(tmp_path):
    task = "AutoModelForSequenceClassification"
    folder = save_network(tmp_path, "modernbert", task=task, classifier_bias=True)
    [expected] = transformers.pipeline("text-classification", str(folder))("a lost laptop")
    [found] = Predictor(folder).predict(["a lost laptop"])
    assert found["label"] == expected["label"]
    assert found["score"] == pytest.approx(expected["score"], abs=1e-4)


def test_a_published_cross_encoder_scores_in_our_modules(tmp_path, monkeypatch):
    task, passages = "AutoModelForSequenceClassification", ["report a lost laptop " * 5, "leave"]
    folder = save_network(tmp_path, "modernbert", task=task, num_labels=1)
    expected = CrossEncoder(str(folder)).predict([("laptop", text) for text in passages])
    monkeypatch.delattr("searchlab.encoders.foreign.ForeignModel.library_model")
    found = load_cross_encoder(str(folder)).score("laptop", passages, 1)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_an_adapted_retriever_embeds_queries_as_it_does_documents(parent):
    settings = {"words": 0.3, "pretraining": 0.3, "aside": 20}
    report = train_small("retriever", "model", start_from=parent, steps=12, settings=settings)
    assert len(report.stages) == 3
    texts = {"a": "t0w1 t0w2 t1w3 " * 4, "b": "t2w2"}
    vectors = Model("./model").embed(list(texts.values()))
    expected = dict(zip(texts, (vectors @ vectors[0]).tolist(), strict=True))
    (index := build(texts)).embed("./model", precision="fp32")
    assert scores(index, texts["a"], "dense") == pytest.approx(expected, abs=1e-3)
    assert in_transformers("AutoModel").last_hidden_state.isfinite().all()
