"""`searchlab embed --truncate` beside sentence-transformers as installed, as a Markdown table.

Each run is a new process on every core, so neither inherits the other's heap or thread settings.
Both start from a model on disk and the documents of FOLDER/corpus.jsonl, and end with vectors on
disk. The time is given for the whole process, and without Python's start and imports.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import faiss
import numpy as np
from timing import race, rate, read_jsonl, speedup

import searchlab
from searchlab.encoding.hardware import choose_device, choose_precision
from searchlab.encoding.hub import fetch_model
from searchlab.encoding.names import full_name

PEER = """
import json, sys, time, numpy
from sentence_transformers import SentenceTransformer
model, texts, output = sys.argv[1:]
start = time.perf_counter()
numpy.save(output, SentenceTransformer(model).encode(json.load(open(texts))))
print(time.perf_counter() - start)
"""
OURS = """
import sys, time, searchlab, searchlab.api.embedding, searchlab.encoding.torch_encoder
index, precision = sys.argv[1:]
start = time.perf_counter()
report = searchlab.Index.open(index).embed(truncate=True, precision=precision)
print(time.perf_counter() - start, report.tokens)
"""


def python(code: str, *arguments: object) -> list[float]:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    settings = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    output = subprocess.run(command, env=settings, stdout=subprocess.PIPE, check=True).stdout
    return [float(number) for number in output.split()]


def fresh_index(work: str, documents: list[dict]) -> searchlab.Index:
    """An index that had the vectors would reuse them."""
    index = searchlab.Index(tempfile.mkdtemp(dir=work))
    index.update(documents)
    return index


def least_cosine(index: searchlab.Index, expected: np.ndarray) -> float:
    """Between a document's two vectors. An index numbers documents from 1 as it reads them."""
    with closing(sqlite3.connect(index.path / "catalog.db")) as catalog:
        shards = catalog.execute("SELECT file, documents FROM shards").fetchall()
    cosines = []
    for file, documents in shards:
        shard = faiss.read_index(str(index.path / file))
        numbers = np.frombuffer(documents, "<i8")
        stored = shard.reconstruct_n(0, shard.ntotal)[numbers > 0]
        cosines.append((stored * expected[numbers[numbers > 0] - 1]).sum(axis=1))
    return float(np.concatenate(cosines).min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--documents", type=int, help="only the first so many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    documents = read_jsonl(arguments.folder / "corpus.jsonl")[: arguments.documents]
    model = fetch_model(full_name("minilm"))
    precision = choose_precision(arguments.precision, choose_device("auto"))
    with tempfile.TemporaryDirectory() as work:
        texts, vectors = Path(work, "texts.json"), Path(work, "vectors.npy")
        texts.write_text(json.dumps([f"{row.get('title', '')} {row['text']}" for row in documents]))
        # What happens once on a machine: compiling kernels, and the export for queries.
        fresh_index(work, documents[:8]).embed(precision=precision)
        indexes = [fresh_index(work, documents) for _ in range(arguments.rounds)]
        unused, inner = iter(indexes), {"peer": [], "ours": []}
        jobs = {
            "peer": lambda: inner["peer"].append(python(PEER, model, texts, vectors)),
            "ours": lambda: inner["ours"].append(python(OURS, next(unused).path, precision)),
        }
        whole = race(jobs, arguments.rounds)
        cosine = least_cosine(indexes[0], np.load(vectors))
    tokens = inner["ours"][0][1]
    after_imports = {name: [run[0] for run in runs] for name, runs in inner.items()}
    print(f"{len(documents):,} documents, {tokens:,.0f} tokens, in {precision}.")
    print(f"The least cosine to the peer's vectors is {cosine:.6f}.\n")
    print("| Time | Its tokens/s | Ours | Our speed |\n|---|---|---|---|")
    for label, seconds in (("whole process", whole), ("after imports", after_imports)):
        rates = (rate(tokens, seconds[name]) for name in ("peer", "ours"))
        print("|", " | ".join([label, *rates, speedup(seconds["ours"], seconds["peer"])]), "|")


if __name__ == "__main__":
    main()
