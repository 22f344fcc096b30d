"""Ranking metrics, by ir_measures, which has trec_eval's definitions."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from typing import Any

import ir_measures
import numpy as np

from searchlab.arrays import Doubles
from searchlab.errors import SearchlabError, UsageError
from searchlab.ingest.qrels import Judgments

DEFAULT_METRICS = ("nDCG@10", "AP", "RR@10", "R@100")
MAX_CUTOFF = 100_000
_MAX_GAIN = 999  # trec_eval makes a table with a row for each level.
_GDEVAL_MAX_GRADE = 4

Values = dict[str, dict[str, float]]  # metric -> query -> value


class Metrics:
    def __init__(self, names: Iterable[str]) -> None:
        self._measures = {name: _parse(name) for name in names}
        self.names = list(self._measures)
        self._cutoffs = [measure.params.get("cutoff") for measure in self._measures.values()]
        self.deepest: int = max(cutoff or 0 for cutoff in self._cutoffs)

    def depth(self, hits: int) -> int:
        """How many of so many hits can change a value."""
        return min(self.deepest, hits) if all(self._cutoffs) else hits

    def is_count(self, name: str) -> bool:
        return str(self._measures[name].NAME).startswith("Num")

    def is_quality(self, name: str) -> bool:
        """Whether more is better. Of the others, such as NumRet, no value is the best."""
        measure = self._measures[name]
        return not self.is_count(name) or (measure.NAME == "NumRet" and "rel" in measure.params)

    def check_grades(self, grades: Iterable[Mapping[str, int]]) -> None:
        highest = max(max(given.values()) for given in grades)
        for name, measure in self._measures.items():
            is_gdevals = measure.NAME == "ERR" or measure.params.get("dcg") == "exp-log2"
            if is_gdevals and highest > _GDEVAL_MAX_GRADE:
                raise UsageError(
                    f"{name} takes grades of at most {_GDEVAL_MAX_GRADE}, and these judgments go "
                    f"up to {highest}; use nDCG, which takes any."
                )

    def measure(self, run: Mapping[str, Sequence[str]], judgments: Judgments) -> Values:
        """`run` has each query's ids, best first. A query with no hits scores 0."""
        queries = [query for query, ids in run.items() if ids]
        scores, grades = {}, {}
        # Metrics break ties differently, so scores are made distinct. Some need numeric ids.
        for number, query in enumerate(queries, 1):
            ranks = {key: rank for rank, key in enumerate(run[query])}
            scores[str(number)] = {str(rank): float(len(ranks) - rank) for rank in ranks.values()}
            grades[str(number)] = {
                str(ranks.setdefault(key, len(ranks))): grade
                for key, grade in judgments[query].items()
            }
        values = {measure: dict.fromkeys(run, 0.0) for measure in self._measures.values()}
        # Asked for together, a measure can be computed with another's options, such as its gains.
        alike = defaultdict(list)
        for measure in values if queries else ():
            alike[repr(measure).partition("@")[0]].append(measure)
        try:
            for group in alike.values():
                for result in ir_measures.iter_calc(group, grades, scores):
                    values[result.measure][queries[int(result.query_id) - 1]] = float(result.value)
        except ZeroDivisionError:  # as Accuracy is, where every hit is relevant
            raise SearchlabError(
                f"{' or '.join(self.names)} is undefined for the hits of one of these queries; "
                "use another metric."
            ) from None
        except Exception as error:  # Each of its providers fails in its own way.
            raise SearchlabError(
                f"ir_measures cannot compute {', '.join(self.names)} here ({_brief(error)})."
            ) from error
        return {name: values[measure] for name, measure in self._measures.items()}

    def scores(self, run: Mapping[str, Sequence[str]], judgments: Judgments) -> Doubles:
        """Each query's value of the first metric, in the order of the run."""
        return np.array(list(self.measure(run, judgments)[self.names[0]].values()))

    def overall(self, values: Values) -> dict[str, float]:
        """The mean over the queries; or the sum, for a count such as NumRet."""
        totals = {}
        for name, measure in self._measures.items():
            total = measure.aggregator()
            for value in values[name].values():
                total.add(value)
            totals[name] = float(total.result())
        return totals


def _parse(name: str) -> Any:
    """In any case, and by trec_eval's name too: `nDCG@10`, `ndcg@10` or `ndcg_cut_10`."""
    known = {key.lower(): key for key in ir_measures.measures.registry}
    spelt = re.sub(r"^\w+", lambda word: known.get(word[0].lower(), word[0]), name.strip())
    measure = None
    with suppress(ValueError), redirect_stdout(io.StringIO()):  # It prints what it skips.
        [measure] = ir_measures.parse_trec_measure(name)
    try:
        measure = ir_measures.parse_measure(spelt) if measure is None else measure
        _check_options(measure)
        ir_measures.calc_aggregate([measure], {"1": {"1": 1, "2": 0}}, {"1": {"1": 2.0, "2": 1.0}})
    except Exception as error:  # An unknown name is a NameError, and a bad option an assertion.
        raise UsageError(
            f"Cannot use the metric {name!r:.60} ({_brief(error)}); "
            "try one such as nDCG@10, P@5, AP, RR@10 or R@100."
        ) from None
    return measure


def _check_options(measure: Any) -> None:
    """In plain words, where ir_measures would show its internals."""
    for name, option in measure.SUPPORTED_PARAMS.items():
        is_required = option.required or (measure.NAME, name) == ("ERR", "cutoff")
        if is_required and name not in measure.params:
            example = f"{measure.NAME}@10" if name == "cutoff" else f"{measure.NAME}({name}=...)"
            raise ValueError(f"it needs its {name}, as in {example}")
    measure.validate_params()
    if not 1 <= measure.params.get("cutoff", 1) <= MAX_CUTOFF:
        raise ValueError(f"its cutoff must be from 1 to {MAX_CUTOFF:,}")
    if not 1 <= measure.params.get("rel", 1) <= _MAX_GAIN:
        raise ValueError(f"rel must be from 1 to {_MAX_GAIN}")
    gains = measure.params.get("gains", {}).values()
    if not all(isinstance(gain, int) and gain <= _MAX_GAIN for gain in gains):
        raise ValueError(f"its gains must be whole numbers up to {_MAX_GAIN}")


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
