"""Train a `small` BERT and ELMo retriever, and score them against word tables, as a Markdown table.

Each FOLDER is in BEIR's layout. The models learn from all their documents together, with no
judgments, and are scored on each. Each network is set beside a table of its own width.
"""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path
from statistics import fmean

from quality import judgments
from timing import each_jsonl, print_header, print_row

import searchlab
from searchlab.encoders.hardware import choose_device
from searchlab.training.new_networks import PRESETS

# Of the time. A table may take as much as a network gives its own, and stops when it stalls.
SHARES = {"table": 1, "network": 4}
# The question is what layers gain in time, so they are pretrained, and do not give up early.
LAYERS_TO_THE_END = {"pretraining": 0.25, "patience": 0}
QUICK = {"width": 16, "hidden": 32, "layers": 1, "batch_tokens": 512}


def models(is_quick: bool) -> dict[str, tuple[int, dict]]:
    """Each one's share of the time, and its options."""
    chosen = {}
    for arch in ("bert", "elmo"):
        settings = QUICK if is_quick else {"width": PRESETS[arch][1].width}
        table = {"arch": "static", "settings": {"width": settings["width"]}}
        chosen[f"{arch}'s table"] = SHARES["table"], table
        network = {"arch": arch, "size": "small", "settings": settings | LAYERS_TO_THE_END}
        chosen[arch] = SHARES["network"], network
    return chosen


def scores(indexes: dict[Path, searchlab.Index], split: str, rankers: list[str]) -> list[list]:
    """For each ranker, its nDCG@10 on each collection, and then their mean."""
    comparisons = (
        index.compare(folder / "queries.jsonl", judgments(folder, split), rankers)
        for folder, index in indexes.items()
    )
    columns = [[result.metrics["nDCG@10"] for result in each.rankers] for each in comparisons]
    return [[f"{value:.4f}" for value in (*row, fmean(row))] for row in zip(*columns, strict=True)]


def measure(work: Path, arguments: argparse.Namespace) -> list[str]:
    """Print each model's rows as they come. Returns the names of those that failed."""
    deadline, device, failed = time.monotonic() + 60 * arguments.minutes, arguments.device, []
    indexes = {folder: searchlab.Index(work / str(n)) for n, folder in enumerate(arguments.folders)}
    together = searchlab.Index(work / "together")
    for folder, index in indexes.items():
        index.update(folder / "corpus.jsonl")
    together.update(
        {"id": f"{number}/{row['_id']}", "title": row.get("title", ""), "text": row["text"]}
        for number, folder in enumerate(indexes)
        for row in each_jsonl(folder / "corpus.jsonl")
    )
    print_header("Model", "Seconds", "Tokens", "Ranker", *(path.name for path in indexes), "mean")
    print_row("", "", "", "`tfidf`", *scores(indexes, arguments.split, ["tfidf"])[0])
    waiting = models(arguments.quick)
    for name, (share, options) in list(waiting.items()):
        seconds = (deadline - time.monotonic()) * share / sum(part for part, _ in waiting.values())
        del waiting[name]
        model, budget = tempfile.mkdtemp(dir=work), {"minutes": max(seconds, 0.1) / 60}
        try:
            report = searchlab.train(
                "retriever", together.path, output=model, device=device, **budget, **options
            )
            for index in indexes.values():
                index.embed(model, device=device)
            rows = scores(indexes, arguments.split, [f"dense:{model}", f"rerank:{model}"])
        except Exception:  # The other models may still work.
            traceback.print_exc()
            failed.append(name)
            continue
        for ranker, cells in zip(("`dense`", "`rerank`"), rows, strict=True):
            print_row(name, f"{report.seconds:.0f}", f"{report.tokens:,}", ranker, *cells)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=8, help="for all but the last scoring")
    parser.add_argument("--split", choices=["test", "dev", "unseen"], default="test")
    parser.add_argument("--quick", action="store_true", help="shrink the models, for a CPU")
    arguments = parser.parse_args()
    choose_device(arguments.device)
    with tempfile.TemporaryDirectory() as work:
        if failed := measure(Path(work), arguments):
            sys.exit(f"Failed: {'; '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
