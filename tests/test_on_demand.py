"""Neural ranking with no `embed` first, and the cache of the vectors that it makes."""

import os
import random
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import torch
from support import SAMPLE, build, client_of, ids, python, read_jsonl, records, saved, scores
from tiny_models import WIDTH, edit_json, edit_tensors, save_sentence_model

import searchlab
from searchlab import Index, SearchlabError
from searchlab.cancellation import CancelledWorkError, cancellable, stop_if_cancelled
from searchlab.ingest.chunks import chunks_of
from searchlab.ingest.parts import TextPart
from searchlab.ingest.sections import Heading, outline_of
from searchlab.ranking.vector_models import VectorModel
from searchlab.store import vector_cache
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.vector_cache import CACHE

pytestmark = pytest.mark.usefixtures("tiny_default")

# Short enough for the tiny model to read each whole, in at most three passages.
SHORT = [row | {"text": row["text"][:200]} for row in read_jsonl(SAMPLE / "corpus.jsonl")]
BROAD = "you your from can days have team after when ask use"
TEXTS = {"secret": "the safe code is with reception", "leave": "a safe way to take parental leave"}


class Embedder:
    """Stands between searches and their encoder of passages."""

    def __init__(self):
        self.passages, self.labelled = 0, None
        self.after_each = lambda: None

    def around(self, encoder):
        self.encoder, self.precision = encoder, self.labelled or encoder.precision
        return self

    def batches(self, inputs):
        with closing(self.encoder.batches(inputs)) as batches:
            for places, vectors in batches:
                self.passages += len(places)
                yield places, vectors
                self.after_each()


@pytest.fixture
def embedder(monkeypatch):
    spy, load = Embedder(), VectorModel.passage_encoder
    monkeypatch.setattr(VectorModel, "passage_encoder", lambda *given: spy.around(load(*given)))
    monkeypatch.setattr(vector_cache, "_memory", MemoryCache(10**6, lambda *_: 1))
    return spy


@pytest.fixture(scope="module")
def originals(tmp_path_factory, tiny):
    bare = Index(tmp_path_factory.mktemp("bare"))
    bare.update(SHORT)
    embedded = Index(shutil.copytree(bare.path, tmp_path_factory.mktemp("embedded") / "index"))
    embedded.embed(tiny, precision="fp32")
    return bare, embedded


@pytest.fixture
def index(originals):
    return Index(shutil.copytree(originals[0].path, Path("index").resolve()))


@pytest.fixture
def embedded(originals):
    return originals[1]


def cached_vectors(index):
    with closing(sqlite3.connect(index.path / CACHE)) as cache:
        return dict(cache.execute("SELECT vector, document FROM vectors"))


def is_on_disk(index, vector):
    return any(vector in path.read_bytes() for path in index.path.iterdir())


def manual(sections=40, name="manual/page.html"):
    """A page of long sections, of which only the 30th is about zebras."""
    words = [row["text"][:250] for row in SHORT]
    body = "".join(
        f"<h2 id='s{n}'>Part {n}</h2><p>{'The zebra has stripes. ' * (n == 30)}{words[n]}</p>"
        for n in range(sections)
    )
    return saved(f"<title>Handbook</title><h1>Handbook</h1>{body}", name).parent


def test_cached_vectors_of_another_precision_are_made_again(index, embedder):
    embedder.labelled = "bf16"
    index.search(BROAD, ranker="rerank")
    once = embedder.passages
    embedder.labelled = None
    for _ in range(2):
        index.search(BROAD, ranker="rerank")
    assert embedder.passages == 2 * once > 0


@pytest.mark.parametrize(
    "spec",
    ["rerank", "bm25 > dense", "bm25 > maxsim", "bm25 > bm25 + dense", "tfidf > rrf(bm25, dense)"],
)
def test_candidates_score_as_if_they_were_embedded(index, embedded, spec):
    query = f"{BROAD} company work will must" if spec == "rerank" else "laptop"
    spec = spec.replace("rerank", "rerank(depth=30)")
    expected = scores(embedded, query, spec)
    assert scores(index, query, spec) == pytest.approx(expected, abs=1e-3)
    assert index.search(query, 1, spec, explain=True)[0].explanation.score == pytest.approx(
        max(expected.values()), abs=1e-3
    )


@pytest.mark.parametrize("spec", ["rerank", "tfidf > hybrid", "bm25 > dense > maxsim(depth=5)"])
def test_a_ranking_depends_on_neither_the_cache_nor_the_batch(index, embedder, spec):
    queries = ["laptop", BROAD, "parental leave", "zzxqy", ""]
    cold = [scores(index, query, spec) for query in queries]
    made = embedder.passages
    assert index.info().cache.passages == made > 100
    assert [scores(Index(index.path), query, spec) for query in queries] == cold
    assert embedder.passages == made
    (index.path / CACHE).unlink()
    together = index.search_many(queries[::-1], 1000, spec, threads=3)[::-1]
    assert [dict(zip(found, values.tolist(), strict=True)) for found, values in together] == cold
    assert embedder.passages == 2 * made


def test_the_default_ranker_stays_and_loads_no_model(index, command, monkeypatch):
    index.search("laptop", ranker="rerank")
    monkeypatch.setattr("searchlab.ranking.vector_models.fetch_model", None)
    assert (index.default_ranker(), index.models()) == ("tfidf", [])
    assert index.search("laptop") == index.search("laptop", ranker="tfidf")
    index.warm_up()
    assert "vector cache" in command("info", index.path).stdout


@pytest.mark.parametrize("spec", ["dense", "hybrid", "bm25 + dense", "dense:e5 > bm25"])
def test_a_first_stage_by_vectors_names_both_cures(index, spec, monkeypatch):
    monkeypatch.setattr("searchlab.ranking.vector_models.fetch_model", None)
    with pytest.raises(SearchlabError, match=r"no vectors.*`searchlab embed .*ranker rerank"):
        index.search("laptop", ranker=spec)


def test_rerank_is_not_named_as_a_cure_where_it_is_none(index):
    for needs_vectors in (index.model, lambda: index.search("laptop", ranker="dense:trained-bert")):
        with pytest.raises(SearchlabError, match=r"no vectors.*; run `[^`]*`\.$"):
            needs_vectors()


def test_an_index_in_another_language_is_told_of_a_model_for_it(caplog):
    index = build(TEXTS)
    index.search("safe", ranker="rerank")
    assert not caplog.text
    index.update(records(TEXTS), language="german")
    for _ in range(2):
        index.search("safe", ranker="rerank")
    assert caplog.text.count("rerank:multilingual") == 1


def test_a_spec_says_how_many_candidates_it_would_embed():
    specs = "bm25 > cross", "rerank(depth=300)", "bm25 > bm25 + maxsim(depth=7)", "bm25 > hybrid"
    assert [searchlab.requirements(spec).candidates_embedded for spec in specs] == [0, 300, 7, 100]


def test_a_client_gets_the_default_model_and_no_other(index, tiny):
    other, client = shutil.copytree(tiny, Path("other").resolve()), client_of(index)
    answers = [
        client.get("/api/search", params={"q": "laptop", "ranker": spec})
        for spec in ("rerank", f"rerank:{other}", f"bm25 > maxsim:{other}")
    ]
    assert [answer.status_code for answer in answers] == [200, 400, 400]


@pytest.mark.parametrize("spec", ["rerank", "dense", "bm25 + dense"])
def test_documents_added_since_embed_rank_like_the_rest(embedded, tiny, spec):
    index = Index("late")
    index.update(SHORT[20:])
    index.embed(tiny, precision="fp32")
    index.update(SHORT[:20])
    for query in ("laptop", "zzxqy"):
        assert scores(index, query, spec) == pytest.approx(scores(embedded, query, spec), abs=1e-3)
    key = SHORT[0]["_id"]
    assert ids(index.search("zzxqy", ranker=spec, where=f"id = '{key}'")) == [key]


def test_a_document_can_be_the_query(index, embedded):
    found, expected = (
        one.search(like=SHORT[3]["_id"], ranker="bm25 > dense") for one in (index, embedded)
    )
    assert ids(found) == ids(expected)


def test_a_small_index_fills_up_as_if_it_were_embedded(index, embedded):
    for query in ("laptop", "zzxqy"):
        expected = scores(embedded, query, "rerank")
        assert scores(index, query, "rerank") == pytest.approx(expected, abs=1e-3)


def test_a_large_one_fills_up_by_related_words(embedder):
    others = {str(number): "tax forms" for number in range(250)}
    index = build({"a": "zebra stripes", "b": "tiger stripes", "c": "stripes"} | others)
    for query in ("zebra", "zerba"):
        assert set(ids(index.search(query, ranker="rerank"))) == {"a", "b", "c"}
    assert set(ids(index.search("zebra", ranker="rerank", where="id != 'b'"))) == {"a", "c"}
    assert (index.search("zzxqy", ranker="rerank"), embedder.passages) == ([], 3)


def test_of_a_long_page_only_the_section_that_matched_is_embedded(embedder, tiny):
    index = Index("pages")
    index.update(manual())
    [hit] = index.search("zebra", ranker="rerank")
    assert "zebra" in hit.snippet
    assert 0 < embedder.passages <= 4
    report = index.embed(tiny)
    assert (report.reused, report.passages > 40) == (embedder.passages, True)
    assert index.info().cache.passages == 0


@pytest.mark.parametrize("repeats", [60, 6000])
def test_of_a_long_record_only_the_best_passages_are_embedded(embedder, repeats):
    filler = "".join(f"Book train {number} for the team. " for number in range(repeats))
    index = build({"long": f"{filler} The zebra has stripes. {filler}"})
    [hit] = index.search("zebra", 1, "rerank", passages=True)
    assert "zebra" in hit.snippet
    assert 0 < embedder.passages <= 4


def test_embed_and_encode_cut_a_page_alike(tiny):
    index = Index("pages")
    index.update(folder := manual(5))
    searchlab.encode(folder, output="vectors", model=tiny, passages=True)
    report = index.embed(vectors_from="vectors")
    assert report.reused == report.passages > 5


def chunked(title, *sections):
    text, headings = "", []
    for level, heading, body in sections:
        headings.append(Heading(len(text), level, heading))
        text += f"{'#' * level} {heading}\n{body}\n"
    chunks = chunks_of(TextPart(title, text, outline_of(text, headings)))
    assert "".join(chunk.part(text).text for chunk in chunks) == text
    return [chunk.title for chunk in chunks]


def test_a_section_is_read_under_its_title_and_headings():
    sections = (1, "Git", "Hi."), (2, "Undo", ""), (3, "Reset", "Go back."), (2, "Tags", "Names.")
    assert chunked("Git - Docs", *sections) == ["Git", "Git > Undo > Reset", "Git > Tags"]
    assert chunked("", *sections[1:]) == ["Undo > Reset", "Tags"]


def test_very_many_tiny_sections_share_passages():
    titles = chunked("Codes", (1, "All", "."), *((2, f"E{n}", "Bad.") for n in range(1000)))
    assert set(titles) == {"Codes > All"}
    assert len(titles) < 150


def test_a_changed_document_or_model_gets_no_old_vector(tiny):
    model = shutil.copytree(tiny, Path("model").resolve())
    index, spec = build(TEXTS), f"tfidf > dense:{model}"
    before = scores(index, "safe", spec)
    index.update(records(changed := TEXTS | {"secret": "the safe is open"}))
    assert scores(index, "safe", spec) == scores(build(changed), "safe", spec) != before
    before = scores(index, "safe", spec)
    edit_json(model / "config.json", layer_norm_eps=0.5)
    assert scores(index, "safe", spec) == scores(build(changed), "safe", spec) != before


def test_a_model_overwritten_under_a_server_gets_no_graph_in_the_old_ones_name(monkeypatch):
    monkeypatch.setattr("searchlab.files.cache_folder", Path.cwd)
    prompts = {"query": "a question to ask: ", "document": "text "}  # Each has its own graph.
    model = save_sentence_model(Path("model").resolve(), prompts=prompts, include_prompt=False)
    index = build(TEXTS)
    index.embed(model)
    index.update(records({"new": "a safe place"}))
    index.search("safe", ranker="dense", where="id != 'new'")
    edit_tensors(model, **{"embeddings.LayerNorm.bias": torch.ones(WIDTH)})
    with pytest.raises(SearchlabError, match="changed"):
        index.search("safe", ranker="dense")
    assert [graph.name for graph in Path.cwd().glob("*/*.onnx")] == ["query.onnx"]


@pytest.mark.parametrize(
    "remove",
    [lambda index: index.delete("secret"), lambda index: index.update(records({"secret": "gone"}))],
)
def test_a_deleted_or_replaced_document_leaves_no_vector(embedder, remove):
    index = build(TEXTS)
    index.search("safe", ranker="rerank")
    [secret] = [vector for vector, document in cached_vectors(index).items() if document != 2]
    assert is_on_disk(index, secret)
    remove(index)
    assert not is_on_disk(index, secret)
    assert list(cached_vectors(index).values()) == [2]


def test_a_document_deleted_during_a_search_leaves_none_either(embedder, monkeypatch):
    monkeypatch.setattr("searchlab.store.transaction.LOCK_SECONDS", 0.01)  # It waits for readers.
    index = build(TEXTS)
    embedder.after_each = lambda: "secret" in index and index.delete("secret")
    index.search("safe", ranker="rerank")
    assert list(cached_vectors(index).values()) == [2]


def test_the_vectors_of_a_file_that_has_gone_are_forgotten():
    index, file = Index("notes"), saved("the safe code", "folder/a.txt")
    index.update(saved("a safe way", "folder/b.txt").parent)
    index.search("safe", ranker="rerank")
    file.unlink()
    index.update()
    assert index.info().cache.passages == 1


def test_a_damaged_cache_is_made_again_in_silence(index, caplog):
    expected, path = scores(index, "laptop", "rerank"), index.path / CACHE
    whole, choose = path.read_bytes(), random.Random(0)
    damaged = [b"", b"no database" * 99, whole[: len(whole) // 2]]
    damaged.append(whole.replace(next(iter(cached_vectors(index))), bytes(128)))
    for place in [*range(16, 108, 7), *choose.sample(range(len(whole)), 8)]:
        damaged.append(whole[:place] + choose.randbytes(200) + whole[place + 200 :])
    for content in damaged:
        path.write_bytes(content)
        assert scores(index, "laptop", "rerank") == expected
        assert not index.check().problems
    path.write_bytes(damaged[1])
    index.search("laptop", ranker="rerank")
    assert index.info().cache.passages >= 100
    assert not caplog.text


def test_the_cache_is_never_written_through_a_link():
    index, other = build(TEXTS), saved("", "other")
    (index.path / CACHE).symlink_to(other.resolve())
    assert len(index.search("safe", ranker="rerank")) == 2
    assert other.read_bytes() == b""


def test_the_cache_is_bounded(index, embedder, monkeypatch):
    expected = scores(index, BROAD, "rerank")
    (index.path / CACHE).unlink()
    monkeypatch.setattr(vector_cache, "MAX_BYTES", 5 * 16384)
    assert scores(index, BROAD, "rerank") == expected
    assert 0 < index.info().cache.passages < embedder.passages / 2
    assert (index.path / CACHE).stat().st_size <= 5 * 16384


def test_memory_drops_what_has_gone_longest_unused():
    cache = MemoryCache(5, lambda _, value: value)
    cache.add({"a": 2, "b": 2})
    cache.find("a")
    cache.add({"a": 2, "c": 3})
    assert cache.find("abc") == {"a": 2, "c": 3}


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_the_cache_has_the_permissions_of_the_catalogue(mode):
    index = build(TEXTS)
    (index.path / "catalog.db").chmod(mode)
    index.search("safe", ranker="rerank")
    assert stat.S_IMODE((index.path / CACHE).stat().st_mode) == mode


@pytest.mark.parametrize("obstacle", ["lock", "full disk"])
def test_what_cannot_be_written_stays_in_memory(index, embedder, monkeypatch, obstacle):
    index.search("laptop", ranker="rerank(depth=1)")
    monkeypatch.setattr(vector_cache.connect.__wrapped__, "__defaults__", (0.01,))
    with closing(sqlite3.connect(index.path / CACHE, isolation_level=None)) as other:
        if obstacle == "lock":
            other.execute("BEGIN EXCLUSIVE")
        else:
            limited = f"PRAGMA max_page_count = 1; {vector_cache._SCHEMA}"
            monkeypatch.setattr(vector_cache, "_SCHEMA", limited)
        first, made = scores(index, BROAD, "rerank"), embedder.passages
        assert (scores(index, BROAD, "rerank"), embedder.passages) == (first, made)
    assert 0 < index.info().cache.passages < made / 2


def test_a_read_only_index_is_reranked_from_memory(index, tiny):
    # Root may write anywhere, so it reads as nobody, after loading what only root can read.
    code = """
import os, sys, searchlab
from searchlab.ranking import vector_models, vector_source
spec = f"rerank:{sys.argv[3]}"
expected = searchlab.Index.open(sys.argv[1]).search("laptop", ranker=spec)
if os.getuid() == 0:
    os.setuid(65534)
index = searchlab.Index.open(sys.argv[2])
assert index.search("laptop", ranker=spec) == expected
vector_models.VectorModel.passage_encoder = None
assert index.search("laptop", ranker=spec) == expected
"""
    with tempfile.TemporaryDirectory() as name:
        copy = shutil.copytree(index.path, Path(name, "index"))
        model = shutil.copytree(tiny, Path(name, "model"))
        for path in [Path(name), *Path(name).rglob("*")]:
            path.chmod(0o555)
        result = python(code, index.path, copy, model)
        assert not (copy / CACHE).exists()
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("error", [KeyboardInterrupt, CancelledWorkError])
def test_a_stopped_search_keeps_what_it_has_made(index, embedder, error):
    def stop():
        if embedder.passages == 7 and error is KeyboardInterrupt:
            raise error
        if embedder.passages == 6 and error is CancelledWorkError:
            cancelled.set()

    embedder.after_each = stop
    with cancellable() as cancelled, pytest.raises(error):
        index.search(BROAD, ranker="rerank")
    assert index.info().cache.passages == 7


@pytest.mark.usefixtures("_hearing_ctrl_c")
def test_ctrl_c_stops_the_threads_of_a_run(index, embedder):
    def interrupt():
        if embedder.passages == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(1000):
                stop_if_cancelled()
                time.sleep(0.01)

    embedder.after_each = interrupt
    with pytest.raises(KeyboardInterrupt):
        index.search_many([BROAD, "laptop"], ranker="rerank", threads=2)
    assert 0 < index.info().cache.passages == embedder.passages < 5


def test_a_long_wait_shows_progress(index, caplog, monkeypatch):
    monkeypatch.setattr("searchlab.ranking.passage_embedder._SECONDS_TO_FIRST_LINE", 0)
    with caplog.at_level("INFO"):
        index.search_many([BROAD, "laptop"], ranker="rerank", threads=1)
    assert caplog.text.count("Embedding the candidates' passages: 1 of ") == 1


def test_processes_and_threads_share_the_cache_and_one_is_killed_as_it_writes(index, tiny):
    code = """
import os, sys, searchlab
from searchlab.store import vector_cache
writes = []
def evict(cache):
    writes.append(cache)
    if len(writes) == 2:
        cache.execute("PRAGMA cache_size = 1")  # So that the file itself is half written.
        cache.execute("UPDATE vectors SET vector = zeroblob(20000)")
        os.kill(os.getpid(), 9)
vector_cache._evict = evict
index = searchlab.Index.open(sys.argv[1])
index.search("laptop", ranker=f"rerank(depth=5):{sys.argv[2]}")
print(flush=True)
index.search(sys.argv[3], ranker=f"rerank:{sys.argv[2]}")
os.kill(os.getpid(), 9)
"""
    queries = ["laptop", "leave", "train", "password"]
    alone = Index(shutil.copytree(index.path, Path("alone").resolve()))
    expected = [scores(alone, query, "rerank(depth=9)") for query in queries]
    command = [sys.executable, "-c", code, index.path, tiny, BROAD]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other, ThreadPoolExecutor(4) as pool:
        other.stdout.readline()
        found = list(pool.map(lambda query: scores(index, query, "rerank(depth=9)"), queries))
    assert (other.returncode, found) == (-signal.SIGKILL, expected)
    assert index.info().cache.passages >= 5
    assert scores(index, BROAD, "rerank") == scores(alone, BROAD, "rerank")
    assert not index.check().problems
    assert not os.path.lexists(index.path / f"{CACHE}-journal")
