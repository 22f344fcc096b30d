"""`rerank` from the command line on an index with no vectors, against `tfidf`, as Markdown.

SOURCE is anything that `index` reads, and QUERIES is a JSONL file. Each round takes a new query,
and each search is a new process. Before a first search the vector cache is deleted. The model is
downloaded, the kernels are compiled, and the files are in the system's cache.
"""

import argparse
import os
import random
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from timing import SEARCHLAB, print_header, print_row, read_jsonl, run_process, speedup

import searchlab
from searchlab.store.vector_cache import CACHE

TFIDF = "`tfidf`"
UNPREPARED = "`rerank`, the model's first use on this machine"
FIRST, AGAIN = "`rerank`, a first search", "`rerank`, the same search again"


def time_round(index: Path, cache: Path, query: str, is_reversed: bool) -> dict[str, float]:
    """In either order, the repeat follows a search that has filled the vector cache."""
    seconds = {}
    order = [FIRST, UNPREPARED, AGAIN, TFIDF] if is_reversed else [TFIDF, UNPREPARED, FIRST, AGAIN]
    for name in order:
        if name == UNPREPARED:
            shutil.rmtree(cache)
        if name in (UNPREPARED, FIRST):
            for file in index.glob(f"{CACHE}*"):
                file.unlink()
        ranker = "tfidf" if name == TFIDF else "rerank"
        start = time.perf_counter()
        run_process([*SEARCHLAB, "search", "--ranker", ranker, index, "--", query])
        seconds[name] = time.perf_counter() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", metavar="SOURCE", type=Path)
    parser.add_argument("queries", metavar="QUERIES", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    texts = [query["text"] for query in read_jsonl(arguments.queries)]
    warming, *queries = random.Random(0).sample(texts, arguments.rounds + 1)
    with tempfile.TemporaryDirectory() as work:
        index, cache = Path(work, "index"), Path(work, "cache")
        cache.mkdir()
        os.environ["SEARCHLAB_CACHE"] = str(cache)
        searchlab.Index(index).update(arguments.source)
        time_round(index, cache, warming, is_reversed=False)
        rounds = [
            time_round(index, cache, query, number % 2 == 1) for number, query in enumerate(queries)
        ]
    seconds = {name: [times[name] for times in rounds] for name in rounds[0]}
    print_header("Search", "Seconds", "Time against `tfidf`")
    for name, times in seconds.items():
        spread = f"{median(times):.2f} ({min(times):.2f} to {max(times):.2f})"
        print_row(name, spread, "" if name == TFIDF else speedup(seconds[TFIDF], times))


if __name__ == "__main__":
    main()
