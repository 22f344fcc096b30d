"""How many grades `Index.judging` needs, how well it foresees that, and its false alarms.

Each FOLDER is in BEIR's layout, and its judgments play the user: a document that they lack
gets 0, and a grade above 2 gets 2. Most tables replay many orders of the queries on
arrays. The last grades through the public API, and fails if that stops elsewhere than the replay.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from quality import judgments

import searchlab
from searchlab.arrays import Doubles, Longs
from searchlab.evaluation.pools import METRIC, Pool, shuffled
from searchlab.evaluation.significance import differences, p_at_any_time
from searchlab.evaluation.standing import standing
from searchlab.evaluation.verdict import judge
from searchlab.ingest.queries import read_queries
from searchlab.store.grades import GradedQueries

RANKER_SETS = [["tfidf", "rerank"], ["tfidf", "hybrid"], ["tfidf", "bm25", "dense", "rerank"]]
# A forecast must also tell when no verdict will come, as between these two.
FORECAST_SETS = [*RANKER_SETS, ["tfidf", "bm25"]]
FORECAST_AFTER = 1, 10, 30  # queries
ODDS = 2, 5, 20
PRESSES = 100
# Neither test is significant while the squared sum of the gains is under this many times the sum
# of their squares: the t-test needs 3.4 or more, and the sequential one 6.
QUIET = 3


class Replay(NamedTuple):
    """The first axis is the round: a query's disputed documents, and later its agreed ones.

    The last axis is the queries, in the order of grading.
    """

    costs: Doubles  # [round, query], in grades
    scores: Doubles  # [round, ranker, query]

    def shuffled(self, random: np.random.Generator) -> "Replay":
        return self.ordered(random.permutation(self.costs.shape[-1]))

    def ordered(self, order: Longs) -> "Replay":
        return Replay(self.costs[..., order], self.scores[..., order])

    def dealt(self, random: np.random.Generator) -> "Replay":
        """Each query's lists go to the rankers at random, so that gains are symmetric."""
        places = random.random(self.scores.shape[1:]).argsort(axis=0)
        return Replay(self.costs, np.take_along_axis(self.scores, places[None], axis=1))

    def centred(self, random: np.random.Generator) -> "Replay":
        """Drawn with replacement from scores less each ranker's mean, so gains keep their skew."""
        drawn = random.integers(count := self.costs.shape[-1], size=count)
        level = self.scores - self.scores.mean(axis=-1, keepdims=True)
        return Replay(self.costs[..., drawn], level[..., drawn])

    def looks(self) -> Iterator[tuple[int, Doubles]]:
        """The grades so far and the scores, after each query of each round that may have news."""
        gains = self.scores[:, 1:] - self.scores[:, :1]
        is_loud = (running(gains) ** 2 > QUIET * running(gains**2)).any(axis=0)
        (early, late), counts = self.scores, self.costs.cumsum()
        for look in np.flatnonzero(is_loud):
            regraded = look + 1 - early.shape[1]
            if regraded > 0:
                yield int(counts[look]), np.hstack([late[:, :regraded], early[:, regraded:]])
            else:
                yield int(counts[look]), early[:, : look + 1]

    def first_named(self, rankers: Sequence[str]) -> tuple[float, str | None]:
        for count, scores in self.looks():
            if winner := judge(rankers, [*scores], METRIC, sequential=True).winner:
                return count, winner
        return np.inf, None

    def leads_from(self, ranker: int) -> float:
        """The grades after which it has the highest score, and keeps it."""
        totals = running(self.scores)
        leads = totals[ranker] > np.delete(totals, ranker, axis=0).max(axis=0)
        for_good = np.logical_and.accumulate(leads[::-1])[::-1]
        return float(self.costs.cumsum()[for_good].min(initial=np.inf))

    def least_p(self) -> float:
        """Of all looks and rankers. Holm's correction multiplies the least by their number."""
        gains = self.scores[:, 1:] - self.scores[:, :1]
        return gains.shape[1] * float(p_at_any_time(running(gains), running(gains**2)).min())

    def has_alarm(self, sequential: bool) -> bool:
        return any(
            difference.is_significant
            for _, scores in self.looks()
            for difference in differences(scores[0], [*scores[1:]], sequential)
        )


def running(rounds: Doubles) -> Doubles:
    """Each row's sum at each look. A query's second value replaces its first."""
    return np.hstack([rounds[0], rounds[1] - rounds[0]]).cumsum(axis=1)


class Collection:
    def __init__(self, folder: Path, indexes: Path, split: str) -> None:
        self.name, self.index = folder.name, searchlab.Index(indexes / folder.name)
        self.index.update(folder / "corpus.jsonl")
        self.index.embed("minilm")
        self.truth = judgments(folder, split)
        self.queries = {
            query: text
            for query, text in read_queries(folder / "queries.jsonl").items()
            if any(grade > 0 for grade in self.truth.get(query, {}).values())
        }
        specs = sorted({spec for rankers in RANKER_SETS for spec in rankers})
        self.runs = {spec: self.index.run(self.queries, 10, spec) for spec in specs}

    def grade(self, query: str, document: str) -> int:
        return min(max(self.truth[query].get(document, 0), 0), 2)

    def pools(self, rankers: Sequence[str]) -> list[Pool]:
        return [
            Pool.of(query, [self.runs[spec][query].ids for spec in rankers])
            for query in shuffled(self.queries)
        ]

    def replay(self, rankers: Sequence[str]) -> Replay:
        pools = self.pools(rankers)
        costs = [[len(pool.disputed), len(pool.agreed)] for pool in pools]
        scores = [
            [
                pool.scores({key: self.grade(pool.query, key) for key in graded})
                for graded in (pool.disputed, pool.disputed + pool.agreed)
            ]
            for pool in pools
        ]
        return Replay(np.array(costs, float).T, np.moveaxis(np.array(scores), 0, -1))


def effort(collection: Collection, rankers: list[str], shuffles: int) -> list[str]:
    full = collection.index.compare(collection.queries, collection.truth, rankers, metrics=[METRIC])
    random, replay = np.random.default_rng(0), collection.replay(rankers)
    orders = [replay.shuffled(random) for _ in range(shuffles)]
    counts, named = zip(*(order.first_named(rankers) for order in orders), strict=True)
    return [
        f"{full.best}{'' if full.winner else ' (not clearly)'}",
        f"{replay.costs.sum():,.0f}",
        f"{replay.costs[0].sum():,.0f}",
        spread([order.leads_from(rankers.index(str(full.best))) for order in orders]),
        spread(counts),
        f"{named.count(full.best) / shuffles:.1%}",
        f"{1 - (named.count(full.best) + named.count(None)) / shuffles:.1%}",
    ]


def spread(counts: Sequence[float]) -> str:
    """The median, and in brackets the 90th percentile."""
    found = np.percentile(counts, [50, 90], method="higher")
    return "{} ({})".format(
        *(f"{count:,.0f}" if np.isfinite(count) else "never" for count in found)
    )


def false_alarms(collection: Collection, rankers: list[str], trials: int) -> list[str]:
    random, replay = np.random.default_rng(0), collection.replay(rankers)
    found = []
    for _ in range(trials):
        levelled = replay.shuffled(random).dealt(random), replay.centred(random)
        found.append([trial.has_alarm(test) for trial in levelled for test in (True, False)])
    return [f"{rate:.1%}" for rate in np.mean(found, axis=0)]


def forecasts(collection: Collection, rankers: list[str], shuffles: int) -> Iterator[list[float]]:
    """The queries settled, the grades foretold and the grades then taken. Infinite is never."""
    random = np.random.default_rng(0)
    pools, replay = collection.pools(rankers), collection.replay(rankers)
    for _ in range(shuffles):
        order = random.permutation(len(pools))
        named, _ = replay.ordered(order).first_named(rankers)
        due = [pools[place] for place in order]
        for settled in FORECAST_AFTER:
            grades = {
                pool.query: {key: collection.grade(pool.query, key) for key in pool.disputed}
                for pool in due[:settled]
            }
            found = standing(rankers, due, GradedQueries(collection.queries, grades, set()))
            if found.graded < named:
                foretold = found.grades_needed if found.queries_needed == 0 else None
                yield [settled, foretold or np.inf, named - found.graded]


def forecast_rows(collections: list[Collection], shuffles: int) -> Iterator[list[str]]:
    cases = product(collections, FORECAST_SETS)
    found = np.array([row for case in cases for row in forecasts(*case, shuffles)])
    for settled in FORECAST_AFTER:
        _, foretold, taken = found[found[:, 0] == settled].T
        is_promised = np.isfinite(foretold)
        ratios = taken[is_promised] / foretold[is_promised]
        shares = [
            is_promised,
            ratios < 0.5,
            (ratios >= 0.5) & (ratios <= 2),
            (ratios > 2) & np.isfinite(ratios),
            np.isinf(ratios),
            np.isinf(taken[~is_promised]),
        ]
        yield [str(settled), *(f"{share.mean():.0%}" for share in shares)]


def odds_shown(collections: list[Collection], rankers: list[str], trials: int) -> list[str]:
    """How often equal rankers are ever shown each of the ODDS, in the worst collection."""
    random, rates = np.random.default_rng(0), []
    for replay in (collection.replay(rankers) for collection in collections):
        least = np.array([replay.centred(random).least_p() for _ in range(trials)])
        rates.append([(least <= 1 / odds).mean() for odds in ODDS])
    return [f"{rate:.1%}" for rate in np.max(rates, axis=0)]


def sitting(collection: Collection, rankers: list[str]) -> list[str]:
    """On a copy: grade until the verdict names a winner, then time some more key presses."""
    with tempfile.TemporaryDirectory() as temporary:
        copy = shutil.copytree(collection.index.path, Path(temporary) / "index")
        judging = searchlab.Index(copy).judging
        judging.add_queries(collection.queries)
        pending = judging.next(rankers, sys.maxsize)
        for _, pairs in groupby(pending, lambda pair: (pair.query_id, pair.disputed)):
            for pair in pairs:
                grade = collection.grade(pair.query_id, pair.document_id)
                judging.grade(pair.query_id, pair.document_id, grade)
            if " beats " in (so_far := judging.progress(rankers)).verdict:
                break
        expected = min(collection.replay(rankers).first_named(rankers)[0], len(pending))
        if so_far.graded != expected:
            sys.exit(f"The API took {so_far.graded} grades, and the replay {expected}.")
        times = []
        for pair in pending[-PRESSES:]:
            start = time.perf_counter()
            judging.grade(pair.query_id, pair.document_id, 0)
            judging.next(rankers)
            judging.progress(rankers)
            times.append(1000 * (time.perf_counter() - start))
    return [f"{so_far.queries}", f"{so_far.graded:,}", so_far.verdict, spread(times)]


def table(header: str, rows: Iterable[list[str]]) -> None:
    print(f"\n| {header} |\n" + "|---" * (header.count("|") + 1) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--indexes", type=Path, default=Path("indexes/replay"), help="kept there")
    parser.add_argument("--shuffles", type=int, default=200)
    parser.add_argument("--trials", type=int, default=1000, help="for false alarms")
    parser.add_argument("--only", choices=["effort", "forecast", "alarms", "sitting"])
    parser.add_argument("--split", choices=["test", "dev", "unseen"], default="test")
    arguments = parser.parse_args()
    collections = [
        Collection(folder, arguments.indexes, arguments.split) for folder in arguments.folders
    ]
    if arguments.only in (None, "effort"):
        table(
            "Rankers | Collection | Full set's winner | Pool | Disputed | Leads for good | "
            "First named | It is named | Another is",
            (
                [
                    ", ".join(rankers),
                    collection.name,
                    *effort(collection, rankers, arguments.shuffles),
                ]
                for rankers in RANKER_SETS
                for collection in collections
            ),
        )
    if arguments.only in (None, "forecast"):
        table(
            "Queries settled | A verdict is foretold | It takes under half | Half to twice | "
            "Over twice | It never comes | None is foretold, rightly",
            forecast_rows(collections, arguments.shuffles),
        )
        table(
            "Equal rankers | " + " | ".join(f"Ever 1 in {odds}" for odds in ODDS),
            (
                [str(len(rankers)), *odds_shown(collections, rankers, arguments.trials)]
                for rankers in (RANKER_SETS[0], RANKER_SETS[-1])
            ),
        )
    if arguments.only in (None, "alarms"):
        table(
            "Rankers | Collection | Dealt: sequential | t-test | Centred: sequential | t-test",
            (
                [
                    str(len(rankers)),
                    collection.name,
                    *false_alarms(collection, rankers, arguments.trials),
                ]
                for rankers in (RANKER_SETS[0], RANKER_SETS[-1])
                for collection in collections
            ),
        )
    if arguments.only in (None, "sitting"):
        table(
            "Collection | Queries | Grades | Verdict | A key press, ms",
            ([collection.name, *sitting(collection, RANKER_SETS[0])] for collection in collections),
        )


if __name__ == "__main__":
    try:
        main()
    except searchlab.SearchlabError as error:
        sys.exit(str(error))
