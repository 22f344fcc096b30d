"""Commands from a cold process, and `rerank` beside a script that does the same, as Markdown.

FOLDER holds corpus.jsonl. The script loads bm25s, sentence-transformers and FAISS with their
saved indexes, and needs no network. Kernels are compiled, and files are in the system's cache.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import bm25s
import faiss
import Stemmer
from timing import SEARCHLAB, print_header, print_row, race, read_jsonl, run_process, speedup

import searchlab
from searchlab.checkpoints.hub import fetch_model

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    corpus, model = arguments.folder / "corpus.jsonl", fetch_model(searchlab.full_name("minilm"))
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
        seconds = race(jobs, arguments.rounds)
    print_header("Command", "Seconds")
    for name, times in seconds.items():
        print_row(name, f"{median(times):.2f} ({min(times):.2f} to {max(times):.2f})")
    print(f"\n`rerank` has {speedup(*list(seconds.values())[2:])} the script's speed.")


if __name__ == "__main__":
    main()
