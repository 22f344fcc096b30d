"""Check everything that runs on a GPU against the CPU, and measure its speed, as Markdown tables.

It needs no network and no data. The checks run in a second process, which is replaced after a
failure, since one CUDA error spoils all later calls. Every failure is printed at the end.
"""

import argparse
import faulthandler
import logging
import multiprocessing
import random
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from every_kind import RECIPES, Recipe, write_data
from timing import print_header, print_row, read_jsonl

import searchlab
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.encoders.hardware import FLOAT_TYPES, choose_device, choose_precision
from searchlab.jobs.train_model import TrainReport
from searchlab.training.trainer import Trainer

ROOT = Path(__file__).parents[1]
CHECK_SECONDS = 150  # after which a check is taken to hang
LEAST_COSINES = {"fp32": 0.99999, "fp16": 0.9999, "bf16": 0.999}
MINILM_SHAPE = {"width": 384, "layers": 6, "heads": 12, "hidden": 1536, "positions": 256}
TIMED_TRAININGS = [("bert", "small"), ("bert", "base"), ("elmo", "small")]


class Scale(NamedTuple):
    examples: int  # for each kind
    steps: int
    documents: int  # that are timed
    compared: int  # documents that the CPU embeds too
    matrix: int  # the side of the product that gives the peak
    shape: dict[str, int]  # It overrides the timed models' sizes.


FULL = Scale(2000, 100, 20_000, 200, 8192, {})
QUICK = Scale(40, 6, 12, 4, 256, {"width": 24, "hidden": 32, "layers": 1, "heads": 2})


@dataclass
class Checks:
    """Each check returns the cells of its row, or raises an error."""

    work: Path
    device: str
    scale: Scale

    def prepare(self) -> list:
        write_data(self.work / "data", self.scale.examples)
        documents = _shuffled_sample(self.scale.documents)
        searchlab.Index(self.work / "timed").update(documents)
        searchlab.Index(self.work / "compared").update(documents[: self.scale.compared])
        searchlab.train(
            "bert",
            self.work / "compared",
            output=self.work / "encoder",
            settings=MINILM_SHAPE | self.scale.shape,
            steps=0,
            device="cpu",
        )
        device = choose_device(self.device)
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        precision = choose_precision("auto", device) if device.type == "cuda" else "fp32"
        return [name, torch.__version__, f"{self._peak(precision) / 1e12:,.2f} in {precision}"]

    def kind(self, recipe: Recipe) -> list:
        """It learns as on the CPU, and what it learnt gives the same results on both."""
        found, exact = self._train(recipe, self.device), self._train(recipe, "cpu", "fp32")
        for ours, cpus in zip(found.stages, exact.stages, strict=True):
            # Rounding and dropout differ, so the runs drift apart. Half the CPU's gain must do.
            slack = 0.03 + 0.02 * abs(cpus.before) + 0.5 * abs(cpus.before - cpus.best)
            assert abs(ours.best - cpus.best) <= slack, f"{ours} is far from the CPU's {cpus}"
        speed = f"{found.tokens / sum(stage.seconds for stage in found.stages):,.0f}"
        losses = (f"{report.before:.3f} to {report.after:.3f}" for report in (found, exact))
        return [*losses, self._agreement(recipe, Path(found.path)), speed]

    def resuming(self) -> list:
        """Ctrl-C comes halfway through a run, which is then repeated."""
        recipe, step, calls = Recipe("bert", "bert"), Trainer._step, count(1)
        stop, folder = self.scale.steps // 2, self.work / "resumed"

        def interrupted(*arguments):
            if next(calls) == stop + 1:
                raise KeyboardInterrupt
            return step(*arguments)

        with patch.object(Trainer, "_step", interrupted):
            with suppress(KeyboardInterrupt):
                self._train(recipe, self.device, output=folder)
            resumed = self._train(recipe, self.device, output=folder)
        assert next(calls) == self.scale.steps + 2, "Steps were lost or repeated."
        whole = self._train(recipe, self.device)
        # A GPU adds gradients in no fixed order, so the bits may differ.
        assert abs(resumed.after - whole.after) < 0.01, f"{resumed} is far from {whole}"
        return [stop, f"{resumed.after:.4f}", f"{whole.after:.4f}"]

    def embedding(self, precision: str) -> list:
        """Timed from the model on disk to the vectors on disk, once the device is warm."""
        model, options = self.work / "encoder", {"device": self.device, "precision": precision}
        cosine = self._least_cosine(model, self.work / "compared", precision)
        assert cosine > LEAST_COSINES[precision], f"The least cosine is {cosine:.6f}."
        began = time.perf_counter()
        report = searchlab.encode(
            self.work / "timed", output=self._folder(), model=model, truncate=True, **options
        )
        speed = report.tokens / (time.perf_counter() - began)
        return [f"{cosine:.6f}", *self._speed(speed, 2 * _matrix_weights(model), precision)]

    def training(self, kind: str, size: str) -> list:
        """The median of the trainer's own readings, with the device's default batches."""
        sizes = {k: v for k, v in self.scale.shape.items() if kind == "bert" or k != "heads"}
        output, device = self._folder(), choose_device(self.device)
        searchlab.train(
            kind,
            self.work / "timed",
            output=output,
            size=size,
            settings=sizes | {"rate": 2e-4, "validations": 1},
            steps=self.scale.steps,
            device=self.device,
        )
        speeds = [line.get("tokens_per_second") for line in read_jsonl(output / "loss.jsonl")]
        in_bf16 = device.type == "cuda" and choose_precision("auto", device) == "bf16"
        operations = 6 * _matrix_weights(output)  # The backward pass costs two forward ones.
        return self._speed(median(filter(None, speeds)), operations, "bf16" if in_bf16 else "fp32")

    def tests(self) -> list:
        """Those that need a real card: its memory, the rankers, and other libraries' models."""
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/test_cuda.py"]
        limit = CHECK_SECONDS - 5
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=limit)
        assert result.returncode == 0, result.stdout + result.stderr
        return [result.stdout.splitlines()[-1]]

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def _train(
        self, recipe: Recipe, device: str, precision: str = "auto", output: Path | None = None
    ) -> TrainReport:
        settings = {"batch_tokens": 1024, "validations": 2, "precision": precision}
        if recipe.kind in ("bert", "elmo"):
            settings["rate"] = 0.01  # At the usual rate, so few steps would show no learning.
        options = {"steps": self.scale.steps, "device": device}
        return recipe.train(self.work / "data", output or self._folder(), settings, **options)

    def _agreement(self, recipe: Recipe, model: Path) -> str:
        if (examples := self.work / f"data/{recipe.kind}.jsonl").exists():
            rows = read_jsonl(examples)[:20]
        elif (model / "modules.json").exists():
            cosine = self._least_cosine(model, self.work / "data/documents", "fp32")
            assert cosine > 0.9999, f"The least cosine is {cosine:.6f}."
            return f"cosine {cosine:.6f}"
        else:
            rows = [row["text"] for row in read_jsonl(examples.with_stem("classifier"))[:20]]
        both = (searchlab.Predictor(model, on).predict(rows) for on in (self.device, "cpu"))
        same = sum(a | {"score": 0} == b | {"score": 0} for a, b in zip(*both, strict=True))
        assert same >= 0.8 * len(rows), f"Only {same} of {len(rows)} predictions are the CPU's."
        return f"{same} of {len(rows)} predictions"

    def _least_cosine(self, model: Path, source: Path, precision: str) -> float:
        def vectors(**options: str) -> np.ndarray:
            searchlab.encode(source, output=(output := self._folder()), model=model, **options)
            rows = searchlab.load_vectors(output)[1].astype(np.float64)
            return rows / np.linalg.norm(rows, axis=1, keepdims=True)

        found = vectors(device=self.device, precision=precision)
        return float((found * vectors(device="cpu", precision="fp32")).sum(axis=1).min())

    def _speed(self, tokens_a_second: float, operations: int, precision: str) -> list:
        share = tokens_a_second * operations / self._peak(precision)
        return [f"{tokens_a_second:,.0f}", f"{share:.1%} in {precision}"]

    def _peak(self, precision: str) -> float:
        """Operations a second in a large matrix product, which is the most that the card gives."""
        side, device = self.scale.matrix, choose_device(self.device)
        matrix = torch.randn(side, side, device=device, dtype=FLOAT_TYPES[precision])
        seconds = []
        for _ in range(10):
            began = time.perf_counter()
            (matrix @ matrix)[0, 0].item()  # Reading a value waits for the device.
            seconds.append(time.perf_counter() - began)
        return 2 * side**3 / min(seconds)


def _matrix_weights(model: Path) -> int:
    """A token meets each in a product and a sum. Attention and the softmax are left out."""
    network = read_checkpoint(str(model), model).load_network()
    layers = (layer for layer in network.modules() if not isinstance(layer, torch.nn.Embedding))
    return sum(w.numel() for layer in layers for w in layer.parameters(False) if w.ndim > 1)


def _shuffled_sample(documents: int) -> list[dict]:
    """Distinct documents of the sample corpus's sentences, since equal ones are embedded once."""
    rows, choose = read_jsonl(ROOT / "corpora/sample/corpus.jsonl"), random.Random(0)
    sentences = [sentence for row in rows for sentence in row["text"].split(". ")]
    return [
        {"id": str(number), "text": ". ".join(choose.sample(sentences, choose.randint(4, 12)))}
        for number in range(documents)
    ]


class Table(NamedTuple):
    columns: list[str]
    rows: dict[str, Callable[[], list]]


def tables(checks: Checks) -> Iterator[Table]:
    speed = ["Tokens a second", "Share of the peak"]
    yield Table(
        ["Embedding, in minilm's shape", "Least cosine to the CPU's", *speed],
        {f"embed in {name}": partial(checks.embedding, name) for name in LEAST_COSINES},
    )
    yield Table(
        ["Training", *speed],
        {f"time {' '.join(pair)}": partial(checks.training, *pair) for pair in TIMED_TRAININGS},
    )
    yield Table(
        ["Resuming", "At step", "Validation", "If not stopped"], {"resume": checks.resuming}
    )
    yield Table(
        ["Kind", "Validation", "On the CPU", "Its results against the CPU's", speed[0]],
        {f"train {recipe}": partial(checks.kind, recipe) for recipe in RECIPES},
    )
    if checks.device != "cpu":
        yield Table(["Tests", "Result"], {"tests/test_cuda.py": checks.tests})


def _within(seconds: float, check: Callable[[], list]) -> list:
    """A check that hangs prints where, and ends its process."""
    logging.disable(logging.WARNING)  # Remarks on made-up data would break the tables.
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        return check()
    finally:
        faulthandler.cancel_dump_traceback_later()


def run(chosen: list[Table], seconds: float) -> dict[str, str]:
    """Print each row as it comes. Returns what went wrong, by the checks' names."""
    deadline, failures, worker = time.monotonic() + seconds, {}, None
    for columns, rows in chosen:
        print_header(*columns)
        for name, check in rows.items():
            if (left := deadline - time.monotonic()) <= 0:
                failures[name] = "The time was up before it began.\n"
                continue
            worker = worker or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            try:
                print_row(name, *worker.submit(_within, min(left, CHECK_SECONDS), check).result())
            except Exception as error:
                failures[name] = "".join(traceback.format_exception(error.__cause__ or error))
                print_row(name, f"FAILED: {type(error).__name__}")
                worker = worker.shutdown()
    if worker:
        worker.shutdown()
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", default=[""], help="how the checks' names begin")
    parser.add_argument("--minutes", type=float, default=9, help="after which no check runs")
    parser.add_argument("--quick", action="store_true", help="scale it down to try it on a CPU")
    arguments = parser.parse_args()
    try:
        choose_device(arguments.device)
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
    with tempfile.TemporaryDirectory() as work:
        checks = Checks(Path(work), arguments.device, QUICK if arguments.quick else FULL)
        chosen = [
            Table(["Machine", "Device", "torch", "Peak TFLOP/s"], {"prepare": checks.prepare})
        ]
        for columns, rows in tables(checks):
            if names := [name for name in rows if name.startswith(tuple(arguments.only))]:
                chosen.append(Table(columns, {name: rows[name] for name in names}))
        if len(chosen) == 1:
            parser.error("no check's name begins with any of --only")
        failures = run(chosen, 60 * arguments.minutes)
    for name, report in failures.items():
        print(f"\n### {name}\n\n{report}")
    total = sum(len(table.rows) for table in chosen)
    print(f"\n{total - len(failures)} of {total} checks passed.", flush=True)
    sys.exit(f"Failed: {'; '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
