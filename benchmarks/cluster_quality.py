"""nDCG@10 on a cluster beside that of a local index, as a Markdown table.

Each FOLDER is as for quality.py, whose local indexes this shares. The cluster's have three shards,
are named by ADDRESS and the folder, and are kept for the next run.
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean

from quality import judgments, prepare

import searchlab

# For each part: its rankers, and whether the indexes store vectors.
PARTS = {
    "words": (["tfidf", "bm25"], False),
    "on-demand": (["rerank"], False),
    "stored": (["rerank"], True),
}


def measure(address: str, folder: Path, part: str) -> list[float]:
    """For each ranker, the local figure and then the cluster's."""
    rankers, has_vectors = PARTS[part]
    local, specs = prepare(folder, rankers, on_demand=not has_vectors)
    remote = searchlab.Index(f"{address}-{folder.resolve().name}" + "-vectors" * has_vectors)
    remote.update(local.path if has_vectors else folder / "corpus.jsonl", shards=3)
    queries, grades = folder / "queries.jsonl", judgments(folder, "test")
    results = (index.compare(queries, grades, specs).rankers for index in (local, remote))
    return [result.metrics["nDCG@10"] for pair in zip(*results, strict=True) for result in pair]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", metavar="ADDRESS", help="opensearch+http://HOST:9200/NAME")
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    arguments = parser.parse_args()
    print("| Ranker | Index |", " | ".join(folder.name for folder in arguments.folders), "| mean |")
    print("|---" * (len(arguments.folders) + 3) + "|")
    for part in arguments.part or PARTS:
        columns = [measure(arguments.address, folder, part) for folder in arguments.folders]
        note = "" if part == "words" else f", {part} vectors"
        names = [f"`{spec}`{note} | {at}" for spec in PARTS[part][0] for at in ("local", "cluster")]
        for name, *values in zip(names, *columns, strict=True):
            print(f"| {name} |", " | ".join(f"{v:.4f}" for v in [*values, fmean(values)]), "|")


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
