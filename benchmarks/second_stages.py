"""What `cross` and `maxsim` add to the first ranker, in nDCG@10, as a Markdown table.

Each FOLDER is as for quality.py. Unlike in `compare`, the rankers of one query share what a model
has read, so several weights cost no more than one.
"""

import argparse
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
from quality import judgments, prepare
from timing import each_jsonl, print_header, print_row

import searchlab
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.significance import differences
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.store.folder_reader import FolderReader
from searchlab.store.folder_snapshot import FolderSnapshot

DEFAULT_RANKERS = [
    "hybrid",
    *(
        f"hybrid > {stage}{reranker}(depth=20)"
        for reranker in ("cross", "maxsim")
        for stage in ("", "hybrid + ", "hybrid + 0.5*", "hybrid + 0.25*")
    ),
]


def measure(folder: Path, rankers: list[str], split: str, most: int) -> np.ndarray:
    """(rankers, queries), for at most so many queries, evenly spaced."""
    index, specs = prepare(folder, rankers)
    grades = judgments(folder, split)
    judged = [row for row in each_jsonl(folder / "queries.jsonl") if row["_id"] in grades]
    queries = [
        judged[place] for place in np.unique(np.linspace(0, len(judged) - 1, most, dtype=int))
    ]

    def rank(snapshot: FolderSnapshot) -> list[dict[str, list[str]]]:
        runs = [{} for _ in specs]
        for query in queries:
            batch = QueryBatch(snapshot, [query["text"]])
            for run, spec in zip(runs, specs, strict=True):
                [found] = parse_ranker(spec).recall(batch, 10).documents
                run[query["_id"]] = snapshot.ids_at(found[found >= 0])
        return runs

    runs = FolderReader(index.path).read(rank)
    return np.array([Metrics(["nDCG@10"]).scores(run, grades) for run in runs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--ranker", action="append", help=f"default: {DEFAULT_RANKERS}")
    parser.add_argument("--split", choices=["test", "dev", "unseen"], default="dev")
    parser.add_argument("--queries", type=int, default=100, help="the most of one collection")
    arguments = parser.parse_args()
    rankers = arguments.ranker or DEFAULT_RANKERS
    columns = [
        measure(folder, rankers, arguments.split, arguments.queries) for folder in arguments.folders
    ]
    first, *others = np.hstack(columns)
    p_values = ["", *(f"{found.p:.3f}" for found in differences(first, others))]
    names = (folder.name for folder in arguments.folders)
    print_header("Ranker", *names, "mean", "p against the first, over all queries")
    for place, (ranker, p) in enumerate(zip(rankers, p_values, strict=True)):
        means = [column[place].mean() for column in columns]
        print_row(f"`{ranker}`", *(f"{value:.4f}" for value in (*means, fmean(means))), p)


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
