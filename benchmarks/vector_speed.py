"""The approximate vector index against exact search, on one thread, as a Markdown table.

The vectors are `minilm`'s, by `embed --fast`, of distinct runs of eight words of
FOLDER/corpus.jsonl. The queries are FOLDER's other .jsonl files, and embedding them is not timed.
The index is kept in FOLDER/indexes.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from timing import each_jsonl, print_header, print_row, race, rate, read_jsonl, speedup

import searchlab
from searchlab.store.folder_reader import FolderReader
from searchlab.vectors.collection import VectorCollection

_WORDS = 8


def pieces(corpus: Path) -> Iterator[dict]:
    seen = set()
    for document in each_jsonl(corpus):
        words = document["text"].lower().split()
        for start in range(0, len(words) - _WORDS + 1, _WORDS):
            if (text := " ".join(words[start : start + _WORDS])) not in seen:
                seen.add(text)
                yield {"id": len(seen), "text": text}


def top_ten(
    vectors: VectorCollection,
    queries: np.ndarray,
    allowed: np.ndarray | None,
    at_once: int,
    exact: bool,
) -> list[set[int]]:
    return [
        set(documents[np.argsort(-scores)[:10]].tolist())
        for start in range(0, len(queries), at_once)
        for documents, scores in vectors.search(
            queries[start : start + at_once], 10, allowed, exact
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--vectors", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    corpus = arguments.folder / "corpus.jsonl"
    index = searchlab.Index(arguments.folder.resolve() / f"indexes/pieces-{arguments.vectors}")
    index.update(islice(pieces(corpus), arguments.vectors))
    index.embed("minilm", fast=True)
    stored = FolderReader(index.path).read(lambda snapshot: snapshot.vectors(None))
    print(f"{stored.passages:,} vectors.")
    print_header(
        "Queries", "At once", "Allowed", "Exact, a second", "Approximate", "Ratio", "Recall@10"
    )
    draws = np.random.default_rng(0).random(len(stored.pending))
    for file in sorted({*arguments.folder.glob("*.jsonl")} - {corpus}, reverse=True):
        texts = [query["text"] for query in read_jsonl(file)[: arguments.queries]]
        search = partial(top_ten, stored.collection, index.model().embed(texts, as_queries=True))
        for at_once, share in ((1, 1), (len(texts), 1), (len(texts), 0.95), (len(texts), 0.01)):
            allowed = None if share == 1 else draws < share
            jobs = {
                way: partial(search, allowed, at_once, way == "exact") for way in ("near", "exact")
            }
            near, exact = (search(allowed, len(texts), is_exact) for is_exact in (False, True))
            recall = fmean(len(a & b) / len(b) for a, b in zip(near, exact, strict=True))
            seconds = race(jobs, arguments.rounds)
            rates = (rate(len(texts), seconds[way]) for way in ("exact", "near"))
            ratio = speedup(*seconds.values())
            print_row(file.stem, at_once, f"{share:.0%}", *rates, ratio, f"{recall:.3f}")


if __name__ == "__main__":
    main()
