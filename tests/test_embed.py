import json
import os
import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from support import CLI, build, ids, python, records, saved, scores
from tiny_models import WIDTH, edit_tensors, save_sentence_model

from searchlab import Index, Model, SearchlabError, encode

TEXTS = {
    "laptop": "report a lost laptop to the help desk",
    "leave": "parental leave lasts sixteen weeks",
    "long": "the office opens early " * 40 + "and the safe code is with reception",
    "blank": " ",
}


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 1)
    monkeypatch.setattr("searchlab.encoders.shard_job.SHARD_SECONDS", 0)


class StopError(Exception):
    pass


def stop_at(documents):
    def progress(activity, done, total):
        if done > documents:
            raise StopError

    return progress


def test_only_new_text_is_embedded(tiny):
    index = build(TEXTS)
    first = index.embed(tiny)
    assert (first.documents, first.truncated) == (4, 0)
    assert index.embed().documents == 0
    index.update(records({"long": TEXTS["long"] + " today", "copy": TEXTS["leave"]}))
    assert index.info().vectors[0].missing == 2
    again = index.embed()
    assert again.documents == 2
    assert again.passages - again.reused == 1
    assert (index.info().vectors[0].passages, index.info().vectors[0].missing) == (
        first.passages + 1,
        0,
    )
    first_hit, second_hit = index.search(TEXTS["leave"], 2, "dense")
    assert (first_hit.id, second_hit.id) == ("leave", "copy")
    assert first_hit.score == second_hit.score == pytest.approx(1, abs=1e-3)


def test_truncation_is_reported_remembered_and_changed_only_on_request(tiny, caplog):
    index = build(TEXTS)
    report = index.embed(tiny, truncate=True)
    assert (report.passages, report.truncated) == (3, 1)
    assert "first 48 tokens of 1 doc" in caplog.text
    index.update(records({"longer": "salary " * 200}))
    assert index.embed().passages == 1
    with pytest.raises(SearchlabError, match="`replace=True`"):
        index.embed(truncate=False)
    assert index.embed(truncate=False, replace=True).reused >= 4
    assert not index.info().vectors[0].truncate


def test_an_interrupted_embed_keeps_its_shards_and_resumes(tiny, small_shards):
    whole, index = build(TEXTS), build(TEXTS)
    whole.embed(tiny)
    with pytest.raises(StopError):
        index.embed(tiny, progress=stop_at(2))
    assert index.info().vectors[0].missing == 2
    assert index.embed().documents == 2
    assert index.search("safe", ranker="dense") == whole.search("safe", ranker="dense")
    assert len(list(index.path.glob("*.faiss"))) <= 2


def test_changed_weights_are_refused_until_replaced(tmp_path, tiny, small_shards):
    model = shutil.copytree(tiny, tmp_path / "model")
    index = build(TEXTS)
    index.embed("./model")
    (model / "model.safetensors").touch()
    before = Index.open(index.path).search("laptop", ranker="dense")
    other = save_sentence_model(tmp_path / "other", seed=1)
    shutil.copy(other / "model.safetensors", model)
    index = Index.open(index.path)
    for attempt in (lambda: index.search("laptop"), index.embed):
        with pytest.raises(SearchlabError, match=r"have changed.*searchlab embed .* --replace"):
            attempt()
    assert ids(index.search("laptop", ranker="bm25")) == ["laptop"]
    assert index.embed(replace=True).tokens > 100
    assert index.search("laptop", ranker="dense") != before


def test_the_old_vectors_serve_until_their_replacement_is_whole(tiny, small_shards):
    index = build(TEXTS)
    index.embed(tiny, truncate=True)
    before = index.search("safe", ranker="dense")
    with pytest.raises(StopError):
        index.embed(truncate=False, replace=True, progress=stop_at(2))
    assert index.search("safe", ranker="dense") == before
    assert index.embed(replace=True).documents == 2
    [vectors] = index.info().vectors
    assert (vectors.truncate, vectors.missing) == (False, 0)


def test_each_model_has_separate_vectors_and_the_first_is_the_default(tmp_path, tiny):
    index = build(TEXTS)
    index.embed(tiny)
    with pytest.raises(SearchlabError, match=r"no vectors from the model e5.*--model e5"):
        index.search("laptop", ranker="dense:e5")
    shutil.copytree(tiny, tmp_path / "a copy")
    index.embed("./a copy", truncate=True)
    index.embed(tiny, replace=True)
    assert [vectors.model for vectors in index.info().vectors] == [
        str(tiny),
        str(tmp_path / "a copy"),
    ]
    default, first, second = (
        index.search("safe code", ranker=spec)
        for spec in ("dense", f"dense:{tiny}", "dense:'./a copy'")
    )
    assert default == first != second


def test_documents_may_change_while_they_are_embedded(tiny, small_shards):
    index = build(TEXTS)
    index.embed(tiny, progress=lambda *_: index.update(records({"leave": "new laptop"})))
    index.embed()
    assert index.search("new laptop", 1, "dense")[0].score == pytest.approx(1, abs=1e-3)
    assert sorted(ids(index.search("desk", ranker="dense"))) == ["laptop", "leave", "long"]


def test_a_second_embed_is_told_to_wait(tiny):
    index = build(TEXTS)
    with pytest.raises(SearchlabError, match="Another process is embedding"):
        index.embed(tiny, progress=lambda *_: index.embed(tiny))


def test_searching_imports_no_torch(sample):
    code = """
import sys, searchlab
index = searchlab.Index.open(sys.argv[1])
assert index.search("laptop", ranker="bm25")
assert not {"faiss", "onnxruntime", "tokenizers"} & set(sys.modules)
assert index.search("laptop", ranker="dense") and index.search("laptop", ranker="rerank")
assert not {"torch", "transformers", "sklearn", "huggingface_hub"} & set(sys.modules)
"""
    result = python(code, sample.path)
    assert result.returncode == 0, result.stderr


def test_the_answer_at_the_end_of_a_long_document_is_found_by_meaning(hub):
    hub("minilm")
    filler = "The committee reviewed the quarterly figures and approved the minutes. " * 60
    texts = {"long": filler + "Puppies and kittens must be vaccinated by a veterinarian. " * 8}
    index = build(texts | {"farm": "Tractors plough the field.", "flu": "People get a flu jab."})
    index.embed()
    hits = index.search("shots young dogs need", ranker="dense")
    assert ids(hits) == ["long", "flu", "farm"]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        known = "pickled" in self.path
        files = [{"rfilename": "pytorch_model.bin"}]
        self.send_response(200 if known else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"id": "some/pickled", "siblings": files}).encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("model", "is_up", "message"),
    [
        ("minilm", False, "Cannot download the model sentence-transformers/all-MiniLM-L6-v2"),
        ("some/missing", True, "has no model 'some/missing'"),
        ("some/pickled", True, "has no config.json"),
        ("./nowhere", True, "does not exist"),
    ],
)
def test_a_model_out_of_reach_gets_one_sentence(tmp_path, model, is_up, message):
    index = build(TEXTS)
    with HTTPServer(("127.0.0.1", 0), Hub) as server, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_port if is_up else refusing.getsockname()[1]
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HUB_CACHE": str(tmp_path / "h")}
        result = subprocess.run(
            [*CLI, "embed", index.path, "--model", model],
            env=os.environ | settings | {"HF_HUB_OFFLINE": "0"},
            capture_output=True,
            text=True,
        )
        server.shutdown()
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert ids(index.search("laptop")) == ["laptop"]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 100)])
def test_replace_mends_a_damaged_shard(tiny, damage):
    index = build(TEXTS)
    index.embed(tiny)
    before = Index.open(index.path).search("laptop")
    damage(next(index.path.glob("*.faiss")))
    index.embed(replace=True)
    assert index.search("laptop") == before


def test_vectors_follow_a_model_whose_folder_has_moved(tmp_path, tiny):
    model = shutil.copytree(tiny, tmp_path / "model")
    index = build(TEXTS)
    index.embed(model)
    moved = model.rename(tmp_path / "moved")
    with pytest.raises(SearchlabError, match=r"If it has moved, run `embed` .* as `model=\.\.\.`"):
        index.search("laptop")
    assert index.embed(moved).documents == 0
    assert index.search("laptop")


def test_later_calls_keep_the_model_until_its_files_change(tmp_path, tiny, monkeypatch):
    model, index = shutil.copytree(tiny, tmp_path / "model"), build(TEXTS)

    def embed_one_more(key):
        index.update(records({key: f"a safe place for {key}"}))
        assert index.embed(device="cpu").documents == 1

    index.embed(model)
    embed_one_more("keys")
    with monkeypatch.context() as patch:
        patch.setattr("searchlab.checkpoints.checkpoint.Checkpoint.load_network", None)
        patch.setattr("hashlib.file_digest", None)
        embed_one_more("cards")
    edit_tensors(model, **{"embeddings.LayerNorm.bias": torch.ones(WIDTH)})
    with pytest.raises(SearchlabError, match="have changed"):
        index.embed()


@pytest.mark.parametrize("file", ["query.onnx", "query.onnx.data"])
def test_a_partly_cleaned_cache_is_filled_again(tmp_path, tiny, file):
    index = build(TEXTS)
    index.embed(shutil.copytree(tiny, tmp_path / "model"))
    encode(index.path, output="out")
    fingerprint = json.loads(Path("out/manifest.json").read_text())["fingerprint"]
    cached = Path(os.environ["SEARCHLAB_CACHE"], f"onnx-{fingerprint}", file)
    cached.unlink()
    assert index.search(TEXTS["laptop"], 1, "dense")[0].score == pytest.approx(1, abs=1e-3)
    assert cached.exists()


@pytest.fixture
def from_hub(tiny, monkeypatch):
    """An index that was embedded by a hub's model, whose prompts go by its name."""
    for job in ("embed_plan", "encode_sources"):
        monkeypatch.setattr(f"searchlab.jobs.{job}.fetch_model", lambda *_: tiny)
    index = build(TEXTS)
    index.embed("e5", precision="fp32")
    return index


def test_an_indexs_model_gives_the_vectors_that_a_search_uses(from_hub, tiny):
    [query] = from_hub.model().embed(["laptop"], as_queries=True)
    [document] = from_hub.model().embed([TEXTS["laptop"]])
    np.testing.assert_allclose(query, Model(tiny).embed(["query: laptop"])[0], atol=1e-5)
    assert scores(from_hub, "laptop", "dense")["laptop"] == pytest.approx(
        query @ document, abs=1e-4
    )


def test_a_folder_here_does_not_pass_for_the_model_that_is_stored(from_hub):
    saved('{"searchlab_format": 1}', "intfloat/e5-small-v2/config.json")
    assert from_hub.embed().model == "intfloat/e5-small-v2"
    assert encode(from_hub.path, output="out").model == "intfloat/e5-small-v2"


def test_an_indexs_model_stays_loaded_when_its_files_are_replaced(tmp_path, tiny):
    index = build(TEXTS)
    index.embed(model := shutil.copytree(tiny, tmp_path / "model"))
    before = index.model().embed(["laptop"])
    other = save_sentence_model(tmp_path / "other", seed=1)
    (other / "model.safetensors").replace(model / "model.safetensors")
    np.testing.assert_array_equal(index.model().embed(["laptop"]), before)


def test_what_the_model_cannot_read_is_ranked_by_its_words(tiny, caplog):
    index = build(TEXTS | {"cat": "一只猫在睡觉 laptop", "dog": "小狗在跑"})
    assert index.embed(tiny).unreadable == 2
    assert "`model='multilingual'`" in caplog.text
    assert index.embed().documents == 0
    for ranker in ("dense", "rerank", "bm25 + dense"):
        assert ids(index.search("猫在", ranker=ranker)) == ["cat", "dog"]
        assert set(ids(index.search("laptop", ranker=ranker))) == {"laptop", "leave", "long", "cat"}
