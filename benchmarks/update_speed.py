"""What a small commit costs, as a share of building one copy of the corpus, all in this process.

FOLDER holds corpus.jsonl. Its last documents are held back, and then added in three ways. Others
are replaced, or removed from a small file. The first TF-IDF search after each commit derives the
documents' norms, so it is timed too, beside the next one on a newly opened index.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import mean, median

import searchlab

QUERY = "natural history"


def seconds(job: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def opening_search(index: searchlab.Index, ranker: str) -> float:
    """Nothing of the index is loaded yet, as in a new process."""
    return seconds(searchlab.Index(index.path).search, QUERY, 10, ranker)


def renamed(line: bytes, prefix: object) -> bytes:
    record = json.loads(line)
    return json.dumps(record | {"_id": f"{prefix}-{record['_id']}"}).encode() + b"\n"


def write_copies(path: Path, lines: list[bytes], copies: int) -> None:
    with path.open("wb") as file:
        file.writelines(lines)
        for copy in range(1, copies):
            file.writelines(renamed(line, copy) for line in lines)


def commits(
    index: searchlab.Index, corpus: Path, old: list[bytes], take: Callable[[], list[bytes]]
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each kind of commit, with its files ready."""
    with corpus.open("ab") as file:
        file.writelines(take())
    yield "appended to its file", index.update
    folder = Path(tempfile.mkdtemp(dir=corpus.parent))
    (other := folder / "other.jsonl").write_bytes(b"".join(take()))
    yield "in a new file", partial(index.update, other)
    yield "from Python", partial(index.update, list(map(json.loads, take())))
    edited = [
        record | {"text": f"{record['text']} {folder.name}"} for record in map(json.loads, old)
    ]
    yield "replaced, from Python", partial(index.update, edited)
    small = corpus.with_name("small.jsonl")
    small.write_bytes(b"".join(small.read_bytes().splitlines(keepends=True)[len(old) :]))
    yield "removed from a small file", partial(index.update, small, prune=True)


def measure(work: Path, lines: list[bytes], copies: int, options: argparse.Namespace) -> dict:
    count, times = options.documents, defaultdict(list)
    held_back = count * (4 * options.rounds + 2)
    again = (renamed(line, "again") for line in lines)
    spare = chain(lines[-held_back:], again)

    def take() -> list[bytes]:
        return list(islice(spare, count))

    index, corpus, replaced = searchlab.Index(work / "index"), work / "corpus.jsonl", take()
    write_copies(corpus, lines[:-held_back], copies)
    small = work / "small.jsonl"
    small.write_bytes(b"".join(islice(spare, count * (options.rounds + 1))))
    times["build"].append([seconds(index.update, corpus, small, map(json.loads, replaced))])
    times["build"][0] += [opening_search(index, ranker) for ranker in ("tfidf", "tfidf", "bm25")]
    for _ in range(options.rounds):
        for name, commit in commits(index, corpus, replaced, take):
            times[name].append([seconds(commit)])
            times[name][-1] += [opening_search(index, r) for r in ("tfidf", "tfidf", "bm25")]
    in_a_row = [seconds(index.update, map(json.loads, take())) for _ in range(options.in_a_row)]
    return {"times": times, "in_a_row": in_a_row, "segments": index.info().segments}


def report(copies: int, found: dict, build: float) -> None:
    print(
        f"\n| Copies: {copies} | ms | Share of the build | First `tfidf` search | Next | `bm25` |"
    )
    print("|---" * 6 + "|")
    for name, rounds in found["times"].items():
        shares = [commit / build for commit, *_ in rounds]
        share = f"{median(shares):.3f} ({min(shares):.3f} to {max(shares):.3f})"
        commit, *searches = (
            f"{1000 * median(column):,.0f}" for column in zip(*rounds, strict=True)
        )
        print(f"| {' | '.join([name, commit, share, *searches])} |")
    if row := [1000 * each for each in found["in_a_row"]]:
        print(
            f"\n{len(row)} more commits in a row: median {median(row):.0f} ms, "
            f"mean {mean(row):.0f}, longest {max(row):,.0f}; {found['segments']} segments."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--documents", type=int, default=100, help="in each commit")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--in-a-row", type=int, default=300, help="commits, to show the merges")
    parser.add_argument("--copies", type=int, default=10, help="in the larger index")
    options = parser.parse_args()
    with (options.folder / "corpus.jsonl").open("rb") as file:
        lines = file.readlines()
    with tempfile.TemporaryDirectory() as work:  # This loads the kernels.
        measure(Path(work), lines[:400], 1, argparse.Namespace(documents=1, rounds=1, in_a_row=0))
    build = None
    for copies in sorted({1, options.copies}):
        with tempfile.TemporaryDirectory() as work:
            found = measure(Path(work), lines, copies, options)
        build = build or found["times"]["build"][0][0]
        report(copies, found, build)


if __name__ == "__main__":
    main()
