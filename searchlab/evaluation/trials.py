"""One ranker's run over the queries: its hits, its times, and the relevant documents it lost."""

import time
from collections.abc import Container, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from searchlab.analysis.strings import ABSENT
from searchlab.evaluation.losses import Loss, find_losses
from searchlab.evaluation.provenance import provenance
from searchlab.evaluation.runs import TOP, Ranking, named
from searchlab.ingest.qrels import Judgments
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.ranking.contract import Ranker, Trace
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.tree import leaves
from searchlab.ranking.vector_models import model_of
from searchlab.store.snapshot import Snapshot


class Testbed(NamedTuple):
    """What every row of a comparison is tried on."""

    snapshot: Snapshot
    queries: Mapping[str, str]
    judgments: Judgments
    self_hits: Set[str]  # the queries that are documents too, and must not find themselves
    hits: int  # how many to keep for each query
    absent: tuple[int, int]  # how many judged queries, and judged documents, are not there

    def relevant(self, query: str) -> list[str]:
        return [key for key, grade in self.judgments.get(query, {}).items() if grade > 0]

    def rank(
        self, ranker: Ranker, batch: QueryBatch, queries: list[str], depth: int
    ) -> tuple[list[Ranking], Trace]:
        """`batch` has the texts of these queries."""
        ranked = ranker.recall(batch, depth + (not self.self_hits.isdisjoint(queries)))
        kept = map(self.without_self, queries, named(self.snapshot.summary.ids, ranked))
        return [Ranking(ids[:depth], scores[:depth]) for ids, scores in kept], ranked.trace

    def without_self(self, query: str, ranking: Ranking) -> Ranking:
        if query not in self.self_hits:
            return ranking
        kept = [place for place, key in enumerate(ranking.ids) if key != query]
        return Ranking([ranking.ids[place] for place in kept], ranking.scores[kept])


@dataclass(frozen=True)
class Trial:
    name: str
    run: dict[str, Ranking]
    losses: list[Loss] = field(default_factory=list)
    milliseconds: list[float] = field(default_factory=list)
    candidates: dict[str, list[str]] = field(default_factory=dict)  # that its last stage had
    settings: dict[str, Any] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)  # each is a sentence after the name
    spec: str | None = None  # what would serve as the index's default; None for a run file

    def top(self, query: str) -> list[str]:
        return self.run[query].ids[:TOP]

    def ids(self) -> dict[str, list[str]]:
        return {query: ranking.ids for query, ranking in self.run.items()}

    def only(self, queries: Container[str]) -> "Trial":
        """Every query's time stays, since times need no grades."""
        return replace(
            self,
            run={query: ranking for query, ranking in self.run.items() if query in queries},
            candidates={query: ids for query, ids in self.candidates.items() if query in queries},
            losses=[loss for loss in self.losses if loss.query in queries],
        )


def run_trial(
    testbed: Testbed,
    name: str,
    ranker: Ranker,
    progress: Progress,
    by_query: Mapping[str, Ranker] | None = None,
) -> Trial:
    """One query at a time, as a user would ask. Cross-validation gives a ranker for each query."""
    snapshot, total = testbed.snapshot, len(testbed.queries)
    for leaf in leaves(ranker):
        if isinstance(leaf, MaxSim):  # An earlier row's cache would make this one look faster.
            model_of(snapshot.vectors(leaf.model)).token_encoder.forget()
    run, losses, milliseconds, candidates = {}, [], [], {}
    progress(f"Running {name}", 0, total)
    for query, text in testbed.queries.items():
        start, batch = time.perf_counter(), QueryBatch(snapshot, [text])
        chosen = by_query[query] if by_query else ranker
        [ranking], trace = testbed.rank(chosen, batch, [query], testbed.hits)
        milliseconds.append(1000 * (time.perf_counter() - start))
        run[query] = ranking
        losses += find_losses(query, ranking.ids, testbed.relevant(query), trace.batch, trace)
        if (ordinals := trace.candidates) is not None:
            candidates[query] = snapshot.summary.ids.take(ordinals[ordinals != ABSENT])
        progress(f"Running {name}", len(run), total)
    settings = provenance(snapshot, ranker, testbed.hits)
    caveats = [
        f"had no vectors for {plural(missing, 'document')}"
        for model in settings["models"]
        if (missing := model.get("missing"))
    ]
    return Trial(name, run, losses, milliseconds, candidates, settings, caveats, spec=name)
