"""The int16 kernel that a search runs, against the torch modules that it stands for."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import build, python
from tiny_models import edit_json, edit_tensors, save_network, save_sentence_model, shard

from searchlab import SearchlabError
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import CPU_FP32
from searchlab.encoders.kernel_encoder import KernelEncoder
from searchlab.kernels.simd import HAS_AVX2

pytestmark = pytest.mark.skipif(not HAS_AVX2, reason="The kernel needs AVX2.")

TEXTS = ["laptop", "report a lost laptop to the help desk", "book a train " * 40]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    return save_network(folder, width=64, heads=2, max_position_embeddings=256)


@pytest.fixture
def copy(wide, tmp_path):
    return shutil.copytree(wide, tmp_path / "model")


def quick_encoder(model):
    return model.query_encoder(model.fingerprint())


def of_lengths(*lengths):
    random = np.random.default_rng(0)
    return [random.integers(5, 100, length, np.int32) for length in lengths]


def assert_as_in_fp32(vectors, expected):
    np.testing.assert_allclose(vectors, expected, atol=2e-4)
    assert (vectors * expected).sum(axis=1).min() > 0.99999


def assert_as_in_torch(folder, in_kernel=True):
    model = open_model("model", folder)
    documents = model.splitter().documents(("", text) for text in TEXTS)
    passages = [passage.input for document in documents for passage in document]
    queries = [model.splitter().query(text)[0] for text in TEXTS]
    for quick, inputs, for_queries in (
        (quick_encoder(model), queries, True),
        (model.passage_encoder(model.fingerprint(), 2), passages, False),
    ):
        assert isinstance(quick, KernelEncoder) == in_kernel
        expected = model.encoder(CPU_FP32, for_queries).encode(inputs)
        assert quick.precision == ("int16" if in_kernel else "fp32")
        assert_as_in_fp32(quick.encode(inputs), expected)


@pytest.mark.parametrize(
    ("family", "settings", "in_kernel"),
    [
        ("bert", {"layer_norm_eps": 0.01, "task": "AutoModelForMaskedLM"}, True),
        ("bert", {"width": 192, "heads": 2, "intermediate_size": 64}, True),
        ("distilbert", {}, True),
        ("roberta", {"type_vocab_size": 1}, True),
        ("bert", {"hidden_act": "gelu_new"}, False),
        ("bert", {"heads": 4}, False),
        ("bert", {"intermediate_size": 96}, False),
    ],
)
def test_networks(tmp_path, family, settings, in_kernel):
    folder = save_network(tmp_path, family, **{"width": 64, "heads": 1} | settings)
    assert_as_in_torch(folder, in_kernel)


def test_poolings_prompts_and_truncation(tmp_path):
    prompts = {"query": "a question to ask: ", "document": "text "}
    modes = "max", "cls", "mean"
    folder = save_sentence_model(tmp_path, modes, prompts=prompts, width=128, include_prompt=False)
    assert_as_in_torch(folder)
    edit_json(folder / "config_sentence_transformers.json", truncate_dim=150)
    assert_as_in_torch(folder)


def test_shards_in_bfloat16(copy):
    assert_as_in_torch(shard(shutil.copytree(copy, copy.with_name("sharded"))))
    stored = load_file(file := copy / "model.safetensors")
    save_file({name: tensor.bfloat16() for name, tensor in stored.items()}, file)
    assert_as_in_torch(copy)


def test_every_length_around_a_tile_and_a_band(wide):
    model, inputs = open_model("model", wide), of_lengths(*range(1, 52), *range(140, 150), 256)
    expected = model.encoder(CPU_FP32).encode(inputs)
    assert_as_in_fp32(quick_encoder(model).encode(inputs), expected)


def test_no_bit_of_a_vector_depends_on_its_company(wide):
    encoder, inputs = quick_encoder(open_model("model", wide)), of_lengths(*range(1, 60), 200, 3)
    alone = [encoder.encode_alone(tokens) for tokens in inputs]
    np.testing.assert_array_equal(list(encoder.encode_queries(inputs)), alone)
    np.testing.assert_array_equal(encoder.encode(inputs[::-1])[::-1], alone)
    with ThreadPoolExecutor(8) as pool:
        at_once = pool.map(lambda tokens: next(encoder.encode_queries([tokens])), inputs)
    np.testing.assert_array_equal(list(at_once), alone)


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("encoder.layer.1.output.dense.bias", torch.zeros(1), "has no tensor"),
        ("encoder.layer.0.intermediate.dense.bias", torch.full([128], torch.nan), "gives NaN"),
        ("encoder.layer.0.adapter.weight", torch.zeros(1), "a layer that searchlab's modules lack"),
    ],
)
def test_weights_that_do_not_fit_are_refused(copy, name, tensor, message):
    edit_tensors(copy, **{name: tensor})
    with pytest.raises(SearchlabError, match=message):
        quick_encoder(open_model("model", copy)).encode(of_lengths(3))


def test_a_cached_file_that_is_cut_short_is_refused_and_a_lost_one_made_again(copy):
    edit_tensors(copy, **{"embeddings.LayerNorm.bias": torch.ones(64)})  # a model of its own
    model = open_model("model", copy)
    model.prepare_queries(model.fingerprint())
    [file] = Path(os.environ["SEARCHLAB_CACHE"]).glob(f"*-{model.fingerprint()}/*")
    os.truncate(file, file.stat().st_size - 4)
    with pytest.raises(SearchlabError, match="delete its folder"):
        quick_encoder(model)
    file.unlink()
    assert_as_in_torch(copy)


@pytest.mark.parametrize(("precision", "reused"), [("int16", 1), ("fp32", 0)])
def test_embed_takes_a_candidate_from_the_cache_only_if_int16_will_do(wide, precision, reused):
    index = build({"lost": TEXTS[1]})
    assert index.search("laptop", ranker=f"rerank:{wide}")
    assert index.info().cache.passages == 1
    assert index.embed(wide, precision=precision).reused == reused


def test_in_avx2_alone_and_without_torch_or_onnx_runtime(wide, tmp_path, monkeypatch):
    quick_encoder(open_model("model", wide))  # It leaves weights in this CPU's own layout.
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
    code = """
import pathlib, sys, numpy
from searchlab.encoders.backends import open_model
model = open_model("model", pathlib.Path(sys.argv[1]))
inputs = [numpy.arange(length, dtype=numpy.int32) for length in (3, 20, 120)]
vectors = model.query_encoder(model.fingerprint()).encode(inputs)
assert not {"torch", "onnxruntime"} & set(sys.modules)
numpy.save(sys.argv[2], vectors)
"""
    python(code, wide, tmp_path / "vectors.npy", check=True)
    inputs = [np.arange(length, dtype=np.int32) for length in (3, 20, 120)]
    expected = open_model("model", wide).encoder(CPU_FP32).encode(inputs)
    assert_as_in_fp32(np.load(tmp_path / "vectors.npy"), expected)
