"""The one trainer, and the folder that it fills."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support import (
    ROOT,
    SMALL,
    python,
    read_jsonl,
    saved,
    topical_documents,
    train_small,
    write_jsonl,
)

from searchlab import Model, SearchlabError
from searchlab.models.bert import BertPretraining
from searchlab.training.data.samplers import TrainingBatch, bucket_sampler
from searchlab.training.process_group import ProcessGroup
from searchlab.training.resume_state import read_state, write_state
from searchlab.training.stage import Stage, StageReport
from searchlab.training.train_request import TrainerOptions, TrainRequest
from searchlab.training.trainer import Trainer
from searchlab.training.workspace import Workspace

WORKSPACE = Workspace(Path("line"), ProcessGroup(torch.device("cpu")))


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_buckets_give_each_example_once_an_epoch_with_little_padding():
    lengths = np.random.default_rng(0).integers(5, 200, 1000)
    sampler = bucket_sampler(lengths, 2000, seed=0, collate=lambda rows, _: TrainingBatch(rows, 1))
    first, second = (
        [sampler(at + n).inputs for n in range(sampler.size)] for at in (0, sampler.size)
    )
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(1000))
    assert sum(len(batch) * lengths[batch].max() for batch in first) < 1.1 * lengths.sum()
    assert not np.array_equal(np.concatenate(first), np.concatenate(second))


class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(1))

    def forward(self, targets):
        return (self.slope - targets).square().mean()


def fit_line(batch, validate=lambda slope: -slope, resumes=False, **options):
    line, request = Line(), TrainRequest("line", (), steps=40)
    WORKSPACE.work.mkdir(parents=True, exist_ok=True)
    if not resumes:
        WORKSPACE.checkpoint.unlink(missing_ok=True)
    trainer = Trainer(request, TrainerOptions(rate=0.1, **options), WORKSPACE, compiles=False)
    trainer.fit(line, [Stage("line", line, batch, lambda: validate(line.slope.item()))])
    return line.slope.item()


def logged(key):
    return [line[key] for line in read_jsonl(WORKSPACE.loss_log) if key in line]


def test_accumulating_equals_a_larger_batch():
    targets = np.random.default_rng(0).normal(3, size=80).astype(np.float32)
    halves = fit_line(lambda n: TrainingBatch.of(1, targets[n % 80, None]), accumulate=2)
    assert halves == pytest.approx(
        fit_line(lambda n: TrainingBatch.of(2, targets.reshape(40, 2)[n % 40]))
    )


def test_the_best_weights_are_kept_and_the_rate_rises_and_falls():
    slope = fit_line(
        lambda n: TrainingBatch.of(1, np.float32([9])), lambda at: abs(at - 1), warmup=0.3
    )
    assert abs(slope - 1) == min(logged("validation")) < 0.3
    rates = logged("rate")
    assert rates[0] < max(rates) > 10 * rates[-1]


@pytest.mark.parametrize("kind", ["retriever", "elmo", "word2vec"])
def test_a_seed_decides_the_model(kind):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        train_small(kind, folder, {"precision": "auto"}, steps=6, seed=seed)
    assert weights("a") == weights("b") != weights("c")


@pytest.mark.parametrize("kind", ["bert", "retriever"])
def test_a_seed_decides_the_layers_that_a_parent_lacks(kind, tiny):
    for number, folder in enumerate("ab"):
        torch.manual_seed(number)  # as in two processes
        train_small(kind, folder, steps=2, start_from=tiny)
    a, b = (
        [path.read_bytes() for path in sorted(Path(folder).rglob("*.safetensors"))]
        for folder in "ab"
    )
    assert a == b


@pytest.mark.parametrize(
    ("owner", "method", "call", "steps"),
    [
        (Line, "forward", 7, 6),
        (torch.optim.AdamW, "step", 7, 7),
        (torch.optim.AdamW, "step", 40, 40),
        (Trainer, "_validate", 2, 8),
    ],
)
@pytest.mark.usefixtures("_hearing_ctrl_c")
def test_ctrl_c_keeps_every_step_and_changes_nothing(monkeypatch, owner, method, call, steps):
    def fit(**options):
        return fit_line(
            lambda n: TrainingBatch.of(1, np.float32([9 + n])), lambda at: abs(at - 1), **options
        )

    whole, real, calls = fit(), getattr(owner, method), itertools.count(1)
    validations = logged("validation")

    def interrupted(*arguments):
        result = real(*arguments)
        if next(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return result

    monkeypatch.setattr(owner, method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit()
    assert read_state(WORKSPACE.checkpoint)[0].step == steps
    assert fit(resumes=True) == whole
    assert logged("validation") == validations


KILLED = """
import os, signal, sys
sys.path.insert(0, sys.argv[1])
from support import train_small
from searchlab.training.trainer import Trainer
step, count = Trainer._step, iter(range(1, 999))
def dying(*arguments):
    if next(count) == 27:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(*arguments)
Trainer._step = dying
train_small("retriever", "killed", steps=60, settings={"dropout": 0.1, "words": 0.1})
"""


def test_a_killed_run_resumes_and_ends_as_if_it_never_was(caplog):
    caplog.set_level("INFO")
    settings = {"dropout": 0.1, "words": 0.1}
    assert python(KILLED, ROOT / "tests").returncode == -9
    with pytest.raises(SearchlabError, match="has not finished"):
        Model("./killed")
    with pytest.raises(SearchlabError, match="differs in its steps"):
        train_small("retriever", "killed", steps=61, settings=settings)
    reports = [
        train_small("retriever", name, steps=60, settings=settings) for name in ("killed", "whole")
    ]
    assert "Resuming contrastive at step 20" in caplog.text
    assert weights("killed") == weights("whole")
    assert reports[0].steps == 60
    logs = (
        [line.get("loss") for line in read_jsonl(f"{name}/loss.jsonl")]
        for name in ("killed", "whole")
    )
    assert next(logs) == next(logs)
    assert not Path("killed/searchlab-unfinished").exists()


def test_the_word_stage_resumes_with_the_same_topics(monkeypatch):
    monkeypatch.setattr("searchlab.training.data.topics._TOPIC_PASSAGES", 40)
    train = partial(train_small, "retriever", arch="static", steps=12)
    step, calls = Trainer._step, itertools.count(1)

    def interrupted(*arguments):
        if next(calls) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Trainer, "_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("stopped")
    assert train("stopped").after == train("whole").after
    assert weights("stopped") == weights("whole")


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(monkeypatch):
    forward, count = BertPretraining.forward, iter(range(9999))

    def failing(self, *inputs):
        return forward(self, *inputs) * (float("nan") if self.training and next(count) > 45 else 1)

    monkeypatch.setattr(BertPretraining, "forward", failing)
    with pytest.raises(SearchlabError, match="NaN by step 48"):
        train_small("bert", "model", steps=120, settings={"rate": 1e-2})
    report = json.loads(Path("model/training.json").read_text())["report"]
    assert report["after"] < report["before"]
    assert np.isfinite(Model("./model").embed(["t0w1"])).all()


def test_two_processes_train_as_one_with_twice_the_batches():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = {"dropout": 0, "rate": 1e-2, "precision": "fp32"}
    flags = [f"--set={name}={value}" for name, value in (SMALL["bert"] | settings).items()]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    command = [ROOT / "cli.py", "train", "bert", write_jsonl("docs.jsonl", topical_documents())]
    result = subprocess.run(
        [*launch, *command, "-o", "two", "--steps=40", "--format=json", *flags],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    two, one = (
        json.loads(result.stdout),
        train_small("bert", "one", steps=40, settings=settings | {"accumulate": 2}),
    )
    assert two["after"] == pytest.approx(one.after, abs=1e-3)
    assert two["after"] < two["before"]


def test_minutes_bound_a_run_that_has_no_other_end():
    report = train_small("word2vec", "model", minutes=0.02)
    assert report.steps > 0
    assert report.seconds >= 1.2


def test_data_may_be_a_folder_several_files_or_an_index(command, as_json):
    rows = topical_documents()
    command("index", "docs", write_jsonl("all.jsonl", rows))
    saved("id,words\n" + "".join(f"{n},{row['text']}\n" for n, row in enumerate(rows)), "a.csv")
    saved(Path("a.csv").read_text(), "b.csv")
    for row in rows:
        saved(row["text"], f"folder/{row['id']}.txt")
    sources = [
        ["docs"],
        ["all.jsonl"],
        ["folder", "--dev=all.jsonl"],
        ["a.csv", "b.csv", "--text-field=words"],
    ]
    for number, data in enumerate(sources):
        assert as_json("train", "word2vec", *data, "-o", f"m{number}", "--steps=2")["tokens"] > 0
    assert weights("m0") == weights("m1")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("gru docs.jsonl", 2, "only retriever"),
        ("retriever docs.jsonl --arch gpt", 2, "bert or modernbert or elmo"),
        ("bert docs.jsonl --steps 1 --minutes 1", 2, "not both"),
        ("bert docs.jsonl --minutes nan", 2, "above 0"),
        ("bert docs.jsonl --set depth=3", 2, "no setting 'depth'"),
        ("bert docs.jsonl --set rate=fast", 2, "takes a number"),
        ("bert docs.jsonl --set heads=3", 2, "do not divide"),
        ("bert docs.jsonl --device cuda:99", 1, "no device"),
        ("retriever docs.jsonl --queries q", 2, "go together"),
        ("retriever missing.jsonl", 1, "missing.jsonl"),
        ("retriever empty.txt", 1, "no text"),
        ("retriever word.txt", 1, "at least two passages"),
    ],
)
def test_a_bad_request_gets_a_sentence_and_leaves_nothing(command, arguments, status, message):
    write_jsonl("docs.jsonl", topical_documents())
    saved("", "empty.txt")
    saved("a few words, a few", "word.txt")
    assert message in command("train", *arguments.split(), "-o", "model", status=status).stderr
    assert not Path("model").exists()


@pytest.mark.parametrize("change", ["tensors", "shapes", "stages"])
def test_a_checkpoint_of_other_stages_is_kept_but_not_resumed(monkeypatch, change):
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            train_small("retriever", "model", steps=4)
    position, groups = read_state(path := Path("model/searchlab-unfinished/checkpoint.safetensors"))
    if change == "tensors":
        groups["weights"].popitem()
    elif change == "shapes":  # One row would be copied into all of a table's.
        groups["weights"] = {n: t[:1] if t.ndim else t for n, t in groups["weights"].items()}
    else:
        position.finished = [StageReport("earlier", 0, 0, 0, 0, 0)] * 2
    write_state(path, position, **groups)
    with pytest.raises(SearchlabError, match="Another version"):
        train_small("retriever", "model", steps=4)
    assert path.exists()
    shutil.rmtree(path.parent)
    assert train_small("retriever", "model", steps=4).steps == 4


def test_nothing_is_written_over_unasked():
    saved("mine", "notes/a.txt")
    with pytest.raises(SearchlabError, match="not made by"):
        train_small("word2vec", "notes", steps=0, replace=True)
    train_small("word2vec", "model", steps=0)
    saved("mine", "model/notes.txt")
    with pytest.raises(SearchlabError, match="`replace=True`"):
        train_small("bert", "model", steps=0)
    train_small("bert", "model", steps=0, replace=True)
    assert not Path("model/vectors.txt").exists()
    assert Path("model/notes.txt").exists()


@pytest.mark.parametrize("name", ["training.json", "unfinished/chapter.txt"])
def test_a_folder_with_like_names_is_not_taken_for_a_model(name):
    saved('{"files": ["a.txt"]}', f"mine/{name}")
    with pytest.raises(SearchlabError, match="not made by"):
        train_small("word2vec", "mine", steps=0)


def test_a_run_that_diverges_leaves_the_model_that_it_was_to_replace():
    train_small("word2vec", "model", steps=8)
    before = weights("model")
    with pytest.raises(SearchlabError, match="NaN"):
        train_small("word2vec", "model", steps=30, replace=True, settings={"rate": 1e30})
    assert weights("model") == before


def test_a_model_inside_its_data_is_not_read(command):
    for row in topical_documents():
        saved(row["text"], f"notes/{row['id']}.txt")
    command("train", "word2vec", "notes", "-o", "notes/model", "--steps=2")
    before = weights("notes/model")
    command("train", "word2vec", "notes", "-o", "notes/model", "--steps=2", "--replace")
    assert weights("notes/model") == before


def test_a_compiled_objective_trains_alike(monkeypatch):
    """The graph is traced as it would be on a GPU, and then run without a C++ compiler."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    plain, compiled = (train_small("bert", str(on), steps=4, compile=on) for on in (False, True))
    assert compiled.after == pytest.approx(plain.after, abs=1e-3)
