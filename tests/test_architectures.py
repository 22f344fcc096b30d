"""The table of architectures, the rule for a model's name, and the cache of loaded models."""

import json
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from threading import Event

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import SAMPLE, build, scores
from tiny_models import edit_json
from tokenizers import Tokenizer
from toy_architecture import ToySettings

import searchlab
from searchlab import Model, Predictor, SearchlabError, full_name
from searchlab.checkpoints.model_cache import MAX_LOADED, cached_model, folder_version
from searchlab.models.architectures import ARCHITECTURES, Architecture

FORMAT1 = Path(__file__).with_name("format1")
TEXTS = {"a": "report a lost laptop", "b": "parental leave is paid"}


@pytest.fixture
def toy(tiny, tmp_path, monkeypatch):
    """A folder of the toy architecture, and the vectors that it should give for TEXTS."""
    monkeypatch.setitem(ARCHITECTURES, "toy", Architecture("toy_architecture.ToySettings"))
    (folder := tmp_path / "toy").mkdir()
    tokenizer = Tokenizer.from_file(shutil.copy(tiny / "tokenizer.json", f"{folder}/"))
    torch.manual_seed(0)
    network = ToySettings(tokenizer.get_vocab_size(), 16, layers=2, positions=32).build()
    (folder / "config.json").write_text(json.dumps(network.settings.to_config()))
    save_file(network.stored_weights(), folder / "model.safetensors")
    states = [network(torch.tensor([tokenizer.encode(text).ids])) for text in TEXTS.values()]
    means = torch.cat([state.mean(1) for state in states])
    return folder, torch.nn.functional.normalize(means).detach().numpy()


@pytest.mark.parametrize("row", ARCHITECTURES.values(), ids=list(ARCHITECTURES))
def test_each_row_names_settings_that_lead_back_to_it(row):
    assert ARCHITECTURES[resolve_name(row.settings).model_type] is row


def test_a_new_architecture_needs_one_file_and_one_row(toy):
    folder, expected = toy
    np.testing.assert_allclose(Model(folder).embed(list(TEXTS.values())), expected, atol=1e-2)
    index = build(TEXTS)
    index.embed(folder, precision="fp32")
    similarities = dict(zip(TEXTS, (expected @ expected[0]).tolist(), strict=True))
    assert scores(index, TEXTS["a"], "dense") == pytest.approx(similarities, abs=1e-3)
    edit_json(folder / "config.json", scale=2)
    with pytest.raises(SearchlabError, match="have changed"):
        searchlab.Index(index.path).search("laptop", ranker="dense")


def test_a_new_architecture_can_be_adapted_and_saved(toy):
    folder, expected = toy
    searchlab.train("retriever", SAMPLE / "corpus.jsonl", output="new", start_from=folder, steps=0)
    np.testing.assert_allclose(Model("new").embed(list(TEXTS.values())), expected, atol=1e-2)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("elmo", {"hidden": "many"}, "'hidden' is malformed"),
        ("elmo", {"filters": [[1]]}, "'filters' is malformed"),
        ("bert", {"layer_norm_eps": None}, "'layer_norm_eps' is malformed"),
        ("bert", {"max_position_embeddings": 0}, "'max_position_embeddings' is no size"),
    ],
)
def test_a_bad_setting_is_named(name, change, message):
    folder = shutil.copytree(FORMAT1 / name, Path("model"))
    edit_json(folder / "config.json", **change)
    with pytest.raises(SearchlabError, match=message):
        Model(folder).embed(["a"])


def test_a_checkpoint_is_read_without_torch_and_keeps_its_stored_fingerprint():
    stored = {
        "bert": "a8091c8799f8fbad063fe7f4d5fa1a73",
        "elmo": "294f3eab5e08a0bef50298d89002b9af",
        "classifier": "67b4707616e3822638e28448e7493a83",
    }
    script = """
import pathlib, sys
from searchlab.checkpoints.checkpoint import read_checkpoint
for folder in sys.argv[1:]:
    print(read_checkpoint("model", pathlib.Path(folder)).fingerprint())
assert "torch" not in sys.modules
"""
    command = [sys.executable, "-c", script, *(FORMAT1 / name for name in stored)]
    assert subprocess.check_output(command, text=True).split() == list(stored.values())


@pytest.mark.parametrize("name", ["topics", "models/topics"])
def test_a_bare_name_is_the_folder_that_train_saved(name):
    folder = shutil.copytree(FORMAT1 / "bert", Path(name)).resolve()
    assert {full_name(spelt) for spelt in (name, f"./{name}", Path(name), folder)} == {str(folder)}


@pytest.mark.parametrize("name", ["minilm", "intfloat/e5-small-v2", "trained-static"])
def test_no_folder_takes_the_place_of_one_of_our_names(name):
    before = full_name(name)
    folder = shutil.copytree(FORMAT1 / "bert", Path(name)).resolve()
    assert (full_name(name), full_name(f"./{name}")) == (before, str(folder))


@pytest.mark.parametrize("name", ["bert-base-uncased", "someone/model"])
def test_a_downloaded_folder_does_not_take_the_place_of_a_hub_name(tiny, name):
    shutil.copytree(tiny, name)
    assert full_name(name) == name


def test_a_name_of_both_a_trained_folder_and_a_downloaded_model_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cache/models--someone--gpt/snapshots").mkdir(parents=True)
    folder = shutil.copytree(FORMAT1 / "gpt", Path("someone/gpt")).resolve()
    with pytest.raises(SearchlabError, match=r"write \./someone/gpt for the folder"):
        build(TEXTS).search("laptop", ranker="bm25 > likelihood:someone/gpt")
    assert full_name("./someone/gpt") == str(folder)


def test_a_file_that_is_replaced_with_its_old_time_is_read_again():
    config = shutil.copytree(FORMAT1 / "classifier", Path("model")) / "config.json"
    Predictor("./model")
    before = config.stat()
    config.write_text("{" * before.st_size)
    os.utime(config, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(SearchlabError, match="not valid JSON"):
        Predictor("./model")


def test_a_run_that_will_replace_a_model_does_not_reload_it_yet():
    folder = shutil.copytree(FORMAT1 / "classifier", Path("model"))
    before = folder_version(folder)
    shutil.copytree(FORMAT1 / "bert", folder / "searchlab-unfinished/start")
    assert folder_version(folder) == before


def test_new_weights_of_an_elmo_reload_it(tmp_path):
    (weights := tmp_path / "lm_weights.hdf5").touch()
    before = folder_version(tmp_path)
    weights.write_bytes(b"new")
    assert folder_version(tmp_path) != before


def test_the_cache_holds_nothing_of_an_old_version():
    @dataclass(frozen=True)
    class Opened:
        name: str

    def load(opened):
        return [opened]

    old = weakref.ref(cached_model(load, Opened("model"), version=1)[0])
    cached_model(load, Opened("model"), version=2)
    assert old() is None


def test_models_of_one_kind_push_out_none_of_another():
    kept = cached_model(list, "a")
    for number in range(2 * MAX_LOADED):
        cached_model(str, number)
    assert cached_model(list, "a") is kept


def test_the_cache_reloads_a_new_version_and_forgets_the_least_recent():
    def load(name):
        if name == "missing":
            raise SearchlabError("no such model")
        return object()

    first = cached_model(load, 0, version=1)
    assert cached_model(load, 0, version=1) is first
    assert cached_model(load, 0, version=2) is not first
    models = [cached_model(load, number) for number in range(MAX_LOADED)]
    with pytest.raises(SearchlabError):
        cached_model(load, "missing")
    assert cached_model(load, 0) is models[0]
    cached_model(load, "one more")
    assert cached_model(load, 0) is models[0]
    assert cached_model(load, 1) is not models[1]


def test_a_slow_load_happens_once_and_holds_up_no_other_model():
    started, finish, loads = Event(), Event(), []

    def load(name):
        loads.append(name)
        if name == "slow":
            started.set()
            assert finish.wait(30)
        return name

    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(cached_model, load, "slow") for _ in range(3)]
        assert started.wait(30)
        assert cached_model(load, "quick") == "quick"
        finish.set()
        assert [future.result() for future in waiting] == ["slow"] * 3
    assert loads == ["slow", "quick"]
