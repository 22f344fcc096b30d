from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, read_jsonl

from searchlab import UsageError, encode, load_vectors
from searchlab.encoders.integer_layers import (
    IntegerBlock,
    IntegerLinear,
    embed_in_integers,
    use_integer_products,
)
from searchlab.kernels.simd import HAS_AVX2, HAS_VNNI
from searchlab.models.bert import BertSettings
from searchlab.models.embedder import Embedder, ScalarMix
from searchlab.models.modernbert import ModernBertSettings
from searchlab.models.transformer import Biases, Block

pytestmark = pytest.mark.skipif(not HAS_AVX2, reason="no AVX2")
# Without VNNI, int8 is coarser on even rows like these, and finer on rows with outliers.
each_size = pytest.mark.parametrize(("bits", "error"), [(16, 2e-3), (8, 0.05 if HAS_VNNI else 0.1)])


def in_integers(block, bits):
    """Heads of an odd width stay in torch."""
    use_integer_products(blocks := torch.nn.ModuleList([deepcopy(block)]), bits)
    assert isinstance(blocks[0], IntegerBlock) == (block.contract.out_features % 64 == 0)
    return blocks[0]


def assert_ignores_padding(block, first_text, padded, error):
    """To the bit, unless attention ran in torch."""
    alone, slack = block(first_text, None)[0], 0 if isinstance(block, IntegerBlock) else error
    torch.testing.assert_close(alone, padded[0, : len(alone)], atol=slack, rtol=0)


@each_size
@given(rows=st.integers(1, 150), inputs=st.integers(1, 80), outputs=st.integers(1, 70))
def test_products_match_floats_in_any_shape(bits, error, rows, inputs, outputs):
    torch.manual_seed(rows)
    layer, states = torch.nn.Linear(inputs, outputs), 1 + torch.randn(1, rows, inputs)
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
@given(st.integers(0, 99), st.sampled_from([1, 2, 3, 5, 9, 32, 64]), st.booleans())
def test_nothing_saturates_when_the_inputs_are_the_weights(bits, error, seed, kept, is_signed):
    """Then Cauchy-Schwarz is tight. Sparse rows have the heaviest pairs."""
    torch.manual_seed(seed)
    layer = torch.nn.Linear(64, 200, bias=False)
    with torch.no_grad():
        layer.weight.copy_(torch.rand(200, 64).argsort() < kept)
        layer.weight *= torch.randn(200, 64 if is_signed else 1).sign() / kept**0.5
        found = IntegerLinear(layer, bits)(layer.weight)
        torch.testing.assert_close(found, layer(layer.weight), atol=error, rtol=0)


@each_size
def test_a_row_depends_on_no_other_and_keeps_its_nan(bits, error):
    torch.manual_seed(0)
    layer, states = IntegerLinear(torch.nn.Linear(128, 32), bits), torch.randn(61, 128)
    states[7], states[8] = torch.nan, 1e6 * states[8]
    alone = torch.cat([layer(row[None]) for row in states])
    torch.testing.assert_close(layer(states), alone, atol=0, rtol=0, equal_nan=True)
    assert alone.isnan().any(1).nonzero().tolist() == [[7]]


@each_size
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_one_nan_or_infinity_anywhere_in_a_row_is_not_lost(bits, error, poison):
    states = torch.ones(128, 128).fill_diagonal_(poison)
    assert not IntegerLinear(torch.nn.Linear(128, 32), bits)(states).isfinite().any()


@each_size
def test_a_nan_in_any_weight_of_a_block_is_not_lost(bits, error):
    block = Block(64, 2, 64, "gelu", 1e-12, 0.0)
    with torch.no_grad():
        for parameter in block.parameters():
            for place in range(17, len(parameter), 64):  # of queries, keys and values
                kept, parameter[place] = parameter[place].clone(), torch.nan
                assert in_integers(block, bits)(torch.randn(1, 70, 64), None).isnan().any(-1).all()
                parameter[place] = kept


@each_size
def test_a_block_depends_on_no_earlier_call_and_no_other_thread(bits, error):
    torch.manual_seed(0)
    block = in_integers(Block(64, 2, 64, "gelu", 1e-12, 0.0), bits)
    batches, visible = torch.randn(12, 9, 70, 64), torch.arange(70).expand(9, 1, 1, 70) < 61
    expected = [block(states, visible) for states in batches]

    def after_nan(states):
        block(states * torch.nan, None)
        return block(states, visible)

    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(after_nan, batches), expected))


@pytest.mark.parametrize("tokens", [1, 63, 64, 65, 700])
@pytest.mark.parametrize("size", [0, 1e-3, 1, 1e6])
def test_attention_does_not_overflow_when_all_its_numbers_are_alike(tokens, size):
    """Then every key has the greatest weight, and every sum is as large as it can be."""
    block = Block(64, 1, 64, "gelu", 1e-12, 0.0)
    with torch.no_grad():
        block.attention.query_key_value.weight.zero_()
        block.attention.query_key_value.bias.fill_(size)
        states = torch.randn(1, tokens, 64, generator=torch.manual_seed(0))
        found = in_integers(block, 16)(states, None)
        torch.testing.assert_close(found, block(states, None), atol=2e-3, rtol=0)


@each_size
@given(st.lists(st.integers(1, 140), min_size=1, max_size=3), st.sampled_from([4, 24, 32, 64, 96]))
def test_a_block_matches_floats_and_ignores_padding(bits, error, lengths, head_width):
    torch.manual_seed(lengths[0])
    block = Block(2 * head_width, 2, 64, "gelu", 1e-12, 0.0)
    states = 3 * torch.randn(len(lengths), max(lengths), 2 * head_width)
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    with torch.no_grad():
        block.expand.weight *= 6  # GELU's tails count too.
        fast = in_integers(block, bits)
        found, expected = (layer(states, real[:, None, None]) for layer in (fast, block))
        assert_ignores_padding(fast, states[:1, : lengths[0]], found, error)
    torch.testing.assert_close(found[real], expected[real], atol=2 * error, rtol=0)


@each_size
@given(
    lengths=st.lists(st.integers(1, 200), min_size=1, max_size=3),
    head_width=st.sampled_from([4, 24, 32, 64, 96]),
    window=st.sampled_from([None, 0, 1, 5, 17, 64]),
    has_biases=st.booleans(),
)
def test_a_modern_block_matches_floats_and_ignores_padding(
    bits, error, lengths, head_width, window, has_biases
):
    torch.manual_seed(lengths[0])
    options = {"theta": 1000.0, "window": window, "biases": Biases(*[has_biases] * 3)}
    block = Block(2 * head_width, 2, 64, "gelu", 1e-5, 0.0, norm_first=True, gated=True, **options)
    states = 3 * torch.randn(len(lengths), max(lengths), 2 * head_width)
    real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    with torch.no_grad():
        block.attention.query_key_value.weight *= 2  # Even attention would hide the positions.
        for parameter in (*block.attention_norm.parameters(), *block.output_norm.parameters()):
            parameter += torch.randn_like(parameter) / 4
        fast = in_integers(block, bits)
        found, expected = (layer(states, real[:, None, None]) for layer in (fast, block))
        assert_ignores_padding(fast, states[:1, : lengths[0]], found, error)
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
    embedder = Embedder(family(50, 64, layers=2, heads=2, hidden=64).build().eval(), **options)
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
    for name, (options, least) in ways.items():
        encode(rows, output=name, model="granite", **options)
        assert (load_vectors("exact")[1] * load_vectors(name)[1]).sum(axis=1).min() > least


def test_fast_refuses_granite_where_it_would_be_inexact(hub, monkeypatch):
    hub("granite")
    monkeypatch.setattr("searchlab.encoders.native.HAS_AVX2", False)
    with pytest.raises(UsageError, match="without AVX2, int8 is too inexact"):
        encode([{"id": "a", "text": "laptop"}], output="fast", model="granite", fast=True)
