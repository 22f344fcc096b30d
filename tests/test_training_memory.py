"""Training goes on when memory runs out. The errors are injected, so this needs no GPU."""

import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, saved, train_small

from searchlab import SearchlabError
from searchlab.models.bert import BertPretraining
from searchlab.training.data.samplers import TrainingBatch, bucket_sampler, stream_sampler
from searchlab.training.kind_table import choose_options
from searchlab.training.objectives.contrastive import ContrastiveLoss
from searchlab.training.process_group import ProcessGroup, join_processes
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import TrainerOptions, TrainRequest
from searchlab.training.trainer import Trainer
from searchlab.training.workspace import Workspace

TORCHS = "CUDA out of memory. Tried to allocate 2.00 GiB"
CUBLAS = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
TARGETS = np.random.default_rng(0).normal(3, size=(90, 2)).astype(np.float32)
ALONE = ProcessGroup(torch.device("cpu"))


class Point(torch.nn.Module):
    """With more rows than it has room for, it fails after it has given part of its gradient."""

    def __init__(self, room, error):
        super().__init__()
        self.x, self.y = (torch.nn.Parameter(torch.zeros(())) for _ in "xy")
        self.room, self.error, self.failures = room, error, 0

    def forward(self, targets):
        x = self.x * 1
        if len(targets) > self.room:
            x.register_hook(self.fail) if self.training else self.fail()
        return (x - targets[:, 0]).square().mean() + (self.y - targets[:, 1]).square().mean()

    def fail(self, *_):
        self.failures += 1
        raise self.error


def fit_point(folder, room=99, error=None, processes=ALONE, **options):
    point = Point(room, error or torch.OutOfMemoryError(TORCHS))
    sampler = bucket_sampler(
        np.ones(90), 30, 0, lambda rows, _: TrainingBatch.of(len(rows), TARGETS[rows])
    )
    workspace = Workspace(Path(folder), processes)
    workspace.work.mkdir(parents=True, exist_ok=True)
    options = TrainerOptions(rate=0.1, clip=1e9, **options)
    trainer = Trainer(TrainRequest("point", (), steps=12), options, workspace, compiles=False)
    trainer.fit(point, [Stage("point", point, sampler, mean_loss(point, sampler))])
    [report] = trainer.reports
    return point, [point.x.item(), point.y.item(), report.before, report.best, report.tokens]


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(TORCHS), RuntimeError(CUBLAS)])
@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_batch_in_parts_gives_the_step_of_the_whole(error, accumulate):
    point, found = fit_point("tight", 8, error, accumulate=accumulate)
    assert point.failures == 4  # Training and validation each go from 30 rows to 15, and to 8.
    assert found == pytest.approx(fit_point("roomy", accumulate=accumulate)[1], rel=1e-5)


def test_a_model_that_never_fits_gets_a_sentence_and_other_errors_pass():
    with pytest.raises(SearchlabError, match="even in the smallest batches"):
        fit_point("none", 1, RuntimeError(CUBLAS))
    with pytest.raises(RuntimeError, match="illegal"):
        fit_point("other", 8, RuntimeError("CUDA error: an illegal memory access"))


def test_a_streams_parts_are_its_rows():
    batch = stream_sampler(np.arange(999), 10, 50, seed=0)(3)
    parts = batch.split(8)
    assert [part.tokens for part in parts] == [10] * 5
    assert torch.cat([part.inputs[0] for part in parts]).equal(batch.inputs[0])


def fit_as_one_of_two():
    with join_processes("cpu") as processes:
        _, found = fit_point("two", 8 if processes.rank else 99, processes=processes)
        saved(json.dumps(found), f"{processes.rank}.json")


def test_one_of_two_processes_runs_out_and_they_stay_in_step():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    group["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    code = (
        f"import sys; sys.path.append(sys.argv[1]); import {__name__} as t; t.fit_as_one_of_two()"
    )
    command = [sys.executable, "-c", code, ROOT / "tests"]
    both = [subprocess.Popen(command, env=os.environ | group | {"RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(200) for process in both] == [0, 0]
    finally:
        for process in both:
            process.kill()
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in "01")
    assert first == second == pytest.approx(fit_point("one", accumulate=2)[1], rel=1e-5)


def limit(monkeypatch, objective, fits):
    forward = objective.forward

    def limited(self, *inputs):
        if self.training and not fits(inputs[0]):
            raise torch.OutOfMemoryError(TORCHS)
        return forward(self, *inputs)

    monkeypatch.setattr(objective, "forward", limited)


@pytest.mark.parametrize("settings", [{}, {"bank": 64}])
def test_a_retriever_goes_on_through_all_its_stages(monkeypatch, caplog, settings):
    caplog.set_level("INFO")
    for objective in (ContrastiveLoss, BertPretraining):
        limit(monkeypatch, objective, lambda tokens: len(tokens) <= 16)
    report = train_small("retriever", "model", settings | {"pretraining": 0.1}, steps=10)
    assert [stage.steps for stage in report.stages] == [2, 2, 6]
    assert caplog.text.count("in up to 2 parts") == 3


def test_a_run_resumes_with_other_batches_and_nothing_else(monkeypatch, caplog):
    caplog.set_level("INFO")
    steps = itertools.count()
    with monkeypatch.context() as patch:
        limit(patch, BertPretraining, lambda _: next(steps) < 10)
        with pytest.raises(SearchlabError, match="too little memory"):
            train_small("bert", "model", {"rate": 0.01}, steps=24)
    with pytest.raises(SearchlabError, match="differs in its settings"):
        train_small("bert", "model", {"batch_tokens": 256, "rate": 0.1}, steps=24)
    lowered = {"batch_tokens": 256, "accumulate": 4, "rate": 0.01}
    report = train_small("bert", "model", lowered, steps=24)
    assert "Resuming pretraining at step 8" in caplog.text
    assert report.steps == 24
    assert report.after < report.before
    assert json.loads(Path("model/training.json").read_text())["settings"]["batch_tokens"] == 256


@pytest.mark.parametrize(
    ("kind", "given", "on_cpu", "on_gpu"),
    [
        ("bert", {}, 4096, 16384),
        ("retriever", {}, 8192, 32768),
        ("bert", {"settings": {"batch_tokens": "4096"}}, 4096, 4096),
        ("retriever", {"parent": "minilm"}, 1024, 1024),
        ("classifier", {}, 1024, 1024),
    ],
)
def test_a_gpu_enlarges_only_a_new_encoders_default_batches(kind, given, on_cpu, on_gpu):
    request = TrainRequest(kind, (), **given)
    options = (choose_options(request).on_device(device, request) for device in ("cpu", "cuda"))
    assert [each.batch_tokens for each in options] == [on_cpu, on_gpu]
