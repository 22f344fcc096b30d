"""What a model must do to judge. `judge_table.py` lists the kinds."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple, Protocol

from searchlab.evaluation.judges.english import English


class Passage(NamedTuple):
    """What a judge is shown of a document. It depends on the query, and on no ranker."""

    title: str  # with the headings above the text
    text: str


class NoGrade(NamedTuple):
    """A reply that should have been a grade."""

    cause: str  # a sentence


Score = float | NoGrade | None


class Judge(Protocol):
    name: str  # as it is shown, so it holds no secret
    # Equal for two judges only if they give the same scores. Cached scores are found by it.
    fingerprint: str
    models: Set[str]  # its model's fingerprints and full names, which no judged ranker may have
    language: English | None  # None if it is not known to read only one
    # True if its scores are the grades 0, 1 and 2, and False if they only order a query's pool.
    gives_grades: bool
    characters: int  # the most that it is shown of a document's text
    limits: str  # one sentence on what it can and cannot tell, which goes with its verdicts

    def score(self, query: str, passages: Sequence[Passage]) -> Iterable[Score]:
        """In order, and higher for a more relevant passage. None is for one that it cannot read.

        Only numbers are cached. A slow judge yields each as it comes, so a killed run keeps it.
        """
