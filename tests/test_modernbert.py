"""ModernBERT computes what transformers does."""

import json

import pytest
import torch
import transformers

from searchlab.errors import SearchlabError, UnsupportedModelError
from searchlab.models.architectures import read_outline
from searchlab.models.network import NetworkSettings

SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "local_attention": 10,
    "max_position_embeddings": 400,
    **{f"{role}_token_id": 0 for role in ("pad", "bos", "eos", "cls", "sep")},
}
BIASES = dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), True)
GLOBAL, LOCAL = "full_attention", "sliding_attention"
OLD_SPELLING = {"global_attn_every_n_layers": 2, "global_rope_theta": 300, "local_rope_theta": 20.0}
NEW_SPELLING = {
    "layer_types": [GLOBAL, LOCAL] * 2,
    "rope_parameters": {
        GLOBAL: {"rope_type": "default", "rope_theta": 300.0},
        LOCAL: {"rope_type": "default", "rope_theta": 20.0},
    },
}


def save_network(folder, kind="ModernBertModel", **settings):
    """With its config spelled as given, and weights large enough that any slip shows."""
    config = {"model_type": "modernbert", **SIZES, **settings}
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    model = getattr(transformers, kind)(transformers.AutoConfig.from_pretrained(folder))
    for parameter in model.parameters():
        parameter.data.add_(torch.randn_like(parameter) * 0.2)
    model.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config))
    return model.eval()


def load_network(folder):
    config = json.loads((folder / "config.json").read_text())
    return NetworkSettings.of_family(config, "tiny").load(folder / "model.safetensors")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        OLD_SPELLING | BIASES,
        NEW_SPELLING | {"mlp_bias": True, "hidden_activation": "silu", "norm_eps": 0.1},
        NEW_SPELLING | {"global_attn_every_n_layers": 3, "local_rope_theta": 5.0},
        {"layer_types": [GLOBAL, LOCAL, LOCAL, LOCAL], "local_attention": 301, "norm_bias": True},
        {"kind": "ModernBertForMaskedLM", "position_embedding_type": "relative_key_query"},
    ],
)
@torch.inference_mode()
def test_every_layer_matches_transformers(tmp_path, settings):
    theirs, ours = save_network(tmp_path, **settings).base_model, load_network(tmp_path)
    tokens = torch.randint(50, (3, 300))
    mask = torch.arange(300) < torch.tensor([[300], [131], [2]])
    expected = theirs(tokens, mask.long(), output_hidden_states=True).hidden_states
    for found, states in zip(ours.layers(tokens, mask), expected, strict=True):
        assert found.isfinite().all()
        torch.testing.assert_close(found[mask], states[mask], atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(ours(tokens[1:2, :131]), expected[-1][1:2, :131], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "setting",
    [
        {"is_causal": True},
        {"rope_scaling": {"rope_type": "linear", "factor": 2.0}},
        {"rope_parameters": {GLOBAL: {"rope_type": "yarn", "factor": 2.0}}},
        {"rope_parameters": {"rope_type": "default", "rope_theta": 5.0}},
        {"local_rope_theta": None},
        {"partial_rotary_factor": 0.5},
        {"layer_types": [LOCAL, GLOBAL] * 2},
        {"layer_types": [GLOBAL]},
        {"sliding_window": 3},
        {"head_dim": 4},
        {"hidden_activation": "mish"},
    ],
)
def test_a_setting_that_we_would_miscompute_is_refused(setting):
    [(key, value)] = setting.items()
    with pytest.raises(UnsupportedModelError, match=f"'({key}|mish)'"):
        read_outline({"model_type": "modernbert", **SIZES, key: value}, "tiny")


def test_biases_that_the_config_denies_are_refused(tmp_path):
    save_network(tmp_path, **BIASES)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "modernbert", **SIZES}))
    with pytest.raises(SearchlabError, match=r"has a tensor '.*\.bias'"):
        load_network(tmp_path)


def test_local_attention_never_scores_all_pairs(tmp_path, monkeypatch):
    save_network(tmp_path)
    attend, pairs = torch.nn.functional.scaled_dot_product_attention, []

    def counting(query, key, *others, **options):
        pairs.append(query.shape[2] * key.shape[2])
        return attend(query, key, *others, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", counting)
    local = load_network(tmp_path).blocks[1]
    local(torch.randn(1, 8192, 16), torch.ones(1, 1, 1, 8192, dtype=torch.bool))
    assert 0 < sum(pairs) < 8192 * 200
