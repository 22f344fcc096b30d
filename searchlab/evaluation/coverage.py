"""What shallow judgments can decide: they cover some rankers' top hits, and little else."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from statistics import median

from searchlab.errors import SearchlabError
from searchlab.evaluation.pools import Pool, can_decide
from searchlab.evaluation.runs import TOP
from searchlab.evaluation.trials import Trial
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.qrels import Judgments
from searchlab.messages import plural

_POOL_DEPTHS = TOP, 5, 3
_FEWEST_QUERIES = 6  # Fewer cannot name a winner by any test.
_MOST_GRADES = 50  # for the median query. TREC's pools have hundreds.
_GRADED_SHARE = 0.9
_UNEVEN_SHARE = 0.2


class Coverage:
    """How much of the rows' hits is graded, to the depth that the metrics look at."""

    def __init__(self, trials: Sequence[Trial], judgments: Judgments, depth: int) -> None:
        self._trials, self._judgments, self._depth = trials, judgments, depth
        self.pools = [
            Pool.of(query, [trial.run[query].ids[:depth] for trial in trials])
            for query in trials[0].run
        ]
        self.settled = {pool.query: pool for pool in self.pools if pool.is_settled(judgments)}
        self.can_decide = can_decide(self.pools, judgments)

    def check(self) -> None:
        if not self.can_decide:
            count = len(self.pools)
            raise SearchlabError(
                f"These grades cannot compare these rankers: in {count - len(self.settled):,} of "
                f"{count_queries(count)} the top {self._depth:,} still has ungraded hits that they "
                f"place differently, most of all those of {self.least_graded().name}. Compare only "
                "the rankers and ranks that were graded, or grade the rest on the page of `serve`."
            )

    def least_graded(self) -> Trial:
        def holes(trial: Trial) -> int:
            return sum(self._ungraded(q, ids[: self._depth]) for q, ids in trial.ids().items())

        return max(self._trials, key=holes)

    def caveats(self) -> Iterator[str]:
        if left_out := len(self.pools) - len(self.settled):
            yield (
                "Left out, for ungraded hits that these rankers place differently: "
                f"{count_queries(left_out)}."
            )
        if agreed := sum(
            self._ungraded(query, pool.agreed) for query, pool in self.settled.items()
        ):
            yield (
                "Ungraded, at the same rank for every ranker, and so lowering every score: "
                f"{plural(agreed, 'hit')}."
            )

    def _ungraded(self, query: str, hits: Iterable[str]) -> int:
        return sum(key not in self._judgments[query] for key in hits)


def pool_depth(trials: Sequence[Trial], judgments: Judgments) -> int | None:
    """If the judgments were plainly made by grading these rows' top hits, how many of them.

    Such judgments are few, reject some documents, and cover nearly all the top hits of a row or
    nearly all that two rows dispute. A test collection's are either many or full of holes.
    """
    if not (_are_shallow(trials, judgments) and _has_rejections(trials, judgments)):
        return None
    queries = list(trials[0].run)

    def is_graded(hits: Iterable[Sequence[str]], depth: int) -> bool:
        graded = [key in judgments[q] for q, ids in zip(queries, hits, strict=True) for key in ids]
        are_enough = 2 * len(graded) >= depth * len(queries)
        return are_enough and sum(graded) >= _GRADED_SHARE * len(graded)

    for depth in _POOL_DEPTHS:
        tops = [[trial.run[query].ids[:depth] for query in queries] for trial in trials]
        if any(is_graded(hits, depth) for hits in tops) or any(
            is_graded(map(_disputed, *pair), depth) for pair in combinations(tops, 2)
        ):
            return depth
    return None


def signs_of_pooling(trials: Sequence[Trial], judgments: Judgments) -> Iterator[str]:
    """A caveat for judgments that may have come from one row's hits, which cannot be proved."""
    if not _are_shallow(trials, judgments):
        return
    hits = [[key in judgments[q] for q in trial.run for key in trial.top(q)] for trial in trials]
    counts, judged = list(map(sum, hits)), sum(len(judgments[query]) for query in trials[0].run)
    most, least = counts.index(max(counts)), counts.index(min(counts))
    is_uneven = counts[most] - counts[least] >= _UNEVEN_SHARE * max(len(hits[most]), 1)
    is_inside = counts[most] == judged >= 2 * len(trials[0].run) and counts[least] < judged
    if is_inside or (is_uneven and _has_rejections(trials, judgments)):
        yield (
            f"The top {TOP} of {trials[most].name} has {counts[most]:,} of the {judged:,} judged "
            f"documents, and that of {trials[least].name} {counts[least]:,}; if the judgments "
            f"were made from the hits of {trials[most].name}, they favour it."
        )


def _disputed(one: Sequence[str], other: Sequence[str]) -> list[str]:
    agreed = {a for a, b in zip(one, other, strict=False) if a == b}
    return [*{*one, *other} - agreed]


def _are_shallow(trials: Sequence[Trial], judgments: Judgments) -> bool:
    queries = trials[0].run
    return (
        len(queries) >= _FEWEST_QUERIES
        and median(len(judgments[query]) for query in queries) <= _MOST_GRADES
        and any(key not in judgments[q] for t in trials for q in queries for key in t.run[q].ids)
    )


def _has_rejections(trials: Sequence[Trial], judgments: Judgments) -> bool:
    """Judgments that list only the relevant documents mean to leave the rest out."""
    queries = trials[0].run
    return 2 * sum(min(judgments[query].values()) <= 0 for query in queries) >= len(queries)
