"""A job stops promptly wherever it is, keeps what it did, and goes on from there."""

import json
import random
import re
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from suite_data import learn, opinions
from support import build, ids, records, saved, scores
from tiny_models import WIDTH, save_network
from tiny_pictures import as_bytes, drawn, save_vit

import searchlab
from searchlab import encode, load_vectors
from searchlab.encoders import passages, shard_job
from searchlab.encoders.backends import open_model
from searchlab.encoders.foreign import ForeignEncoder
from searchlab.encoders.onnx_encoder import OnnxGraph
from searchlab.encoders.torch_encoder import TorchEncoder
from searchlab.jobs import embed_index
from searchlab.store.transaction import transaction
from searchlab.store.vector_writer import VectorWriter

WORDS = "laptop leave train desk salary office travel password holiday budget screen team"
LONG = " ".join(random.Random(0).choices(WORDS.split(), k=6000))
TEXTS = {"first": "report a lost laptop", "long": LONG, "last": "book a train"}


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    network = modules.Transformer(str(save_network(folder / "net", "mpnet")), max_seq_length=48)
    model = SentenceTransformer(modules=[network, modules.Pooling(WIDTH)])
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model"


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 4000)
    monkeypatch.setattr("searchlab.encoders.shard_job._MOST_GROWTH", 1)
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_SECONDS", 1e6)


def stop_past(documents):
    def progress(activity, done, total):
        if activity != "Reading" and done > documents:
            raise KeyboardInterrupt

    return progress


@contextmanager
def stopped(is_killed=False):
    """A job that is killed has only its periodic commits, of which this one makes many."""
    with pytest.MonkeyPatch.context() as patch:
        if is_killed:
            patch.setattr("searchlab.encoders.shard_job.SHARD_SECONDS", 0)
            patch.setattr(shard_job.ShardJob, "_stop", lambda _: None)
        with pytest.raises(KeyboardInterrupt):
            yield patch


def press_ctrl_c(patch, owner, method, at_call):
    """In a worker's call of the model, which goes on only once the job has cancelled it."""
    real, real_finish, sizes, jobs = (
        getattr(owner, method),
        shard_job.ShardJob._finish_group,
        [],
        SimpleQueue(),
    )

    def run(encoder, inputs):
        if threading.current_thread() is not threading.main_thread():
            if len(sizes) == at_call:
                [(_, submission)] = jobs.get(timeout=60)._running
                while len(submission.vectors) < sum(sizes):
                    time.sleep(0.001)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                assert kept.wait(60)
            sizes.append(len(inputs) if isinstance(inputs, list) else 1)
        return real(encoder, inputs)

    kept, real_stop = threading.Event(), shard_job.ShardJob._stop
    patch.setattr(owner, method, run)
    patch.setattr(
        shard_job.ShardJob, "_finish_group", lambda job: jobs.put(job) or real_finish(job)
    )
    patch.setattr(shard_job.ShardJob, "_stop", lambda job: real_stop(job) or kept.set())
    return sizes


def stored(index):
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog:
        query = "SELECT document, start, end, input_hash FROM passages ORDER BY document, start"
        return catalog.execute(query).fetchall()


def assert_alike(index, whole):
    assert stored(index) == stored(whole)
    assert index.info().vectors == whole.info().vectors
    assert scores(index, "desk", "dense") == pytest.approx(scores(whole, "desk", "dense"), abs=1e-4)
    assert not index.check().problems


@pytest.mark.parametrize("kind", ["torch", "onnx", "foreign"])
@pytest.mark.usefixtures("_hearing_ctrl_c")
def test_ctrl_c_ends_a_group_between_batches_and_keeps_them(tiny, foreign, monkeypatch, kind):
    model, owner, method = {
        "torch": (tiny, TorchEncoder, "_run"),
        "onnx": (tiny, OnnxGraph, "run"),
        "foreign": (foreign, ForeignEncoder, "_run"),
    }[kind]
    options = {"threads": 1} | ({"fast": True} if kind == "onnx" else {"precision": "fp32"})
    monkeypatch.setattr("searchlab.encoders.native.HAS_AVX2", False)
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 10**9)
    whole, index = build({"long": LONG}), build({"long": LONG})
    total = whole.embed(model, **options).passages
    with stopped() as patch:
        sizes = press_ctrl_c(patch, owner, method, at_call=3)
        index.embed(model, **options)
    [vectors] = index.info().vectors
    assert (vectors.passages, vectors.missing) == (0, 1)
    assert index.embed(**options).reused == sum(sizes[:3]) < total
    assert_alike(index, whole)


def test_half_a_document_never_passes_for_embedded(tiny, small_groups):
    whole, index = build(TEXTS), build(TEXTS)
    total = whole.embed(tiny).passages
    with pytest.raises(KeyboardInterrupt):
        index.embed(tiny, progress=stop_past(1.5))
    for _ in range(2):
        [vectors] = index.info().vectors
        assert (vectors.passages, vectors.missing) == (1, 2)
        hits = index.search("zebra", ranker="dense", explain=True)
        assert [hit.id for hit in hits if "on demand" not in hit.explanation.note] == ["first"]
        assert not index.check().problems
        index.compact()
    (index.path / "vector-cache.db").unlink()
    kept = len(stored(index)) - 1
    again = index.embed()
    assert (again.documents, again.reused) == (2, kept)
    assert kept > total // 2
    assert_alike(index, whole)


def test_an_index_with_only_half_a_document_is_searched_by_its_words(tiny, small_groups):
    index = build({"long": LONG})
    with pytest.raises(KeyboardInterrupt):
        index.embed(tiny, progress=stop_past(0.5))
    for ranker in (None, "dense", "hybrid", "rerank"):
        assert ids(index.search("laptop", ranker=ranker)) == ["long"]


def test_a_kill_keeps_the_periodic_commits_inside_a_document(tiny, small_groups):
    whole, index = build(TEXTS), build(TEXTS)
    total = whole.embed(tiny).passages
    with stopped(is_killed=True):
        index.embed(tiny, progress=stop_past(1.5))
    assert total // 3 < index.embed().reused < total
    assert_alike(index, whole)


@pytest.mark.parametrize("is_committed", [False, True])
def test_ctrl_c_during_a_commit_loses_and_repeats_nothing(tiny, monkeypatch, is_committed):
    whole, index = build(TEXTS), build(TEXTS)
    whole.embed(tiny)
    owner, method = (
        (embed_index._EmbedJob, "_write") if is_committed else (VectorWriter, "add_shard")
    )
    real = getattr(owner, method)

    def interrupted(*arguments):
        real(*arguments)
        monkeypatch.setattr(owner, method, real)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        index.embed(tiny)
    assert index.embed().tokens == 0
    assert_alike(index, whole)


def test_a_stopping_job_does_not_wait_for_another_writer(tiny, small_groups, monkeypatch, caplog):
    monkeypatch.setattr("searchlab.jobs.embed_index.STOPPING_SECONDS", 0)
    index = build(TEXTS)
    with transaction(index.path), pytest.raises(KeyboardInterrupt):
        index.embed(tiny, progress=stop_past(1))
    assert "could not be kept: Another process is writing" in caplog.text


def test_progress_moves_within_a_document(tiny, small_groups):
    seen = []
    build({"long": LONG}).embed(tiny, progress=lambda _, done, total: seen.append(done))
    assert (seen[0], seen[-1], seen) == (0, 1, sorted(set(seen)))
    assert max(np.diff(seen)) < 0.15


@pytest.mark.parametrize("options", [{}, {"passages": True}, {"parquet": True}])
@pytest.mark.parametrize("is_killed", [False, True])
def test_encode_goes_on_inside_a_document(tiny, small_groups, monkeypatch, options, is_killed):
    monkeypatch.setattr("searchlab.encoders.passage_stream._LONG", 1000)
    options = options | {"model": tiny, "precision": "fp32"}
    total = encode(records(TEXTS), output="whole", **options).passages
    for documents in (1.3, 0.6):  # The second run does not count the first document.
        with stopped(is_killed):
            encode(records(TEXTS), output="out", progress=stop_past(documents), **options)
        with pytest.raises(searchlab.SearchlabError, match="has not finished"):
            load_vectors("out")
    work = json.loads(Path("out/searchlab-encoding/manifest.json").read_text())
    kept = sum(spare["rows"] for spare in work["spares"])
    again = encode(records(TEXTS), output="out", **options)
    assert (again.resumed, again.reused) == (1, kept)
    assert total // 2 < kept < total
    assert load_vectors("out")[0] == load_vectors("whole")[0]
    np.testing.assert_allclose(load_vectors("out")[1], load_vectors("whole")[1], atol=1e-5)
    assert not Path("out/searchlab-encoding").exists()
    assert encode(records(TEXTS), output="out", **options).tokens == 0


@pytest.mark.parametrize("options", [{}, {"passages": True}, {"truncate": True}])
def test_a_huge_document_is_tokenised_only_as_far_as_the_job_gets(tiny, monkeypatch, options):
    real, sizes = passages.TokenSplitter._tokenize, []

    def tokenize(splitter, pieces):
        sizes.append(sum(len(text) for _, text in pieces))
        return real(splitter, pieces)

    monkeypatch.setattr(passages.TokenSplitter, "_tokenize", tokenize)
    with pytest.raises(KeyboardInterrupt):
        encode([{"text": LONG * 100}], output="out", model=tiny, progress=stop_past(0), **options)
    assert 0 < sum(sizes) <= 500_000


@given(
    st.lists(st.sampled_from([*WORDS.split(), "\n", "qzx" * 3]), max_size=150), st.integers(0, 30)
)
def test_passages_do_not_depend_on_the_pieces_that_are_tokenised(tiny, words, title_words):
    splitter = open_model("tiny", tiny).splitter()
    document = " ".join(words[:title_words]), " ".join(words[title_words:])

    def cut():
        [found] = splitter.documents([document])
        return [(tokens.tolist(), start, end) for tokens, start, end in found]

    whole = cut()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("searchlab.encoders.windows.PIECE", re.compile(r"(?s).{1,25}(?= |\Z)"))
        assert cut() == whole


def test_pictures_are_kept(tiny, tmp_path):
    for number in range(8):
        saved(as_bytes(drawn(number)), f"f/{number}.png")
    index = searchlab.Index("x")
    index.update("f", images=True)
    with pytest.raises(KeyboardInterrupt):
        index.embed(
            tiny, picture_model=save_vit(tmp_path / "vit"), threads=1, progress=stop_past(0)
        )
    assert index.info().vectors[0].missing == 6
    assert index.embed().pictures == 6


def test_labels_are_kept(monkeypatch):
    monkeypatch.setattr("searchlab.jobs.annotate_index.thread_count", lambda _: 2)
    learn("classifier", opinions(20), steps=1)
    index = build({str(number): f"the desk is good {number}" for number in range(9)})
    with pytest.raises(KeyboardInterrupt):
        index.annotate("./model", field="mood", progress=stop_past(0))
    report = index.annotate("./model", field="mood")
    assert (report.labelled, sum(report.labels.values())) == (7, 9)
