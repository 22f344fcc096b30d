"""The job behind `compare`: give each ranker its turn on one commit, and sum them up."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from searchlab.api.progress import Progress
from searchlab.api.querying import checked
from searchlab.encoding.names import short_name
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.judged import count_absent_documents, judged_queries, renumbering
from searchlab.evaluation.metrics import DEFAULT_METRICS, Metrics
from searchlab.evaluation.pooling import METRIC, Pool
from searchlab.evaluation.provenance import provenance
from searchlab.evaluation.results import Comparison, Evidence
from searchlab.evaluation.run_files import Field, try_run_file
from searchlab.evaluation.runs import TOP
from searchlab.evaluation.scoring import summarise
from searchlab.evaluation.trials import Trial, try_ranker
from searchlab.evaluation.tuning import FOLDS, is_tunable, tune
from searchlab.evaluation.verdict import count_queries
from searchlab.ingest.judgments import Judgments
from searchlab.ranking.batch import Batch
from searchlab.ranking.cascade import Rerank
from searchlab.ranking.contract import Ranker
from searchlab.ranking.maxsim import MaxSim
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import leaves
from searchlab.store.grades import Graded, read_graded
from searchlab.store.location import embed_command
from searchlab.store.snapshot import Snapshot
from searchlab.wording import plural

log = logging.getLogger(__name__)

# TREC's depth, to which AP is measured.
_HITS = 1000
_OPENING_CHARACTERS = 201
MAX_RANKERS = 50
_POOL_METRICS = METRIC, f"P@{TOP}", f"RR@{TOP}"


@dataclass(frozen=True)
class Contest:
    queries: Mapping[str, str]
    judgments: Judgments | None
    entrants: Sequence[str | os.PathLike[str]]  # specs, and run files
    metrics: Sequence[str]
    tune: bool
    encoding: str | None


def compare_by_grades(snapshot: Snapshot, contest: Contest, progress: Progress) -> Comparison:
    """With the queries and grades that the index keeps, in place of the contest's."""
    graded, metrics = read_graded(snapshot.connection), contest.metrics or _POOL_METRICS
    if contest.tune or Metrics(metrics).depth(_HITS) > TOP:
        raise UsageError(
            f"Stored grades cover the rankers' top {TOP}, so they serve neither --tune nor a "
            "metric that looks deeper; `searchlab judgments` saves them as files, which serve both."
        )
    if not any(any(own.values()) for own in graded.grades.values()):
        lack = "no relevant document" if graded.grades else "no grades"
        raise SearchlabError(
            f"This index keeps {lack} yet; grade hits on the page of `searchlab serve`, or give "
            "files of QUERIES and QRELS."
        )
    contest = replace(contest, queries=graded.queries, judgments=graded.grades, metrics=metrics)
    return compare(snapshot, contest, progress, graded)


def compare(
    snapshot: Snapshot, contest: Contest, progress: Progress, graded: Graded | None = None
) -> Comparison:
    if contest.judgments is None and (contest.metrics or contest.tune):
        raise UsageError("--metric and --tune need judgments.")
    if len(contest.entrants) > MAX_RANKERS:
        raise UsageError(f"A comparison can have at most {MAX_RANKERS} rankers.")
    return _Comparing(snapshot, contest, progress).run(graded)


class _Comparing:
    def __init__(self, snapshot: Snapshot, contest: Contest, progress: Progress) -> None:
        self._snapshot = snapshot
        self._contest = contest
        self._progress = progress
        self._judgments = contest.judgments or {}
        self._metrics, self._absent = None, (0, 0)
        queries = contest.queries
        if contest.judgments is not None:
            self._metrics = Metrics(contest.metrics or DEFAULT_METRICS)
            queries, absent = judged_queries(queries, self._judgments)
            self._absent = absent, count_absent_documents(queries, self._judgments, snapshot.has_id)
        if len(queries) < (FOLDS if contest.tune else 1):
            raise UsageError(f"It takes a query to compare, and {FOLDS} judged ones to tune.")
        self._queries = dict(zip(queries, checked(list(queries.values())), strict=True))
        self._relevant = {
            query: {
                key: snapshot.ordinal_of(key) if snapshot.has_id(key) else None
                for key, grade in self._judgments[query].items()
                if grade > 0
            }
            for query in (queries if self._metrics else ())
        }
        deepest = max(_HITS, self._metrics.deepest if self._metrics else 0)
        self._hits = min(deepest, max(snapshot.size, 1))

    def run(self, graded: Graded | None) -> Comparison:
        entrants = self._contest.entrants or default_specs(self._snapshot)
        if not (self._contest.entrants or self._snapshot.serving_sets):
            log.warning(
                "This index has no vectors; run `%s` to compare dense and rerank too.",
                embed_command(self._snapshot.folder),
            )
        # Whatever can fail does so before any long work, and models load outside the timing.
        rankers = {own: parse_ranker(own) for own in entrants if isinstance(own, str)}
        files = {own: self._read(own) for own in entrants if not isinstance(own, str)}
        for ranker in rankers.values():
            ranker.recall(Batch(self._snapshot, [max(self._queries.values(), key=len)]), self._hits)
        tunable = [spec for spec, own in rankers.items() if self._contest.tune and is_tunable(own)]
        if self._contest.tune and not tunable:
            raise UsageError("--tune fits k1, b and fusion weights, and these rankers have none.")
        trials = [
            self._try(own, rankers[own]) if isinstance(own, str) else files[own] for own in entrants
        ]
        trials += [self._tune(spec, rankers[spec]) for spec in tunable]
        notes = self._keep_settled(trials, graded) if graded else []
        shown = {key for own in trials for query in self._queries for key in own.top(query)}
        openings = self._snapshot.openings(
            shown.union(*self._relevant.values()), _OPENING_CHARACTERS
        )
        name, size = self._snapshot.folder.resolve().name, self._snapshot.size
        evidence = Evidence(name, size, self._queries, self._judgments, trials, openings)
        return summarise(evidence, self._metrics, self._absent, bool(graded), notes)

    def _keep_settled(self, trials: list[Trial], graded: Graded) -> list[str]:
        """Leave out each query where a missing grade could favour a ranker. Returns the caveats."""
        pools = [Pool.of(query, [own.top(query) for own in trials]) for query in self._queries]
        settled = {own.query: own for own in pools if own.is_settled(graded.grades)}
        if not settled:
            raise SearchlabError(
                "Each query with a relevant document still has ungraded hits that these rankers "
                "place differently; grade them on the page of `searchlab serve`."
            )
        self._queries = {query: self._queries[query] for query in settled}
        for trial in trials:
            trial.keep_only(settled)
        notes = []
        if left_out := len(pools) - len(settled):
            notes.append(
                f"Left out, for ungraded hits that these rankers place differently: "
                f"{count_queries(left_out)}."
            )
        if agreed := sum(key not in graded.grades[q] for q in settled for key in settled[q].agreed):
            notes.append(
                f"Ungraded, at the same rank for every ranker, and so lowering every score: "
                f"{plural(agreed, 'hit')}."
            )
        if changed := sum(query in settled for query, _ in graded.changed):
            notes.append(f"Given before the document last changed: {plural(changed, 'grade')}.")
        if barren := len(graded.grades) - len(pools):
            notes.append(
                f"Left out, for no relevant document so far, which widens every difference: "
                f"{count_queries(barren)}."
            )
        for note in notes:
            log.warning("%s", note)
        return notes

    def _read(self, path: os.PathLike[str]) -> Trial:
        places = renumbering(self._contest.queries, self._judgments)
        depth = self._metrics.depth(self._hits) if self._metrics else 0
        field = Field(self._queries, places, self._relevant, self._snapshot.has_id, depth)
        trial = try_run_file(path, self._contest.encoding, field)
        for caveat in trial.caveats:
            log.warning("%s %s.", trial.name, caveat)
        return trial

    def _try(
        self, name: str, ranker: Ranker, by_query: Mapping[str, Ranker] | None = None
    ) -> Trial:
        asked = {
            q: (text, by_query[q] if by_query else ranker) for q, text in self._queries.items()
        }
        done = count()

        def report() -> None:
            self._progress(f"Running {name}", next(done), len(asked))

        for leaf in leaves(ranker):
            if isinstance(leaf, MaxSim):  # Or it would be timed on an earlier row's work.
                self._snapshot.vectors(leaf.model).token_encoder.forget()
        report()
        trial = try_ranker(self._snapshot, name, asked, self._relevant, self._hits, report)
        trial.spec, trial.settings = name, provenance(self._snapshot, ranker, self._hits)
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
        fit = tune(
            self._snapshot, ranker, self._queries, self._judgments, metric, self._hits, report
        )
        trial = self._try(f"tuned {spec}", ranker, fit.held_out)
        folds: dict[str, list[str]] = {}
        for query, own in fit.held_out.items():
            folds.setdefault(str(own), []).append(query)
        trial.spec = str(fit.whole)
        del trial.settings["spec"], trial.settings["options"]  # Each fold has its own.
        tuning = {"folds": FOLDS, "fitted_on_all": trial.spec, "held_out": folds}
        trial.settings = {"tuning": tuning} | trial.settings
        return trial


def default_specs(snapshot: Snapshot) -> list[str]:
    specs = ["tfidf", "bm25"]
    if snapshot.serving_sets:
        others = [Rerank(model=short_name(own.model)) for own in snapshot.serving_sets[1:]]
        specs += ["dense", "rerank", *map(str, others)]
    return list(dict.fromkeys([*specs, snapshot.saved_ranker or specs[0]]))
