"""How often a caption finds its picture, among the 160 of coco_tiny.

python benchmarks/pictures.py ../shared/data/tasks/coco_tiny
The settings were chosen on the captions of COCO's train2017 photos, which --dev scores. The others
are the test. With --among, the index also holds a collection of texts.
"""

import json
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import searchlab

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("coco", type=_FOLDER)
@click.option("--dev", is_flag=True)
@click.option("--among", type=_FOLDER, help="A collection in BEIR's layout.")
@click.option("--model", default="minilm")
def main(coco: Path, dev: bool, among: Path | None, model: str) -> None:
    rows = map(json.loads, (coco / "images.jsonl").read_text(encoding="utf-8").splitlines())
    photos = [row for row in rows if (row["coco_split"] == "train2017") == dev]
    captions = [caption for row in photos for caption in row["captions"]]
    wanted = [row["file"] for row in photos for _ in row["captions"]]
    with tempfile.TemporaryDirectory() as folder:
        index = searchlab.Index(Path(folder))
        if among:
            index.update(among / "corpus.jsonl")
            index.embed(model)
            print(f"The texts' own nDCG@10, alone: {_text_quality(index, among)}")
        index.update(coco / "images", images=True)
        start = time.process_time()
        pictures = index.embed(model).pictures
        seconds = (time.process_time() - start) / pictures
        print(f"{pictures} pictures, {seconds:.2f} core seconds each; {len(captions)} captions")
        print("ranker", "first", "top 10", "95% interval", sep="\t")
        for ranker in (None, "dense", "hybrid"):
            found = [list(ids) for ids, _ in index.search_many(captions, 10, ranker)]
            first = np.mean([ids[:1] == [key] for ids, key in zip(found, wanted, strict=True)])
            top = np.array([key in ids for ids, key in zip(found, wanted, strict=True)])
            name = ranker or index.info().default_ranker
            print(name, f"{first:.3f}", f"{top.mean():.3f}", _interval(top, wanted), sep="\t")
        if among:
            print(f"The texts' own nDCG@10, with the pictures: {_text_quality(index, among)}")


def _interval(is_found: np.ndarray, wanted: list[str]) -> str:
    """A photo's captions succeed or fail together, so the bootstrap draws photos."""
    shares = [is_found[np.array(wanted) == key].mean() for key in dict.fromkeys(wanted)]
    draws = np.random.default_rng(0).choice(shares, (10_000, len(shares))).mean(axis=1)
    return "{:.3f} to {:.3f}".format(*np.quantile(draws, [0.025, 0.975]))


def _text_quality(index: searchlab.Index, texts: Path) -> str:
    judged = texts / "queries.jsonl", texts / "qrels/test.tsv"
    [result] = index.compare(*judged, ["rerank"]).rankers
    return f"{result.metrics['nDCG@10']:.3f}"


if __name__ == "__main__":
    main()
