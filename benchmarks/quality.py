"""nDCG@10 of rankers on collections in BEIR's layout, as a Markdown table.

Each FOLDER holds corpus.jsonl, queries.jsonl and qrels/test.tsv. Its index is kept under
indexes/ (or SEARCHLAB_HOME), so that a second run embeds nothing.
"""

import argparse
import hashlib
import re
import sys
from pathlib import Path
from statistics import fmean

import searchlab
from searchlab.ingest.qrels import Judgments, read_judgments

DEFAULT_RANKERS = ["tfidf", "bm25", "dense", "rerank"]
NEURAL = re.compile(r"\b((?:dense|rerank|hybrid|maxsim)(?![=\w])(?:\([^)]*\))?)(?::([^\s+>,)]+))?")


def judgments(folder: Path, part: str) -> Judgments:
    """`dev` is what defaults are chosen on, and `unseen` is the test queries that are not in it."""
    others = [split for split in ("dev", "train") if (folder / f"qrels/{split}.tsv").exists()]
    if others:
        return read_judgments(folder / f"qrels/{others[0] if part == 'dev' else 'test'}.tsv")
    test = read_judgments(folder / "qrels/test.tsv")
    return {
        key: grades
        for key, grades in test.items()
        if part == "test" or int(key) % 2 == (part == "dev")
    }


def prepare(
    folder: Path, rankers: list[str], on_demand: bool = False, **embedding: bool
) -> tuple[searchlab.Index, list[str]]:
    """The collection's index with the vectors that the rankers need, and their full specs."""
    corpus = folder.resolve() / "corpus.jsonl"
    place = hashlib.sha256(bytes(corpus)).hexdigest()[:8]
    flags = [flag for flag, is_on in embedding.items() if is_on] + ["on-demand"] * on_demand
    index = searchlab.Index("-".join(["bench", corpus.parent.name, place, *flags]))
    index.update(corpus, prune=True)
    # A bare `dense` would mean whichever model an earlier run happened to embed first.
    rankers = [NEURAL.sub(lambda m: f"{m[1]}:{m[2] or 'minilm'}", spec) for spec in rankers]
    models = {model for spec in rankers for _, model in NEURAL.findall(spec)}
    for model in () if on_demand else sorted(models):
        print(f"Embedding {folder.name} with {model}.", file=sys.stderr)
        index.embed(model, **embedding)
    return index, rankers


def measure(
    folder: Path, rankers: list[str], split: str, on_demand: bool = False, **embedding: bool
) -> list[float]:
    index, rankers = prepare(folder, rankers, on_demand, **embedding)
    comparison = index.compare(folder / "queries.jsonl", judgments(folder, split), rankers)
    return [result.metrics["nDCG@10"] for result in comparison.rankers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--ranker", action="append", help=f"default: {DEFAULT_RANKERS}")
    parser.add_argument("--split", choices=["test", "dev", "unseen"], default="test")
    parser.add_argument("--truncate", action="store_true", help="embed first passages only")
    parser.add_argument("--fast", action="store_true", help="embed in int8")
    parser.add_argument(
        "--on-demand", action="store_true", help="run no `embed`, and leave out `dense` by default"
    )
    arguments = parser.parse_args()
    embedding = {"truncate": arguments.truncate, "fast": arguments.fast}
    if arguments.on_demand and any(embedding.values()):
        parser.error("--truncate and --fast are for `embed`, which --on-demand does not run")
    usual = [spec for spec in DEFAULT_RANKERS if not (arguments.on_demand and spec == "dense")]
    rankers = arguments.ranker or usual
    columns = [
        measure(folder, rankers, arguments.split, arguments.on_demand, **embedding)
        for folder in arguments.folders
    ]
    print("| Ranker |", " | ".join(folder.name for folder in arguments.folders), "| mean |")
    print("|---" * (len(columns) + 2) + "|")
    for ranker, *values in zip(rankers, *columns, strict=True):
        print(f"| `{ranker}` |", " | ".join(f"{v:.4f}" for v in [*values, fmean(values)]), "|")


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
