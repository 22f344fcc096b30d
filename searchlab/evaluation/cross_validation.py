"""Fit k1, b and fusion weights by cross-validation, so that no query scores its own fit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

from searchlab.arrays import Doubles, Longs
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.trials import Row, Testbed, Trial, run_trial
from searchlab.lexical.term_weights import Bm25
from searchlab.progress import Progress
from searchlab.ranking.cascade import Cascade, Rerank
from searchlab.ranking.contract import Ranker
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.hybrid import Hybrid
from searchlab.ranking.lexical import Bm25Ranker
from searchlab.ranking.query_batch import QueryBatch

FOLDS = 5
_ROUNDS = 2
_BATCH = 256
_K1 = 0.6, 0.9, 1.2, 1.6, 2.2, 3
_B = 0.3, 0.45, 0.6, 0.75, 0.9, 1
_WEIGHTS = 0.25, 0.5, 0.8, 1, 1.25, 2, 4


def is_tunable(ranker: Ranker) -> bool:
    return any(_variants(ranker))


def tuned_trial(testbed: Testbed, row: Row, metric: str, progress: Progress) -> Trial:
    """Each query is run with the settings that were fitted on the other folds."""
    ranker, keys = row.ranker, list(testbed.queries)
    scores = _scorer(
        testbed, Metrics([metric]), partial(progress, f"Trying settings of {row.name}")
    )
    folds = np.random.default_rng(0).permutation(len(keys)) % FOLDS
    fits = [_climb(ranker, scores, np.flatnonzero(folds != fold)) for fold in range(FOLDS)]
    by_query = {key: fits[fold] for key, fold in zip(keys, folds, strict=True)}
    # This is the one to use afterwards. It has seen every query, so it is never scored.
    fitted_on_all = str(_climb(ranker, scores, np.arange(len(keys))))
    trial = run_trial(testbed, Row(f"tuned {row.name}", ranker), progress, by_query)
    held_out: dict[str, list[str]] = {}
    for query, fit in by_query.items():
        held_out.setdefault(str(fit), []).append(query)
    tuning = {"folds": FOLDS, "fitted_on_all": fitted_on_all, "held_out": held_out}
    shared = {key: value for key, value in trial.settings.items() if key not in ("spec", "options")}
    return replace(trial, spec=row.spec and fitted_on_all, settings={"tuning": tuning} | shared)


def _scorer(
    testbed: Testbed, metrics: Metrics, report: Callable[[int, None], object]
) -> Callable[[Ranker], Doubles]:
    """A cached function from a ranker to its score on each query."""
    keys, depth, tried = list(testbed.queries), metrics.depth(testbed.hits), count()
    groups = [keys[start : start + _BATCH] for start in range(0, len(keys), _BATCH)]
    # The batches keep their vectors and a cross-encoder's scores from one setting to the next.
    batches = [
        QueryBatch(testbed.snapshot, [testbed.queries[key] for key in group], ids=group)
        for group in groups
    ]

    @cache
    def scores(ranker: Ranker) -> Doubles:
        run: dict[str, list[str]] = {}
        for group, batch in zip(groups, batches, strict=True):
            rankings, _ = testbed.rank(ranker, batch, group, depth)
            run |= {key: ranking.ids for key, ranking in zip(group, rankings, strict=True)}
        report(next(tried), None)
        return metrics.scores(run, testbed.judgments)

    report(next(tried), None)
    return scores


def _climb(ranker: Ranker, scores: Callable[[Ranker], Doubles], training: Longs) -> Ranker:
    """Coordinate ascent: fit one parameter at a time. On a tie its value stays."""
    for _ in range(_ROUNDS):
        for parameter in range(len(list(_variants(ranker)))):
            choices = [ranker, *list(_variants(ranker))[parameter]]
            ranker = max(choices, key=lambda choice: round(scores(choice)[training].mean(), 9))
    return ranker


def _variants(ranker: Ranker) -> Iterator[list[Ranker]]:
    """For each tunable parameter in the spec, the whole ranker at each of that one's values."""
    if isinstance(ranker, Cascade):
        for stages in _variants(ranker.first):
            yield [Cascade(stage, ranker.second) for stage in stages]
        for stages in _variants(ranker.second):
            yield [Cascade(ranker.first, stage) for stage in stages]
    elif isinstance(ranker, Fusion):
        members, weights = ranker.members, ranker.weights
        for place, member in enumerate(members):
            for others in _variants(member):
                yield [replace(ranker, members=_with(members, place, other)) for other in others]
        for place in range(1, len(members)):  # Only the ratios matter, so the first weight stays.
            yield [replace(ranker, weights=_with(weights, place, weight)) for weight in _WEIGHTS]
    elif isinstance(ranker, Rerank | Hybrid):
        yield [replace(ranker, dense=weight) for weight in _WEIGHTS]
    if isinstance(ranker, Hybrid):
        yield from _bm25_variants(ranker)
    elif isinstance(ranker, Bm25Ranker):
        for weightings in _bm25_variants(ranker.weighting):
            yield [replace(ranker, weighting=weighting) for weighting in weightings]


def _bm25_variants(settings: Hybrid | Bm25) -> list[list[Any]]:
    return [[replace(settings, k1=k1) for k1 in _K1], [replace(settings, b=b) for b in _B]]


def _with(items: tuple[Any, ...], place: int, item: object) -> tuple[Any, ...]:
    return *items[:place], item, *items[place + 1 :]
