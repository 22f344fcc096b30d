"""`embed --truncate` beside sentence-transformers as installed, as a Markdown table.

Both start from a model on disk and the first documents of FOLDER/corpus.jsonl, and use every core.
searchlab's time includes writing and committing its vectors; the peer's stay in memory.
"""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer
from timing import race, rate, read_jsonl, speedup

import searchlab
from searchlab.encoding.hardware import choose_device, choose_precision
from searchlab.encoding.hub import fetch_model
from searchlab.encoding.names import full_name


def least_cosine(index: searchlab.Index, expected: np.ndarray) -> float:
    """Of any stored vector to the nearest of the peer's."""
    shards = [faiss.read_index(str(file)) for file in index.path.glob("*.faiss")]
    stored = np.concatenate([shard.reconstruct_n(0, shard.ntotal) for shard in shards])
    return float((stored[stored.any(axis=1)] @ expected.T).max(axis=1).min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--documents", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", action="append", help="default: auto; can be repeated")
    arguments = parser.parse_args()
    documents = read_jsonl(arguments.folder / "corpus.jsonl")[: arguments.documents]
    texts = [f"{document.get('title', '')} {document['text']}" for document in documents]
    model = str(fetch_model(full_name("minilm")))
    precisions = [
        choose_precision(name, choose_device("auto")) for name in arguments.precision or ["auto"]
    ]
    results: dict = {}

    with tempfile.TemporaryDirectory() as work:

        def peer(count: int | None = None) -> None:
            results["peer"] = SentenceTransformer(model).encode(texts[:count])

        def ours(precision: str, count: int | None = None) -> None:
            index = results[precision] = searchlab.Index(tempfile.mkdtemp(dir=work))
            index.update(documents[:count])  # An index that had the vectors would reuse them.
            results["tokens"] = index.embed(truncate=True, precision=precision).tokens

        jobs = {"peer": peer} | {name: partial(ours, name) for name in precisions}
        for job in jobs.values():  # Imports, compiled kernels and the export for queries.
            job(8)
        seconds = race(jobs, arguments.rounds)
        print("| Precision | Its tokens/s | Ours | Our speed | Least cosine |")
        print("|---" * 5 + "|")
        for name in precisions:
            rates = (rate(results["tokens"], seconds[who]) for who in ("peer", name))
            cells = [name, *rates, speedup(seconds[name], seconds["peer"])]
            print("|", " | ".join(cells), f"| {least_cosine(results[name], results['peer']):.6f} |")


if __name__ == "__main__":
    main()
