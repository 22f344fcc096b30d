"""One ranker's turn at the queries: its hits, its times, and what it lost on the way."""

import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from searchlab.analysis.strings import ABSENT
from searchlab.evaluation.losses import Loss, find_losses
from searchlab.evaluation.runs import TOP, Ranking, named, without
from searchlab.ranking.contract import Ranker, Trace
from searchlab.ranking.query_batch import QueryBatch
from searchlab.store.snapshot import Snapshot

Relevant = Mapping[str, Mapping[str, int | None]]  # query -> id -> ordinal, if it is indexed


class Testbed(NamedTuple):
    """What every row is tried on."""

    snapshot: Snapshot
    queries: Mapping[str, str]
    relevant: Relevant
    self_hits: Container[str]  # the queries whose own document is no hit
    hits: int

    def rank(
        self, ranker: Ranker, batch: QueryBatch, queries: list[str], depth: int
    ) -> tuple[list[Ranking], Trace]:
        """`batch` has the texts of these queries."""
        has_self_hit = any(query in self.self_hits for query in queries)
        ranked = ranker.recall(batch, depth + has_self_hit)
        kept = map(self.without_self, queries, named(self.snapshot.summary.ids, ranked))
        return [Ranking(ids[:depth], scores[:depth]) for ids, scores in kept], ranked.trace

    def without_self(self, query: str, ranking: Ranking) -> Ranking:
        return without(ranking, query) if query in self.self_hits else ranking


@dataclass
class Trial:
    name: str
    run: dict[str, Ranking] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    milliseconds: list[float] = field(default_factory=list)
    candidates: dict[str, list[str]] = field(default_factory=dict)  # that its last stage had
    settings: dict[str, Any] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)  # each goes on from its name
    spec: str | None = None  # what would serve as the index's default; None for a run file

    def top(self, query: str) -> list[str]:
        return self.run[query].ids[:TOP]

    def ids(self) -> dict[str, list[str]]:
        return {query: ranking.ids for query, ranking in self.run.items()}

    def keep_only(self, queries: Container[str]) -> None:
        """The times stay, since they need no grades."""
        self.run = {query: own for query, own in self.run.items() if query in queries}
        self.candidates = {q: own for q, own in self.candidates.items() if q in queries}
        self.losses = [own for own in self.losses if own.query in queries]


def try_ranker(
    testbed: Testbed, name: str, rankers: Mapping[str, Ranker], on_query: Callable[[], None]
) -> Trial:
    """One query at a time, as a user would ask. In cross-validation each has its fold's ranker."""
    trial, snapshot = Trial(name), testbed.snapshot
    for query, text in testbed.queries.items():
        start, ranker = time.perf_counter(), rankers[query]
        batch = QueryBatch(snapshot, [text])
        [trial.run[query]], trace = testbed.rank(ranker, batch, [query], testbed.hits)
        trial.milliseconds.append(1000 * (time.perf_counter() - start))
        if relevant := testbed.relevant.get(query):
            trial.losses += find_losses(query, trial.run[query].ids, relevant, batch, trace)
        if (ordinals := trace.candidates) is not None:
            trial.candidates[query] = snapshot.summary.ids.take(ordinals[ordinals != ABSENT])
        on_query()
    return trial
