"""From a judge's scores to the grades 0, 1 and 2, and how those stand to people's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from searchlab.ingest.qrels import Judgments
from searchlab.messages import plural

# A judge has tastes of its own, which more queries do not average out. So a lead counts only if
# it clearly exceeds this, which is the least that left no wrong verdict on development queries.
MARGIN = 0.04
# Of a pool that a judge has only ordered, so many documents can get a 2, and so many a 1 or 2.
CUTOFFS = 3, 10


class Concordance(NamedTuple):
    """Of two documents that people grade differently for a query, does the judge agree?"""

    pairs: int
    share: float  # that it puts in the same order, with a tie as half. Chance gives 0.5.

    def __str__(self) -> str:
        return (
            f"Where people grade two hits differently ({plural(self.pairs, 'pair')}), the model "
            f"orders {self.share:.0%} the same way; chance gives 50%."
        )


@dataclass(frozen=True)
class ModelGrades:
    """In each method, `people` are grades of 0, 1 and 2."""

    scores: dict[str, dict[str, float]]  # by query and document, for those that got one
    are_grades: bool  # False if they only order each query's pool

    def judgments(self, people: Judgments, reference: Judgments | None = None) -> Judgments:
        """The model's grades, and people's in their place where there are any.

        People may be stricter than `CUTOFFS`, which would then favour the rankers whose hits they
        have not graded. So in queries that have both kinds, the cutoffs are fitted to people's
        grades, or to the `reference` that these imply.
        """
        fitted = self._fitted_cutoffs(reference or people)
        return {
            query: self._grades(scores, fitted if people.get(query) else CUTOFFS)
            | people.get(query, {})
            for query, scores in self.scores.items()
        }

    def concordance(self, people: Judgments) -> Concordance | None:
        """None until people have graded two of a query's scored documents differently."""
        signs = [
            np.sign((scores[one] - scores[other]) * (grades[one] - grades[other]))
            for scores, grades in self._beside(people)
            for one, other in combinations(grades, 2)
            if grades[one] != grades[other]
        ]
        return Concordance(len(signs), (1 + float(np.mean(signs))) / 2) if signs else None

    def count_contrasted(self, people: Judgments) -> int:
        """How many of people's grades the concordance rests on."""
        return sum(len(given) for _, given in self._beside(people) if len({*given.values()}) > 1)

    def _grades(self, scores: Mapping[str, float], cutoffs: tuple[int, ...]) -> dict[str, int]:
        if self.are_grades:
            return {key: int(score) for key, score in scores.items()}
        return {
            key: min(sum(rank < cutoff for cutoff in cutoffs), most)
            for key, (rank, most) in _places(scores).items()
        }

    def _fitted_cutoffs(self, people: Judgments) -> tuple[int, ...]:
        """Those nearest to `CUTOFFS` that give each grade as often as people did."""
        both = [
            (*place, grades[key])
            for scores, grades in self._beside(people)
            for key, place in _places(scores).items()
            if key in grades
        ]
        ranks, most, given = np.array(both, int).reshape(-1, 3).T
        fitted = []
        for grade, usual in zip((2, 1), CUTOFFS, strict=True):
            by_rank = np.bincount(ranks[most >= grade], minlength=usual)
            errors = np.abs(np.append(0, by_rank.cumsum()) - np.count_nonzero(given >= grade))
            best = np.flatnonzero(errors == errors.min())
            fitted.append(int(best[np.abs(best - usual).argmin()]))
        return tuple(fitted)

    def _beside(self, people: Judgments) -> Iterator[tuple[dict[str, float], dict[str, int]]]:
        """Each query's scores, and people's grades of the documents that have one."""
        for query, scores in self.scores.items():
            yield scores, {k: grade for k, grade in people.get(query, {}).items() if k in scores}


def _places(scores: Mapping[str, float]) -> dict[str, tuple[int, int]]:
    """Each document's rank from 0, which its copies share, and the highest grade that it can get.

    That is its third of the pool's range of scores. Where one document answers a query, the rest
    then get 0, and a ranker gains nothing by filling its list with them.
    """
    ordered = sorted(scores.values(), reverse=True)
    bounds = np.linspace(ordered[-1], ordered[0], 4)[1:3].tolist() if scores else []
    return {
        key: (ordered.index(score), sum(score >= bound for bound in bounds))
        for key, score in scores.items()
    }
