"""`ask` on SQuAD's paragraphs: how often it is right, and silent when the answer is not there.

python benchmarks/asking.py ../shared/data/tasks/squad1/dev.jsonl
Half of the articles are indexed. Choose the least score on --dev, which has other articles.
With --near, the other questions are on paragraphs that were taken out of the indexed articles.
"""

import json
import math
import random
import tempfile
from pathlib import Path
from statistics import fmean

import click

import searchlab
from searchlab.tasks.measures import answer_scores


@click.command()
@click.argument("squad", type=click.File(encoding="utf-8"))
@click.option("--dev", is_flag=True)
@click.option("--near", is_flag=True)
@click.option("--embed", is_flag=True, help="Give the index vectors, and so `rerank`.")
@click.option("--questions", default=100, help="On indexed articles, and as many on the others.")
def main(squad, dev: bool, near: bool, embed: bool, questions: int) -> None:
    paragraphs, choose = list(map(json.loads, squad)), random.Random(0)
    titles = sorted({row["title"] for row in paragraphs})[dev::2]
    present, absent = ([row for row in paragraphs if row["title"] in titles[n::2]] for n in (0, 1))
    if near:
        present, absent = [row for n, row in enumerate(present) if n % 8], present[::8]
    with tempfile.TemporaryDirectory() as folder:
        index = searchlab.Index(Path(folder))
        index.update({"id": number, "text": row["context"]} for number, row in enumerate(present))
        if embed:
            index.embed()
        found = []
        for part in (present, absent):
            sampled = choose.sample([qa for row in part for qa in row["qas"]], questions)
            answers = (index.ask(qa["question"], min_score=-math.inf) for qa in sampled)
            found.append([(answer, qa) for answer, qa in zip(answers, sampled, strict=True)])
    print("least score\tF1 where indexed\tanswered\tsilent where not")
    for least in (-math.inf, *range(16, 27)):
        given, invented = (
            [answer.text if answer and answer.score >= least else "" for answer, _ in part]
            for part in found
        )
        truths = ([answer["text"] for answer in qa["answers"]] for _, qa in found[0])
        f1 = fmean(answer_scores(*both)[1] for both in zip(given, truths, strict=True))
        shares = fmean(map(bool, given)), 1 - fmean(map(bool, invented))
        print(least, *(f"{figure:.3f}" for figure in (f1, *shares)), sep="\t")


if __name__ == "__main__":
    main()
