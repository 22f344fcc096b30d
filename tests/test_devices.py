"""`device`, with pretended cards whose work the CPU does."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support import python
from test_long_context import save_foreign

from searchlab import Index, Model, SearchlabError, UsageError
from searchlab.encoders import cards, foreign
from searchlab.encoders.hardware import choose_device, choose_precision, every_device
from searchlab.encoders.token_batches import BatchRunner
from searchlab.store.vector_cache import count_cached

BUILT_FOR = ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_120"]
OLD, NEW = (6, 1), (8, 9)
TEXTS = ["a lost laptop", "ask your team for a laptop", "the laptop on the train", "book a hotel"]
CUBLAS = RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")


@pytest.fixture
def plug_in(monkeypatch):
    """Give it each card's capability. It returns the set of cards that networks get moved to."""
    used = set()

    def on_the_cpu(real):
        def to(self, *given, **named):
            if given and str(given[0]).startswith("cuda"):
                used.add(str(given[0]))
                given = ("cpu", *given[1:])
            return real(self, *given, **named)

        return to

    def plug(*capabilities, gigabytes=8, init=lambda: None):
        facts = SimpleNamespace(total_memory=gigabytes * 10**9)
        for name, function in {
            "init": init,
            "device_count": lambda: len(capabilities),
            "get_arch_list": lambda: BUILT_FOR,
            "get_device_name": lambda _: "Some Card",
            "get_device_properties": lambda _: facts,
            "get_device_capability": lambda card: capabilities[
                card if isinstance(card, int) else card.index or 0
            ],
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)
        for kind in (torch.nn.Module, torch.Tensor):
            monkeypatch.setattr(kind, "to", on_the_cpu(kind.to))
        cards._faults.cache_clear()
        cards._warn_once.cache_clear()
        return used

    monkeypatch.setattr("searchlab.checkpoints.model_cache._slots", {})
    yield plug
    cards._faults.cache_clear()


@pytest.fixture
def index():
    index = Index("./index")
    index.update({"id": str(number), "text": text} for number, text in enumerate(TEXTS))
    return index


def scores(index, device, ranker):
    hits = Index(index.path, device=device).search("lost laptop", ranker=ranker)
    return {hit.id: hit.score for hit in hits}


@pytest.mark.parametrize(("capability", "precision"), [((8, 0), "bf16"), ((7, 5), "fp16")])
def test_a_gpu_is_preferred_and_runs_in_half_precision(plug_in, capability, precision):
    plug_in(capability)
    assert choose_device("auto") == torch.device("cuda")
    assert choose_precision("auto", choose_device("auto")) == precision


@pytest.mark.parametrize(
    ("capability", "runs"),
    [(OLD, 0), ((7, 0), 0), ((7, 5), 1), (NEW, 1), ((9, 0), 1), ((11, 0), 0), ((13, 0), 1)],
)
def test_auto_takes_only_a_card_that_torch_was_built_for(plug_in, capability, runs):
    plug_in(capability)
    assert choose_device("auto").type == ("cuda" if runs else "cpu")


def test_auto_passes_over_an_old_card_and_says_so_once(plug_in, caplog):
    plug_in(OLD, NEW, NEW)
    assert choose_device("cuda:2") == torch.device("cuda:2")
    assert not caplog.messages
    assert every_device("auto") == every_device("cuda") == ["cuda:1", "cuda:2"]
    assert choose_device("auto") == torch.device("cuda:1")
    [message] = caplog.messages
    assert message.endswith("not built for cuda:0 (Some Card, sm_61), so it is not used.")
    with pytest.raises(SearchlabError, match=r"not built for cuda:0 .*; try `device='cpu'`"):
        choose_device("cuda:0")


def test_an_old_driver_leaves_the_cpu(plug_in, caplog, index, tiny, command):
    cause = "The NVIDIA driver on your system is too old (found version 11040)"
    used = plug_in(NEW, init=Mock(side_effect=RuntimeError(f"{cause}. Please update it.")))
    assert index.embed(tiny, precision="fp32").documents == len(TEXTS)
    assert scores(index, "auto", "dense > maxsim")
    assert not used
    assert caplog.text.count(f"({cause}), so it is not used.") == 1
    for name, *rest in (["search", "a"], ["ask", "a"], ["run", "q"], ["compare"], ["serve"]):
        result = command(name, index.path, *rest, "--device", "cuda", status=1)
        assert f"({cause}); try --device cpu." in result.stderr


@pytest.mark.parametrize("name", ["gpu", "", "cuda:", "cuda:01", "cuda:-1", "cuda:٣", "CPU"])
def test_a_malformed_device_is_refused(name):
    with pytest.raises(UsageError, match="auto, cpu, cuda or cuda:N"):
        Index("./index", device=name)


def test_a_search_on_the_cpu_imports_no_torch(sample):
    code = """
import sys
from searchlab.commands.main import cli
for device in ("auto", "cpu"):
    cli(["search", sys.argv[1], "laptop", "--device", device], standalone_mode=False)
assert "torch" not in sys.modules
"""
    result = python(code, sample.path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("stage", ["dense", "maxsim", "cross"])
def test_each_model_runs_on_the_chosen_device(plug_in, index, tiny, tiny_cross, stage):
    used, ranker = plug_in(NEW, NEW), f"bm25 > {stage}:{tiny_cross if stage == 'cross' else tiny}"
    expected = scores(index, "cpu", ranker)
    assert len(expected) == 3
    assert not used
    assert scores(index, "cuda:1", ranker) == pytest.approx(expected, abs=1e-3)
    assert used == {"cuda:1"}
    used.clear()
    assert scores(index, "auto", ranker) == pytest.approx(expected, abs=1e-3)
    assert used == (set() if stage == "dense" else {"cuda"})


def test_the_device_holds_for_every_call_and_thread(plug_in, index, tiny, tiny_cross):
    used, cross = plug_in(NEW), f"dense > cross:{tiny_cross}"
    on_cpu = Index(index.path, device="cpu")
    on_cpu.compare({"q": "laptop"}, {"q": {"0": 1}}, ["bm25", f"rerank:{tiny}"])
    on_cpu.embed(tiny, precision="fp32")
    assert all(ranking.ids for ranking in on_cpu.search_many(["laptop"] * 4, 1, cross, threads=2))
    on_cpu.model().embed(["laptop"])
    assert not used
    Index(index.path, device="cuda:0").search_many(["laptop"] * 4, 1, "dense", threads=2)
    assert used == {"cuda:0"}


def test_a_card_neither_fills_the_vector_cache_nor_reads_it(plug_in, index, tiny, monkeypatch):
    plug_in(NEW)
    first = scores(index, "cuda", f"rerank:{tiny}")
    assert count_cached(index.path) == (0, 0)
    scores(index, "cpu", f"rerank:{tiny}")
    assert count_cached(index.path)[0]
    monkeypatch.delattr("searchlab.store.vector_cache.VectorCache.find")
    assert scores(index, "cuda", f"rerank:{tiny}") == first


@pytest.mark.parametrize(("gigabytes", "texts"), [(1, 32), (8, 128), (16, 256), (140, 512)])
def test_a_card_gets_batches_that_suit_its_memory(plug_in, gigabytes, texts):
    plug_in(NEW, gigabytes=gigabytes)
    runner = BatchRunner(torch.device("cuda"))
    sizes = runner.run(lambda batch: [len(batch)] * len(batch), [np.ones(128)] * 1024, None)
    assert set(sizes) == {texts}


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), CUBLAS])
def test_a_full_card_is_emptied_and_gets_smaller_batches(plug_in, monkeypatch, error):
    plug_in(NEW)
    monkeypatch.setattr(torch.cuda, "empty_cache", emptied := Mock())

    def run(batch):
        if len(batch) > 40 or not emptied.called:
            raise error
        return [tokens[0] for tokens in batch]

    inputs = [np.full(128, number) for number in range(300)]
    assert BatchRunner(torch.device("cuda")).run(run, inputs, None) == list(range(300))


def test_a_foreign_model_goes_on_with_smaller_batches(tmp_path, monkeypatch):
    model = Model(save_foreign(tmp_path))
    expected, real = model.embed(TEXTS), foreign.ForeignEncoder._run

    def run(encoder, inputs):
        if len(inputs) > 1:
            raise CUBLAS
        return real(encoder, inputs)

    monkeypatch.setattr(foreign.ForeignEncoder, "_run", run)
    np.testing.assert_allclose(model.embed(TEXTS), expected, atol=1e-5)
