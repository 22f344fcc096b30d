import shutil

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from support import SAMPLE, read_jsonl
from tiny_models import edit_json, edit_tensors, save_network, save_sentence_model

from searchlab import Model, SearchlabError, full_name
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.encoders.native import NativeModel
from searchlab.encoders.passages import TokenSplitter
from searchlab.encoders.torch_encoder import TorchEncoder
from searchlab.ranking.vector_models import SearchEncoder

LONGEST = max(read_jsonl(SAMPLE / "corpus.jsonl"), key=lambda row: len(row["text"]))
DOCUMENTS = [
    ("Lost laptops", "Report the loss to the help desk."),
    ("", "Café naïve, ÜBER 12.5% — 维生素 and ภาษาไทย!"),
    ("Only a title", ""),
    (LONGEST["title"], LONGEST["text"] * 2),
]
TEXTS = [f"{title} {text}".strip() for title, text in DOCUMENTS]


def our_vectors(name, folder):
    checkpoint = read_checkpoint(name, folder)
    inputs = [passages[0].input for passages in TokenSplitter(checkpoint).documents(DOCUMENTS)]
    return TorchEncoder(checkpoint, "cpu", "fp32").encode(inputs)


def reference(folder):
    return SentenceTransformer(str(folder), device="cpu")


@pytest.mark.parametrize("task", ["AutoModel", "AutoModelForMaskedLM"])
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_hidden_states_match_transformers(tmp_path, family, task):
    folder = save_network(tmp_path, family, task=task)
    theirs = transformers.AutoModel.from_pretrained(folder).eval()
    ours = read_checkpoint("tiny", folder).load_network()
    tokens = torch.randint(5, 500, (3, 64), generator=torch.Generator().manual_seed(0))
    mask = torch.arange(64) < torch.tensor([[64], [9], [1]])
    segments = {} if family == "distilbert" else {"token_type_ids": tokens % 2}
    with torch.no_grad():
        expected = theirs(tokens, attention_mask=mask, **segments).last_hidden_state
        states = ours(tokens, mask, *segments.values())
    torch.testing.assert_close(states[mask], expected[mask], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "name",
    [
        "minilm",
        "e5",
        "multilingual",
        "distilbert/distilbert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    ],
)
def test_published_models_match_sentence_transformers(hub, name):
    folder = hub(name)
    prompt = "passage: " if name == "e5" else None
    # In one batch, the library would pad each text to the length of the longest.
    expected = reference(folder).encode(
        TEXTS, prompt=prompt, batch_size=1, normalize_embeddings=True
    )
    np.testing.assert_allclose(our_vectors(full_name(name), folder), expected, atol=1e-4)


def test_e5_gets_the_prompts_of_its_model_card(hub):
    checkpoint = read_checkpoint(full_name("e5"), hub("e5"))
    assert (checkpoint.query_prompt, checkpoint.document_prompt) == ("query: ", "passage: ")


PROMPTS = {"query": "search for: ", "document": "the text is: "}


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize(
    "pooling", ["mean", "cls", "max", "weightedmean", "lasttoken", ("cls", "mean_sqrt_len_tokens")]
)
def test_pooling_and_prompts_are_applied_unasked(tmp_path, pooling, include_prompt):
    folder = save_sentence_model(tmp_path, pooling, False, PROMPTS, include_prompt=include_prompt)
    expected = reference(folder).encode_document(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(our_vectors("tiny", folder), expected, atol=1e-4)


def test_exported_queries_match_with_prompts_and_a_dense_head(tmp_path):
    folder = save_sentence_model(tmp_path, ("cls", "max"), True, PROMPTS, include_prompt=False)
    checkpoint = read_checkpoint("tiny", folder)
    encoder = SearchEncoder(NativeModel(checkpoint), checkpoint.fingerprint(), card=None)
    vectors = encoder.encode(TEXTS)
    expected = reference(folder).encode_query(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(vectors, expected, atol=1e-4)


def test_an_older_folder_with_only_a_vocabulary_file(tmp_path, hub):
    folder = shutil.copytree(hub("minilm"), tmp_path / "old")
    expected = our_vectors("old", folder)
    (folder / "tokenizer.json").unlink()
    np.testing.assert_array_equal(our_vectors("old", folder), expected)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: edit_json(at / "config.json", model_type="mpnet"), "architecture 'mpnet'"),
        (lambda at: edit_json(at / "config.json", intermediate_size=48), r"shape \(48, 32\)"),
        (lambda at: edit_json(at / "config.json", hidden_act="mish"), "activation 'mish'"),
        (lambda at: edit_json(at / "config.json", vocab_size=7), "more tokens than the model"),
        (lambda at: edit_json(at / "config.json", vocab_size=70_000), "shape"),
        (lambda at: edit_json(at / "config.json", is_decoder=True), "decoder"),
        (lambda at: edit_json(at / "1_Pooling/config.json", pooling_mode="gem"), "pools by 'gem'"),
        (lambda at: (at / "config.json").write_text("{"), "not valid JSON"),
        (lambda at: (at / "config.json").unlink(), "has no config.json"),
        (lambda at: (at / "modules.json").write_text("[1]"), "malformed"),
        (lambda at: (at / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (lambda at: (at / "tokenizer.json").write_text("{}"), "not a tokenizer"),
        (lambda at: (at / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda at: (at / "model.safetensors").write_bytes(b"half"), "not a whole"),
        (lambda at: edit_json(at / "config.json", num_attention_heads=7), "heads do not divide"),
        (lambda at: edit_json(at / "config.json", hidden_size="32"), "'hidden_size' is no size"),
        (
            lambda at: edit_tensors(at, **{"encoder.layer.1.output.dense.bias": None}),
            "no tensor 'encoder.layer.1.output.dense.bias'",
        ),
    ],
)
def test_a_model_that_cannot_load_gets_one_sentence(tmp_path, tiny, monkeypatch, damage, message):
    # Otherwise sentence-transformers would run what our modules lack.
    monkeypatch.setattr("searchlab.checkpoints.hub.find_spec", lambda _: None)
    folder = shutil.copytree(tiny, tmp_path / "model")
    damage(folder)
    with pytest.raises(SearchlabError, match=message) as failure:
        Model(folder).embed(TEXTS)
    assert "\n" not in str(failure.value)


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("FacebookAI/roberta-base", {"add_prefix_space": True}),
        ("minilm", {"tokenize_chinese_chars": False}),
    ],
)
def test_tokenizer_settings_win_as_in_transformers(tmp_path, hub, name, setting):
    folder = shutil.copytree(hub(name), tmp_path / "model", ignore=lambda *_: ["model.safetensors"])
    (folder / "model.safetensors").touch()
    edit_json(folder / "tokenizer_config.json", **setting)
    expected = transformers.AutoTokenizer.from_pretrained(folder)("Hello 中国人")["input_ids"]
    assert read_checkpoint("mine", folder).tokenizer.encode("Hello 中国人").ids == expected
