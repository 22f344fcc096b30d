"""Train a model on each collection, and give its nDCG@10 beside TF-IDF's, as a Markdown table.

Each FOLDER is in BEIR's layout. The arguments after -- go to `searchlab train`, with the corpus as
its data. Models and indexes are kept under indexes/ (or SEARCHLAB_HOME), so a second run only
measures, and a killed one goes on.
"""

import argparse
import hashlib
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import searchlab

COMMAND = [sys.executable, "-c", "from searchlab.commands.main import main; main()", "train"]
RANKERS = ["tfidf", "dense", "rerank(dense=1)", "rerank"]


def measure(folder: Path, recipe: list[str], split: str, truncate: bool) -> list[float]:
    corpus = folder.resolve() / "corpus.jsonl"
    name = hashlib.sha256(repr((corpus, recipe, truncate)).encode()).hexdigest()[:8]
    index = searchlab.Index(f"trained-{folder.name}-{name}")
    index.update(corpus)
    model = index.path.with_name(f"{index.path.name}-model")
    if not (model / "model.safetensors").exists():
        subprocess.run([*COMMAND, *recipe, index.path, "-o", model], stdout=sys.stderr, check=True)
    index.embed(model, truncate=truncate)
    judged = folder / "queries.jsonl", folder / f"qrels/{split}.tsv"
    comparison = index.compare(*judged, RANKERS)
    return [result.metrics["nDCG@10"] for result in comparison.rankers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--split", default="test")
    parser.add_argument("--truncate", action="store_true", help="embed first passages only")
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, recipe = parser.parse_args(sys.argv[1:cut]), sys.argv[cut + 1 :] or ["retriever"]
    columns = [
        measure(folder, recipe, arguments.split, arguments.truncate) for folder in arguments.folders
    ]
    print(
        f"\n| `{' '.join(recipe)}` |",
        " | ".join(folder.name for folder in arguments.folders),
        "| mean |",
    )
    print("|---" * (len(columns) + 2) + "|")
    for ranker, *values in zip(RANKERS, *columns, strict=True):
        print(f"| `{ranker}` |", " | ".join(f"{v:.4f}" for v in [*values, fmean(values)]), "|")


if __name__ == "__main__":
    main()
