"""The job behind `compare`: run each ranker on one commit, and sum up the trials."""

import logging
import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.comparison_data import EmbedEstimate, Promotion
from searchlab.evaluation.coverage import Coverage, pool_depth, signs_of_pooling
from searchlab.evaluation.cross_validation import FOLDS, is_tunable, tuned_trial
from searchlab.evaluation.judged import (
    count_absent_documents,
    judged_queries,
    self_hits,
)
from searchlab.evaluation.judges.judge_table import open_judge
from searchlab.evaluation.judges.people import people_for
from searchlab.evaluation.judges.refusals import check_language
from searchlab.evaluation.metrics import DEFAULT_METRICS, Metrics
from searchlab.evaluation.results import Comparison, summarise
from searchlab.evaluation.runs import TOP
from searchlab.evaluation.significance import differences
from searchlab.evaluation.trials import Row, Testbed, Trial, given_trial, run_trial
from searchlab.evaluation.verdict import count_queries
from searchlab.files import expand_home
from searchlab.ingest.beir import find_beir_folder
from searchlab.ingest.frames import Frame
from searchlab.ingest.qrels import Judgments, Qrels, as_judgments, read_judgments
from searchlab.jobs.default_specs import (
    MAX_RANKERS,
    default_specs,
    may_come_from_a_file,
    pooled_specs,
    why_no_rerank,
    with_rerank,
)
from searchlab.jobs.model_judging import fair_rows, judge_trials
from searchlab.messages import plural
from searchlab.progress import Progress
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.stored_specs import allow_endpoints
from searchlab.ranking.tree import anchored, standalone, vector_models
from searchlab.search.retrieval import default_ranker
from searchlab.search.search_request import checked
from searchlab.store.snapshot import Snapshot

log = logging.getLogger(__name__)

# TREC's depth, to which AP is measured.
_HITS = 1000
_POOLED_FILE = (
    "These judgments are grades of some rankers' top hits, which may have stopped at a winner. So "
    "the test is sequential, and full judgments would give smaller scores and differences."
)

_File = str | os.PathLike[str]
_Qrels = _File | Mapping[str, Mapping[str, int]] | Frame | None
_Rows = Sequence[Row | str]  # A spec here is one that nobody vouches for, so it reads no file.
_Changed = Set[tuple[str, str]]  # each query and document that changed since its grade


@dataclass(frozen=True)
class ComparisonRequest:
    queries: Mapping[str, str] | None  # None for the index's stored queries, and their grades
    judgments: Judgments | None
    rankers: _Rows
    metrics: Sequence[str]
    tune: bool
    against_default: bool  # whether to test them against the index's default too
    judge: _File | None = None  # a model that grades the top hits


def input_files(queries: _File, qrels: _Qrels) -> tuple[_File, _Qrels]:
    """A folder in BEIR's layout stands for its queries and, unless others are given, its qrels."""
    if not expand_home(queries).is_dir():
        return queries, qrels
    if not (folder := find_beir_folder(queries)):
        raise UsageError(
            f"The folder {queries} is not in BEIR's layout, with corpus.jsonl, queries.jsonl and "
            "qrels/test.tsv; name a file of queries, and one of judgments."
        )
    if qrels is None:
        log.info("Using the judgments in %s.", qrels := folder.qrels)
    return folder.queries, qrels


def judgments_for(
    queries: Mapping[str, str] | None,
    qrels: _Qrels,
    encoding: str | None,
) -> Judgments | None:
    if qrels is None:
        return None
    if queries is None:
        raise UsageError("Judgments need their queries; give both, or neither for the stored.")
    if isinstance(qrels, str | os.PathLike):
        return read_judgments(qrels, encoding)
    return as_judgments(qrels)


def compare(snapshot: Snapshot, request: ComparisonRequest, progress: Progress) -> Comparison:
    allow_endpoints(snapshot, (row.ranker for row in request.rankers if isinstance(row, Row)))
    if request.against_default and not snapshot.is_writable:
        raise snapshot.refusal("`against_default=True`")
    if request.judge is not None:
        return _compare_by_judge(snapshot, request, request.judge, progress, bool(request.rankers))
    if request.queries is None:
        graded = snapshot.grades.read()
        _refuse_deeper(request)
        if not any(any(grades.values()) for grades in graded.grades.values()):
            lack = "no relevant document" if graded.grades else "no grades"
            raise SearchlabError(
                f"This index keeps {lack} yet; grade hits on the page of `searchlab serve`, or "
                "give files of QUERIES and QRELS."
            )
        specs = request.rankers or pooled_specs(snapshot)
        request = replace(request, queries=graded.queries, judgments=graded.grades, rankers=specs)
        return _compare(_testbed(snapshot, request, TOP), request, progress, graded.changed)
    if request.judgments is None and (request.metrics or request.tune or request.against_default):
        raise UsageError("`metrics=...`, `tune=True` and `against_default=True` need judgments.")
    if not (isinstance(request.judgments, Qrels) and request.judgments.marks):
        return _compare(_testbed(snapshot, request, None), request, progress)
    _refuse_deeper(request)
    if not request.rankers:
        pooled = request.judgments.pooled_rankers()
        if not may_come_from_a_file(snapshot, pooled):
            raise UsageError(
                f"These grades are for the rankers {list(pooled)!r:.300}, which a file alone "
                "cannot make searchlab run; name the rankers to compare."
            )
        request = replace(request, rankers=pooled)
    return _compare(_testbed(snapshot, request, TOP), request, progress)


def _compare(
    testbed: Testbed,
    request: ComparisonRequest,
    progress: Progress,
    changed: _Changed | None = None,
) -> Comparison:
    """Only the index's stored grades know what has `changed`."""
    rows, notes = _rows(testbed.snapshot, request)  # The notes are caveats that concern every row.
    trials, tunable = _run_trials(testbed, rows, request, progress)
    promotion = None
    wanted = testbed.metrics.depth(_HITS) if testbed.metrics else 0
    if testbed.hits < min(wanted, testbed.snapshot.size):
        notes.append(f"This index gives {testbed.hits:,} hits, and a metric looks at {wanted:,}.")
    notes += _self_hit_notes(testbed)
    if testbed.metrics and not testbed.pool_depth:
        if depth := pool_depth(trials, testbed.judgments):
            # They turn out to be someone's grades of the top hits.
            if request.tune:
                _refuse_deeper(request)
            metrics = _metrics(request, depth)
            depth = max(depth, metrics.depth(testbed.hits))
            testbed = testbed._replace(metrics=metrics, pool_depth=depth)
            while not request.rankers and len(trials) > 2:
                if (coverage := Coverage(trials, testbed.judgments, depth)).can_decide:
                    break
                unpooled = coverage.least_graded()
                trials = [trial for trial in trials if trial is not unpooled]
                notes.append(f"Left out, for too many ungraded hits: {unpooled.name}.")
        else:
            notes += signs_of_pooling(trials, testbed.judgments)
    metric = testbed.metrics.names[0] if testbed.metrics else ""
    trials += [tuned_trial(testbed, row, metric, progress) for row in tunable]
    if testbed.pool_depth:
        coverage = Coverage(trials, testbed.judgments, testbed.pool_depth)
        coverage.check()
    if request.against_default:
        promotion = _promotion(testbed, trials, metric, progress)
    if testbed.pool_depth:
        # Leave out each query in which a missing grade could favour a ranker.
        trials = [trial.only(coverage.settled) for trial in trials]
        notes += _pool_notes(testbed, coverage, changed)
    for note in notes:
        log.warning("%s", note)
    return summarise(
        testbed, trials, notes, promotion, _full_embed(testbed.snapshot, trials, progress)
    )


def compare_by_judge_alone(
    snapshot: Snapshot, judge: _File, specs: Sequence[str], progress: Progress
) -> Comparison:
    """On the stored queries, without their grades. A ranker with the judge's model is left out."""
    request = ComparisonRequest(None, {}, specs, (), tune=False, against_default=False)
    return _compare_by_judge(snapshot, request, judge, progress, are_named=False)


def _compare_by_judge(
    snapshot: Snapshot, request: ComparisonRequest, name: _File, progress: Progress, are_named: bool
) -> Comparison:
    _refuse_deeper(request)
    if request.against_default:
        raise UsageError(
            "A model's grades are too weak a ground for `against_default=True`; read its verdict, "
            "and set the default ranker yourself."
        )
    metrics = _metrics(request, TOP)
    people = people_for(snapshot, request.queries, request.judgments)
    if request.queries is None and not request.rankers and snapshot.grades.rankers():
        request = replace(request, rankers=pooled_specs(snapshot))
    testbed = _testbed(snapshot, replace(request, queries=people.queries, judgments=None), None)
    testbed = people.prepared(testbed, metrics)
    judge = open_judge(name)
    check_language(snapshot, judge, testbed.queries.values())
    rows, notes = _rows(snapshot, request)
    rows, left_out = fair_rows(snapshot, judge, rows, are_named)
    trials, _ = _run_trials(testbed, rows, request, progress)
    testbed, trials, summary, on_grades = judge_trials(testbed, trials, judge, people, progress)
    notes += [*left_out, *_self_hit_notes(testbed), *on_grades]
    for note in notes:
        log.warning("%s", note)
    return summarise(testbed, trials, notes, None, _full_embed(snapshot, trials, progress), summary)


def _self_hit_notes(testbed: Testbed) -> list[str]:
    count = count_queries(len(testbed.self_hits))
    note = f"Left out of its own hits, as in BEIR, for being a document too: {count}."
    return [note] if testbed.self_hits else []


def _refuse_deeper(request: ComparisonRequest) -> None:
    if request.tune or (request.metrics and Metrics(request.metrics).depth(_HITS) > TOP):
        raise UsageError(
            f"These grades cover the rankers' top {TOP}, so they serve neither `tune=True` nor a "
            "metric that looks deeper: both would count hits that nobody graded as not relevant."
        )


def _metrics(request: ComparisonRequest, depth: int | None) -> Metrics:
    usual = [f"{name}@{depth}" for name in ("nDCG", "P", "RR")] if depth else DEFAULT_METRICS
    return Metrics(request.metrics or usual)


def _testbed(snapshot: Snapshot, request: ComparisonRequest, depth: int | None) -> Testbed:
    """There is a `depth` if the judgments are known to be grades of so many top hits."""
    if len(request.rankers) > MAX_RANKERS:
        raise UsageError(f"A comparison can have at most {MAX_RANKERS} rankers.")
    queries, judgments = request.queries or {}, request.judgments or {}
    metrics, absent, copies = None, (0, 0), set()
    if request.judgments is not None:
        metrics = _metrics(request, depth)
        queries, absent_queries = judged_queries(queries, judgments)
        absent = absent_queries, count_absent_documents(snapshot, queries, judgments)
        metrics.check_grades(judgments[query] for query in queries)
        # In a pool, a query's own document was shown and graded like any other.
        copies = set() if depth else self_hits(snapshot, queries, judgments)
    if len(queries) < (FOLDS if request.tune else 1):
        raise UsageError(f"It takes a query to compare, and {FOLDS} judged ones to tune.")
    texts = dict(zip(queries, checked(list(queries.values())), strict=True))
    hits = min(max(_HITS, metrics.deepest if metrics else 0), snapshot.max_hits)
    return Testbed(snapshot, texts, judgments, set(), hits, absent, metrics, depth).leaving_out(
        copies
    )


def _rows(snapshot: Snapshot, request: ComparisonRequest) -> tuple[list[Row], list[str]]:
    """The rows to compare, and notes on any default ranker that is left out."""
    rows, notes = request.rankers or default_specs(snapshot), []
    if not (request.rankers or snapshot.serving_sets):
        if problem := why_no_rerank(snapshot):
            rows, notes = [spec for spec in rows if spec != "rerank"], [problem]
        else:
            rows = with_rerank(default_specs(snapshot))
    return [_ready(snapshot, row) for row in rows], notes


def _full_embed(
    snapshot: Snapshot, trials: list[Trial], progress: Progress
) -> EmbedEstimate | None:
    """For the first model that a row used and the index has no vectors of."""
    if not snapshot.is_writable:
        return None
    for model in vector_models(trial.ranker for trial in trials if trial.ranker):
        if not (source := QueryBatch(snapshot, []).vectors(model)).stored:
            from searchlab.jobs.embed_estimate import estimate_embed  # It imports the encoders.

            return estimate_embed(snapshot, source.model.model, progress)
    return None


def _run_trials(
    testbed: Testbed, rows: list[Row], request: ComparisonRequest, progress: Progress
) -> tuple[list[Trial], list[Row]]:
    """A trial for each row, and the rows that are still to be tuned."""
    snapshot = testbed.snapshot
    # Whatever can fail does so before any long work, and models load outside the timing.
    runs = {row.name: given_trial(testbed, row.name, row.run) for row in rows if row.run}
    ours = {row.name: row for row in rows if not row.run}
    defaults = [_ready(snapshot, default_ranker(snapshot))] if request.against_default else []
    query, longest = max(testbed.queries.items(), key=lambda pair: len(pair[1]))
    for row in [*ours.values(), *defaults]:
        row.ranker.recall(QueryBatch(snapshot, [longest], ids=[query]), testbed.hits)
    tunable = [row for row in ours.values() if request.tune and is_tunable(row.ranker)]
    if request.tune and not tunable:
        raise UsageError("`tune=True` fits k1, b and fusion weights, and these rankers have none.")
    trials = [runs[row.name] if row.run else run_trial(testbed, row, progress) for row in rows]
    return trials, tunable


def _ready(snapshot: Snapshot, row: Row | str) -> Row:
    if isinstance(row, str):
        return Row(row, parse_ranker(row), row)
    if (ranker := standalone(row.ranker, snapshot)) is not row.ranker:
        log.warning("%s only scores candidates, so its row is '%s'.", row.name, ranker)
    return row._replace(ranker=ranker)


def _promotion(testbed: Testbed, trials: list[Trial], metric: str, progress: Progress) -> Promotion:
    """The highest scorer of those that clearly beat the index's default ranker.

    Holm's correction covers every challenger, since the best of many looks good by chance. A tuned
    one is tested by its held-out scores. A default that is no row gets a trial for this alone.
    """
    spec = default_ranker(testbed.snapshot)
    ranker = parse_ranker(spec)
    ours = [(trial, anchored(parse_ranker(trial.spec))) for trial in trials if trial.spec]
    challengers = [trial for trial, other in ours if other != ranker]
    if not challengers:
        kind = "that can be saved " * any(not trial.spec for trial in trials)
        return Promotion(spec, None, f"no other ranker {kind}was compared")
    rows = (trial for trial, other in ours if other == ranker and "tuning" not in trial.settings)
    compared = [
        next(rows, None) or run_trial(testbed, Row(spec, ranker, spec), progress),
        *challengers,
    ]
    if depth := testbed.pool_depth:
        coverage = Coverage(compared, testbed.judgments, depth)
        if not coverage.can_decide:
            return Promotion(spec, None, "too many of its hits have no grade yet")
        compared = [trial.only(coverage.settled) for trial in compared]
    metrics = Metrics([metric])
    baseline, *others = (metrics.scores(trial.ids(), testbed.judgments) for trial in compared)
    gains = zip(differences(baseline, others, sequential=bool(depth)), challengers, strict=True)
    clear = [(gain.mean, trial) for gain, trial in gains if gain.is_significant and gain.mean > 0]
    if not clear:
        return Promotion(spec, None, f"no ranker here clearly beats it in {metric}")
    _, best = max(clear, key=lambda pair: pair[0])
    return Promotion(spec, best.spec, f"it clearly beats {spec} in {metric}")


def _pool_notes(testbed: Testbed, coverage: Coverage, changed: _Changed | None) -> list[str]:
    notes = list(coverage.caveats())
    if stale := sum(query in coverage.settled for query, _ in changed or ()):
        notes.append(f"Given before the document last changed: {plural(stale, 'grade')}.")
    if no_relevant := len(testbed.judgments) - testbed.absent[0] - len(coverage.pools):
        notes.append(
            "Left out, for no relevant document so far, which widens every difference: "
            f"{count_queries(no_relevant)}."
        )
    return [*notes, _POOLED_FILE] if changed is None else notes
