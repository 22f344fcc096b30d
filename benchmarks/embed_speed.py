"""`searchlab embed --truncate` beside sentence-transformers, as a Markdown table.

Each run is a new process on every core, so none inherits another's heap or thread settings. All
start from a model on disk and the documents of FOLDER/corpus.jsonl, and end with vectors on disk.
The time leaves out Python's start and the imports, which would flatter searchlab.
"""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from timing import SEARCHLAB, print_header, print_row, race, rate, read_jsonl, speedup

import searchlab
from searchlab.checkpoints.hub import fetch_model

PEER = """
import json, sys, time, numpy
from sentence_transformers import SentenceTransformer
model, options, texts, output = sys.argv[1:]
options = json.loads(options)
if "backend" in options:
    import optimum.intel.openvino, optimum.onnxruntime
if options.pop("int8", False) and model != output:  # Quantised once, on the warm-up's texts.
    import nncf, openvino, pathlib
    whole = SentenceTransformer(model, **options)
    whole.save(model := output)
    inputs = [dict(whole.tokenizer([text], truncation=True, return_tensors="np"))
              for text in json.load(open(texts))]
    graph = nncf.quantize(
        whole[0].auto_model.model, nncf.Dataset(inputs), model_type=nncf.ModelType.TRANSFORMER
    )
    openvino.save_model(graph, next(pathlib.Path(output).rglob("openvino_model.xml")))
start = time.perf_counter()
loaded = SentenceTransformer(model, **options)
numpy.save(output + "/vectors.npy", loaded.encode(json.load(open(texts))))
print(time.perf_counter() - start)
if "backend" in options and model != output:  # Later runs are spared the export.
    loaded.save(output)
"""
OURS = """
import sys, time, searchlab, searchlab.jobs.embed_index, searchlab.encoders.torch_encoder
index, model, fast = sys.argv[1:]
start = time.perf_counter()
report = searchlab.Index.open(index).embed(model, truncate=True, fast=fast == "True")
print(report.tokens, time.perf_counter() - start)
"""
DTYPES = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16"}
BACKENDS = {
    "with ONNX": {"backend": "onnx"},
    "with OpenVINO": {"backend": "openvino"},
    "with OpenVINO in int8": {"backend": "openvino", "int8": True},
}


def run(python: str, code: str, *arguments: object) -> list[str]:
    command = [python, "-c", code, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout.split()


def fresh_index(work: str, documents: list[dict]) -> searchlab.Index:
    """An index that had the vectors would reuse them."""
    index = searchlab.Index(tempfile.mkdtemp(dir=work))
    index.update(documents)
    return index


def stored_vectors(index: searchlab.Index, shape: tuple[int, ...]) -> np.ndarray:
    """An index numbers documents from 1 as it reads them."""
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog:
        shards = catalog.execute("SELECT file, documents FROM shards").fetchall()
    vectors = np.zeros(shape, np.float32)
    for file, documents in shards:
        shard = faiss.read_index(str(index.path / file))
        vectors[np.abs(np.frombuffer(documents, "<i8")) - 1] = shard.reconstruct_n(0, shard.ntotal)
    return vectors


def peer_settings(folder: Path, fp32_only: bool) -> dict[str, dict]:
    """fp32 comes first. As installed, the library computes in the type that the config names."""
    config = json.loads((folder / "config.json").read_text())
    stored = config.get("dtype") or config.get("torch_dtype") or "float32"
    settings = {}
    for dtype in dict.fromkeys(["float32"] if fp32_only else ["float32", "bfloat16", stored]):
        name = "sentence-transformers" + " as installed," * (dtype == stored)
        options = {} if dtype == stored else {"model_kwargs": {"dtype": dtype}}
        settings[f"{name} in {DTYPES[dtype]}"] = options
    return settings


def can_embed_fast(work: str, documents: list[dict], model: str) -> bool:
    """If not, the command says why."""
    command = [*SEARCHLAB, "embed", fresh_index(work, documents).path, "--model", model, "--fast"]
    return subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode == 0


class Rivals:
    def __init__(self, work: str, documents: list[dict], model: str) -> None:
        self._work, self._documents, self._model = work, documents, model
        self.folder = fetch_model(searchlab.full_name(model))
        self._texts = Path(work, "texts.json")
        self._texts.write_text(
            json.dumps([f"{row.get('title', '')} {row['text']}" for row in documents])
        )
        self.seconds: dict[str, list[float]] = {}
        self.vectors: dict[str, np.ndarray] = {}
        self.tokens = 0

    @property
    def first_vectors(self) -> np.ndarray:
        return next(iter(self.vectors.values()))

    def peer(self, name: str, python: str, options: dict) -> None:
        (output := Path(self._work, name)).mkdir(exist_ok=True)
        model = output if (output / "modules.json").exists() else self.folder
        *_, seconds = run(python, PEER, model, json.dumps(options), self._texts, output)
        self.seconds.setdefault(name, []).append(float(seconds))
        self.vectors[name] = np.load(output / "vectors.npy")

    def ours(self, name: str, fast: bool) -> None:
        index = fresh_index(self._work, self._documents)
        tokens, seconds = run(sys.executable, OURS, index.path, self._model, fast)
        self.tokens = int(tokens)
        self.seconds.setdefault(name, []).append(float(seconds))
        self.vectors[name] = stored_vectors(index, self.first_vectors.shape)


def measure(rivals: Rivals, arguments: argparse.Namespace, fast: bool, rounds: int) -> None:
    jobs = {
        name: partial(rivals.peer, name, sys.executable, options)
        for name, options in peer_settings(rivals.folder, arguments.fp32_only).items()
    }
    if backends := arguments.backends:
        jobs |= {
            name: partial(rivals.peer, name, backends, options)
            for name, options in BACKENDS.items()
        }
    jobs["`embed`"] = partial(rivals.ours, "`embed`", False)
    if fast:
        jobs["`embed --fast`"] = partial(rivals.ours, "`embed --fast`", True)
    race(jobs, rounds)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1)[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--model", default="minilm")
    parser.add_argument("--documents", type=int, help="only the first so many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fp32-only", action="store_true", help="for a CPU that is slow in bf16")
    parser.add_argument("--backends", metavar="PYTHON", help="one that has ONNX and OpenVINO")
    arguments = parser.parse_args()
    documents = read_jsonl(arguments.folder / "corpus.jsonl")[: arguments.documents]
    with tempfile.TemporaryDirectory() as work:
        model = arguments.model
        fast = can_embed_fast(work, documents[:1], model)
        measure(Rivals(work, documents[:8], model), arguments, fast, 1)  # It compiles and exports.
        measure(rivals := Rivals(work, documents, model), arguments, fast, arguments.rounds)
    print(f"{len(documents):,} documents, {rivals.tokens:,} tokens.")
    print_header("Setting", "Tokens a second", "Against the first", "Least cosine to the first")
    for name, seconds in rivals.seconds.items():
        cosine = (unit(rivals.vectors[name]) * unit(rivals.first_vectors)).sum(axis=1).min()
        ratio = speedup(seconds, next(iter(rivals.seconds.values())))
        print_row(name, rate(rivals.tokens, seconds), ratio, f"{cosine:.6f}")


if __name__ == "__main__":
    main()
