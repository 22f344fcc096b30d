"""Embedding beside sentence-transformers, and training, on a GPU, as Markdown tables.

It all runs in one process, on FOLDER/corpus.jsonl, after a small run that starts CUDA. An embedding
is timed from the model on disk to the vectors on disk, and reads each document's first passage.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from embed_speed import fresh_index, stored_vectors
from timing import print_header, print_row, race, rate, read_jsonl, speedup

import searchlab
from searchlab.checkpoints.hub import fetch_model

CHECKED = 500  # documents that the CPU embeds too
AS_INSTALLED = "sentence-transformers as installed"
LARGE = {"batch_tokens": 32768}
TRAININGS = {
    "bert": {"kind": "bert"},
    "bert-base": {"kind": "bert", "size": "base", "settings": LARGE | {"rate": 2e-4}},
    "elmo": {"kind": "elmo"},
    "word2vec": {"kind": "word2vec"},
    "retriever-bert": {"kind": "retriever", "arch": "bert"},
    "retriever-elmo": {"kind": "retriever", "arch": "elmo"},
    "retriever-static": {"kind": "retriever", "arch": "static"},
    "adapted": {"kind": "retriever", "settings": {"words": 0, "bank": 0, "batch_tokens": 8192}},
}


class Embeddings:
    """Each way gives a function that reads its vectors, so that reading them is not timed."""

    def __init__(self, work: str, documents: list[dict], model: Path, device: str) -> None:
        self._work, self._documents, self._model, self._device = work, documents, model, device
        self.tokens = 0

    def peer(self, dtype: str, batch: int, cudnn: bool):
        from sentence_transformers import SentenceTransformer

        usual = torch.backends.cuda.cudnn_sdp_enabled()
        torch.backends.cuda.enable_cudnn_sdp(cudnn)
        loaded = SentenceTransformer(
            str(self._model), device=self._device, model_kwargs={"dtype": dtype}
        )
        texts = [f"{row.get('title', '')} {row['text']}" for row in self._documents]
        path = Path(tempfile.mkdtemp(dir=self._work), "vectors.npy")
        np.save(path, loaded.encode(texts, batch_size=batch))
        torch.backends.cuda.enable_cudnn_sdp(usual)
        return lambda: np.load(path).astype(np.float64)

    def encode(self, **options: object):
        output, options = tempfile.mkdtemp(dir=self._work), {"device": self._device} | options
        self.tokens = searchlab.encode(
            self._documents, output=output, model=self._model, truncate=True, **options
        ).tokens
        return lambda: searchlab.load_vectors(output)[1]

    def embed(self, indexes: list[searchlab.Index], width: int):
        (index := indexes.pop()).embed(self._model, truncate=True, device=self._device)
        return lambda: stored_vectors(index, (len(self._documents), width))

    def race(self, rounds: int, width: int) -> tuple[dict[str, list[float]], dict[str, np.ndarray]]:
        indexes = [fresh_index(self._work, self._documents) for _ in range(rounds)]
        ways = {
            AS_INSTALLED: partial(self.peer, "float32", 32, cudnn=True),
            "in fp16, 256 to a batch": partial(self.peer, "float16", 256, cudnn=True),
            "and without cuDNN's attention": partial(self.peer, "float16", 256, cudnn=False),
            "`embed`": partial(self.embed, indexes, width),
            "`encode`": self.encode,
            "`encode --precision fp16`": partial(self.encode, precision="fp16"),
            "`encode --precision fp32`": partial(self.encode, precision="fp32"),
        }
        readers = {}
        jobs = {name: lambda name=name: readers.update({name: ways[name]()}) for name in ways}
        return race(jobs, rounds), {name: read() for name, read in readers.items()}


def embedding(work: str, documents: list[dict], model: Path, device: str, rounds: int) -> None:
    exact = Embeddings(work, documents[:CHECKED], model, "cpu").encode(precision="fp32")()
    Embeddings(work, documents[:8], model, device).race(1, exact.shape[1])
    embeddings = Embeddings(work, documents, model, device)
    seconds, vectors = embeddings.race(rounds, exact.shape[1])
    print(f"{len(documents):,} documents, {embeddings.tokens:,} tokens.")
    print_header("Setting", "Tokens a second", "Against the first", "Least cosine to the CPU's")
    for name, times in seconds.items():
        rows = vectors[name][:CHECKED].astype(np.float64)
        cosine = ((rows * exact).sum(axis=1) / np.linalg.norm(rows, axis=1)).min()
        ratio = speedup(times, seconds[AS_INSTALLED])
        print_row(name, rate(embeddings.tokens, times), ratio, f"{cosine:.6f}")


def training(index: Path, name: str, model: Path, device: str, steps: int) -> None:
    """A stage's speed is the median of the trainer's own readings."""
    options = TRAININGS[name] | ({"start_from": model} if name == "adapted" else {})
    kind, output = options.pop("kind"), index.with_name(name)
    report = searchlab.train(kind, index, output=output, steps=steps, device=device, **options)
    log = [line for line in read_jsonl(output / "loss.jsonl") if "tokens_per_second" in line]
    for stage in (stage for stage in report.stages if stage.steps):
        speed = median(line["tokens_per_second"] for line in log if line["stage"] == stage.name)
        losses = f"{stage.before:.3f} to {stage.best:.3f}"
        print_row(name, stage.name, stage.steps, f"{speed:,.0f}", losses, f"{report.seconds:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--only", nargs="+", choices=["embedding", *TRAININGS])
    parser.add_argument("--model", default="minilm")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    documents = read_jsonl(arguments.folder / "corpus.jsonl")
    model, device = fetch_model(searchlab.full_name(arguments.model)), arguments.device
    chosen = arguments.only or ["embedding", *TRAININGS]
    with tempfile.TemporaryDirectory() as work:
        if "embedding" in chosen:
            embedding(work, documents, model, device, arguments.rounds)
        index = fresh_index(work, documents).path
        print_header("Model", "Stage", "Steps", "Tokens a second", "Validation", "Seconds in all")
        for name in (name for name in chosen if name in TRAININGS):
            training(index, name, model, device, arguments.steps)


if __name__ == "__main__":
    main()
