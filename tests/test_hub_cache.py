"""Models in the hub's cache, which other programs may have filled in part."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from support import build, scores
from tiny_models import edit_json, nest, save_network, save_sentence_model, shard

from searchlab import Model, SearchlabError, encode

NAME, COMMIT, TEXTS = "someone/model", "c" * 40, ["a lost laptop", "parental leave"]


class Hub:
    """It serves one folder into a cache of the real layout."""

    def __init__(self, cache):
        self.snapshot = cache / "models--someone--model/snapshots" / COMMIT
        self.is_up, self.sent = True, []

    def publish(self, folder):
        self.folder = folder
        self.files = [str(path.relative_to(folder)) for path in folder.rglob("*.*")]
        self.expected = Model(folder).embed(TEXTS)

    def model_info(self, name, **_):
        if not self.is_up:
            raise ConnectionError("no network")
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=file) for file in self.files])

    def download(self, name, file, **_):
        for folder in ((self.snapshot / file).parent, self.snapshot.parents[1] / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        (self.snapshot.parents[1] / "refs/main").write_text(COMMIT)
        self.sent.append(file)
        return shutil.copy(self.folder / file, self.snapshot / file)

    def assert_loads(self):
        np.testing.assert_allclose(Model(NAME).embed(TEXTS), self.expected, atol=1e-6)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "cache")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "model_info", hub.model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    return hub


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    prompts = {"document": "text: "}
    return save_sentence_model(tmp_path_factory.mktemp("published"), "cls", True, prompts)


@pytest.mark.parametrize("layout", [lambda at: at, shard, nest])
def test_any_missing_file_is_refused_offline_and_fetched_online(hub, published, tmp_path, layout):
    hub.publish(layout(shutil.copytree(published, tmp_path / "model")))
    hub.assert_loads()
    hub.is_up = False
    hub.assert_loads()
    for file in set(hub.files) - {"2_Normalize/config.json"}:
        (hub.snapshot / file).unlink()
        hub.is_up = False
        is_only_sign = layout is nest and file == "modules.json"  # that the model is cached at all
        cause = "Cannot download" if is_only_sign else "may not be whole"
        with pytest.raises(SearchlabError, match=cause):
            Model(NAME)
        hub.is_up = True
        hub.assert_loads()


def test_a_model_that_has_no_modules_needs_the_network_once(hub, tmp_path):
    hub.publish(shard(save_network(tmp_path / "model")))
    hub.assert_loads()
    hub.is_up = False
    hub.assert_loads()


def test_a_refused_models_weights_are_not_downloaded(hub, published, tmp_path):
    hub.publish(folder := shutil.copytree(published, tmp_path / "model"))
    edit_json(folder / "config.json", auto_map={"AutoModel": "mine.Model"})
    with pytest.raises(SearchlabError, match="code of its own"):
        Model(NAME)
    assert not any(file.endswith(".safetensors") for file in hub.sent)


def test_a_name_that_an_index_stores_never_becomes_a_folder(hub, published):
    hub.publish(published)
    index = build({"a": TEXTS[0]})
    index.embed(NAME)
    expected = scores(index, "laptop", f"dense:{NAME}")
    shutil.copytree(Path(__file__).with_name("format1") / "bert", NAME)
    index.update([{"id": "b", "text": TEXTS[1]}])
    assert index.embed().documents == 1
    assert index.models() == [NAME]
    assert scores(index, "laptop", f"dense:{NAME}")["a"] == pytest.approx(expected["a"])
    assert encode(index.path, output="out").model == NAME
