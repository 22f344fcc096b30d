"""A row of a comparison, from a ranker or from another tool's run: its hits, times and losses."""

import logging
import time
from collections.abc import Container, Iterator, Mapping, Set
from dataclasses import dataclass, field, fields, is_dataclass, replace
from importlib.metadata import version
from typing import Any, NamedTuple

from searchlab.analysis.strings import ABSENT
from searchlab.checkpoints.names import is_folder
from searchlab.errors import SearchlabError
from searchlab.evaluation.given_hits import GivenRun
from searchlab.evaluation.judges.model_grades import ModelGrades
from searchlab.evaluation.losses import Loss, find_losses
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.runs import TOP, Ranking, named
from searchlab.ingest.qrels import Judgments
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.ranking.contract import Ranker, Trace
from searchlab.ranking.custom_stages import CustomRetriever
from searchlab.ranking.dense import Dense
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.reranker import PairReranker
from searchlab.ranking.tree import custom_caveats, custom_stages, leaves, searches_vectors
from searchlab.store.location import cluster_address
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)


class Row(NamedTuple):
    """What is to be tried."""

    name: str
    ranker: Ranker
    spec: str | None = None  # what would serve as the index's default; None with a custom stage
    run: GivenRun | None = None  # if the ranker is a run, and nothing more


class Testbed(NamedTuple):
    """What every row of a comparison is tried on, and how it is measured."""

    snapshot: Snapshot
    queries: Mapping[str, str]
    judgments: Judgments
    self_hits: Set[str]  # the queries that are documents too, and must not find themselves
    hits: int  # how many to keep for each query
    absent: tuple[int, int]  # how many judged queries, and judged documents, are not there
    metrics: Metrics | None  # None without judgments
    # If the judgments only grade some rankers' top hits: how deep a query must be graded to count.
    pool_depth: int | None
    # With a model as the judge, the documents that it has graded for each query; at first, none.
    by_model: Mapping[str, Container[str]] | None = None
    model_grades: ModelGrades | None = None

    def leaving_out(self, self_hits: Set[str]) -> "Testbed":
        """If the index gives no more hits than these, a query's own document takes a place."""
        is_full = bool(self_hits) and self.hits == self.snapshot.max_hits < self.snapshot.size
        return self._replace(self_hits=self_hits, hits=self.hits - is_full)

    def relevant(self, query: str) -> list[str]:
        return [key for key, grade in self.judgments.get(query, {}).items() if grade > 0]

    def rank(
        self, ranker: Ranker, batch: QueryBatch, queries: list[str], depth: int
    ) -> tuple[list[Ranking], Trace]:
        """`batch` has the texts of these queries."""
        ranked = ranker.recall(batch, depth + (not self.self_hits.isdisjoint(queries)))
        kept = map(self.without_self, queries, named(ranked))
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
    spec: str | None = None  # as the row's
    ranker: Ranker | None = None  # None for a run
    traces: dict[str, Trace] = field(default_factory=dict)  # until a model has graded its hits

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
    testbed: Testbed, row: Row, progress: Progress, by_query: Mapping[str, Ranker] | None = None
) -> Trial:
    """One query at a time, as a user would ask. Cross-validation gives a ranker for each query."""
    snapshot, total, name, ranker = testbed.snapshot, len(testbed.queries), row.name, row.ranker
    for leaf in leaves(ranker):
        if isinstance(leaf, MaxSim):  # An earlier row's cache would make this one look faster.
            QueryBatch(snapshot, []).vectors(leaf.model).model.token_encoder.forget()
    run, losses, milliseconds, candidates, traces = {}, [], [], {}, {}
    progress(f"Running {name}", 0, total)
    for query, text in testbed.queries.items():
        start, batch = time.perf_counter(), QueryBatch(snapshot, [text], ids=[query])
        chosen = by_query[query] if by_query else ranker
        [ranking], trace = testbed.rank(chosen, batch, [query], testbed.hits)
        milliseconds.append(1000 * (time.perf_counter() - start))
        run[query] = ranking
        losses += find_losses(query, ranking.ids, testbed.relevant(query), trace.batch, trace)
        if testbed.by_model is not None:
            traces[query] = trace
        if (ordinals := trace.candidates) is not None:
            candidates[query] = snapshot.ids_at(ordinals[ordinals != ABSENT])
        progress(f"Running {name}", len(run), total)
    settings = _provenance(snapshot, ranker, testbed.hits)
    caveats = [
        f"had no vectors for {plural(missing, 'document')}"
        for model in settings["models"]
        if (missing := model.get("missing")) and searches_vectors(ranker)
    ]
    caveats += _custom_caveats(row)
    return Trial(
        name, run, losses, milliseconds, candidates, settings, caveats, row.spec, ranker, traces
    )


def _custom_caveats(row: Row) -> list[str]:
    caveats = [
        caveat if stage == row.name else f"uses {stage}, which {caveat}"
        for stage, caveat in custom_caveats(row.ranker)
    ]
    for caveat in caveats:
        log.warning("%s %s.", row.name, caveat)
    if any(isinstance(one, CustomRetriever) and one.is_run for one in custom_stages(row.ranker)):
        caveats.append("has times that leave out the making of its run")
    return caveats


def _provenance(snapshot: Snapshot, ranker: Ranker, hits: int) -> dict[str, Any]:
    """What made a run, in enough detail to make it again."""
    models = (model_facts(snapshot, leaf) for leaf in leaves(ranker))
    return {
        "spec": str(ranker),
        "options": _options(ranker),
        "models": list({model["model"]: model for model in models if model}.values()),
        "hits": hits,
        "searchlab": version("searchlab"),
        "index": {
            "name": cluster_address(snapshot.folder) or snapshot.folder.name,
            "commit": snapshot.commit_name,
            "documents": snapshot.size,
            **snapshot.word_settings(),
        },
    }


def _options(value: Any) -> Any:
    """Like `asdict`, which would also copy a caller's function and its model."""
    if is_dataclass(value):
        return {one.name: _options(getattr(value, one.name)) for one in fields(value) if one.repr}
    return tuple(map(_options, value)) if isinstance(value, tuple) else value


def model_facts(snapshot: Snapshot, leaf: Ranker) -> dict[str, Any] | None:
    if isinstance(leaf, PairReranker):
        model = leaf.scorer().model
        revision = None if is_folder(model.name) else model.folder.name
        return {"model": model.name, "revision": revision, "fingerprint": model.fingerprint()}
    if isinstance(leaf, Dense | MaxSim):
        source = QueryBatch(snapshot, []).vectors(leaf.model)
        name, settings, stored = source.model.name, source.model.settings, source.stored
        facts = {
            fact: getattr(settings, fact)
            for fact in ("revision", "fingerprint", "truncate", "fast")
        }
        facts["approximate"] = bool(stored and stored.is_approximate)
        facts["weight"] = source.weight
        missing = stored.count_pending() if stored else snapshot.size
        return {"model": name, **facts, "missing": missing}
    return None


def given_trial(testbed: Testbed, name: str, given: GivenRun) -> Trial:
    """A run is scored as it is, even its hits that the index lacks."""
    if given.rankings.keys().isdisjoint(testbed.queries):
        raise SearchlabError(
            f"{name} has none of these queries: its ids are like {next(iter(given.rankings))!r}, "
            f"and theirs like {next(iter(testbed.queries))!r}."
        )
    run, losses = {}, []
    for query, text in testbed.queries.items():
        run[query] = testbed.without_self(query, given.hits(query))
        batch = QueryBatch(testbed.snapshot, [text])
        losses += find_losses(query, run[query].ids, testbed.relevant(query), batch, None)
    caveats = list(_caveats(name, run, testbed))
    if given.is_reversed:
        caveats.append("has scores that rise with its ranks, and the highest is taken for best")
    for caveat in caveats:
        log.warning("%s %s.", name, caveat)
    settings = {"run_file": given.file} if given.file else {}
    return Trial(name, run, losses, settings=settings, caveats=caveats)


def _caveats(name: str, run: Mapping[str, Ranking], testbed: Testbed) -> Iterator[str]:
    """What would make a comparison with a run unfair."""
    if missing := [query for query, ranking in run.items() if not ranking.ids]:
        yield (
            f"has no hits for {len(missing)} of {len(run)} queries, such as {missing[0]!r}; "
            "they count as zero"
        )
    shown = dict.fromkeys(key for ranking in run.values() for key in ranking.ids[:TOP])
    indexed = testbed.snapshot.ordinals_of(shown)
    if unknown := [key for key in shown if key not in indexed]:
        if len(unknown) == len(shown):
            raise SearchlabError(
                f"No top hit of {name}, such as {unknown[0]!r}, is in this index; "
                "check that the run belongs to it."
            )
        yield f"has {len(unknown)} top hits that the index lacks, such as {unknown[0]!r}"
    lengths = [len(ranking.ids) for ranking in run.values()]
    depth = testbed.metrics.depth(testbed.hits) if testbed.metrics else 0
    # If most lists have the greatest length, the run was cut off there.
    if (longest := max(lengths)) < depth and 2 * lengths.count(longest) > len(lengths):
        yield f"stops at {longest} hits, and a metric here looks at {depth}"
