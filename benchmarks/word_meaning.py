"""What a model knows of words, as Markdown.

  wic FOLDER M       accuracy of a threshold on the cosine between two uses of a word
  wordsim FOLDER M   Spearman's correlation between cosines and people's ratings
  bank M             the cosines between uses of "bank"

For wic, FOLDER has train.jsonl and test.jsonl, and the layer and the threshold are set on train.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from timing import read_jsonl

import searchlab

BANKS = [
    "she paid the cheque into her bank account",
    "the bank raised its interest rates",
    "they fished from the bank of the river",
]


def cosine(one: np.ndarray, other: np.ndarray) -> float:
    return float(one @ other / np.linalg.norm(one) / np.linalg.norm(other))


def sense_cosines(model: searchlab.Model, rows: list[dict], layer: int) -> np.ndarray:
    def use(row: dict, side: str) -> np.ndarray:
        return model.embed_words(row[f"text_{side}"].split(), [layer])[row[f"index_{side}"]]

    return np.array([cosine(use(row, "a"), use(row, "b")) for row in rows])


def wic(folder: Path, model: searchlab.Model, layers: list[int], examples: int) -> None:
    train, test = (read_jsonl(folder / f"{split}.jsonl") for split in ("train", "test"))
    train = [train[place] for place in np.random.default_rng(0).permutation(len(train))[:examples]]
    fits = []
    for layer in layers:
        cosines, labels = sense_cosines(model, train, layer), [row["label"] for row in train]
        fits += [(np.mean((cosines >= cut) == labels), layer, cut) for cut in cosines]
    fit, layer, cut = max(fits)
    accuracy = np.mean((sense_cosines(model, test, layer) >= cut) == [row["label"] for row in test])
    print(f"Layer {layer}, threshold {cut:.3f}: {fit:.4f} on train, {accuracy:.4f} on test.")


def wordsim(folder: Path, model: searchlab.Model) -> None:
    print("| Ratings | Pairs known | Spearman |\n|---|---|---|")
    for file in sorted(folder.glob("*.jsonl")):
        rows = read_jsonl(file)
        sides = (
            model.embed([row[side] for row in rows], as_queries=True)
            for side in ("word_a", "word_b")
        )
        one, other = sides
        known = one.any(axis=1) & other.any(axis=1)
        ratings = np.array([row["score"] for row in rows])
        correlation = spearmanr((one * other).sum(axis=1)[known], ratings[known]).statistic
        print(f"| {file.stem} | {known.sum():,} of {len(rows):,} | {correlation:.3f} |")


def bank(model: searchlab.Model) -> None:
    vectors = [model.embed_words(text.split())[text.split().index("bank")] for text in BANKS]
    for text, vector in zip(BANKS, vectors, strict=True):
        print(f"{cosine(vectors[0], vector):.2f}  {text}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=["wic", "wordsim", "bank"])
    parser.add_argument("folder", metavar="FOLDER", type=Path, nargs="?")
    parser.add_argument("model", metavar="M")
    parser.add_argument("--layers", type=int, nargs="+", default=[10])
    parser.add_argument("--examples", type=int, default=1500, help="of train, drawn at random")
    arguments = parser.parse_args()
    model = searchlab.Model(arguments.model)
    if arguments.task == "wic":
        wic(arguments.folder, model, arguments.layers, arguments.examples)
    elif arguments.task == "wordsim":
        wordsim(arguments.folder, model)
    else:
        bank(model)


if __name__ == "__main__":
    main()
