from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, read_jsonl

from searchlab import UsageError, encode, load_vectors
from searchlab.encoders.integer_kernels import HAS_VNNI
from searchlab.encoders.integer_layers import (
    IntegerBlock,
    IntegerLinear,
    embed_in_integers,
    use_integer_products,
)
from searchlab.models.bert import BertSettings
from searchlab.models.embedder import Embedder, ScalarMix
from searchlab.models.modernbert import ModernBertSettings
from searchlab.models.transformer import Biases, Block

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="no AVX2")
needs_vnni = pytest.mark.skipif(not HAS_VNNI, reason="no AVX-512 VNNI")
each_size = pytest.mark.parametrize(
    ("bits", "error"), [(16, 2e-3), pytest.param(8, 0.05, marks=needs_vnni)]
)


@each_size
@given(rows=st.integers(1, 150), words=st.integers(1, 20), outputs=st.integers(1, 70))
def test_products_match_floats_in_any_shape(bits, error, rows, words, outputs):
    torch.manual_seed(rows)
    layer, states = torch.nn.Linear(4 * words, outputs), 1 + torch.randn(1, rows, 4 * words)
    with torch.no_grad():
        found = IntegerLinear(layer, bits)(states)
        torch.testing.assert_close(found, layer(states), atol=error, rtol=0)


@each_size
def test_sums_do_not_overflow_on_the_worst_rows(bits, error):
    layer = torch.nn.Linear(4096, 16)
    with torch.no_grad():
        layer.weight.fill_(1.0)
        layer.weight[1, 1:] = layer.weight[2] = 0
        states = torch.stack([layer.weight[0] * 1e3, layer.weight[1], layer.weight[2]])
        found = IntegerLinear(layer, bits)(states)
        torch.testing.assert_close(found, layer(states), rtol=error, atol=1e-5)


@each_size
@given(st.lists(st.integers(1, 140), min_size=1, max_size=3), st.sampled_from([4, 24, 32, 64]))
def test_a_block_matches_floats_and_ignores_padding(bits, error, lengths, head_width):
    torch.manual_seed(lengths[0])
    block = Block(3 * head_width, 3, 64, "gelu", 1e-12, 0.0)
    states = 3 * torch.randn(len(lengths), max(lengths), 3 * head_width)
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    with torch.no_grad():
        block.expand.weight *= 6  # GELU's tails count too.
        fast = IntegerBlock(block, bits)
        found, expected = (layer(states, real[:, None, None]) for layer in (fast, block))
    torch.testing.assert_close(found[real], expected[real], atol=2 * error, rtol=0)
    assert torch.equal(fast(states[:1, : lengths[0]], None)[0], found[0, : lengths[0]])


@each_size
@given(
    lengths=st.lists(st.integers(1, 200), min_size=1, max_size=3),
    head_width=st.sampled_from([4, 24, 32, 64]),
    window=st.sampled_from([None, 0, 1, 5, 17, 64]),
    has_biases=st.booleans(),
)
def test_a_modern_block_matches_floats_and_ignores_padding(
    bits, error, lengths, head_width, window, has_biases
):
    torch.manual_seed(lengths[0])
    options = {"theta": 1000.0, "window": window, "biases": Biases(*[has_biases] * 3)}
    block = Block(3 * head_width, 3, 64, "gelu", 1e-5, 0.0, norm_first=True, gated=True, **options)
    states = 3 * torch.randn(len(lengths), max(lengths), 3 * head_width)
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    with torch.no_grad():
        block.attention.query_key_value.weight *= 2  # Even attention would hide the positions.
        for parameter in (*block.attention_norm.parameters(), *block.output_norm.parameters()):
            parameter += torch.randn_like(parameter) / 4
        fast = IntegerBlock(block, bits)
        found, expected = (layer(states, real[:, None, None]) for layer in (fast, block))
        assert torch.equal(fast(states[:1, : lengths[0]], None)[0], found[0, : lengths[0]])
    torch.testing.assert_close(found[real], expected[real], atol=2 * error, rtol=0)


@pytest.mark.parametrize("family", [BertSettings, ModernBertSettings])
@pytest.mark.parametrize(
    ("options", "first_only"),
    [
        ({"poolings": ["cls"]}, True),
        ({"poolings": ["cls", "mean"]}, False),
        ({"poolings": ["cls"], "unpooled": 2}, False),
        ({"poolings": ["cls"], "mix": ScalarMix([1, 1, 1])}, False),
    ],
)
def test_the_last_block_skips_only_tokens_that_are_not_pooled(family, options, first_only):
    torch.manual_seed(0)
    embedder = Embedder(family(50, 32, layers=2, heads=2, hidden=64).build().eval(), **options)
    tokens, mask = torch.randint(50, (2, 150)), torch.arange(150) < torch.tensor([[150], [9]])
    with torch.no_grad():
        for block in embedder.encoder.blocks:  # New blocks would barely change their input.
            block.attention.query_key_value.weight *= 10
            block.attention.output.weight *= 10
        embed_in_integers(fast := deepcopy(embedder), 16)
        assert all(isinstance(block, IntegerBlock) for block in fast.encoder.blocks)
        assert fast.states(tokens, mask).shape[1] == (1 if first_only else 150)
        torch.testing.assert_close(fast(tokens, mask), embedder(tokens, mask), atol=5e-4, rtol=0)


def test_a_decoders_block_keeps_its_causal_mask():
    torch.manual_seed(0)
    blocks = torch.nn.ModuleList([Block(8, 1, 32, "gelu", 1e-5, 0.0, norm_first=True)])
    inputs = torch.randn(1, 9, 8), torch.ones(9, 9, dtype=torch.bool).tril()
    use_integer_products(fast := deepcopy(blocks), 16)
    with torch.no_grad():
        torch.testing.assert_close(fast[0](*inputs), blocks[0](*inputs), atol=4e-3, rtol=0)


@pytest.mark.parametrize(("width", "activation"), [(8, "relu"), (6, "gelu"), (3, "gelu")])
def test_a_block_that_the_kernels_do_not_suit_gives_the_same_states(width, activation):
    torch.manual_seed(0)
    blocks = torch.nn.ModuleList([Block(width, 1, 32, activation, 1e-12, 0.0)])
    states = torch.randn(2, 9, width)
    use_integer_products(fast := deepcopy(blocks), 16)
    assert isinstance(fast[0].contract, IntegerLinear)
    with torch.no_grad():
        torch.testing.assert_close(
            fast[0](states, None), blocks[0](states, None), atol=4e-3, rtol=0
        )


def test_granite_keeps_its_vectors_in_spite_of_its_outliers(hub):
    hub("granite")
    rows = read_jsonl(SAMPLE / "corpus.jsonl")[:3]
    encode(rows, output="exact", model="granite", precision="fp32")
    ways = {"int16": ({"precision": "int16"}, 0.99999), "int8": ({"fast": True}, 0.999)}
    for name in ["int16", "int8"] if HAS_VNNI else ["int16"]:
        options, least = ways[name]
        encode(rows, output=name, model="granite", **options)
        assert (load_vectors("exact")[1] * load_vectors(name)[1]).sum(axis=1).min() > least


def test_fast_refuses_granite_where_it_would_be_inexact(hub, monkeypatch):
    hub("granite")
    monkeypatch.setattr("searchlab.encoders.native.has_instructions", lambda _: False)
    with pytest.raises(UsageError, match="without AVX-512 VNNI, int8 is too inexact"):
        encode([{"id": "a", "text": "laptop"}], output="fast", model="granite", fast=True)
