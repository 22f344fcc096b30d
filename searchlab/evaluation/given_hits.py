"""Read the hits and scores that a caller's code gives, in whatever form it holds them."""

import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from searchlab.arrays import Floats, strictly_decreasing
from searchlab.errors import SearchlabError, UsageError
from searchlab.evaluation.runs import Ranking, Run
from searchlab.ingest.fields import BadRecordError, as_id
from searchlab.ingest.frames import Columns, Frame, has_labels, is_frame, is_pandas
from searchlab.ingest.qrels import DOCUMENT_COLUMNS, QUERY_COLUMNS
from searchlab.ingest.run_reader import frame_run, read_run

_LARGEST = float(np.finfo(np.float32).max) / 4  # Fusion subtracts one score from another.
_HITS = "hits are a list of ids, a list of (id, score) pairs, or {id: score}"


class GivenRun(NamedTuple):
    rankings: dict[str, Ranking]  # by query id
    is_reversed: bool = False  # Its scores mostly rise with its ranks, as distances do.
    file: str | None = None
    made_by: str | None = None  # what it says of its ranker, which may be a spec

    def hits(self, query: str) -> Ranking:
        return self.rankings.get(query) or as_ranking([])


def is_run(given: object) -> bool:
    return isinstance(given, os.PathLike | Mapping) or is_frame(given)


def are_hits(given: object) -> bool:
    """Whether it could be one query's hits, and is no run or spec."""
    if isinstance(given, Mapping):
        return not any(map(_is_list, given.values()))
    return _is_list(given) and not is_frame(given)


def load_run(name: str, given: Any, encoding: str | None, places: Mapping[str, str]) -> GivenRun:
    """From a file, a data frame, or hits by query id. `places` is the queries' `renumbering`."""
    if not isinstance(given, Mapping):
        file = os.fspath(given) if isinstance(given, os.PathLike) else None
        read = frame_run(given, name) if file is None else read_run(given, encoding)
        rankings = {query: _as_trec_eval_sorts(hits) for query, hits in read.scores.items()}
        return GivenRun(_renumbered(name, rankings, places), read.is_reversed, file, read.tag)
    rankings = {}
    for query, hits in given.items():
        try:
            rankings[as_id(query)] = as_ranking(hits)
        except BadRecordError as error:
            raise UsageError(f"In {name}, query {query!r:.40}: {error}.") from None
    if not rankings:
        raise UsageError(f"{name} holds no hits.")
    made_by = given.made_by if isinstance(given, Run) else None
    return GivenRun(_renumbered(name, rankings, places), made_by=made_by)


def as_ranking(hits: Any) -> Ranking:
    """A list keeps its order, and the first place of an id that it repeats."""
    if is_frame(hits):
        hits = _frame_hits(hits)
    elif isinstance(hits, Ranking):
        hits = list(zip(hits.ids, _plain(hits.scores), strict=True))
    if isinstance(hits := _plain(hits), Mapping):
        return _as_trec_eval_sorts({as_id(key): _as_score(score) for key, score in hits.items()})
    if not _is_list(hits) or isinstance(hits, Set):
        raise BadRecordError(f"{_HITS}, not {hits!r:.40}")
    pairs: dict[str, Any] = {}
    for key, score in map(_id_and_score, hits):
        pairs.setdefault(key, score)
    if all(score is None for score in pairs.values()):
        return Ranking(list(pairs), np.arange(len(pairs), 0, -1, dtype=np.float32))
    scores = [_as_score(score) for score in pairs.values()]
    if scores != sorted(scores, reverse=True):
        raise BadRecordError(
            "the scores of a ranked list must not rise; negate distances, or give {id: score} "
            "to have the hits sorted"
        )
    return Ranking(list(pairs), _in_same_order(scores))


def as_scores(given: Any, keys: Sequence[str]) -> Floats:
    """A score for each of these ids, from scores in their order or by id."""
    given = (
        dict(given.items()) if is_pandas(given, "Series") and has_labels(given) else _plain(given)
    )
    if isinstance(given, list) and given and all(_is_id_and_score(one, keys) for one in given):
        given = dict(map(_id_and_score, given))
    if isinstance(given, Mapping):
        by_id = {as_id(key): score for key, score in given.items()}
        if missing := [key for key in keys if key not in by_id]:
            raise BadRecordError(f"there is no score for the candidate {missing[0]!r}")
        given = [by_id[key] for key in keys]
    if not _is_list(given) or isinstance(given, Set):
        raise BadRecordError(f"expected a score for each candidate, not {given!r:.40}")
    if len(scores := list(given)) == 1 < len(keys) and _is_list(_plain(scores[0])):
        scores = list(_plain(scores[0]))  # One row of a matrix.
    if len(scores) != len(keys):
        raise BadRecordError(
            f"expected {len(keys)} scores, one for each candidate, not {len(scores)}"
        )
    return _in_same_order(list(map(_as_score, scores)))


def _frame_hits(frame: Frame) -> list[Any] | dict[Any, Any]:
    columns = Columns(frame)
    if len({*(columns.find(QUERY_COLUMNS) or ())}) > 1:
        raise BadRecordError("the frame has several queries' hits; give it as a run")
    keys = columns.require("document id", DOCUMENT_COLUMNS) if len(frame.columns) else []
    if (scores := columns.find(["score"])) is None:
        return keys
    return dict(zip(keys[::-1], scores[::-1], strict=True))


def _is_list(given: object) -> bool:
    is_scalar = isinstance(given, str | bytes) or getattr(given, "ndim", None) == 0
    return isinstance(given, Iterable) and not is_scalar


def _plain(given: Any) -> Any:
    """An array or a tensor as Python's numbers, and a pandas Series of ids' scores as a dict."""
    is_labelled = is_pandas(given, "Series") and has_labels(given)
    if is_labelled and (given.dtype.kind == "f" or given.index.inferred_type == "string"):
        return dict(given.items())
    return given.tolist() if hasattr(given, "tolist") else given


def _is_id_and_score(given: Any, keys: Sequence[str]) -> bool:
    """A pair of numbers may be a classifier's two logits, unless the first is a candidate's id."""
    if not (isinstance(given, tuple | list) and len(given) == 2):
        return False
    key = getattr(given[0], "id", given[0])
    return isinstance(key, str) or (isinstance(key, int | np.integer) and str(key) in keys)


def _id_and_score(hit: Any) -> tuple[str, Any]:
    if hasattr(hit, "id"):  # A Hit, or a Document.
        return as_id(hit.id), getattr(hit, "score", None)
    if not isinstance(hit := _plain(hit), tuple | list):
        return as_id(hit), None
    if len(hit) != 2:
        raise BadRecordError(f"{_HITS}, and one here is {hit!r:.40}")
    return as_id(_plain(getattr(hit[0], "id", hit[0]))), hit[1]


def _as_score(given: Any) -> float:
    if type(score := given) is not float:
        if isinstance(score := _plain(given), list) and len(score) == 1:
            [score] = score  # One column of a matrix.
        if not hasattr(score, "__float__") or _is_list(score):
            raise BadRecordError(f"a score must be a number, not {given!r:.40}")
    if (type(score) is int and abs(score) > sys.float_info.max) or not math.isfinite(score):
        raise BadRecordError(f"a score must be a finite number, not {score!s:.40}")
    return float(score)


def _rounded(scores: Any) -> Floats:
    rounded: Floats = np.clip(scores, -_LARGEST, _LARGEST).astype(np.float32)
    return rounded


def _in_same_order(scores: list[float]) -> Floats:
    """As float32, but scores that differ still do, such as two probabilities near 1."""
    distinct, places = np.unique(np.negative(scores), return_inverse=True)
    rounded: Floats = strictly_decreasing(_rounded(-distinct))[places]
    return rounded


def _as_trec_eval_sorts(scores: Mapping[str, float]) -> Ranking:
    """By score as a float32, then by id, and never by the stated rank."""
    rounded = _rounded(list(scores.values()))
    ids = [key for _, key in sorted(zip(rounded.tolist(), scores, strict=True), reverse=True)]
    return Ranking(ids, np.sort(rounded)[::-1].copy())


def _renumbered(
    name: str, rankings: dict[str, Ranking], places: Mapping[str, str]
) -> dict[str, Ranking]:
    if not (places and rankings.keys() <= places.keys()):
        return rankings
    renumbered = {places[query]: hits for query, hits in rankings.items()}
    if rankings.keys() <= set(places.values()) and list(renumbered) != list(rankings):
        raise SearchlabError(
            f"The ids in {name} could be the queries' own or the judgments' count from 1; "
            "give the queries the judgments' ids."
        )
    return renumbered
