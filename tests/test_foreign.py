"""Models that sentence-transformers runs in our place."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from support import build, ids, read_jsonl, scores
from tiny_models import WIDTH, save_network
from tokenizers import Tokenizer

import searchlab
from searchlab import SearchlabError

TEXTS = {"a": "a lost laptop", "b": "parental leave is paid", "c": "Book a train, café"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    network = save_network(folder / "network", "mpnet")
    parts = {
        "mpnet": [modules.Transformer(str(network), max_seq_length=32), modules.Pooling(WIDTH)],
        "static": [
            modules.StaticEmbedding(
                Tokenizer.from_file(str(network / "tokenizer.json")), embedding_dim=8
            )
        ],
    }
    for name, layers in parts.items():
        model = SentenceTransformer(
            modules=layers, prompts={"query": "ask: ", "document": "text: "}
        )
        model.save(str(folder / name), create_model_card=False)
    return folder


@pytest.mark.parametrize("name", ["mpnet", "static"])
def test_it_takes_part_with_the_librarys_vectors(models, name):
    index, library = build(TEXTS), SentenceTransformer(str(models / name))
    on_demand = scores(index, "my laptop", f"tfidf > dense:{models / name}")
    assert index.embed(models / name).documents == 3
    documents = library.encode_document(list(TEXTS.values()), normalize_embeddings=True)
    cosines = documents @ library.encode_query("my laptop", normalize_embeddings=True)
    expected = dict(zip(TEXTS, cosines.tolist(), strict=True))
    assert scores(index, "my laptop", "dense") == pytest.approx(expected, abs=1e-5)
    assert on_demand == pytest.approx({"a": expected["a"]}, abs=1e-5)
    assert len(index.search("my laptop", ranker="hybrid")) == 3
    ours = searchlab.Model(models / name).embed(list(TEXTS.values()))
    np.testing.assert_allclose(ours, documents, atol=1e-5)


def test_a_call_in_a_coarse_precision_does_not_round_the_weights_of_the_next(models):
    model, index = models / "mpnet", build(TEXTS)
    index.embed(model)
    for key, precision in ("coarse", "bf16"), ("fine", "fp32"):
        index.update([{"id": key, "text": f"a {key} laptop"}])
        index.embed(device="cpu", precision=precision)
    library = SentenceTransformer(str(model))
    vector = library.encode_document("a fine laptop", normalize_embeddings=True)
    expected = vector @ library.encode_query("help", normalize_embeddings=True)
    assert scores(index, "help", "dense")["fine"] == pytest.approx(expected, abs=1e-6)


def test_a_long_document_is_cut_into_passages_and_unchanged_text_is_reused(models):
    text = " ".join(f"{number} days of leave" for number in range(40)) + " zebra"
    index = build({"long": ("Leave", text), "blank": ""})
    report = index.embed(models / "mpnet")
    assert 5 < report.passages <= report.tokens / 16
    assert ids(index.search("zebra", ranker="dense")) == ["long"]
    assert index.search("zebra", 1, "rerank", passages=True)[0].snippet.endswith("zebra")
    index.update([{"_id": "copy", "title": "Leave", "text": text}])
    assert index.embed().tokens == 0


def test_inputs_are_hashed_as_in_stored_outputs(models):
    """The text, padded to a multiple of four bytes for each token; a blank one is four zeros."""
    texts = [{"id": "a", "text": "lost laptop"}, {"id": "b", "text": " "}]
    searchlab.encode(texts, output="out", model=models / "mpnet")
    prefix = f"{json.loads(Path('out/manifest.json').read_text())['fingerprint']} fp32 verified"
    assert [row["hash"] for row in read_jsonl(next(Path("out").glob("*.jsonl")))] == [
        hashlib.sha256(prefix.encode() + data).hexdigest()[:32]
        for data in (b"lost laptop".ljust(16, b"\0"), bytes(4))
    ]


def test_a_changed_model_is_refused(models):
    folder, index = shutil.copytree(models / "mpnet", "./model"), build(TEXTS)
    index.embed(folder)
    shutil.copy(models / "network/config.json", "model/1_Pooling/config.json")
    with pytest.raises(SearchlabError, match="have changed"):
        index.search("laptop")


def test_without_the_extra_the_error_names_it(models, monkeypatch):
    monkeypatch.setattr("searchlab.checkpoints.hub.find_spec", lambda _: None)
    with pytest.raises(SearchlabError, match=r"'mpnet'.*'\.\[sentence-transformers\]"):
        build(TEXTS).embed(models / "mpnet")


def test_pickles_are_refused(models, tmp_path):
    folder = shutil.copytree(models / "mpnet", tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(SearchlabError, match="pickled"):
        build(TEXTS).embed(folder)


def test_what_needs_our_modules_says_so(models):
    index = build(TEXTS)
    index.embed(models / "mpnet")
    with pytest.raises(SearchlabError, match="own modules"):
        index.search("laptop", ranker="bm25 > maxsim")
    with pytest.raises(SearchlabError, match="own modules"):
        searchlab.Model(models / "mpnet").embed_words(["laptop"])
