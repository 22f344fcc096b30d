"""The graphs that a search runs, against the torch modules that they stand for."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import python
from tiny_models import (
    WIDTH,
    edit_json,
    edit_tensors,
    nest,
    save_network,
    save_sentence_model,
    shard,
)

from searchlab import SearchlabError
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import CPU_FP32

TEXTS = ["laptop", "report a lost laptop to the help desk", "book a train " * 40]


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture
def _without_exporter(monkeypatch):
    def export(*_):
        pytest.fail("torch's exporter was needed")

    monkeypatch.setattr("searchlab.encoders.onnx_export.export_graph", export)


def passages(model):
    documents = model.splitter().documents(("", text) for text in TEXTS)
    return [passage.input for document in documents for passage in document]


def assert_as_in_torch(folder):
    model = open_model("model", folder)
    key, queries = model.fingerprint(), [model.splitter().query(text)[0] for text in TEXTS]
    for quick, inputs, for_queries in (
        (model.query_encoder(key), queries, True),
        (model.passage_encoder(key, 2), passages(model), False),
    ):
        expected = model.encoder(CPU_FP32, for_queries).encode(inputs)
        np.testing.assert_allclose(quick.encode(inputs), expected, atol=2e-6)


@pytest.mark.usefixtures("_without_exporter")
class TestWrittenDirectly:
    @pytest.mark.parametrize(
        ("family", "settings"),
        [
            ("bert", {"hidden_act": "gelu_new", "layer_norm_eps": 0.01}),
            ("bert", {"hidden_act": "gelu_pytorch_tanh", "task": "AutoModelForMaskedLM"}),
            ("bert", {"hidden_act": "silu"}),
            ("distilbert", {"activation": "relu"}),
            ("roberta", {"type_vocab_size": 1}),
            ("xlm-roberta", {"pad_token_id": 0}),
            ("modernbert", {"task": "AutoModelForMaskedLM"}),
            ("modernbert", {"attention_bias": True, "mlp_bias": True, "norm_bias": True}),
            ("modernbert", {"global_attn_every_n_layers": 1, "hidden_activation": "silu"}),
        ],
    )
    def test_networks(self, tmp_path, family, settings):
        assert_as_in_torch(save_network(tmp_path, family, **settings))

    @pytest.mark.parametrize("pooling", ["mean", "cls", "max", ("max", "cls", "mean")])
    @pytest.mark.parametrize("include_prompt", [True, False])
    def test_poolings_and_prompts(self, tmp_path, pooling, include_prompt):
        prompts = {"query": "a question to ask: ", "document": "text "}
        options = {"prompts": prompts, "include_prompt": include_prompt}
        assert_as_in_torch(save_sentence_model(tmp_path, pooling, **options))

    def test_dense_layers_and_truncation(self, tmp_path):
        folder = save_sentence_model(tmp_path, dense=True)
        for activation in ("Tanh", "ReLU", "GELU", "Identity"):
            edit_json(folder / "3_Dense/config.json", activation_function=f"torch.nn.{activation}")
            assert_as_in_torch(folder)
        edit_json(folder / "3_Dense/config.json", bias=False)
        edit_tensors(folder / "3_Dense", **{"linear.bias": None})
        edit_json(folder / "config_sentence_transformers.json", truncate_dim=5)
        assert_as_in_torch(folder)

    @pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16, torch.float64])
    def test_weights_of_other_precisions(self, copy, kind):
        stored = load_file(file := copy / "model.safetensors")
        save_file({name: tensor.to(kind) for name, tensor in stored.items()}, file)
        assert_as_in_torch(copy)

    @pytest.mark.parametrize("layout", [shard, nest])
    def test_layouts(self, copy, layout):
        assert_as_in_torch(layout(copy))


def test_another_pooling_goes_through_the_exporter(tmp_path):
    assert_as_in_torch(save_sentence_model(tmp_path, "weightedmean"))


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("encoder.layer.1.output.dense.bias", None, "has no tensor"),
        ("encoder.layer.1.output.dense.bias", torch.zeros(1), "has no tensor"),
        ("encoder.layer.1.output.dense.bias", torch.zeros(WIDTH, dtype=torch.int8), "quantized"),
        ("encoder.layer.1.output.dense.bias", torch.full([WIDTH], torch.nan), "gives NaN"),
        ("encoder.layer.0.adapter.weight", torch.zeros(1), "a layer that searchlab's modules lack"),
    ],
)
def test_weights_that_do_not_fit_are_refused(copy, name, tensor, message):
    edit_tensors(copy, **{name: tensor})
    model = open_model("model", copy)
    with pytest.raises(SearchlabError, match=message):
        model.passage_encoder(model.fingerprint(), 1).encode(passages(model))


def test_a_passage_has_one_vector_whatever_its_company_and_the_threads(tiny):
    model = open_model("model", tiny)
    alone, together = (model.passage_encoder(model.fingerprint(), threads) for threads in (1, 3))
    inputs = passages(model)
    np.testing.assert_array_equal(together.encode(inputs), list(map(alone.encode_alone, inputs)))


def test_the_first_use_writes_a_valid_graph_without_torch(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("SEARCHLAB_CACHE", str(tmp_path / "empty"))
    code = """
import pathlib, sys
from searchlab.encoders.backends import open_model
model = open_model("model", pathlib.Path(sys.argv[1]))
tokens, _ = model.splitter().query("laptop")
assert model.passage_encoder(model.remembered_fingerprint(), 1).encode([tokens]).any()
assert "torch" not in sys.modules
import onnx
[graph] = pathlib.Path("empty").glob("*/*.onnx")
onnx.checker.check_model(graph, full_check=True)
"""
    result = python(code, tiny)
    assert result.returncode == 0, result.stderr


def test_a_fingerprint_is_remembered_until_the_files_change(copy, monkeypatch):
    first = open_model("model", copy).fingerprint()
    assert open_model("model", copy).remembered_fingerprint() == first
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "fingerprint", lambda _: pytest.fail("it hashed again"))
        assert open_model("model", copy).remembered_fingerprint() == first
    edit_tensors(copy, **{"embeddings.LayerNorm.bias": torch.ones(WIDTH)})
    changed = open_model("model", copy)
    assert changed.remembered_fingerprint() == changed.fingerprint() != first
