import os
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE, read_jsonl

from searchlab import Model, SearchlabError, UsageError, encode, load_vectors
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.encoders.hardware import choose_precision, trains_in_bf16
from searchlab.encoders.passages import TokenSplitter
from searchlab.encoders.token_batches import TaperingRunner, batch_by_tokens

needs_avx2 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="no AVX2")


@pytest.fixture(scope="module")
def checkpoint(tiny):
    return read_checkpoint("tiny", tiny)


@given(title_words=st.integers(0, 60), text_words=st.integers(0, 200))
def test_passages_fit_the_model_and_leave_nothing_out(checkpoint, title_words, text_words):
    words = sorted(word for word in checkpoint.tokenizer.get_vocab() if word.isalpha())
    title, text = words[:title_words], words[title_words : title_words + text_words]
    [passages] = TokenSplitter(checkpoint).documents([(" ".join(title), " ".join(text))])
    read = [[checkpoint.tokenizer.id_to_token(t) for t in p.input] for p in passages]
    assert {word for tokens in read for word in tokens[1:-1]} == {*title, *text}
    assert (len(passages) > 1) == (title_words + text_words > 46)
    for passage, tokens in zip(passages, read, strict=True):
        assert len(tokens) <= 48
        assert (tokens[0], tokens[-1]) == ("[CLS]", "[SEP]")
        assert tokens[1 : 1 + min(title_words, 11)] == title[:11]
        covered = " ".join(text)[passage.start : passage.end].split()
        assert covered == [word for word in tokens if word in text]
    for earlier, later in pairwise(read):
        assert set(earlier[-9:-1]) <= set(later)


def test_a_text_too_long_for_one_call_of_the_tokenizer_loses_no_word(checkpoint):
    text = "laptop " * 30_000 + "train"
    [passages] = TokenSplitter(checkpoint).documents([("", text)])
    assert checkpoint.tokenizer.token_to_id("[UNK]") not in np.concatenate([p[0] for p in passages])
    assert text[passages[-1].start : passages[-1].end].endswith("laptop train")


@given(st.lists(st.integers(1, 300), max_size=50), st.integers(1, 600))
def test_batches_keep_to_the_token_budget(lengths, budget):
    batches = [batch.tolist() for batch in batch_by_tokens(np.array(lengths, int), budget)]
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(lengths[row] for row in batch) <= budget


@given(st.lists(st.sampled_from([1, 20, 250, 256, 3000]), max_size=99), st.integers(1, 3))
def test_tapered_batches_have_little_padding_and_end_small(lengths, threads):
    runner, inputs = TaperingRunner(torch.device("cpu"), 4), ["x" * size for size in lengths]
    assert runner.run(list, inputs, threads) == inputs
    batches = [list(map(len, batch)) for _, batch in runner.batches(list, inputs, threads)]
    for batch in batches:
        assert len(batch) == 1 or len(batch) * max(batch) <= min(2048, sum(batch) + 32)
    assert all(len(batch) == 1 or sum(batch) <= 256 for batch in batches[-1:])


@pytest.mark.parametrize(
    ("precision", "least"),
    [("bf16", 0.999), ("fp16", 0.9999), pytest.param("int16", 0.99999, marks=needs_avx2)],
)
def test_each_fast_precision_stays_close_to_fp32(hub, precision, least):
    hub("minilm")
    rows = [row | {"text": row["text"][:200]} for row in read_jsonl(SAMPLE / "corpus.jsonl")[:6]]
    for name in ("fp32", precision):
        encode(rows, output=name, device="cpu", precision=name)
    assert (load_vectors("fp32")[1] * load_vectors(precision)[1]).sum(axis=1).min() > least


def test_padding_changes_no_vector(tiny):
    model, texts = Model(tiny), ["laptop " * size for size in (1, 38, 15)]
    alone = np.concatenate([model.embed([text]) for text in texts])
    np.testing.assert_allclose(model.embed(texts), alone, atol=1e-5)


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [
        ({"avx2": True, "avx512_f": True, "avx512_vnni": True, "amx_bf16": True}, "bf16"),
        ({"avx2": True, "avx512_f": True, "avx512_vnni": True, "avx512_bf16": True}, "int16"),
        ({"avx2": True, "avx512_f": True}, "fp32"),
        ({"avx2": True}, "int16"),
        ({"neon": True}, "fp32"),
    ],
)
def test_the_precision_suits_the_cpu(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.cpu, "_init_amx", lambda: True)
    assert choose_precision("auto", torch.device("cpu")) == precision
    assert trains_in_bf16("auto", torch.device("cpu")) == any(
        "bf16" in name for name in capabilities
    )


def test_amx_that_the_system_refuses_is_not_counted_on(monkeypatch):
    capabilities = {"avx2": True, "avx512_f": True, "avx512_vnni": True, "amx_bf16": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.cpu, "_init_amx", lambda: False)
    assert choose_precision("auto", torch.device("cpu")) == "int16"


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="Threads cannot be bound.")
def test_batches_use_every_core_though_openmp_binds_the_main_thread():
    code = """
import os, torch
from searchlab.encoders.token_batches import BatchRunner
from searchlab.threads import usable_cores
[cores] = BatchRunner(torch.device("cpu")).run(lambda _: [os.sched_getaffinity(0)], ["a"], 1)
print(usable_cores(), len(cores))
"""
    environment = os.environ | {"OMP_PROC_BIND": "true"}
    counts = subprocess.check_output([sys.executable, "-c", code], env=environment).split()
    assert list(map(int, counts)) == [len(os.sched_getaffinity(0))] * 2


def test_a_device_that_is_not_there_is_refused(tiny):
    with pytest.raises(SearchlabError, match="no device 'cuda:99'"):
        encode([{"text": "laptop"}], output="out", model=tiny, device="cuda:99")
    with pytest.raises(UsageError, match="auto, cpu, cuda"):
        encode([{"text": "laptop"}], output="out", model=tiny, device="gpu")


@pytest.mark.parametrize("lead", ["", "\n" + " " * 20])
def test_every_passage_starts_with_the_prompt(checkpoint, lead):
    splitter = TokenSplitter(replace(checkpoint, document_prompt="the text: "))
    [passages] = splitter.documents([("", lead + "laptop " * 200)])
    assert {checkpoint.tokenizer.decode(p.input[:5].tolist()) for p in passages} == {
        "the text : laptop"
    }


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (torch.OutOfMemoryError(), SearchlabError, "too little memory for the model .*tiny"),
        (torch.AcceleratorError("CUDA error: out of memory"), SearchlabError, "too little memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), SearchlabError, "little memory"),
        (RuntimeError("another fault"), RuntimeError, "another fault"),
    ],
)
def test_a_full_device_is_named_while_a_model_loads(tiny, monkeypatch, error, raised, message):
    monkeypatch.setattr(torch.nn.Module, "to", Mock(side_effect=error))
    with pytest.raises(raised, match=message):
        Model(tiny).embed(["laptop"])
