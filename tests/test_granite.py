"""A ModernBERT as users meet it: passages, searches, and vectors that the library once made."""

import json
from pathlib import Path

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from support import build, python, records, scores
from tiny_models import WIDTH, save_network

import searchlab
from searchlab import Model
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import CPU_FP32
from searchlab.encoders.foreign import ForeignModel
from searchlab.models.architectures import ARCHITECTURES
from searchlab.vector_files.output import Output

LONG = "report a lost laptop " * 150 + "book a train " * 100
TEXTS = {"a": "report a lost laptop", "b": "parental leave is paid", "long": LONG.strip()}
RECORDS = list(records(TEXTS))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modernbert")
    network = save_network(folder / "network", "modernbert", max_position_embeddings=2048)
    parts = [modules.Transformer(str(network)), modules.Pooling(WIDTH, "cls")]
    SentenceTransformer(modules=parts).save(str(folder / "model"), create_model_card=False)
    return folder / "model"


@pytest.fixture(scope="module")
def whole(model):
    """The library's vectors of TEXTS."""
    return SentenceTransformer(str(model)).encode(list(TEXTS.values()), normalize_embeddings=True)


def test_passages_are_short(model):
    [passages] = open_model("model", model).splitter().documents([("", LONG)])
    assert [len(passage.input) for passage in passages] == [512, 424]
    index = build(TEXTS)
    on_demand = scores(index, "lost laptop", f"bm25 > dense:{model}")
    assert index.embed(model, precision="fp32").passages == 4
    assert scores(index, "lost laptop", "bm25 > dense") == pytest.approx(on_demand, abs=1e-3)


@pytest.mark.parametrize("truncate", [False, True])
def test_a_text_that_gets_one_vector_is_read_whole(model, whole, truncate):
    np.testing.assert_allclose(Model(model).embed(list(TEXTS.values())), whole, atol=1e-4)
    searchlab.encode(RECORDS, output="out", model=model, precision="fp32", truncate=truncate)
    np.testing.assert_allclose(searchlab.load_vectors("out")[1], whole, atol=1e-3)


def test_maxsim_finds_a_text_by_itself(model):
    found = scores(build(TEXTS), TEXTS["a"], f"bm25 > maxsim:{model}")
    assert found["a"] == pytest.approx(1, abs=1e-2)
    assert found["a"] > found["long"]


def test_vectors_that_the_library_made_still_serve(model, whole, monkeypatch):
    index = build(TEXTS)
    with monkeypatch.context() as earlier:
        earlier.delitem(ARCHITECTURES, "modernbert")
        assert isinstance(open_model("model", model), ForeignModel)
        assert index.embed(model).passages == 3
        searchlab.encode(RECORDS, output="out", model=model, passages=True)
    monkeypatch.delattr(ForeignModel, "library_model")

    expected = dict(zip(TEXTS, (whole @ whole[0]).tolist(), strict=True))
    assert scores(index, TEXTS["a"], "dense") == pytest.approx(expected, abs=1e-3)
    index.update([*RECORDS, {"id": "new", "text": "lost laptop"}])
    assert index.embed().passages == 1
    found = scores(index, TEXTS["a"], "dense")
    assert found == pytest.approx(expected | {"new": found["new"]}, abs=1e-3)

    np.testing.assert_allclose(searchlab.load_vectors("out")[1], whole, atol=1e-3)
    assert searchlab.encode(RECORDS, output="out", passages=True).rows == 4


@pytest.mark.parametrize("names_its_backend", [False, True])
def test_an_output_that_the_library_made_is_not_blamed_on_its_texts(
    model, monkeypatch, caplog, names_its_backend
):
    with monkeypatch.context() as earlier:
        earlier.delitem(ARCHITECTURES, "modernbert")
        searchlab.encode(RECORDS, output="out", model=model, passages=True)
    manifest = json.loads(Path("out/manifest.json").read_text())
    if not names_its_backend:
        del manifest["backend"]
    Path("out/manifest.json").write_text(json.dumps(manifest))
    cause = "out has vectors that sentence-transformers made."

    assert build(TEXTS).embed(vectors_from="out").reused == 0
    assert caplog.text.count(cause) == 1
    assert searchlab.encode(RECORDS, output="out", passages=True).reused == 0
    assert caplog.text.count(cause) == 2
    assert "same titles" not in caplog.text

    caplog.clear()
    assert searchlab.encode(RECORDS, output="out", passages=True).reused == 4
    (index := searchlab.Index("other")).update(records({"x": "book a train"}))
    index.embed(vectors_from="out")
    assert cause not in caplog.text
    assert "same titles" in caplog.text


def test_an_output_that_the_library_began_is_finished_and_says_so(model, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as earlier:
        earlier.delitem(ARCHITECTURES, "modernbert")
        earlier.setattr(Output, "publish", stop)
        with pytest.raises(KeyboardInterrupt):
            searchlab.encode(RECORDS, output="out", model=model, passages=True)
    assert searchlab.encode(RECORDS, output="out", passages=True).resumed == 3
    assert json.loads(Path("out/manifest.json").read_text())["backend"] == "sentence-transformers"


def test_a_first_search_imports_no_torch(model, tmp_path, monkeypatch):
    monkeypatch.setenv("SEARCHLAB_CACHE", str(tmp_path / "empty"))
    code = """
import sys, searchlab
print(*(hit.id for hit in searchlab.Index(sys.argv[1]).search("laptop", ranker=sys.argv[2])))
assert "torch" not in sys.modules
"""
    result = python(code, build(TEXTS).path, f"rerank:{model}")
    assert result.returncode == 0, result.stderr
    assert set(result.stdout.split()) == set(TEXTS)


def test_granite_itself(hub):
    folder = hub("granite")
    opened = open_model("granite", folder)
    assert opened.fingerprint() == ForeignModel("granite", folder).fingerprint()
    texts = ["Lost my laptop – what now? 你好", "The wing's lift falls past the stall. " * 25]
    library = SentenceTransformer(str(folder), model_kwargs={"dtype": "float32"})
    expected = library.encode([text.strip() for text in texts], normalize_embeddings=True)
    inputs = [opened.splitter().query(text)[0] for text in texts]
    for encoder in (opened.encoder(CPU_FP32), opened.query_encoder(opened.fingerprint())):
        np.testing.assert_allclose(encoder.encode(inputs), expected, atol=1e-5)
