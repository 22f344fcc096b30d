"""Fit k1, b and fusion weights by cross-validation, so that no query scores its own fit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Doubles, Longs
from searchlab.evaluation.metrics import Metrics
from searchlab.evaluation.trials import Testbed
from searchlab.ingest.qrels import Judgments
from searchlab.lexical.term_weights import Bm25
from searchlab.ranking.cascade import Rerank
from searchlab.ranking.contract import Ranker
from searchlab.ranking.fusion import Fusion
from searchlab.ranking.hybrid import Hybrid
from searchlab.ranking.lexical import Lexical
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.tree import rewritten

FOLDS = 5
_ROUNDS = 2
_BATCH = 256
_BM25 = {"k1": (0.6, 0.9, 1.2, 1.6, 2.2, 3), "b": (0.3, 0.45, 0.6, 0.75, 0.9, 1)}
_WEIGHTS = 0.25, 0.5, 0.8, 1, 1.25, 2, 4


class Fit(NamedTuple):
    held_out: dict[str, Ranker]  # for each query, fitted on the other folds
    whole: Ranker  # fitted on every query: the one to use, which is never scored


def is_tunable(ranker: Ranker) -> bool:
    return bool(_knobs(ranker))


def tune(
    testbed: Testbed,
    ranker: Ranker,
    judgments: Judgments,
    metric: str,
    on_setting: Callable[[], None],
) -> Fit:
    keys, metrics = list(testbed.queries), Metrics([metric])
    depth = metrics.depth(testbed.hits)
    groups = [keys[start : start + _BATCH] for start in range(0, len(keys), _BATCH)]
    # The batches keep their vectors and a cross-encoder's scores from one setting to the next.
    batches = [
        QueryBatch(testbed.snapshot, [testbed.queries[key] for key in group]) for group in groups
    ]

    @cache
    def scores(setting: Ranker) -> Doubles:
        ids = [
            ranking.ids
            for group, batch in zip(groups, batches, strict=True)
            for ranking in testbed.rank(setting, batch, group, depth)[0]
        ]
        values = metrics.measure(dict(zip(keys, ids, strict=True)), judgments)
        on_setting()
        return np.array(list(values[metric].values()))

    folds = np.random.default_rng(0).permutation(len(keys)) % FOLDS
    fits = [_climb(ranker, scores, np.flatnonzero(folds != fold)) for fold in range(FOLDS)]
    held_out = {key: fits[fold] for key, fold in zip(keys, folds, strict=True)}
    return Fit(held_out, _climb(ranker, scores, np.arange(len(keys))))


def _climb(ranker: Ranker, scores: Callable[[Ranker], Doubles], training: Longs) -> Ranker:
    """Turn one knob at a time. On a tie it stays where it is."""
    for _ in range(_ROUNDS):
        for knob in range(len(_knobs(ranker))):
            choices = [ranker, *_knobs(ranker)[knob]]
            ranker = max(choices, key=lambda own: round(scores(own)[training].mean(), 9))
    return ranker


def _knobs(ranker: Ranker) -> list[list[Ranker]]:
    """For each knob of each part, the whole ranker at each of its settings."""
    parts: list[Ranker] = []

    def note(part: Ranker) -> Ranker:
        parts.append(part)
        return part

    def swapped(place: int, new: Ranker) -> Ranker:
        places = count()
        return rewritten(ranker, lambda part: new if next(places) == place else part)

    rewritten(ranker, note)
    return [
        [swapped(place, setting) for setting in knob]
        for place, part in enumerate(parts)
        for knob in _own_knobs(part)
    ]


def _own_knobs(part: Ranker) -> Iterator[list[Ranker]]:
    changes: list[list[dict[str, Any]]] = []
    bm25: list[list[dict[str, Any]]] = [[{name: v} for v in grid] for name, grid in _BM25.items()]
    if isinstance(part, Lexical) and isinstance(part.weighting, Bm25):
        changes = [[{"weighting": replace(part.weighting, **own)} for own in knob] for knob in bm25]
    elif isinstance(part, Rerank | Hybrid):
        changes = [[{"dense": weight} for weight in _WEIGHTS], *bm25 * isinstance(part, Hybrid)]
    elif isinstance(part, Fusion):  # Only the weights' ratios matter, so the first stays.
        changes = [
            [
                {"weights": (*part.weights[:n], weight, *part.weights[n + 1 :])}
                for weight in _WEIGHTS
            ]
            for n in range(1, len(part.members))
        ]
    holder: Any = part
    return ([replace(holder, **change) for change in knob] for knob in changes)
