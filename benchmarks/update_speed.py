"""What adding documents costs, as a share of building the index. Both run in this process.

FOLDER holds corpus.jsonl. Its last documents are held back, and then added in three ways.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import searchlab


def seconds(job: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def measure(work: Path, lines: list[bytes], count: int) -> dict[str, float]:
    old, (appended, in_a_file, from_python) = (
        lines[: -3 * count],
        (lines[-3 * count :][start::3] for start in range(3)),
    )
    index, corpus, other = searchlab.Index(work / "index"), work / "a.jsonl", work / "b.jsonl"
    corpus.write_bytes(b"".join(old))
    times = {"build": seconds(index.update, corpus)}
    corpus.write_bytes(b"".join(old + appended))
    times["appended to its file"] = seconds(index.update)
    other.write_bytes(b"".join(in_a_file))
    times["in a new file"] = seconds(index.update, other)
    times["from Python"] = seconds(index.update, map(json.loads, from_python))
    shutil.rmtree(index.path)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--documents", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with (arguments.folder / "corpus.jsonl").open("rb") as file:
        lines = file.readlines()
    with tempfile.TemporaryDirectory() as work:
        measure(Path(work), lines[:40], 1)  # This loads the kernels.
        rounds = [measure(Path(work), lines, arguments.documents) for _ in range(arguments.rounds)]
    print("| Work | Seconds | Share of the build |\n|---|---|---|")
    for name in rounds[0]:
        shares = [times[name] / times["build"] for times in rounds]
        share = f"{median(shares):.3f} ({min(shares):.3f} to {max(shares):.3f})"
        print(f"| {name} | {median(times[name] for times in rounds):.2f} | {share} |")


if __name__ == "__main__":
    main()
