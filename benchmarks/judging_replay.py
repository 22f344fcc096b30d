"""How many grades `Index.judging` needs, and its false alarms, as Markdown tables.

Each FOLDER is in BEIR's layout, and its test judgments play the user: a document that they lack
gets 0, and a grade above 2 gets 2. A shuffle renames the queries, which is what orders them.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

import searchlab
from searchlab.arrays import Doubles
from searchlab.evaluation.pooling import METRIC, Pool, shuffled, ungraded
from searchlab.evaluation.significance import differences
from searchlab.evaluation.verdict import judge
from searchlab.ingest.judgments import Judgments, read_judgments
from searchlab.ingest.queries import read_queries

CONTESTS = [["tfidf", "rerank"], ["tfidf", "hybrid"], ["tfidf", "bm25", "dense", "rerank"]]
PRESSES = 200

Look = tuple[int, Doubles]  # the grades so far, and each ranker's score on each query


class Collection:
    def __init__(self, folder: Path, indexes: Path) -> None:
        self.name, self.index = folder.name, searchlab.Index(indexes / folder.name)
        self.index.update(folder / "corpus.jsonl")
        self.index.embed("minilm")
        self.truth = read_judgments(folder / "qrels/test.tsv")
        self.queries = {
            query: text
            for query, text in read_queries(folder / "queries.jsonl").items()
            if any(grade > 0 for grade in self.truth.get(query, {}).values())
        }
        specs = {spec for rankers in CONTESTS for spec in rankers}
        self.runs = {spec: self.index.run(self.queries, 10, spec) for spec in specs}

    def grade(self, query: str, document: str) -> int:
        return min(max(self.truth[query].get(document, 0), 0), 2)

    def tops(self, rankers: Sequence[str]) -> dict[str, list[list[str]]]:
        return {query: [self.runs[spec][query].ids for spec in rankers] for query in self.queries}

    def replay(self, tops: dict[str, list[list[str]]], shuffle: int) -> Iterator[Look]:
        """A look each time that a query's disputed documents, or its others, are all graded.

        A query that is not settled scores 0 for every ranker, and so adds nothing to a test.
        """
        real = {f"{shuffle}/{query}": query for query in tops}
        pools = shuffled(Pool.of(name, tops[query]) for name, query in real.items())
        places = {pool.query: place for place, pool in enumerate(pools)}
        grades: Judgments = defaultdict(dict)
        scores, count, seen = np.zeros((len(pools[0].tops), len(pools))), 0, 0
        for (name, _), asked in groupby(ungraded(pools, {}), lambda own: (own[0], own[2])):
            for _, document, _ in asked:
                grades[name][document] = self.grade(real[name], document)
                count += 1
            scores[:, places[name]] = pools[places[name]].scores(grades[name])
            seen = max(seen, places[name] + 1)
            yield count, scores[:, :seen]


def effort(collection: Collection, rankers: list[str], shuffles: int) -> list[str]:
    full = collection.index.compare(collection.queries, collection.truth, rankers, metrics=[METRIC])
    tops, best = collection.tops(rankers), rankers.index(str(full.best))
    pools = [Pool.of(query, own) for query, own in tops.items()]
    leads, verdicts, wrong = [], [], 0
    for shuffle in range(shuffles):
        lead = verdict = np.inf
        for count, scores in collection.replay(tops, shuffle):
            totals = scores.sum(axis=1)
            lead = min(lead, count) if totals[best] > np.delete(totals, best).max() else np.inf
            if verdict == np.inf and (winner := judge(rankers, [*scores], METRIC, True).winner):
                verdict, wrong = count, wrong + (winner != full.best)
        leads.append(lead)
        verdicts.append(verdict)
    return [
        f"{full.best}{'' if full.winner else ' (not clearly)'}",
        f"{sum(len(own.disputed) + len(own.agreed) for own in pools):,}",
        f"{sum(len(own.disputed) for own in pools):,}",
        spread(leads),
        spread(verdicts),
        f"{np.isfinite(verdicts).mean():.0%}",
        f"{wrong / shuffles:.0%}",
    ]


def spread(counts: Sequence[float]) -> str:
    """The median, and in brackets the 90th percentile."""
    found = np.percentile(counts, [50, 90], method="higher")
    return "{} ({})".format(*(f"{own:,.0f}" if np.isfinite(own) else "never" for own in found))


def alarms(looks: Iterable[Doubles]) -> list[bool]:
    """Whether the sequential test, and the t-test, find a difference at any look."""
    found = {True: False, False: False}
    for scores in looks:
        for sequential in [test for test in found if not found[test]]:
            tests = differences(scores[0], [*scores[1:]], sequential)
            found[sequential] = any(own.is_significant for own in tests)
    return list(found.values())


def false_alarms(collection: Collection, rankers: list[str], trials: int) -> list[str]:
    """Dealt: each query's lists go to the rankers at random, so that gains are symmetric.

    Centred: queries are drawn with replacement, and each ranker's mean is taken from its scores,
    so that gains keep their skew.
    """
    random, tops = np.random.default_rng(0), collection.tops(rankers)
    *_, (_, scores) = collection.replay(tops, 0)
    level = scores - scores.mean(axis=1, keepdims=True)
    found = []
    for trial in range(trials):
        dealt = {q: [own[n] for n in random.permutation(len(own))] for q, own in tops.items()}
        drawn = random.choice(level, level.shape[1], axis=1)
        found.append(
            alarms(own for _, own in collection.replay(dealt, trial))
            + alarms(drawn[:, :count] for count in range(1, drawn.shape[1] + 1))
        )
    return [f"{rate:.1%}" for rate in np.mean(found, axis=0)]


def key_presses(collection: Collection) -> list[str]:
    """Through the public API, on a copy, with half of the pool graded."""
    with tempfile.TemporaryDirectory() as temporary:
        copy = shutil.copytree(collection.index.path, Path(temporary) / "index")
        judging = searchlab.Index(copy).judging
        judging.add_queries(collection.queries)
        start = time.perf_counter()
        half = judging.progress().pool_left // 2
        first, times = time.perf_counter() - start, []
        for own in judging.next(count=half):
            judging.grade(own.query_id, own.document_id, 0)
        for _ in range(PRESSES):
            start = time.perf_counter()
            [own] = judging.next()
            grade = collection.grade(own.query_id, own.document_id)
            judging.grade(own.query_id, own.document_id, grade)
            judging.progress()
            times.append(1000 * (time.perf_counter() - start))
    return [f"{len(collection.queries)}", f"{half:,}", f"{first:.1f}", spread(times)]


def table(header: str, rows: Iterable[list[str]]) -> None:
    print(f"\n| {header} |\n" + "|---" * (header.count("|") + 1) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--indexes", type=Path, default=Path("indexes/replay"), help="kept there")
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--trials", type=int, default=300, help="for false alarms")
    parser.add_argument("--only", choices=["effort", "alarms", "presses"])
    arguments = parser.parse_args()
    collections = [Collection(folder, arguments.indexes) for folder in arguments.folders]
    if arguments.only in (None, "effort"):
        table(
            "Rankers | Collection | Full set's winner | Pool | Disputed | Leads for good | "
            "First named | Ever named | Another named",
            (
                [", ".join(rankers), own.name, *effort(own, rankers, arguments.shuffles)]
                for rankers in CONTESTS
                for own in collections
            ),
        )
    if arguments.only in (None, "alarms"):
        table(
            "Rankers | Collection | Dealt: sequential | t-test | Centred: sequential | t-test",
            (
                [str(len(rankers)), own.name, *false_alarms(own, rankers, arguments.trials)]
                for rankers in (CONTESTS[0], CONTESTS[-1])
                for own in collections
            ),
        )
    if arguments.only in (None, "presses"):
        table(
            "Collection | Queries | Grades | First call, s | A key press, ms",
            ([own.name, *key_presses(own)] for own in collections),
        )


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
