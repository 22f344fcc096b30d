"""Commands from a cold process, as Markdown. FOLDER holds corpus.jsonl.

The first table times `index` and `search` just after installing, and again. pip builds a wheel of
this clone's last commit, and each round installs it in a new folder, with an empty cache.
The second sets `rerank` beside a script that loads bm25s, sentence-transformers and FAISS with
their saved indexes. Files are in the system's cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import bm25s
import faiss
import Stemmer
from timing import SEARCHLAB, print_header, print_row, race, read_jsonl, run_process, speedup

import searchlab
from searchlab.checkpoints.hub import fetch_model

CLONE = f"git+{Path(__file__).resolve().parents[1].as_uri()}"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
QUERY = "does vitamin D protect against fractures"
SCRIPT = """
import sys, bm25s, faiss, Stemmer
from sentence_transformers import SentenceTransformer
work, model, query = sys.argv[1:]
words = bm25s.BM25.load(work, load_corpus=True, mmap=True)
terms = bm25s.tokenize([query], stemmer=Stemmer.Stemmer("english"), show_progress=False)
[documents], [scores] = words.retrieve(terms, k=100, show_progress=False)
vectors = faiss.read_index(work + "/vectors", faiss.IO_FLAG_MMAP_IFC)
rows = vectors.reconstruct_batch([document["row"] for document in documents])
fused = scores / scores.max() + rows @ SentenceTransformer(model).encode(query)
for place in fused.argsort()[:-11:-1]:
    print(documents[place]["_id"], documents[place]["text"][:200])
"""


def prepare_script(index: searchlab.Index, documents: list[dict], work: Path) -> None:
    texts = [f"{document.get('title', '')} {document['text']}" for document in documents]
    words = bm25s.BM25()
    terms = bm25s.tokenize(texts, stemmer=Stemmer.Stemmer("english"), show_progress=False)
    words.index(terms, show_progress=False)
    words.save(work, corpus=[document | {"row": row} for row, document in enumerate(documents)])
    searchlab.encode(index.path, output=work / "encoded", truncate=True)
    _, rows = searchlab.load_vectors(work / "encoded")
    vectors = faiss.IndexFlatIP(rows.shape[1])
    vectors.add(rows)
    faiss.write_index(vectors, str(work / "vectors"))


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"


def timed(command: list, **settings) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, **settings)
    return time.perf_counter() - start


def first_runs(wheel: Path, corpus: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as work:
        site = Path(work, "site")
        run_process([*PIP, "install", "--no-deps", "--no-index", "--target", site, wheel])
        settings = {"PYTHONPATH": str(site), "SEARCHLAB_CACHE": str(Path(work, "cache"))}
        run = partial(timed, cwd=work, env=os.environ | settings)
        search = [*SEARCHLAB, "search", "--quiet", "--ranker", "tfidf"]
        seconds = {}
        for turn in ("first", "second"):
            index = Path(work, turn)
            seconds[f"`index`, {turn}"] = run([*SEARCHLAB, "index", "--quiet", index, corpus])
            seconds[f"`search`, {turn}"] = run([*search, index, QUERY])
    first_index, first_search, *second = seconds.values()
    return seconds | {"The first two, less the second": first_index + first_search - sum(second)}


def after_installing(sources: list[str], corpus: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as work:
        folders = [Path(work, str(number)) for number in range(len(sources))]
        building = [
            timed([*PIP, "wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", folder, source])
            for folder, source in zip(folders, sources, strict=True)
        ]
        wheels = [next(folder.glob("*.whl")) for folder in folders]
        results = [[first_runs(wheel, corpus) for wheel in wheels] for _ in range(rounds)]
    print_header("Seconds", "This clone", *sources[1:])
    print_row("Building the wheel", *(f"{seconds:.0f}" for seconds in building))
    columns = list(zip(*results, strict=True))
    for name in results[0][0]:
        print_row(name, *(spread([seconds[name] for seconds in column]) for column in columns))


def beside_the_script(corpus: Path, rounds: int) -> None:
    model = fetch_model(searchlab.full_name("minilm"))
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    with tempfile.TemporaryDirectory() as work:
        index = searchlab.Index(Path(work, "index"))
        index.update(corpus)
        index.embed(truncate=True)
        prepare_script(index, read_jsonl(corpus), Path(work))
        search = [*SEARCHLAB, "search", index.path, QUERY, "--ranker"]
        commands = {
            "`--help`": [*SEARCHLAB, "--help"],
            "`search` by `tfidf`": [*search, "tfidf"],
            "`search` by `rerank`": [*search, "rerank"],
            "The script": [sys.executable, "-c", SCRIPT, work, model, QUERY],
        }
        jobs = {name: partial(run_process, command) for name, command in commands.items()}
        race(jobs, 1)
        seconds = race(jobs, rounds)
    print_header("Command", "Seconds")
    for name, times in seconds.items():
        print_row(name, spread(times))
    print(f"\n`rerank` has {speedup(*list(seconds.values())[2:])} the script's speed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--against",
        metavar="SOURCE",
        action="append",
        default=[],
        help="another checkout for the first table: a folder, or a URL like git+file:///...@COMMIT",
    )
    parser.add_argument("--no-models", action="store_true", help="leave out the second table")
    arguments = parser.parse_args()
    corpus = (arguments.folder / "corpus.jsonl").resolve()
    after_installing([CLONE, *arguments.against], corpus, arguments.rounds)
    if not arguments.no_models:
        beside_the_script(corpus, arguments.rounds)


if __name__ == "__main__":
    main()
