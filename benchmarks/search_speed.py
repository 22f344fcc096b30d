"""Queries a second beside PISA, tantivy, bm25s and scikit-learn, as Markdown tables.

FOLDER holds corpus.jsonl; every other .jsonl file in it is a set of queries. The indexes are kept
in FOLDER/indexes. Analysing the queries is timed. searchlab and PISA return ids; the other peers
are spared that, and return their own document numbers.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean, median

import engines
from engines import Engine
from timing import print_header, print_row, race, rate, read_jsonl, speedup

EXACT = "PISA", "tantivy", "bm25s"
_HEAT = 200  # queries that choose PISA's algorithm, and warm every engine


def timed(rivals: dict[str, Engine], queries: list[str], k: int, rounds: int) -> dict[str, list]:
    race({name: partial(engine.search, queries[:_HEAT], k) for name, engine in rivals.items()}, 1)
    return race(
        {name: partial(engine.search, queries, k) for name, engine in rivals.items()}, rounds
    )


def fastest(settings: list[Engine], queries: list[str], k: int) -> Engine:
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


def time_bm25(corpus: Path, sets: dict[str, list[str]], rounds: int) -> None:
    work = corpus.with_name("indexes")
    ours = engines.ours(corpus, work / "searchlab", "bm25")
    exact, quantised = (engines.pisa(corpus, work / "pisa", quantise) for quantise in (False, True))
    others = {
        "tantivy": engines.tantivy_terms(corpus, work / "tantivy"),
        "bm25s": engines.bm25s_numba(corpus, work / "bm25s"),
    }
    names = ["searchlab", *EXACT, "PISA, 8-bit scores"]
    print_header("BM25", "k", *names, "Against the fastest exact peer", "Same top 10")
    for k in (10, 1000):
        for label, queries in sets.items():
            pisas = [fastest(settings, queries, k) for settings in (exact, quantised)]
            rivals = dict(zip(names, [ours, pisas[0], *others.values(), pisas[1]], strict=True))
            seconds = timed(rivals, queries, k, rounds)
            best = min((seconds[name] for name in EXACT), key=median)
            rates = (rate(len(queries), times) for times in seconds.values())
            same = agreement(rivals, queries) if k == 10 else ""
            print_row(label, k, *rates, speedup(seconds["searchlab"], best), same)


def time_pair(title: str, rivals: dict[str, Engine], sets: dict, k: int, rounds: int) -> None:
    print_header(title, *rivals, "Ratio", "Same top 10")
    for label, queries in sets.items():
        seconds = timed(rivals, queries, k, rounds).values()
        rates = (rate(len(queries), times) for times in seconds)
        print_row(label, *rates, speedup(*seconds), agreement(rivals, queries))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    corpus, work = arguments.folder / "corpus.jsonl", arguments.folder.resolve() / "indexes"
    files = sorted({*arguments.folder.glob("*.jsonl")} - {corpus}, reverse=True)
    sets = {file.stem: [query["text"] for query in read_jsonl(file)] for file in files}
    ours = partial(engines.ours, corpus, work / "searchlab")
    time_bm25(corpus.resolve(), sets, arguments.rounds)
    cosines = {
        "searchlab": ours("tfidf(slope=1)"),
        "scikit-learn": engines.sparse_product(corpus, work / "scikit-learn"),
    }
    time_pair("TF-IDF, top 10", cosines, sets, 10, arguments.rounds)
    threads = {"Two threads": ours("bm25", threads=2), "One": ours("bm25")}
    time_pair("BM25, top 10", threads, sets, 10, 3 * arguments.rounds)


if __name__ == "__main__":
    main()
