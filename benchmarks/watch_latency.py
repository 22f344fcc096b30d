"""Seconds from a save until `searchlab index --watch` has made it searchable, as a Markdown table.

A copy of FOLDER is made a git repository and indexed, with a second branch that changes a line in
each of 3,000 short notes. Embedding a whole manual takes minutes, so most pages get random vectors,
which cost a commit and a search as much as real ones. The watch then embeds with the real model.
"""

import argparse
import logging
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
from timing import SEARCHLAB, print_header, print_row

import searchlab
from searchlab.store.writer import open_writer
from searchlab.vectors.passage_rows import PassageRow

PASSAGE_CHARACTERS = 800
_words = (f"zq{number}x" for number in count())


def git(folder: Path, *arguments: str) -> None:
    settings = "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "gc.auto=0"
    subprocess.run(["git", "-C", folder, *settings, *arguments], check=True, capture_output=True)


def write_notes(folder: Path, files: int, line: str) -> None:
    for number in range(files):
        path = folder / "notes" / str(number % 50) / f"{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# Note {number}\n\nItem {number} of the inventory {line}.\n")


def fill_with_stand_ins(index: searchlab.Index, model: str) -> None:
    """Random vectors for the documents that have none."""
    generator, width = np.random.default_rng(0), searchlab.Model(model).embed(["a"]).shape[1]

    def passages(snapshot) -> list[PassageRow]:
        numbers = np.sort(snapshot.summary.numbers[snapshot.vectors(None).pending])
        return [
            PassageRow(stored.number, start, start, generator.bytes(16))
            for stored in snapshot.documents(numbers)
            for start in range(0, len(stored.text) + 1, PASSAGE_CHARACTERS)
        ]

    rows = index._read(passages)
    vectors = generator.standard_normal((len(rows), width), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    with open_writer(index.path) as writer:
        writer.vectors(writer.vector_sets()[0]).add_shard(rows, vectors)


def seconds_until(start: float, condition: Callable[[], object]) -> float:
    while not condition():
        time.sleep(0.02)
    return time.perf_counter() - start


def has_vectors(index: searchlab.Index, key: str) -> bool:
    return index._read(lambda latest: not latest.vectors(None).pending[latest.ordinal_of(key)])


def timed_save(index: searchlab.Index, path: Path, text: str, by_rename: bool) -> list[float]:
    word = next(_words)
    text = text.replace("</h1>", f"</h1><p>The word {word} is new here.</p>", 1)
    start = time.perf_counter()
    if by_rename:  # as vim does
        backup = path.rename(f"{path}~")
        path.write_text(text)
        backup.unlink()
    else:
        path.write_text(text)
    by_words = seconds_until(start, lambda: index.search(word, 1, "bm25"))
    [hit] = index.search(word, 1, "bm25")
    return [by_words, seconds_until(start, lambda: has_vectors(index, hit.id))]


def report(change: str, rounds: list[list[float]]) -> None:
    cells = [f"{median(times):.2f} ({max(times):.2f})" for times in zip(*rounds, strict=True)]
    print_row(change, len(rounds), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a manual in HTML")
    parser.add_argument("--model", default="minilm")
    parser.add_argument("--saves", type=int, default=8)
    parser.add_argument("--checkout", type=int, default=3000, metavar="FILES")
    parser.add_argument("--padding", type=int, default=0, metavar="FILES", help="more short notes")
    options = parser.parse_args()
    logging.getLogger("searchlab").setLevel(logging.ERROR)  # A manual has files that are skipped.
    with tempfile.TemporaryDirectory() as scratch:
        folder, index = Path(scratch, "manual"), searchlab.Index(Path(scratch, "index"))
        shutil.copytree(options.folder, folder, symlinks=True)
        pages = [path for path in sorted(folder.rglob("*.html")) if "</h1>" in path.read_text()]
        pages = random.Random(0).sample(pages, options.saves)
        write_notes(folder, options.checkout, "is in stock")
        git(folder, "init", "-b", "first")
        git(folder, "add", "notes")
        git(folder, "commit", "-m", "first")
        git(folder, "checkout", "-b", "second")
        write_notes(folder, options.checkout, f"is sold out, says {(marker := next(_words))}")
        git(folder, "commit", "-am", "second")
        git(folder, "checkout", "first")
        write_notes(folder / "padding", options.padding, "is elsewhere")

        # The pages that will be saved get real vectors, which a small change mostly reuses.
        index.update(folder, include=[f"/{path.relative_to(folder)}" for path in pages])
        index.embed(options.model)
        index.update(folder, include=[])
        fill_with_stand_ins(index, options.model)
        index.embed()
        facts = index.info()
        print(f"{facts.documents:,} documents, {facts.vectors[0].passages:,} passages")

        command = [*SEARCHLAB, "--quiet", "index", index.path, "--watch"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
            try:
                watch.stdout.readline()
                print_header("Change", "Times", "By words, median (most)", "By vectors")
                for change, by_rename in ("A save", False), ("A save by rename", True):
                    rounds = []
                    for path in pages:
                        time.sleep(0.3)
                        rounds.append(timed_save(index, path, path.read_text(), by_rename))
                    report(change, rounds)
                git(folder, "checkout", "second")
                start = time.perf_counter()
                by_words = seconds_until(
                    start,
                    lambda: (
                        len(index.search_many([marker], 10**6, "bm25")[0].ids) == options.checkout
                    ),
                )
                behind = timed_save(index, pages[0], pages[0].read_text(), False)
                by_vectors = seconds_until(
                    start, lambda: time.sleep(0.2) or not index.info().vectors[0].missing
                )
                report(
                    f"A checkout of {options.checkout:,} files, from its end",
                    [[by_words, by_vectors]],
                )
                report("A save right after it", [behind])
            finally:
                watch.terminate()


if __name__ == "__main__":
    main()
