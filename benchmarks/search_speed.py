"""Queries a second beside Lucene, PISA, tantivy, bm25s and scikit-learn, as Markdown tables.

FOLDER holds corpus.jsonl; every other .jsonl file in it is a set of queries. The indexes are kept
in FOLDER/indexes. Analysing the queries is timed. searchlab and PISA return ids; the other peers
are spared that, and return their own document numbers. Lucene and tantivy have no batches.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from statistics import fmean, median

import engines
from engines import Engine
from timing import print_header, print_row, race, rate, read_jsonl, speedup

INEXACT = "PISA, 8-bit"
PEERS = "Lucene", "PISA", "tantivy", "bm25s", INEXACT
TABLES = "single", "batches", "snippets", "tfidf", "threads"
_HEAT = 200  # queries that choose PISA's algorithm, and warm every engine
_JIT_SECONDS = 10

Queries = dict[str, list[str]]  # by the name of their set


def timed(rivals: dict[str, Engine], queries: list[str], k: int, rounds: int) -> dict[str, list]:
    race({name: partial(engine.search, queries[:_HEAT], k) for name, engine in rivals.items()}, 1)
    return race(
        {name: partial(engine.search, queries, k) for name, engine in rivals.items()}, rounds
    )


def fastest(settings: list[Engine], queries: list[str], k: int) -> Engine:
    if len(settings) == 1:
        return settings[0]
    seconds = timed(dict(enumerate(settings)), queries[:_HEAT], k, 2)
    return settings[min(seconds, key=lambda place: min(seconds[place]))]


def agreement(rivals: dict[str, Engine], queries: list[str]) -> str:
    """The share of our top 10 that is in each peer's: a check that all did the same job."""
    ours, *others = (
        engine.places(engine.search(queries[:_HEAT], 10)) for engine in rivals.values()
    )
    shares = (
        fmean(len({*a} & {*b}) / len(a) for a, b in zip(ours, theirs, strict=True) if a)
        for theirs in others
    )
    return ", ".join(f"{share:.0%}" for share in shares)


def warmed_lucene(corpus: Path, folder: Path, prefix: Path, sets: Queries) -> Engine:
    engine = engines.lucene(corpus, folder, prefix)
    engine.search(["start"], 1)
    end = time.monotonic() + _JIT_SECONDS
    while time.monotonic() < end:
        for queries in sets.values():
            for k in (10, 1000):
                engine.search(queries[:_HEAT], k)
    return engine


def time_bm25(
    title: str, settings: dict[str, list[Engine]], sets: Queries, ks: list[int], rounds: int
) -> None:
    """The first engine is ours. Each runs in the fastest of its settings."""
    print_header(title, "k", *settings, "Against the fastest exact peer", "Same top 10")
    for k in ks:
        for label, queries in sets.items():
            rivals = {name: fastest(each, queries, k) for name, each in settings.items()}
            seconds = timed(rivals, queries, k, rounds)
            rates = (rate(len(queries), times) for times in seconds.values())
            ours, *others = (times for name, times in seconds.items() if name != INEXACT)
            same = agreement(rivals, queries) if k == 10 else ""
            print_row(label, k, *rates, speedup(ours, min(others, key=median)), same)


def time_pair(title: str, rivals: dict[str, Engine], sets: Queries, rounds: int) -> None:
    print_header(title, *rivals, "Ratio", "Same top 10")
    for label, queries in sets.items():
        seconds = timed(rivals, queries, 10, rounds).values()
        rates = (rate(len(queries), times) for times in seconds)
        print_row(label, *rates, speedup(*seconds), agreement(rivals, queries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument(
        "--java", type=Path, default=Path(".venv-java"), help="as `make bench` has it"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--queries", type=int, help="only the first so many of each set")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    folder, tables, rounds = arguments.folder.resolve(), arguments.tables, arguments.rounds
    corpus, work = folder / "corpus.jsonl", folder / "indexes"
    sets = {
        file.stem: [query["text"] for query in read_jsonl(file)][: arguments.queries]
        for file in sorted({*folder.glob("*.jsonl")} - {corpus}, reverse=True)
    }
    ours = partial(engines.ours, corpus, work / "searchlab")
    tantivy = partial(engines.tantivy_engines, corpus, work / "tantivy")
    peers = {
        "Lucene": lambda: [warmed_lucene(corpus, work / "lucene", arguments.java, sets)],
        "PISA": lambda: engines.pisa(corpus, work / "pisa", quantised=False),
        INEXACT: lambda: engines.pisa(corpus, work / "pisa", quantised=True),
        "tantivy": lambda: [tantivy()[0]],
        "bm25s": lambda: [engines.bm25s_numba(corpus, work / "bm25s")],
    }
    settings = {"searchlab": [ours("bm25")]}
    if {"single", "batches"} & {*tables}:
        settings |= {name: peers[name]() for name in arguments.peers}
    if "single" in tables:
        single = {name: list(map(Engine.one_at_a_time, each)) for name, each in settings.items()}
        time_bm25("BM25, one query a call", single, sets, [10], rounds)
    if "batches" in tables:
        time_bm25("BM25, in one batch", settings, sets, [10, 1000], rounds)
    if "snippets" in tables:
        shown = engines.our_snippets(corpus, work / "searchlab")
        time_pair("With snippets", {"searchlab": shown, "tantivy": tantivy()[1]}, sets, rounds)
    if "tfidf" in tables:
        product = engines.sparse_product(corpus, work / "scikit-learn")
        cosines = {"searchlab": ours("tfidf(slope=1)"), "scikit-learn": product}
        time_pair("TF-IDF, top 10", cosines, sets, rounds)
    if "threads" in tables:
        threads = {"Two threads": ours("bm25", threads=2), "One": ours("bm25")}
        time_pair("BM25, top 10", threads, sets, 3 * rounds)


if __name__ == "__main__":
    main()
