"""An output of `encode`: its precision, the input that has no row, and who may read it."""

import json
import shutil
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from support import build, records, saved, write_jsonl
from tiny_pictures import as_bytes, drawn

import searchlab
from searchlab import encode, load_vectors
from searchlab.encoders import ray_workers
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import ComputeOptions

TEXTS = {"a": "report a lost laptop to the help desk", "b": "parental leave lasts sixteen weeks"}
MORE = TEXTS | {"c": "book a train to the office"}
FORMAT1 = Path(__file__).with_name("format1")


@pytest.fixture
def machine(monkeypatch):
    """Sets what `auto` picks."""

    def become(fastest):
        def choose(name, device):
            return (fastest(device) if callable(fastest) else fastest) if name == "auto" else name

        monkeypatch.setattr("searchlab.encoders.hardware.choose_precision", choose)
        monkeypatch.setattr("searchlab.encoders.torch_encoder.choose_precision", choose)

    return become


@pytest.fixture(scope="module")
def exact(tiny):
    return searchlab.Model(tiny).embed(list(MORE.values()))


def manifest(folder):
    return json.loads(Path(folder, "manifest.json").read_text())


def precisions(folder):
    return manifest(folder)["precision"], manifest(folder)["computed_in"]


def are_exact(folder, exact):
    rows = load_vectors(folder)[1]
    return (np.abs(rows - exact[: len(rows)]).max(axis=1) < 1e-5).tolist()


def mislabelled(folder, tiny, machine, monkeypatch):
    """As the first release left it: bf16 rows that are recorded and hashed as fp32."""
    machine("bf16")
    with monkeypatch.context() as patch:
        patch.setattr(
            "searchlab.vector_files.manifest.hash_prefix",
            lambda fingerprint, *_: f"{fingerprint} fp32",
        )
        encode(records(TEXTS), output=folder, model=tiny, passages=True)
    old = manifest(folder) | {"precision": "fp32"}
    del old["computed_in"], old["skipped"]
    Path(folder, "manifest.json").write_text(json.dumps(old))


def test_auto_adds_no_coarser_rows_to_an_output(tiny, machine, exact):
    machine("bf16")
    encode(records(TEXTS), output="out", model=tiny, precision="fp32")
    assert encode(records(MORE), output="out").reused == 2
    assert encode(records(MORE), output="out", precision="fp32").tokens == 0
    assert (precisions("out"), are_exact("out", exact)) == (("fp32", ["fp32"]), [True] * 3)


def test_another_machine_adds_fp32_rows_and_says_so(tiny, machine, exact):
    machine("bf16")
    encode(records(TEXTS), output="out", model=tiny)
    machine("fp16")
    assert encode(records(TEXTS), output="out").tokens == 0
    assert precisions("out") == ("bf16", ["bf16"])
    assert encode(records(MORE), output="out").reused == 2
    assert precisions("out") == ("bf16", ["bf16", "fp32"])
    assert are_exact("out", exact) == [False, False, True]
    assert encode(records(MORE), output="out", precision="fp32").reused == 0
    assert (precisions("out"), are_exact("out", exact)) == (("fp32", ["fp32"]), [True] * 3)


def test_unfinished_work_in_bf16_is_not_resumed_in_fp32(tiny, machine, monkeypatch):
    def stop(activity, done, total):
        if activity == "Embedding" and done > 2:
            raise KeyboardInterrupt

    machine("bf16")
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 1)
    texts = records(TEXTS | {"long": " ".join(map(str, range(900)))})
    with pytest.raises(KeyboardInterrupt):
        encode(texts, output="out", model=tiny, progress=stop)
    assert all(manifest("out/searchlab-encoding")[key] for key in ("shards", "spares"))
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 10**6)
    report = encode(texts, output="out", precision="fp32")
    assert (report.resumed, report.tokens) == (0, encode(texts, output="new", model=tiny).tokens)


def test_cards_and_nodes_that_differ_add_no_coarser_rows(tiny, machine, monkeypatch):
    picks = iter(["fp16"])
    machine(lambda _: next(picks, "bf16"))
    monkeypatch.setattr("searchlab.encoders.workers._devices", lambda _: ["cpu"] * 2)
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 1)
    encode(records(MORE), output="out", model=tiny)
    assert precisions("out") == ("fp16", ["fp16", "fp32"])
    model = open_model("tiny", tiny)
    monkeypatch.setattr(ray_workers, "cached_folder", lambda *_: tiny)
    options = ComputeOptions("cpu", "auto", 1).at_least("fp16")
    spec = ray_workers._EncoderSpec("tiny", model.fingerprint(), options, None)
    assert ray_workers._encode(spec, [np.array([2, 5, 3], np.int32)])[2] == "fp32"


class FakeRay:
    """It runs tasks on a thread of this process. They fail from the one numbered `fails_at`."""

    exceptions = SimpleNamespace(RayError=ConnectionError)

    def __init__(self, pool, fails_at):
        self._pool, self._fails_at, self._numbers = pool, fails_at, count()
        self.is_initialized, self.cluster_resources = lambda: True, lambda: {"CPU": 1}
        self.put = self.get = self.cancel = lambda value: value

    def remote(self, **_):
        return lambda task: SimpleNamespace(remote=partial(self._submit, task))

    def _submit(self, task, *arguments):
        if next(self._numbers) >= self._fails_at:
            task = Mock(side_effect=ConnectionError("a node died"))
        future = self._pool.submit(task, *arguments)
        return SimpleNamespace(future=lambda: future)


def test_a_cluster_that_fails_is_named_and_its_work_is_kept(tiny, exact, monkeypatch):
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", 1)
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_SECONDS", 0)
    monkeypatch.setattr("searchlab.encoders.ray_workers.find_spec", lambda _: True)
    options = {"output": "out", "model": tiny, "precision": "fp32", "ray": "auto"}
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setitem(sys.modules, "ray", FakeRay(pool, fails_at=3))
        with pytest.raises(searchlab.SearchlabError, match="cluster failed: a node died"):
            encode(records(MORE), **options)
        monkeypatch.setitem(sys.modules, "ray", FakeRay(pool, fails_at=99))
        assert encode(records(MORE), **options).resumed == 2
        assert encode(records(MORE), **options).tokens == 0
    assert (precisions("out"), are_exact("out", exact)) == (("fp32", ["fp32"]), [True] * 3)


def test_a_released_output_is_reused_only_if_no_precision_is_named(
    tiny, machine, monkeypatch, exact
):
    mislabelled("out", tiny, machine, monkeypatch)
    assert encode(records(MORE), output="out", passages=True).reused == 2
    assert precisions("out") == ("fp32", None)
    assert encode(records(MORE), output="out", passages=True, precision="fp32").reused == 0
    assert (precisions("out"), are_exact("out", exact)) == (("fp32", ["fp32"]), [True] * 3)


@pytest.mark.parametrize("is_released", [False, True])
def test_coarse_rows_do_not_pass_through_an_index_as_fp32(
    tiny, machine, monkeypatch, exact, caplog, is_released
):
    if is_released:
        mislabelled("out", tiny, machine, monkeypatch)
    else:
        encode(records(TEXTS), output="out", model=tiny, passages=True, precision="bf16")
    assert build(TEXTS).embed(vectors_from="out", precision="fp32").reused == 0
    assert "may be less precise than fp32" in caplog.text
    index = build(MORE)
    assert index.embed(vectors_from="out").reused == 2
    encode(index.path.absolute(), output="again", precision="fp32")
    assert are_exact("again", exact) == [True] * 3


@pytest.mark.parametrize("wanted", ["auto", "bf16"])
def test_what_an_import_lacks_is_embedded_no_coarser(tiny, machine, exact, wanted):
    machine("bf16")
    encode(records(TEXTS), output="out", model=tiny, passages=True, precision="fp32")
    index = build(MORE)
    assert index.embed(vectors_from="out", precision=wanted).reused == 2
    assert encode(index.path.absolute(), output="again", precision="fp32").tokens == 0
    assert (precisions("again"), are_exact("again", exact)) == (("fp32", ["fp32"]), [True] * 3)


def test_format_1_vectors_are_still_reused():
    index = searchlab.Index.open(shutil.copytree(FORMAT1 / "index", Path("index")))
    assert encode("./index", output="out").tokens == 0
    assert precisions("out") == ("fp32", None)
    assert encode("./index", output=shutil.copytree(FORMAT1 / "vectors", "old")).tokens == 0
    assert index.embed(replace=True).tokens == 0


def test_the_manifest_names_all_input_that_has_no_row(tiny, caplog):
    first = {"id": "a", "text": "laptop"}
    write_jsonl("rows.jsonl", [first, first, first | {"text": "other"}])
    saved(b"PK\3\4 cut short", "f/broken.docx")
    saved(as_bytes(drawn(0)), "f/picture.png")
    report = encode("f", "rows.jsonl", output="out", model=tiny, skip_bad=True)
    skipped = manifest("out")["skipped"]
    assert [(entry["file"], entry["place"], entry["id"]) for entry in skipped] == [
        ("f/broken.docx", None, None),
        ("f/picture.png", None, None),
        ("rows.jsonl", "line 2", "a"),
        ("rows.jsonl", "line 3", "a"),
    ]
    assert "copy" in skipped[2]["reason"]
    assert (report.rows, report.skipped) == (1, 4)
    assert "manifest.json names it" in caplog.text


def test_it_names_the_pictures_of_an_index(tiny):
    saved("laptop", "f/note.txt")
    saved(as_bytes(drawn(0)), "f/picture.png")
    searchlab.Index("./index").update("f", images=True)
    assert encode("./index", output="out", model=tiny).skipped == 1
    assert [entry["id"] for entry in manifest("out")["skipped"]] == ["f/picture.png"]


@pytest.mark.parametrize("source", ["./f", "./index"])
def test_an_output_is_no_more_readable_than_its_files(tiny, source):
    def others(path):
        return stat.S_IMODE(Path(path).stat().st_mode) & 0o077

    def look(activity, done, total):
        seen.append(others("out"))

    seen = []
    saved("laptop", "f/note.txt").chmod(0o644)
    Path("f").chmod(0o755)
    Path("out").mkdir()
    Path("out").chmod(0o755)
    encode("f", output="out", model=tiny)
    assert others("out") == 0o055
    saved("the safe code", "f/secret.txt").chmod(0o600)
    searchlab.Index("./index").update("f")
    Path("index").chmod(0o700)
    encode(source, output="out", progress=look)
    assert seen[-1] == 0
    assert not any(map(others, Path("out").iterdir()))
