"""`searchlab index` beside tantivy, as whole processes on every core, as Markdown tables.

Both read FOLDER/corpus.jsonl, and store each id, title and text, with stems and their positions.
With a second, larger corpus it also shows how searchlab scales.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from timing import SEARCHLAB, peak_memory, print_header, print_row, race, run_process, speedup

import searchlab
from searchlab.analysis.analyzer import LUCENE_STOP_WORDS

TANTIVY = f"""
import os, sys, tantivy
folder, corpus = sys.argv[1:]
schema = tantivy.SchemaBuilder()
schema.add_text_field("_id", stored=True, tokenizer_name="raw", index_option="basic")
for field in ("title", "text"):
    schema.add_text_field(field, stored=True, tokenizer_name="english", index_option="position")
os.mkdir(folder)
index = tantivy.Index(schema.build(), folder)
index.register_tokenizer(
    "english",
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    .filter(tantivy.Filter.lowercase())
    .filter(tantivy.Filter.custom_stopword({list(LUCENE_STOP_WORDS)}))
    .filter(tantivy.Filter.stemmer("english"))
    .build(),
)
writer = index.writer(heap_size=1_000_000_000, num_threads=os.cpu_count())
for line in open(corpus, encoding="utf-8"):
    writer.add_json(line)
writer.commit()
writer.wait_merging_threads()
"""
COMMANDS = {
    "searchlab": [*SEARCHLAB, "--quiet", "index"],
    "tantivy": [sys.executable, "-c", TANTIVY],
}


def megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.iterdir()) / 1e6:,.0f}"


def opening_time(folder: Path) -> float:
    """In milliseconds, up to the answer to a query that matches nothing."""

    def once() -> float:
        start = time.perf_counter()
        searchlab.Index.open(folder).search_many(["zzzzqqqq"], threads=1)
        return 1000 * (time.perf_counter() - start)

    return median(once() for _ in range(21))


def measure(corpus: Path, work: Path, rounds: int) -> None:
    def build(name: str, run: Callable[[list], float | None] = run_process) -> float | None:
        return run([*COMMANDS[name], Path(tempfile.mkdtemp(dir=work), name), corpus])

    memory = {name: build(name, peak_memory) for name in COMMANDS}
    seconds = race({name: partial(build, name) for name in COMMANDS}, rounds)
    for name, times in seconds.items():
        folder = next(work.glob(f"*/{name}"))
        facts = f"{median(times):.2f}", megabytes(folder), f"{memory[name]:,.0f}"
        if name == "searchlab":
            facts += speedup(*seconds.values()), f"{opening_time(folder):.1f}"
        print_row(corpus.parent.name, name, *facts)
    for folder in work.iterdir():
        shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print_header("Corpus", "Engine", "Seconds", "Disk, MB", "Memory, MB", "Our speed", "Open, ms")
    with tempfile.TemporaryDirectory() as work:
        searchlab.Index(Path(work, "warm")).update([{"id": 1, "text": "Compile the kernels."}])
        for folder in arguments.folders:
            measure(folder / "corpus.jsonl", Path(work), arguments.rounds)


if __name__ == "__main__":
    main()
