"""Train a model on each collection, and give its nDCG@10 beside TF-IDF's, as a Markdown table.

Each FOLDER is in BEIR's layout. The arguments after -- go to `searchlab train`, with the corpus as
its data. With --among, all the collections and that corpus make one index, which trains one model
and is searched with no `embed`. Models and indexes are kept under indexes/ (or SEARCHLAB_HOME), so
a second run only measures, and a killed one goes on.
"""

import argparse
import hashlib
import subprocess
import sys
from pathlib import Path
from statistics import fmean

from quality import judgments
from timing import SEARCHLAB, print_header, print_row

import searchlab
from searchlab.checkpoints.training_record import read_record

RANKERS = ["tfidf", "rerank(dense=1):{}", "rerank:{}"]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def trained(index: searchlab.Index, recipe: list[str]) -> Path:
    model = index.path.with_name(f"{index.path.name}-{digest(recipe)}-model").resolve()
    if not (model / "model.safetensors").exists():
        command = [*SEARCHLAB, "train", *recipe, index.path, "-o", model]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return model


def summary(model: Path) -> str:
    """Its seconds, and each stage's steps and validation."""
    report = read_record(model)["report"]
    stages = (
        "{name}: {steps} steps, {before:.3f} to {best:.3f}".format(**s) for s in report["stages"]
    )
    return f"{report['seconds']:.0f} s; {'; '.join(stages)}"


def scores(
    index: searchlab.Index, folder: Path, split: str, rankers: list[str], prefix: str = ""
) -> list[float]:
    grades = {
        query: {prefix + key: grade for key, grade in given.items()}
        for query, given in judgments(folder, split).items()
    }
    comparison = index.compare(folder / "queries.jsonl", grades, rankers)
    return [result.metrics["nDCG@10"] for result in comparison.rankers]


def alone(
    folder: Path, recipe: list[str], split: str, rankers: list[str], truncate: bool
) -> list[float]:
    corpus = folder.resolve() / "corpus.jsonl"
    index = searchlab.Index(f"trained-{folder.name}-{digest(corpus, recipe, truncate)}")
    index.update(corpus)
    index.embed(model := trained(index, recipe), truncate=truncate)
    print(f"{folder.name}: weight {index.info().vectors[0].weight}; {summary(model)}", flush=True)
    return scores(index, folder, split, [spec.replace("{}", str(model)) for spec in rankers])


def together(
    folders: list[Path], among: Path, recipe: list[str], split: str, rankers: list[str]
) -> list[list[float]]:
    index = searchlab.Index(f"trained-among-{digest(among.resolve(), folders)}")
    index.update(among)
    for folder in folders:
        index.update(folder / "corpus.jsonl", id_prefix=f"{folder.name}/")
    print(summary(model := trained(index, recipe)), flush=True)
    specs = [spec.replace("{}", str(model)) for spec in rankers]
    return [scores(index, folder, split, specs, f"{folder.name}/") for folder in folders]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--among", type=Path, help="a corpus to mix the collections into")
    parser.add_argument("--ranker", action="append", default=[], help="one more; {} is the model")
    parser.add_argument("--split", choices=["test", "dev", "unseen"], default="test")
    parser.add_argument("--truncate", action="store_true", help="embed first passages only")
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, recipe = parser.parse_args(sys.argv[1:cut]), sys.argv[cut + 1 :] or ["retriever"]
    folders, split, rankers = arguments.folders, arguments.split, RANKERS + arguments.ranker
    if arguments.among:
        columns = together(folders, arguments.among, recipe, split, rankers)
    else:
        rankers.append("dense:{}")
        columns = [alone(folder, recipe, split, rankers, arguments.truncate) for folder in folders]
    print_header(f"`{' '.join(recipe)}`", *(folder.name for folder in folders), "mean")
    for ranker, *values in zip(rankers, *columns, strict=True):
        cells = (f"{value:.4f}" for value in (*values, fmean(values)))
        print_row(f"`{ranker.replace(':{}', '')}`", *cells)


if __name__ == "__main__":
    main()
