import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import torch
from ray_isolation import run_isolated
from sentence_transformers import SentenceTransformer
from support import SAMPLE, build, python, read_jsonl, records, saved, write_jsonl
from tiny_models import save_sentence_model

from searchlab import SearchlabError, UsageError, encode, load_vectors
from searchlab.encoders.torch_encoder import TorchEncoder
from searchlab.jobs import output_lookup
from searchlab.kernels.simd import HAS_AVX2

TEXTS = {
    "z": ("Laptops", "report a lost laptop to the help desk"),
    "007": "parental leave lasts sixteen weeks",
    "long\none": "the office opens early " * 40 + "and the safe code is with reception",
    "blank": " ",
    "han": "电脑丢了怎么办",
    "copy": "parental leave lasts sixteen weeks",
}


@pytest.fixture
def source():
    return write_jsonl("docs.jsonl", [row | {"year": 2020} for row in records(TEXTS)])


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 1)
    monkeypatch.setattr("searchlab.encoders.shard_job.SHARD_SECONDS", 0)


def stop_at(documents):
    def progress(activity, done, total):
        if activity == "Embedding" and int(done) > documents:
            raise KeyboardInterrupt

    return progress


def same(one, other):
    (ids, vectors), (other_ids, other_vectors) = load_vectors(one), load_vectors(other)
    return ids == other_ids and np.allclose(vectors, other_vectors, atol=1e-5)


@pytest.mark.parametrize("flags", [[], ["--parquet"]])
def test_each_document_gets_the_librarys_unit_vector_in_input_order(
    tiny, source, as_json, flags, small_shards
):
    report = as_json(
        "encode", source, "-o", "out", "--model", tiny, "--truncate", "--precision", "fp32", *flags
    )
    counts = {"documents": 6, "rows": 6, "reused": 1, "truncated": 1, "unreadable": 1}
    assert {key: report[key] for key in counts} == counts
    ids, vectors = load_vectors("out")
    texts = [f"{row['title']} {row['text']}".strip() for row in records(TEXTS)]
    assert (ids, vectors.dtype) == (list(TEXTS), np.float32)
    np.testing.assert_allclose(
        vectors, SentenceTransformer(str(tiny)).encode(texts, normalize_embeddings=True), atol=1e-5
    )
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert (manifest["complete"], manifest["rows"], len(manifest["fingerprint"])) == (True, 6, 32)
    if flags:
        table = pyarrow.parquet.read_table(sorted(Path("out").glob("*.parquet"))).to_pylist()
        assert (table[0]["title"], json.loads(table[0]["metadata"])) == ("Laptops", {"year": 2020})
    else:
        np.testing.assert_array_equal(
            np.vstack([np.load(path) for path in sorted(Path("out").glob("*.npy"))]), vectors
        )


def test_a_long_documents_row_is_the_mean_of_its_passages(tiny, source):
    encode(source, output="whole", model=tiny, precision="fp32")
    encode(source, output="parts", model=tiny, precision="fp32", passages=True)
    ids, vectors = load_vectors("parts")
    total = vectors[[key == "long\none" for key in ids]].sum(axis=0)
    np.testing.assert_allclose(
        load_vectors("whole")[1][2], total / np.linalg.norm(total), atol=1e-5
    )
    spans = [
        row for row in read_jsonl(next(Path("parts").glob("*.jsonl"))) if row["id"] == "long\none"
    ]
    assert (spans[0]["start"], spans[-1]["end"]) == (0, len(TEXTS["long\none"]))


@pytest.mark.parametrize("options", [{}, {"passages": True, "parquet": True}])
def test_the_next_night_embeds_only_new_text_and_swaps_in_whole(
    tiny, source, small_shards, options
):
    encode(source, output="out", model=tiny, precision="fp32", **options)
    shutil.copytree("out", "before")
    write_jsonl(source, records({"new": "book a train"} | dict(list(TEXTS.items())[:0:-1])))
    with pytest.raises(KeyboardInterrupt):
        encode(source, output="out", progress=stop_at(3), **options)
    assert same("out", "before")
    shutil.rmtree("out/searchlab-encoding")
    report = encode(source, output="out", **options)
    assert report.passages - report.reused == 1
    encode(source, output="fresh", model=tiny, precision="fp32", **options)
    assert load_vectors("out")[0] == load_vectors("fresh")[0]
    np.testing.assert_allclose(load_vectors("out")[1], load_vectors("fresh")[1], atol=0.02)
    assert len(list(Path("out").iterdir())) == len(list(Path("fresh").iterdir()))


def test_a_stopped_job_goes_on_even_if_its_input_has_changed(tiny, source, small_shards):
    options = {"model": tiny, "precision": "fp32"}
    with pytest.raises(KeyboardInterrupt):
        encode(source, output="out", progress=stop_at(4), **options)
    with pytest.raises(SearchlabError, match="has not finished"):
        load_vectors("out")
    write_jsonl(source, [row | {"year": 2020} for row in records(TEXTS | {"007": "other"})])
    report = encode(source, output="out", **options)
    assert (report.resumed, report.passages - report.reused) == (1, 1)
    encode(source, output="fresh", **options)
    assert same("out", "fresh")


def test_a_second_stop_keeps_the_first_runs_work(tiny, small_shards):
    texts = {str(number): f"laptop number {number}" for number in range(12)}
    options = {"output": "out", "model": tiny, "precision": "fp32"}
    with pytest.raises(KeyboardInterrupt):
        encode(records(texts), progress=stop_at(11), **options)
    with pytest.raises(SearchlabError, match="add `replace=True`"):
        encode(records(texts)[:2], **options)
    changed = records({"new": "book a train"} | texts)
    with pytest.raises(KeyboardInterrupt):
        encode(changed, progress=stop_at(2), **options)
    report = encode(changed, **options)
    assert report.tokens == 0


def test_parquet_is_read_once_whatever_the_new_order(tiny, monkeypatch, small_shards):
    texts = records({str(number): f"laptop number {number}" for number in range(12)})
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 400)
    monkeypatch.setattr("searchlab.encoders.shard_job._MOST_GROWTH", 1)
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_SECONDS", 1e6)
    encode(texts, output="out", model=tiny, parquet=True)
    before = dict(zip(*load_vectors("out"), strict=True))
    reads, real = Counter(), output_lookup.read_vectors
    monkeypatch.setattr(
        output_lookup,
        "read_vectors",
        lambda path, *shape: reads.update([path]) or real(path, *shape),
    )
    shuffled = [row for start in range(4) for row in texts[start::4]]
    assert encode(shuffled, output="out", parquet=True).tokens == 0
    assert max(reads.values()) == 2  # to check it, and to unpack it
    assert all((before[key] == row).all() for key, row in zip(*load_vectors("out"), strict=True))


def test_an_export_that_was_cut_short_needs_replace(tiny, source):
    encode(source, output="out", model=tiny)
    write_jsonl(source, records(TEXTS)[:2])
    with pytest.raises(SearchlabError, match=r"hold 2 documents and .* has 6"):
        encode(source, output="out")
    assert load_vectors("out")[0] == list(TEXTS)
    assert encode(source, output="out", replace=True).tokens == 0


def test_copies_that_get_no_row_are_reported(tiny, caplog):
    assert encode([{"text": text} for text in "aba"], output="out", model=tiny).rows == 2
    assert "Copies: 1." in caplog.text


def test_an_error_in_the_callers_iterable_reaches_the_caller(tiny):
    with pytest.raises(FileNotFoundError):
        encode(map(read_jsonl, ["missing.jsonl"]), output="out", model=tiny)


KILLER = """
import itertools, os, shutil, signal, sys
import searchlab.jobs.encode_sources
from searchlab.encoders import foreign, shard_job, torch_encoder
shard_job.GROUP_CHARACTERS, shard_job.SHARD_SECONDS = 150, 0
for step in itertools.count(1, 3):
    shutil.copytree("before", f"killed/{step}")
    if not (child := os.fork()):
        steps = itertools.count(1)
        def stepping(function):
            def wrapped(*arguments, **options):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments, **options)
            return wrapped
        for name in ("fsync", "replace", "unlink", "link"):
            setattr(os, name, stepping(getattr(os, name)))
        searchlab.encode("docs.jsonl", output=f"killed/{step}", precision="fp32")
        os._exit(0)
    if not os.waitpid(child, 0)[1]:
        break
"""


def test_a_kill_at_any_step_leaves_a_whole_output_and_the_rerun_misses_nothing(tiny, source):
    encode(records({"old": "an old text"}), output="before", model=tiny, precision="fp32")
    encode(source, output="after", model=tiny, precision="fp32")
    assert python(KILLER).returncode == 0
    folders = list(Path("killed").iterdir())
    assert {same(folder, "before") for folder in folders} == {True, False}
    for folder in folders:
        assert same(folder, "before") or same(folder, "after")
        encode(source, output=folder, precision="fp32")
        assert same(folder, "after")
        assert sum(len(np.load(path)) for path in folder.rglob("*.npy")) == len(TEXTS)


def test_another_model_or_layout_needs_replace(tiny, source, tmp_path):
    encode(source, output="out", model=tiny)
    other = save_sentence_model(tmp_path / "other", seed=1)
    with pytest.raises(SearchlabError, match=r"not this model; add `replace=True`"):
        encode(source, output="out", model=other)
    with pytest.raises(SearchlabError, match="without `passages=True`; add `replace=True`"):
        encode(source, output="out", passages=True)
    assert encode(source, output="out", parquet=True, replace=True).tokens == 0
    assert encode(source, output="out", model=other, replace=True).tokens > 0
    assert not list(Path("out").glob("*.parquet"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no documents"),
        ('{"id": 1, "text": "a"}\n{"id": 1, "text": "b"}\n', "different document"),
    ],
)
def test_a_bad_export_changes_nothing(tiny, source, content, message):
    encode(source, output="out", model=tiny)
    before = sorted(Path("out").iterdir())
    for output in ("out", "new"):
        with pytest.raises(SearchlabError, match=message):
            encode(saved(content, "bad.jsonl"), output=output, model=tiny)
    assert sorted(Path("out").iterdir()) == before
    assert not Path("new").exists()


def test_it_never_writes_among_other_files(tiny, source):
    saved("mine", "folder/notes.txt")
    with pytest.raises(SearchlabError, match="is not an output"):
        encode(source, output="folder", model=tiny)
    saved("{}", "folder/manifest.json")
    with pytest.raises(SearchlabError, match="is not a manifest"):
        encode(source, output="folder", model=tiny)
    with pytest.raises(UsageError, match="inside the source"):
        encode("folder", output="folder/out", model=tiny)
    encode(source, output="out", model=tiny)
    with pytest.raises(UsageError, match="holds vectors, not documents"):
        encode("out", output="other", model=tiny)


def test_a_damaged_shard_is_named_and_embedded_again(tiny, source, caplog):
    encode(source, output="out", model=tiny)
    shard = next(Path("out").glob("*.npy"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(SearchlabError, match="is damaged"):
        load_vectors("out")
    assert encode(source, output="out").tokens > 0
    assert "embedded again" in caplog.text
    assert load_vectors("out")[0] == list(TEXTS)


def test_an_index_is_a_source_and_lends_its_model_and_vectors(sample):
    report = encode(sample.path, output="out")
    assert (report.documents, report.tokens) == (121, 0)
    assert load_vectors("out")[0] == [row["_id"] for row in read_jsonl(SAMPLE / "corpus.jsonl")]


def test_an_index_takes_passage_vectors_from_another_machine(tiny, source, command, tmp_path):
    encode(source, output="out", model=tiny, passages=True, precision="fp16")
    index, local = build(TEXTS | {"late": "a late laptop"}), build(TEXTS)
    report = index.embed(vectors_from="out")
    assert report.passages - report.reused == 1
    local.embed(tiny, precision="fp16")
    index.delete("late")
    assert index.search("safe code", ranker="dense") == local.search("safe code", ranker="dense")
    other = save_sentence_model(tmp_path / "other", seed=1)
    with pytest.raises(SearchlabError, match="another model's"):
        build(TEXTS).embed(other, vectors_from="out")
    with pytest.raises(SearchlabError, match="made without `fast=True`"):
        build(TEXTS).embed(fast=True, vectors_from="out")
    encode(source, output="whole", model=tiny)
    assert (
        "--passages" in command("embed", index.path.resolve(), "--from", "whole", status=1).stderr
    )


@pytest.mark.parametrize("has_avx2", sorted({False, HAS_AVX2}))
def test_fast_stays_close_and_is_remembered(hub, monkeypatch, has_avx2):
    hub("minilm")
    monkeypatch.setattr("searchlab.encoders.native.HAS_AVX2", has_avx2)
    rows = read_jsonl(SAMPLE / "corpus.jsonl")[:8]
    encode(rows, output="exact", precision="fp32")
    encode(rows, output="fast", fast=True)
    cosines = (load_vectors("exact")[1] * load_vectors("fast")[1]).sum(axis=1)
    assert 0.97 < cosines.min() <= cosines.max() < 0.9999
    index = build(TEXTS)
    index.embed(fast=True)
    index.update(records({"same": TEXTS["007"]}))
    assert index.embed().tokens == 0
    with pytest.raises(SearchlabError, match="with `fast=True`; add `replace=True`"):
        index.embed(fast=False)
    with pytest.raises(UsageError, match=r"takes no `precision=\.\.\.`"):
        encode(rows, output="other", fast=True, precision="bf16")


def test_batches_shrink_when_memory_runs_out(tiny, source, monkeypatch):
    encode(source, output="roomy", model=tiny, precision="fp32")
    real, room = TorchEncoder._run, 100

    def run(encoder, inputs):
        if sum(map(len, inputs)) > room:
            raise torch.OutOfMemoryError
        return real(encoder, inputs)

    monkeypatch.setattr(TorchEncoder, "_run", run)
    encode(source, output="tight", model=tiny, precision="fp32")
    assert same("roomy", "tight")
    room = 10
    with pytest.raises(SearchlabError, match="too little memory"):
        encode(source, output="none", model=tiny, precision="fp32")


def test_several_devices_give_what_one_does(tiny, monkeypatch):
    encode(SAMPLE / "corpus.jsonl", output="one", model=tiny, precision="fp32")
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 100)
    monkeypatch.setattr("searchlab.encoders.workers._devices", lambda _: ["cpu"] * 3)
    encode(SAMPLE / "corpus.jsonl", output="three", model=tiny, precision="fp32")
    assert same("one", "three")


def test_two_nodes_give_the_local_vectors_although_one_is_killed(tiny):
    encode(SAMPLE / "corpus.jsonl", output="local", model=tiny, precision="fp32")
    run_isolated("ray_cluster.py", SAMPLE / "corpus.jsonl", tiny)
    facts = json.loads(Path("facts.json").read_text())
    assert (facts["nodes"], facts["killed"]) == (2, True)
    assert facts["refused"].startswith("No Ray cluster answers at 127.0.0.1:")
    assert facts["missing"] == 0
    assert same("local", "spread")
    assert encode("./index", output="shared", precision="fp32").tokens == 0
    assert same("local", "shared")
