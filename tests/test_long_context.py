"""A model that reads thousands of tokens gets few texts at once, and can stop inside one."""

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from support import build, scores
from tiny_models import WIDTH, save_network

from searchlab import Model
from searchlab.cancellation import CancelledWorkError, cancellable
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import CPU_FP32, ComputeOptions
from searchlab.encoders.onnx_encoder import OnnxGraph

TEXTS = ["laptop " * size for size in (5, 700, 40, 690, 7, 300, 680, 9)]


def save_foreign(folder):
    network = save_network(folder / "network", "electra", max_position_embeddings=2048)
    parts = [modules.Transformer(str(network)), modules.Pooling(WIDTH)]
    SentenceTransformer(modules=parts).save(str(folder / "model"), create_model_card=False)
    return folder / "model"


@pytest.fixture
def shapes(monkeypatch):
    """Of the batches that the library's network reads, as on one core."""
    seen, forward = [], transformers.ElectraModel.forward

    def recording(self, input_ids=None, *others, **named):
        seen.append(tuple(input_ids.shape))
        return forward(self, input_ids, *others, **named)

    monkeypatch.setattr(transformers.ElectraModel, "forward", recording)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    return seen


def assert_within_budget(shapes):
    assert all(texts == 1 or texts * length <= 512 for texts, length in shapes)
    assert max(texts for texts, _ in shapes) > 1
    assert max(length for _, length in shapes) > 700


@pytest.mark.parametrize("as_queries", [False, True])
def test_the_library_embeds_by_tokens(tmp_path, shapes, as_queries):
    found = Model(folder := save_foreign(tmp_path)).embed(TEXTS, as_queries=as_queries)
    assert_within_budget(shapes)
    expected = SentenceTransformer(str(folder)).encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_library_scores_pairs_by_tokens(tmp_path, shapes):
    sizes = {"max_position_embeddings": 2048, "num_labels": 1}
    folder = save_network(tmp_path, "electra", task="AutoModelForSequenceClassification", **sizes)
    index = build({str(number): text for number, text in enumerate(TEXTS)})
    assert len(scores(index, "laptop", f"bm25 > cross:{folder}")) == len(TEXTS)
    assert_within_budget(shapes)


def test_a_long_query_does_not_go_through_the_graph(tiny, monkeypatch):
    index, queries = build({"a": "a lost laptop"}), ["lost laptop " * 15, "laptop"]
    index.embed(tiny)
    expected, lengths, run = [scores(index, query, "dense") for query in queries], [], OnnxGraph.run
    monkeypatch.setattr("searchlab.encoders.onnx_encoder.GRAPH_TOKENS", 20)
    monkeypatch.setattr(
        OnnxGraph, "run", lambda graph, tokens: lengths.append(len(tokens)) or run(graph, tokens)
    )
    for query, through_graph in zip(queries, expected, strict=True):
        assert scores(index, query, "dense") == pytest.approx(through_graph, abs=1e-4)
    assert lengths == [3]


def test_a_long_passage_does_not_go_through_the_int8_graph(tiny, monkeypatch):
    monkeypatch.setattr("searchlab.encoders.native.HAS_AVX2", False)
    model = open_model("tiny", tiny)
    texts = ["lost laptop " * 15, "laptop", "book a train " * 10]
    inputs = [model.splitter().query(text)[0] for text in texts]
    encoder = model.encoder(ComputeOptions(threads=1).with_fast(True))
    exact, rounded = model.encoder(CPU_FP32).encode(inputs), encoder.encode(inputs)
    monkeypatch.setattr("searchlab.encoders.onnx_encoder.GRAPH_TOKENS", 20)
    assert not np.allclose(rounded[0], exact[0], atol=1e-5)
    np.testing.assert_allclose(encoder.encode(inputs), [exact[0], rounded[1], exact[2]], atol=1e-5)


@pytest.mark.parametrize("is_foreign", [False, True])
def test_a_cancelled_forward_pass_stops(tmp_path, tiny, is_foreign):
    model = open_model("model", save_foreign(tmp_path) if is_foreign else tiny)
    encoder, (item, _) = model.encoder(ComputeOptions("cpu")), model.splitter().query("laptop")
    with cancellable() as cancelled:
        cancelled.set()
        with pytest.raises(CancelledWorkError):
            encoder.encode_alone(item)
