"""How often `compare` calls equally good rankers different, as a Markdown table.

FOLDER is in BEIR's layout. Five lexical rankers give each query five real nDCG@10 scores. Each
trial draws queries, and deals each one's scores out at random, so that no ranker is the better.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import searchlab
from searchlab.evaluation.significance import differences

RANKERS = ["tfidf", "bm25", "bm25(k1=0.6,b=0.3)", "tfidf(slope=1,title=3)", "bm25(feedback=5)"]
QUERIES = [10, 25, 76, 300]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--trials", type=int, default=10_000)
    arguments = parser.parse_args()
    folder, random = arguments.folder, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary:
        index = searchlab.Index(Path(temporary))
        index.update(folder / "corpus.jsonl")
        comparison = index.compare(folder / "queries.jsonl", folder / "qrels/test.tsv", RANKERS)
    scores = np.array([list(row.per_query["nDCG@10"].values()) for row in comparison.rankers])

    def is_alarm(rankers: int, queries: int) -> bool:
        dealt = random.permuted(random.choice(scores, queries, axis=1), axis=0)
        return any(
            difference.is_significant for difference in differences(dealt[0], dealt[1:rankers])
        )

    print("| Queries |", " | ".join(map(str, QUERIES)), "|\n" + "|---" * (len(QUERIES) + 1) + "|")
    for rankers in (2, 5):
        rates = (np.mean([is_alarm(rankers, n) for _ in range(arguments.trials)]) for n in QUERIES)
        print(f"| {rankers} rankers |", " | ".join(f"{rate:.1%}" for rate in rates), "|")


if __name__ == "__main__":
    main()
