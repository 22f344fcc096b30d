"""Each setting in a model's files is applied as sentence-transformers applies it, or refused."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from support import SAMPLE, build, saved, scores
from tiny_models import WIDTH, edit_json, edit_tensors, nest, save_network, shard
from tiny_pictures import save_vit

import searchlab
from searchlab import Model, Predictor, SearchlabError, encode
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.checkpoints.vit_checkpoint import read_picture_model
from searchlab.encoders.backends import open_model
from searchlab.encoders.foreign import ForeignModel
from searchlab.encoders.native import NativeModel

TEXTS = ["a lost laptop", "parental leave is paid for sixteen weeks", "Book a train"]
SETTINGS, NETWORK = "config_sentence_transformers.json", "sentence_bert_config.json"


@pytest.fixture
def model(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture(scope="module")
def electra(tmp_path_factory):
    folder = tmp_path_factory.mktemp("electra")
    network = modules.Transformer(str(save_network(folder / "network", "electra")))
    library = SentenceTransformer(modules=[network, modules.Pooling(WIDTH)])
    library.save(str(folder / "model"), create_model_card=False)
    return folder / "model"


@pytest.fixture(params=["ours", "foreign"])
def either(request, tiny, electra, tmp_path):
    return shutil.copytree(tiny if request.param == "ours" else electra, tmp_path / "model")


def add_module(folder, module, place=None):
    parts = list(SentenceTransformer(str(folder)))
    parts.insert(len(parts) if place is None else place, module)
    SentenceTransformer(modules=parts).save(
        str(folder.with_name("longer")), create_model_card=False
    )
    return folder.with_name("longer")


def assert_matches_library(folder, kind=NativeModel):
    assert isinstance(open_model("model", folder), kind)
    expected = SentenceTransformer(str(folder)).encode_document(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(Model(folder).embed(TEXTS), expected, atol=1e-5)
    return expected


@pytest.mark.parametrize("outputs", [WIDTH, 16])
def test_a_residual_and_truncate_dim_are_applied_and_survive_training(model, outputs):
    folder = add_module(model, modules.Dense(WIDTH, outputs, use_residual=True))
    edit_json(folder / SETTINGS, truncate_dim=12)
    expected = assert_matches_library(folder)
    assert expected.shape == (3, 12)
    searchlab.train("retriever", SAMPLE / "corpus.jsonl", output="new", start_from=folder, steps=0)
    np.testing.assert_allclose(assert_matches_library(Path("new")), expected, atol=1e-5)


def test_exported_queries_have_the_residual_and_the_truncation(model):
    folder = add_module(model, modules.Dense(WIDTH, WIDTH, use_residual=True))
    edit_json(folder / SETTINGS, truncate_dim=12)
    vectors, index = assert_matches_library(folder), build(dict(zip("abc", TEXTS, strict=True)))
    index.embed(folder, precision="fp32")
    expected = dict(zip("abc", (vectors @ vectors[0]).tolist(), strict=True))
    assert scores(index, TEXTS[0], "dense") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("gives_layers", [True, False])
def test_layers_are_mixed_only_if_the_network_gives_them(model, gives_layers):
    folder = add_module(model, modules.WeightedLayerPooling(WIDTH, 2, layer_start=1), 1)
    edit_json(folder / "config.json", output_hidden_states=gives_layers)
    assert_matches_library(folder)


def test_the_first_name_of_a_networks_settings_is_read(model):
    (model / NETWORK).unlink()
    saved('{"max_seq_length": 20}', model / "sentence_roberta_config.json")
    assert read_checkpoint("model", model).max_tokens == 20


@pytest.mark.parametrize(
    "change",
    [
        lambda at: add_module(at, modules.Dense(WIDTH, 8, activation_function=torch.nn.Sigmoid())),
        lambda at: add_module(at, modules.Normalize("token_embeddings"), 1),
        lambda at: edit_json(at / NETWORK, processor_kwargs={"do_lower_case": False}),
        lambda at: edit_json(at / NETWORK, config_args={"hidden_act": "relu"}),
        lambda at: edit_json(at / "tokenizer_config.json", split_special_tokens=True),
    ],
)
def test_the_library_runs_what_our_modules_do_not_apply(model, change):
    assert_matches_library(change(model) or model, ForeignModel)


def test_the_library_is_given_a_passage_prompt(electra, tmp_path):
    folder = shutil.copytree(electra, tmp_path / "model")
    edit_json(folder / SETTINGS, prompts={"query": "ask: ", "passage": "text: "})
    library = SentenceTransformer(str(folder))
    for role in ("query", "passage"):
        expected = library.encode(TEXTS, prompt_name=role, normalize_embeddings=True)
        found = Model(folder).embed(TEXTS, as_queries=role == "query")
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_keys_that_change_nothing_change_no_fingerprint(model):
    before = read_checkpoint("model", model).fingerprint()
    edit_json(model / "config.json", directionality="bidi", pooler_type="x", auto_map={})
    edit_json(model / NETWORK, model_args={"add_pooling_layer": False}, query_length=None)
    edit_json(model / SETTINGS, truncate_dim=WIDTH, trained_on="news")
    assert read_checkpoint("model", model).fingerprint() == before


def rename_module(folder):
    listed = json.loads((folder / "modules.json").read_text())
    listed[1]["type"] = "mine.Pooling"
    saved(json.dumps(listed), folder / "modules.json")


CODE = {"auto_map": {"AutoModel": "mine.Model"}}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: edit_json(at / "config.json", **CODE), "code of its own"),
        (lambda at: edit_json(at / "tokenizer_config.json", **CODE), "code of its own"),
        (rename_module, "code of its own"),
        (
            lambda at: edit_json(at / "config.json", position_embedding_type="relative_key"),
            "'relative_key' positions",
        ),
        (
            lambda at: edit_json(at / "config.json", quantization_config={"quant_method": "new"}),
            "is quantized",
        ),
        (lambda at: saved("{}", at / "adapter_config.json"), "has an adapter"),
        (lambda at: edit_json(at / "config.json", transformers_weights="a.bin"), "does not follow"),
        (lambda at: edit_json(at / SETTINGS, model_type="SparseEncoder"), "is a SparseEncoder"),
        (lambda at: edit_json(at / "1_Pooling/config.json", whiten=True), "whiten"),
        (lambda at: edit_json(at / NETWORK, pre_norm=True), "pre_norm"),
        (
            lambda at: edit_json(at / "config.json", num_hidden_layers=3),
            "no tensor 'encoder.layer.2",
        ),
        (
            lambda at: edit_tensors(at, **{"encoder.layer.1.output.dense.bias": None}),
            "no tensor 'encoder.layer.1.output.dense.bias'",
        ),
        (lambda at: (at / "tokenizer.json").unlink(), "has no (vocabulary|tokenizer.json)"),
    ],
)
def test_what_nothing_would_compute_rightly_is_refused(either, damage, message):
    damage(either)
    with pytest.raises(SearchlabError, match=message) as failure:
        Model(either).embed(TEXTS)
    assert "\n" not in str(failure.value)


def test_a_pooler_that_no_vector_needs_may_be_missing(model):
    edit_tensors(model, **{"pooler.dense.weight": None, "pooler.dense.bias": None})
    edit_json(model / NETWORK, config_args={"hidden_act": "relu"})
    assert_matches_library(model, ForeignModel)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (
            {"encoder.layer.0.attention.self.distance_embedding.weight": torch.ones(9)},
            "a layer that",
        ),
        ({"embeddings.word_embeddings.lora_A": torch.ones(9)}, "a layer that"),
        ({"embeddings.LayerNorm.bias": torch.ones(WIDTH, dtype=torch.int8)}, "quantized"),
    ],
)
def test_tensors_that_our_network_has_no_use_for_are_refused(model, tensors, message):
    edit_tensors(model, **tensors)
    with pytest.raises(SearchlabError, match=message):
        Model(model).embed(TEXTS)


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"gated": True}, "sets 'gated'"), ({"activation_function": "my.Tanh"}, "code of its own")],
)
def test_a_dense_setting_that_the_library_would_drop_is_refused(model, setting, message):
    folder = add_module(model, modules.Dense(WIDTH, 8))
    edit_json(folder / "2_Dense/config.json", **setting)
    with pytest.raises(SearchlabError, match=message):
        Model(folder)


def test_a_dot_product_is_a_cosine_only_on_unit_vectors(model):
    unit, index = add_module(model, modules.Normalize()), build({"a": "report a lost laptop"})
    for folder in (model, unit):
        edit_json(folder / SETTINGS, similarity_fn_name="dot")
    assert index.embed(unit).documents == 1
    for job in (index.embed, partial(encode, index.path, output="out")):
        with pytest.raises(SearchlabError, match="compares vectors by 'dot'"):
            job(model=model)


def test_vectors_that_were_stored_for_a_dot_product_stay_usable(model):
    index = build({"a": "report a lost laptop"})
    index.embed(model)
    encode([{"text": "a desk"}], output="out", model=model)
    edit_json(model / SETTINGS, similarity_fn_name="dot")
    index.update([{"id": "b", "text": "book a train"}])
    assert index.embed().documents == 1
    assert len(index.search("laptop", ranker="dense")) == 2
    assert encode([{"text": "a desk"}], output="out").reused == 1


def test_a_token_that_the_vocabulary_lacks_is_not_split_in_silence(tmp_path):
    folder = save_network(tmp_path / "model")
    words = transformers.AutoTokenizer.from_pretrained(folder).get_vocab()
    saved("\n".join(sorted(words, key=words.get)[:-1]), folder / "vocab.txt")
    (folder / "tokenizer.json").unlink()
    assert Model(folder).embed(TEXTS).any()
    saved(json.dumps({"covid": len(words) - 1}), folder / "added_tokens.json")
    with pytest.raises(SearchlabError, match="adds the token 'covid'"):
        Model(folder)


@pytest.mark.parametrize("layout", [shard, nest, lambda at: nest(shard(at))])
def test_other_layouts_load_and_keep_the_fingerprint_that_indexes_have(model, tiny, layout):
    expected = assert_matches_library(layout(model))
    np.testing.assert_allclose(Model(tiny).embed(TEXTS), expected, atol=1e-5)
    assert open_model("m", model).fingerprint() == ForeignModel("m", model, False).fingerprint()
    searchlab.train("retriever", SAMPLE / "corpus.jsonl", output="new", start_from=model, steps=0)
    np.testing.assert_allclose(Model("./new").embed(TEXTS), expected, atol=1e-5)


def test_a_missing_shard_is_named(model):
    lost = sorted(shard(model).glob("model-*"))[1]
    lost.unlink()
    with pytest.raises(SearchlabError, match=f"lacks {lost.name}"):
        Model(model)


def test_only_misread_vectors_get_a_new_fingerprint(tmp_path):
    """The three values are those that format 1 stored for these folders."""
    folder = shutil.copytree(Path(__file__).with_name("format1") / "bert", tmp_path / "model")
    assert read_checkpoint("model", folder).fingerprint() == "a8091c8799f8fbad063fe7f4d5fa1a73"
    edit_json(saved("{}", folder / SETTINGS), truncate_dim=4)
    assert read_checkpoint("model", folder).fingerprint() != "a8091c8799f8fbad063fe7f4d5fa1a73"
    (folder / SETTINGS).unlink()
    listed = json.loads((folder / "modules.json").read_text())
    dense = {"path": "3_Dense", "type": "sentence_transformers.models.Dense"}
    saved(json.dumps([*listed, dense]), folder / "modules.json")
    for residual, stored in (
        (False, "06a14d88c4fdfb32cf0fd213922d038d"),
        (True, "baa902ccb5706e9221caaca38014e18c"),
    ):
        config = {"in_features": 16, "out_features": 16, "use_residual": residual}
        saved(json.dumps(config), folder / "3_Dense/config.json")
        assert (read_checkpoint("model", folder).fingerprint() == stored) != residual


def test_a_model_that_we_trained_loads_whatever_its_parents_config_said(tmp_path):
    stored = Path(__file__).with_name("format1") / "bert"
    folder = shutil.copytree(stored, tmp_path / "model")
    edit_json(folder / "config.json", **CODE)
    np.testing.assert_allclose(Model(folder).embed(TEXTS), Model(stored).embed(TEXTS), atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"activation_fn": "torch.nn.modules.activation.Tanh"},
        {"prompts": {"task": "rank for: "}, "default_prompt_name": "task"},
        {"activation_fn": "torch.nn.modules.linear.Identity"},
    ],
)
def test_a_cross_encoders_activation_and_prompt_are_applied(tiny_cross, tmp_path, settings):
    CrossEncoder(str(tiny_cross)).save(str(folder := tmp_path / "cross"), create_model_card=False)
    edit_json(folder / SETTINGS, **settings)
    expected = CrossEncoder(str(folder)).predict([("laptop", TEXTS[0])])
    found = scores(build({"a": TEXTS[0]}), "laptop", f"bm25 > cross:{folder}")
    assert found["a"] == pytest.approx(expected[0], abs=1e-5)


def test_the_library_makes_up_no_head_for_a_cross_encoder(electra):
    with pytest.raises(SearchlabError, match=r"has no tensor 'classifier\."):
        build({"a": TEXTS[0]}).search("laptop", ranker=f"bm25 > cross:{electra}")


def save_classifier(folder):
    return save_network(folder, task="AutoModelForSequenceClassification")


def save_gpt(folder):
    return shutil.copytree(Path(__file__).with_name("format1") / "gpt", folder)


def as_published(folder):
    config = json.loads((folder / "config.json").read_text())
    ours = {key: value for key, value in config.items() if not key.startswith("searchlab")}
    saved(json.dumps(ours), folder / "config.json")
    return folder


@pytest.mark.parametrize("save", [save_classifier, save_gpt])
def test_a_model_that_predicts_may_be_sharded_and_may_bring_no_code(tmp_path, save):
    folder = as_published(save(tmp_path / "model"))
    expected = Predictor(folder).predict(["the red"])[0]
    assert Predictor(shard(folder)).predict(["the red"])[0] == pytest.approx(expected, abs=1e-5)
    edit_json(folder / "config.json", **CODE)
    for use in (
        lambda: Predictor(folder),
        lambda: searchlab.train("bert", SAMPLE / "corpus.jsonl", output="new", start_from=folder),
    ):
        with pytest.raises(SearchlabError, match="code of its own"):
            use()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: edit_tensors(at, **{"crf.transitions": torch.ones(4)}), "'crf.transitions'"),
        (lambda at: edit_json(at / "config.json", problem_type="regression"), "gives scores"),
        (lambda at: edit_json(at / "tokenizer_config.json", truncation_side="left"), "the end of"),
    ],
)
def test_a_head_that_is_not_ours_is_refused(tmp_path, damage, message):
    damage(folder := save_classifier(tmp_path / "model"))
    with pytest.raises(SearchlabError, match=message):
        Predictor(folder)


@pytest.mark.parametrize(
    "setting",
    [
        {"do_center_crop": True, "crop_size": 12},
        {"size": {"shortest_edge": 16}},
        {"size": 32},
        {"image_processor_type": "DeiTImageProcessor"},
        {"do_flip_channel_order": True},
    ],
)
def test_a_picture_model_that_wants_other_pixels_is_refused(tmp_path, setting):
    folder = save_vit(tmp_path / "vit")
    edit_json(folder / "preprocessor_config.json", do_center_crop=True, crop_size=16)
    assert read_picture_model("vit", folder).network.side == 16
    edit_json(folder / "preprocessor_config.json", **setting)
    with pytest.raises(SearchlabError, match=f"sets '{next(iter(setting))}'"):
        read_picture_model("vit", folder)
