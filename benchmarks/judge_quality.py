"""How well a model judges: `compare --judge` on 50 queries, against a collection's real judgments.

Each FOLDER is in BEIR's layout, and is indexed as by quality.py. The judge never sees the real
judgments. Its scores are cached in the index, so only a first run shows the time that it takes.
"""

import argparse
import random
import sys
import time
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from quality import judgments, prepare
from scipy.stats import kendalltau

import searchlab
from searchlab.arrays import Doubles
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.significance import differences
from searchlab.ingest.queries import read_queries

RANKERS = [
    *("tfidf", "tfidf(slope=1)", "bm25", "bm25(k1=0.5,b=0.3)", "bm25(feedback=5)"),
    *("dense", "rerank", "hybrid", "rrf(bm25, dense)", "bm25 + 2*dense"),
]
METRIC = "nDCG@10"


class Tally(NamedTuple):
    """Each pair of rankers is tested alone, as in a comparison of those two."""

    tau: float  # between the orders of the rankers
    apart: int  # pairs that the real judgments tell apart
    right: int  # those of them that the judge puts in the same order
    claims: int  # pairs that the judge tells apart
    wrong: int  # those of them that the real judgments put in the other order


def tally(real: Doubles, judged: Doubles, margin: float) -> Tally:
    """Both are (rankers, queries), though not of the same queries."""
    apart, claims = [], []
    for one, other in combinations(range(len(real)), 2):
        [truth] = differences(real[one], [real[other]])
        [guess] = differences(judged[one], [judged[other]], margin=margin)
        apart += [truth.mean * guess.mean > 0] * truth.is_significant
        claims += [truth.mean * guess.mean <= 0] * guess.is_significant
    tau = kendalltau(real.mean(axis=1), judged.mean(axis=1)).statistic
    return Tally(float(tau), len(apart), sum(apart), len(claims), sum(claims))


def chosen_queries(folder: Path, split: str, judged: list[str], count: int) -> list[str]:
    """At random. A test takes development queries only if it has too few others."""
    dev = judgments(folder, "dev") if split == "test" else {}
    return sorted(random.Random(0).sample(judged, len(judged)), key=dev.__contains__)[:count]


def measure(
    folder: Path, judge: str, rankers: list[str], split: str, count: int
) -> tuple[Tally, Tally, float]:
    """The judge's tally, that of the same queries' real judgments, and the judge's seconds."""
    index, rankers = prepare(folder, rankers)
    grades, texts = judgments(folder, split), read_queries(folder / "queries.jsonl")
    queries = {key: texts[key] for key in grades if key in texts and max(grades[key].values()) > 0}
    runs = (index.run(queries, 10, ranker) for ranker in rankers)
    ids = ({query: ranking.ids for query, ranking in run.items()} for run in runs)
    real = np.array([Metrics([METRIC]).scores(run, grades) for run in ids])
    some = chosen_queries(folder, split, list(queries), count)
    start = time.perf_counter()
    comparison = index.compare({key: queries[key] for key in some}, rankers=rankers, judge=judge)
    seconds = time.perf_counter() - start
    judged = np.array([[*row.per_query[METRIC].values()] for row in comparison.rankers])
    by_people = real[:, [list(queries).index(key) for key in some]]
    return tally(real, judged, comparison.margin), tally(real, by_people, 0), seconds


def total(tallies: list[Tally]) -> Tally:
    taus, *counts = zip(*tallies, strict=True)
    return Tally(fmean(taus), *map(sum, counts))


def print_row(name: str, found: Tally, seconds: str) -> None:
    right = f"{found.right} of {found.apart} ({found.right / max(found.apart, 1):.0%})"
    print(f"| {name} | {found.tau:.2f} | {right} | {found.wrong} of {found.claims} | {seconds} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--judge", metavar="M", default="cross")
    parser.add_argument("--ranker", action="append", help="default: ten varied ones")
    parser.add_argument("--split", choices=["test", "dev"], default="test")
    parser.add_argument("--queries", type=int, default=50, help="how many the judge grades")
    arguments = parser.parse_args()
    asked = arguments.judge, arguments.ranker or RANKERS, arguments.split, arguments.queries
    found = [measure(folder, *asked) for folder in arguments.folders]
    by_model, by_people, seconds = map(list, zip(*found, strict=True))
    print("| Collection | Kendall's tau | Ordered rightly | Confident and wrong | Seconds |")
    print("|---" * 5 + "|")
    for folder, one, time_taken in zip(arguments.folders, by_model, seconds, strict=True):
        print_row(folder.name, one, f"{time_taken:.0f}")
    print_row("All", total(by_model), f"{fmean(seconds):.0f}")
    print_row("All, by the real judgments of the same queries", total(by_people), "")


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
