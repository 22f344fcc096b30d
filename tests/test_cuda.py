"""What only a real GPU can show. `make gpu-check` runs this after it has trained every kind."""

import gc
import re
import shutil
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from support import (
    SAMPLE,
    build,
    read_jsonl,
    scores,
    train_small,
)
from tiny_models import save_cross_encoder, save_network

import searchlab
from searchlab import SearchlabError
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import ComputeOptions

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no CUDA GPU")

CORPUS = SAMPLE / "corpus.jsonl"
TEXTS = {row["_id"]: row["text"] for row in read_jsonl(CORPUS)[:20]}


def allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@contextmanager
def using_the_gpu():
    before = allocations()
    yield
    assert allocations() > before


@contextmanager
def memory_limit(megabytes):
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def vectors(model, source, device, precision):
    output = f"{device}-{precision}"
    searchlab.encode(source, output=output, model=model, device=device, precision=precision)
    return searchlab.load_vectors(output)[1]


def least_cosine(model, source=CORPUS):
    with using_the_gpu():
        found = vectors(model, source, "auto", "auto")
    return (found * vectors(model, source, "cpu", "fp32")).sum(axis=1).min()


def foreign_model(folder, **settings):
    from sentence_transformers import SentenceTransformer

    network = save_network(folder / "network", "electra", **settings)
    SentenceTransformer(str(network), device="cpu").save(
        str(folder / "model"), create_model_card=False
    )
    return folder / "model"


def test_a_foreign_model_takes_the_gpu_only_if_it_may(tmp_path):
    model, before = foreign_model(tmp_path), allocations()
    searchlab.encode(CORPUS, output="vectors", model=model, device="cpu")
    assert allocations() == before
    assert least_cosine(model) > 0.99999


@pytest.mark.parametrize("ranker", ["dense", "maxsim", "cross bert", "cross electra"])
def test_rankers_give_the_cpus_scores(tiny, tmp_path, ranker):
    name, _, family = ranker.partition(" ")

    def scored(device):
        model = shutil.copytree(tiny, tmp_path / device)  # The cache has not seen this folder.
        index = searchlab.Index(build(TEXTS).path, device=device)
        index.embed(model, device="cpu" if name != "dense" else device, precision="fp32")
        if family:
            model = save_cross_encoder(tmp_path / f"{device}-cross", family)
        return scores(index, "you can ask your team", f"bm25 > {name}:{model}")

    with using_the_gpu():
        found = scored("cuda")
    before = allocations()
    assert len(found) > 3
    assert found == pytest.approx(scored("cpu"), abs=1e-3)
    assert allocations() == before


def test_batches_shrink_to_the_memory_that_is_left(tmp_path, caplog):
    caplog.set_level("INFO")
    model = save_network(tmp_path / "wide", intermediate_size=8192)
    encoder = open_model("wide", model).encoder(ComputeOptions("cuda", "fp32"))
    inputs = list(np.random.default_rng(0).integers(5, 99, (600, 48), dtype=np.int32))
    roomy = encoder.encode(inputs)
    with memory_limit(200):
        np.testing.assert_allclose(encoder.encode(inputs), roomy, atol=1e-5)
    assert "ran out of memory" in caplog.text


@pytest.mark.parametrize("kind", ["native", "foreign", "cross"])
def test_a_model_that_does_not_fit_gets_a_sentence(tmp_path, kind):
    large = {"intermediate_size": 300_000}
    if kind == "cross":
        task = "AutoModelForSequenceClassification"
        model = save_network(tmp_path / "model", task=task, num_labels=1, **large)
        load = partial(scores, build(TEXTS), "you can ask your team", f"bm25 > cross:{model}")
    else:
        save = save_network if kind == "native" else foreign_model
        model = save(tmp_path / "model", **large)
        load = partial(searchlab.Model(model).embed, ["laptop"])
    message = re.escape(f"little memory for the model {model};")
    with memory_limit(1), pytest.raises(SearchlabError, match=message):
        load()


@pytest.mark.parametrize("settings", [{}, {"words": 0}, {"words": 0, "bank": 0}])
def test_a_model_is_adapted(tiny, tmp_path, settings):
    with using_the_gpu():
        report = searchlab.train(
            "retriever",
            CORPUS,
            output="model",
            start_from=tiny,
            steps=40,
            settings=settings | {"rate": 1e-3},
        )
    assert report.after > report.before
    assert least_cosine(tmp_path / "model") > 0.999


def test_a_model_is_tuned_on_judgments(tiny):
    judged = {"queries": SAMPLE / "queries.jsonl", "qrels": SAMPLE / "qrels/test.tsv"}
    with using_the_gpu():
        report = searchlab.train(
            "retriever",
            CORPUS,
            output="model",
            start_from=tiny,
            steps=40,
            **judged,
        )
    assert [stage.steps for stage in report.stages] == [6, 34]
    assert report.after > report.before


def test_training_that_does_not_fit_gets_a_sentence():
    with memory_limit(1), pytest.raises(SearchlabError, match="memory"):
        train_small("bert", "model", {"hidden": 300_000, "precision": "auto"}, steps=2)


def test_training_splits_its_batches_to_the_memory_that_is_left(caplog):
    caplog.set_level("INFO")
    with memory_limit(300):
        settings = {"hidden": 16384, "batch_tokens": 8192, "rate": 3e-3, "precision": "auto"}
        report = train_small("bert", "model", settings, steps=40)
    assert "Memory ran out" in caplog.text
    assert report.steps == 40
    assert report.after < report.before
