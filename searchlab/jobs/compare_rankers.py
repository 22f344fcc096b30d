"""The job behind `compare`: give each ranker its turn on one commit, and sum them up."""

import logging
import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.coverage import Coverage, pool_depth, signs_of_pooling
from searchlab.evaluation.cross_validation import FOLDS, is_tunable, tune
from searchlab.evaluation.figures import summarise
from searchlab.evaluation.judged import count_absent_documents, judged_queries, renumbering
from searchlab.evaluation.metrics import DEFAULT_METRICS, Metrics
from searchlab.evaluation.promotion import Promotion, promote
from searchlab.evaluation.provenance import provenance
from searchlab.evaluation.results import Comparison, Evidence
from searchlab.evaluation.run_files import Field, try_run_file
from searchlab.evaluation.runs import TOP
from searchlab.evaluation.self_hits import self_hits
from searchlab.evaluation.trials import Testbed, Trial, try_ranker
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.qrels import Judgments, Qrels
from searchlab.jobs.default_specs import (
    MAX_RANKERS,
    default_specs,
    may_come_from_a_file,
    pooled_specs,
)
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.ranking.contract import Ranker
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import anchored, leaves
from searchlab.ranking.vector_models import model_of
from searchlab.search.retrieval import default_ranker
from searchlab.search.search_request import checked
from searchlab.store.grades import read_graded
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

# TREC's depth, to which AP is measured.
_HITS = 1000
_OPENING_CHARACTERS = 201
_POOLED_FILE = (
    "These judgments are grades of some rankers' top hits, which may have stopped at a winner. So "
    "the test is sequential, and full judgments would give smaller scores and differences."
)


@dataclass(frozen=True)
class ComparisonRequest:
    queries: Mapping[str, str]
    judgments: Judgments | None
    entrants: Sequence[str | os.PathLike[str]]  # specs, and run files
    metrics: Sequence[str]
    tune: bool
    encoding: str | None
    against_default: bool = False  # whether to test them against the index's default too


Contest = ComparisonRequest  # TEMPORARY


class _Pooling(NamedTuple):
    """The judgments are known to be searchlab's grades of some rankers' top 10."""

    changed: Set[tuple[str, str]]  # each query and document that has changed since its grade
    caveats: list[str]


def compare_by_grades(
    snapshot: Snapshot, request: ComparisonRequest, progress: Progress
) -> Comparison:
    """With the queries and grades that the index keeps, in place of the request's."""
    graded = read_graded(snapshot.connection)
    _refuse_deeper(request)
    if not any(any(grades.values()) for grades in graded.grades.values()):
        lack = "no relevant document" if graded.grades else "no grades"
        raise SearchlabError(
            f"This index keeps {lack} yet; grade hits on the page of `searchlab serve`, or give "
            "files of QUERIES and QRELS."
        )
    entrants = request.entrants or pooled_specs(snapshot)
    request = replace(request, queries=graded.queries, judgments=graded.grades, entrants=entrants)
    return _Comparing(snapshot, request, progress, _Pooling(graded.changed, [])).run()


def compare(snapshot: Snapshot, request: ComparisonRequest, progress: Progress) -> Comparison:
    if request.judgments is None and (request.metrics or request.tune or request.against_default):
        raise UsageError("--metric, --tune and --use-best need judgments.")
    if not (isinstance(request.judgments, Qrels) and request.judgments.marks):
        return _Comparing(snapshot, request, progress, None).run()
    _refuse_deeper(request)
    if not request.entrants:
        specs = request.judgments.pooled_rankers()
        if not may_come_from_a_file(snapshot, specs):
            raise UsageError(
                f"These grades are for the rankers {list(specs)!r:.300}, which a file alone "
                "cannot make searchlab run; name the rankers to compare."
            )
        request = replace(request, entrants=specs)
    return _Comparing(snapshot, request, progress, _Pooling(set(), [_POOLED_FILE])).run()


def _refuse_deeper(request: ComparisonRequest) -> None:
    if request.tune or (request.metrics and Metrics(request.metrics).depth(_HITS) > TOP):
        raise UsageError(
            f"These grades cover the rankers' top {TOP}, so they serve neither --tune nor a metric "
            "that looks deeper: both would count hits that nobody graded as not relevant."
        )


def _pool_metrics(depth: int) -> list[str]:
    return [f"{name}@{depth}" for name in ("nDCG", "P", "RR")]


class _Comparing:
    def __init__(
        self,
        snapshot: Snapshot,
        request: ComparisonRequest,
        progress: Progress,
        pooling: _Pooling | None,
    ) -> None:
        if len(request.entrants) > MAX_RANKERS:
            raise UsageError(f"A comparison can have at most {MAX_RANKERS} rankers.")
        self._snapshot = snapshot
        self._request = request
        self._progress = progress
        self._pooling = pooling
        self._pool_depth = TOP if pooling else None  # to which a query needs grades to count
        self._judgments = judgments = request.judgments or {}
        self._metrics, self._absent = None, (0, 0)
        self._notes: list[str] = []  # the caveats that concern every row
        queries, copies = request.queries, set()
        if request.judgments is not None:
            usual = _pool_metrics(TOP) if pooling else DEFAULT_METRICS
            self._metrics = Metrics(request.metrics or usual)
            queries, absent = judged_queries(queries, judgments)
            self._absent = absent, count_absent_documents(queries, judgments, snapshot.has_id)
            self._metrics.check_grades(judgments[query] for query in queries)
            # In a pool, a query's own document was shown and graded like any other.
            copies = set() if pooling else self_hits(snapshot, queries, judgments)
        if len(queries) < (FOLDS if request.tune else 1):
            raise UsageError(f"It takes a query to compare, and {FOLDS} judged ones to tune.")
        if copies:
            self._notes.append(
                "Left out of its own hits, as in BEIR, for being a document too: "
                f"{count_queries(len(copies))}."
            )
        relevant = {
            query: {
                key: snapshot.ordinal_of(key) if snapshot.has_id(key) else None
                for key, grade in judgments[query].items()
                if grade > 0
            }
            for query in (queries if self._metrics else ())
        }
        texts = dict(zip(queries, checked(list(queries.values())), strict=True))
        hits = min(max(_HITS, self._metrics.deepest if self._metrics else 0), max(snapshot.size, 1))
        self._testbed = Testbed(snapshot, texts, relevant, copies, hits)

    def run(self) -> Comparison:
        request, snapshot = self._request, self._snapshot
        entrants = request.entrants or default_specs(snapshot)
        if not (request.entrants or snapshot.serving_sets):
            log.warning(
                "This index has no vectors; run `%s` to compare dense, rerank and hybrid too.",
                embed_command(snapshot.folder),
            )
        # Whatever can fail does so before any long work, and models load outside the timing.
        specs = [entrant for entrant in entrants if isinstance(entrant, str)]
        rankers = {
            s: parse_ranker(s) for s in specs + [default_ranker(snapshot)] * request.against_default
        }
        files = {path: self._read(path) for path in entrants if not isinstance(path, str)}
        longest = max(self._testbed.queries.values(), key=len)
        for ranker in rankers.values():
            ranker.recall(QueryBatch(snapshot, [longest]), self._testbed.hits)
        tunable = [s for s in dict.fromkeys(specs) if request.tune and is_tunable(rankers[s])]
        if request.tune and not tunable:
            raise UsageError("--tune fits k1, b and fusion weights, and these rankers have none.")
        trials = [self._try(e, rankers[e]) if isinstance(e, str) else files[e] for e in entrants]
        if self._metrics and not self._pooling:
            trials = self._notice_pooling(trials)
        trials += [self._tune(spec, rankers[spec]) for spec in tunable]
        coverage = self._cover(trials, self._pool_depth) if self._pool_depth else None
        promotion = self._promote(trials) if request.against_default else None
        if coverage:
            self._keep_settled(coverage)
        for note in self._notes:
            log.warning("%s", note)
        evidence, sequential = self._evidence(trials), bool(self._pool_depth)
        comparison = summarise(evidence, self._metrics, self._absent, sequential, self._notes)
        return replace(comparison, promotion=promotion)

    def _evidence(self, trials: list[Trial]) -> Evidence:
        queries = {query: self._testbed.queries[query] for query in trials[0].run}
        shown = {key for trial in trials for query in queries for key in trial.top(query)}
        openings = self._snapshot.openings(
            shown.union(*self._testbed.relevant.values()), _OPENING_CHARACTERS
        )
        name, size = self._snapshot.folder.resolve().name, self._snapshot.size
        is_pooled = self._pool_depth == TOP
        return Evidence(name, size, queries, self._judgments, trials, openings, is_pooled)

    def _notice_pooling(self, trials: list[Trial]) -> list[Trial]:
        """Treat someone's grades of top hits like searchlab's own. Returns the rows that stay."""
        request, judgments = self._request, self._judgments
        if not (depth := pool_depth(trials, judgments)):
            self._notes += signs_of_pooling(trials, judgments)
            return trials
        if request.tune:
            _refuse_deeper(request)
        self._metrics = Metrics(request.metrics or _pool_metrics(depth))
        self._pool_depth = depth = max(depth, self._metrics.depth(self._testbed.hits))
        self._pooling = _Pooling(set(), [_POOLED_FILE])
        while not request.entrants and len(trials) > 2:
            if (coverage := Coverage.of(trials, judgments, depth)).can_decide():
                break
            unpooled = coverage.least_graded()
            trials = [trial for trial in trials if trial is not unpooled]
            self._notes.append(f"Left out, for too many ungraded hits: {unpooled.name}.")
        return trials

    def _cover(self, trials: list[Trial], depth: int) -> Coverage:
        coverage = Coverage.of(trials, self._judgments, depth)
        if coverage.can_decide():
            return coverage
        count, settled = len(coverage.pools), len(coverage.settled())
        raise SearchlabError(
            f"These grades cannot compare these rankers: in {count - settled:,} of "
            f"{count_queries(count)} the top {depth:,} still has ungraded hits that they place "
            f"differently, most of all those of {coverage.least_graded().name}. Compare only the "
            "rankers and ranks that were graded, or grade the rest on the page of `serve`."
        )

    def _keep_settled(self, coverage: Coverage) -> None:
        """Leave out each query where a missing grade could favour a ranker."""
        assert self._pooling
        settled = {pool.query for pool in coverage.settled()}
        for trial in coverage.trials:
            trial.keep_only(settled)
        self._notes += coverage.caveats()
        if changed := sum(query in settled for query, _ in self._pooling.changed):
            self._notes.append(
                f"Given before the document last changed: {plural(changed, 'grade')}."
            )
        if barren := len(self._judgments) - self._absent[0] - len(coverage.pools):
            self._notes.append(
                f"Left out, for no relevant document so far, which widens every difference: "
                f"{count_queries(barren)}."
            )
        self._notes += self._pooling.caveats

    def _promote(self, trials: list[Trial]) -> Promotion:
        """A default that is no row has a trial of its own, which leaves the verdict as it is."""
        assert self._metrics
        spec = default_ranker(self._snapshot)
        ranker = parse_ranker(spec)
        ours = [(trial, anchored(parse_ranker(trial.spec))) for trial in trials if trial.spec]
        challengers = [trial for trial, other in ours if other != ranker]
        if not challengers:
            return Promotion(spec, None, "no other ranker was compared")
        rows = (
            trial for trial, other in ours if other == ranker and "tuning" not in trial.settings
        )
        default = replace(next(rows, None) or self._try(spec, ranker), name=spec)
        queries = list(default.run)
        if self._pool_depth:
            coverage = Coverage.of([default, *challengers], self._judgments, self._pool_depth)
            if not coverage.can_decide():
                return Promotion(spec, None, "too many of its hits have no grade yet")
            queries = [pool.query for pool in coverage.settled()]
        judgments = {query: self._judgments[query] for query in queries}
        metric, sequential = self._metrics.names[0], bool(self._pool_depth)
        return promote(default, challengers, judgments, metric, sequential)

    def _read(self, path: os.PathLike[str]) -> Trial:
        places = renumbering(self._request.queries, self._judgments)
        depth = self._metrics.depth(self._testbed.hits) if self._metrics else 0
        trial = try_run_file(path, self._request.encoding, Field(self._testbed, places, depth))
        for caveat in trial.caveats:
            log.warning("%s %s.", trial.name, caveat)
        return trial

    def _try(
        self, name: str, ranker: Ranker, by_query: Mapping[str, Ranker] | None = None
    ) -> Trial:
        asked = by_query or dict.fromkeys(self._testbed.queries, ranker)
        done = count()

        def report() -> None:
            self._progress(f"Running {name}", next(done), len(asked))

        for leaf in leaves(ranker):
            if isinstance(leaf, MaxSim):  # Or it would be timed on an earlier row's work.
                model_of(self._snapshot.vectors(leaf.model)).token_encoder.forget()
        report()
        trial = try_ranker(self._testbed, name, asked, report)
        trial.spec, trial.settings = name, provenance(self._snapshot, ranker, self._testbed.hits)
        for model in trial.settings["models"]:
            if missing := model.get("missing"):
                trial.caveats.append(f"had no vectors for {plural(missing, 'document')}")
        return trial

    def _tune(self, spec: str, ranker: Ranker) -> Trial:
        assert self._metrics
        tried, metric = count(), self._metrics.names[0]

        def report() -> None:
            self._progress(f"Trying settings of {spec}", next(tried), None)

        report()
        fit = tune(self._testbed, ranker, self._judgments, metric, report)
        trial = self._try(f"tuned {spec}", ranker, fit.held_out)
        folds: dict[str, list[str]] = {}
        for query, own in fit.held_out.items():
            folds.setdefault(str(own), []).append(query)
        trial.spec = str(fit.whole)
        del trial.settings["spec"], trial.settings["options"]  # Each fold has its own.
        tuning = {"folds": FOLDS, "fitted_on_all": trial.spec, "held_out": folds}
        trial.settings = {"tuning": tuning} | trial.settings
        return trial
