"""A model behind an endpoint, for `embed`, `encode`, `Model` and reranking."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llama_server import convert_bert, free_port, llama_server, write_random_bert
from stub_endpoint import Reply
from support import SAMPLE, build, ids, read_jsonl, records, scores, write_jsonl

import searchlab
from searchlab import SearchlabError, UsageError
from searchlab.encoders.remote import ByteSplitter
from searchlab.endpoints import client
from searchlab.endpoints.embeddings import PROBE

pytest_plugins = ["stub_endpoint"]

TEXTS = {"a": "red fox runs", "b": "blue whale sings", "c": "green frog and fox", "d": ""}
WORDS = re.findall(r"[a-z]+", " ".join([*TEXTS.values(), PROBE.lower()]))
CHANGED = "model behind .* has changed"


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """It reads 128 tokens, and takes one for each letter of an unknown word."""
    model = write_random_bert(tmp_path_factory.mktemp("llama") / "bert.gguf", WORDS)
    with llama_server(model, "--embeddings") as base:
        yield f"{base}#bert"


def test_minilm_in_llama_cpp_gives_our_own_vectors(hub, tmp_path):
    texts = [row["text"][:200] for row in read_jsonl(SAMPLE / "corpus.jsonl")[:8]]
    with llama_server(convert_bert(hub("minilm"), tmp_path / "m.gguf"), "--embeddings") as base:
        theirs = searchlab.Model(f"{base}#minilm").embed(texts)
    assert (theirs * searchlab.Model("minilm").embed(texts)).sum(axis=1).min() > 0.9999


def test_an_index_is_embedded_and_then_searched_with_no_address(llama, command, as_json):
    command("index", "x", write_jsonl("x.jsonl", records(TEXTS)))
    assert as_json("embed", "x", "--model", llama)["passages"] == 3
    assert as_json("search", "x", "blue whale")[0]["id"] == "b"
    index, vectors = searchlab.Index("x"), searchlab.Model(llama).embed([TEXTS["a"], "fox", " "])
    for spec in "dense", f"dense:{llama}", f'tfidf>dense:"{llama.replace("#", "/#")}"':
        assert scores(index, "fox", spec)["a"] == pytest.approx(vectors[0] @ vectors[1], abs=1e-3)
    assert not vectors[2].any()
    index.update(records({"e": "frog sings"}))
    assert (index.embed().documents, index.models()) == (1, [llama])
    command("check", "x")


def test_a_cluster_is_embedded_and_reranked(llama, empty_address):
    (index := searchlab.Index(empty_address)).update(records(TEXTS))
    on_demand = ids(index.search("fox frog", ranker=f"rerank:{llama}"))
    index.embed(llama)
    assert ids(index.search("fox frog"))[:2] == on_demand[:2] == ["c", "a"]
    assert ids(index.search("whale", 1, "dense")) == ["b"]


def test_a_passage_that_the_server_finds_too_long_is_read_to_its_end(llama, caplog):
    opening = "zq " * 150
    index = build({"a": opening + "whale " * 60, "b": opening + "fox " * 60})
    assert index.embed(llama).passages == 2
    assert "?passage=BYTES" in caplog.text
    assert [ids(index.search(word, 1, "dense")) for word in ("whale", "fox")] == [["a"], ["b"]]


def test_other_weights_under_the_same_name_are_refused_until_replaced(tmp_path, command):
    index, port = build(TEXTS), free_port()

    def serving(seed):
        model = write_random_bert(tmp_path / "m.gguf", WORDS, seed)
        return llama_server(model, "--embeddings", port=port)

    with serving(0) as base:
        index.embed(f"{base}#m")
        assert index.search("fox")
    with serving(1):
        for job in index.embed, lambda: searchlab.Index(index.path).search("fox"):
            with pytest.raises(SearchlabError, match=CHANGED):
                job()
        with pytest.raises(SearchlabError, match=CHANGED) as caught:
            index.search("fox")  # It has the old model open.
        assert "reused" not in command(*shlex.split(str(caught.value).split("`")[1])[1:]).stdout
        assert ids(index.search("whale", 1, "dense")) == ["b"]
    assert ids(searchlab.Index(index.path).search("whale", ranker="bm25")) == ["b"]
    assert "cannot be reached" in command("search", index.path, "fox", status=1).stderr


def test_rounding_is_no_change_and_keeps_the_cache(stub):
    stub.noise, index, spec = 0.03, build(TEXTS), f"rerank(depth=2):{stub.address}"
    for _ in range(5):
        assert ids(index.search("fox frog", ranker=spec))[0] == "c"
    assert (stub.texts.count(TEXTS["c"]), stub.texts.count(TEXTS["b"])) == (1, 0)
    assert index.embed(stub.address).reused == 2
    stub.noise = 0.2
    with pytest.raises(SearchlabError, match=CHANGED):
        index.search("fox")


def test_a_cache_never_serves_the_earlier_model(stub):
    index, spec = build(TEXTS), f"tfidf > dense:{stub.address}"
    for stub.seed in 0, 1, 0:
        query, text = (one / np.linalg.norm(one) for one in map(stub.vector, ("fox", TEXTS["a"])))
        assert scores(index, "fox", spec)["a"] == pytest.approx(query @ text, abs=1e-6)
    assert stub.texts.count(TEXTS["a"]) == 2


def test_a_change_during_a_job_stops_it_with_nothing_mixed(stub):
    index = build({str(number): f"word{number}" for number in range(100)})

    def answer(request):
        stub.seed = int("word70" in request["input"])
        return stub.embeddings(request)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client.in_flight, "__defaults__", (1,))
        stub.answer = answer
        with pytest.raises(SearchlabError, match="changed while it was in use"):
            index.embed(stub.address)
    stub.answer, stub.seed = stub.embeddings, 0
    assert index.embed(stub.address).reused == 62
    assert max(len(request.json["input"]) for request in stub.requests) == 32
    _, cosines = zip(*index.search_many([f"word{n}" for n in range(100)], 1, "dense"), strict=True)
    assert np.min(cosines) > 0.999


def test_vectors_are_put_in_order_and_scaled_and_prompts_are_sent(stub):
    stub.answer = lambda request: {"data": stub.embeddings(request)["data"][::-1]}
    model = searchlab.Model(f"{stub.address}?query=q:%20&document=d:%20&passage=100")
    expected = np.array([stub.vector("d fox"), stub.vector("d owl")])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert model.embed(["fox", "owl"]) == pytest.approx(expected, abs=1e-6)
    model.embed(["half \ud83d"], as_queries=True)
    assert stub.requests[-1].json["input"][0] == "q: half \ufffd"
    assert stub.requests[-1].json["model"] == "team/model:v1"
    assert model.too_long(["a " * 50, "a " * 51]) == [1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"index": 1}, "one vector for each"),
        ({"embedding": [1.0]}, "different lengths"),
        ({"embedding": [0] * 64}, "zero"),
        ({"embedding": [1e300] * 64}, "not finite"),
        ({"embedding": [None] * 64}, "not a vector of numbers"),
        ({"embedding": [[1.0] * 64]}, "not a vector of numbers"),
        ({"embedding": [float("nan")] * 64}, "valid JSON"),
        (None, "one vector for each"),
    ],
)
def test_a_faulty_reply_is_refused(stub, fault, cause):
    model = searchlab.Model(stub.address)
    first, probe = stub.embeddings({"input": ["fox", PROBE]})["data"]
    stub.replies = [{"data": [first | fault, probe] if fault else [first]}]
    with pytest.raises(SearchlabError, match=cause):
        model.embed(["fox"])


@pytest.mark.parametrize(("limit", "status"), [(1, 400), (2, 413), (10, 422)])
def test_a_servers_limit_on_texts_is_learnt_whatever_its_words(stub, limit, status):
    model, texts = searchlab.Model(stub.address), [f"word{number}" for number in range(20)]
    expected, refusal = model.embed(texts), Reply({"error": "no"}, status)
    stub.answer = lambda asked: stub.embeddings(asked) if len(asked["input"]) <= limit else refusal
    assert model.embed(texts) == pytest.approx(expected)
    stub.requests.clear()
    stub.seed = 1
    with pytest.raises(SearchlabError, match=CHANGED):
        model.embed(texts)
    assert max(len(request.json["input"]) for request in stub.requests) <= limit


def test_a_text_without_words_may_get_zeros(stub, monkeypatch):
    usual = stub.vector
    monkeypatch.setattr(stub, "vector", lambda text: usual(text) * any(map(str.isalpha, text)))
    (index := build(TEXTS | {"e": "---"})).embed(stub.address)
    found = scores(index, "whale", "dense")
    assert abs(found["e"]) < 0.3 < found["b"]
    assert searchlab.encode(index.path, output="out").rows == 5


def test_a_first_embed_waits_for_a_server_that_is_loading(stub, monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0)
    stub.replies = [Reply(status=503)] * (client.TRIES - 1)
    monkeypatch.setitem(sys.modules, "sqlite_utils", None)  # It would import pandas.
    assert build(TEXTS).embed(stub.address).passages == 3


def test_halving_ends_if_the_server_takes_nothing(stub):
    model = searchlab.Model(stub.address)
    stub.answer = lambda _: Reply(b"", 413)
    with pytest.raises(SearchlabError, match="413"):
        model.embed(["fox " * 200] * 8)
    assert len(stub.requests) < 30


@settings(max_examples=50)
@given(*[st.lists(st.sampled_from([*"aé語😀 \n", ". ", "word" * 30, " " * 99])).map("".join)] * 2)
def test_passages_fit_and_lose_no_text(title, text):
    [passages] = ByteSplitter(100).documents([(title, text)])
    assert all(0 < len(one.input.tobytes()) <= 100 for one in passages)
    covered = "".join(text[start:end] for _, start, end in passages)
    assert "".join(covered.split()) == "".join(text.split())
    assert all(text[start:end].strip() in item.text for item, start, end in passages)
    assert set(title) - set(" \n") <= {letter for one in passages for letter in one.input.text}


def test_a_passage_has_the_title_and_ends_with_a_sentence():
    [passages] = ByteSplitter(100).documents([("Foxes", "They run far and fast at night. " * 5)])
    assert len(passages) == 3
    assert all(re.fullmatch(r"Foxes They .* night\.", one.input.text) for one in passages)


@pytest.mark.usefixtures("earned_weights")
def test_no_script_loses_its_weight_for_taking_more_bytes(stub):
    index = build({"a": "лиса бежит по лесу", "b": "кит поёт в море"})
    index.embed(stub.address)
    assert index.info().vectors[0].weight == 1


def test_the_vectors_of_encode_are_reused_and_imported(stub):
    source, stub.noise = write_jsonl("x.jsonl", records(TEXTS)), 0.01
    for reused in 0, 4:
        report = searchlab.encode(source, output="out", model=stub.address, passages=True)
        assert (report.rows, report.reused) == (4, reused)
    assert "" not in stub.texts
    assert build(TEXTS).embed(stub.address, vectors_from="out").reused == 3
    stub.seed = 1
    with pytest.raises(SearchlabError, match="not this model"):
        searchlab.encode(source, output="out", model=stub.address, passages=True)
    with pytest.raises(SearchlabError, match="another model"):
        build(TEXTS).embed(stub.address, vectors_from="out")


def test_what_cannot_apply_is_refused_with_no_document_sent(stub):
    index, address = build(TEXTS), stub.address
    for option in {"fast": True}, {"precision": "fp32"}, {"ray": "auto"}, {"device": "cpu"}:
        with pytest.raises(UsageError, match=f"leave out `{next(iter(option))}="):
            index.embed(address, **option)
        with pytest.raises(UsageError, match="leave out"):
            searchlab.encode(index.path, output="out", model=address, **option)
    with pytest.raises(UsageError, match="leave out `device="):
        searchlab.Model(address, device="cpu")
    for stage in "maxsim", "cross", "likelihood":
        with pytest.raises(UsageError, match=r"own modules|can only embed"):
            index.search("fox", ranker=f"tfidf > {stage}:{address}")
    with pytest.raises(UsageError, match="can only embed"):
        searchlab.train("retriever", index.path, output="model", start_from=address)
    assert set(stub.texts) <= {PROBE, "fox"}
    assert not Path("model").exists()
