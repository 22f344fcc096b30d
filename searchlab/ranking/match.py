"""`match`, the search that another program's index already has; and an index's word ranker."""

from dataclasses import dataclass, field
from typing import ClassVar

from searchlab.errors import UsageError
from searchlab.lexical.term_weights import Bm25, Weighting
from searchlab.lexical.word_searcher import WordSearcher
from searchlab.ranking.feedback import MIX, TERMS
from searchlab.ranking.lexical import TFIDF, Lexical
from searchlab.store.snapshot import Snapshot


@dataclass(frozen=True)
class Match(Lexical):
    """The cluster scores as its query and mapping say, so there are no options."""

    weighting: Weighting = field(default_factory=Bm25, init=False)
    proximity: float = field(default=0, init=False)
    feedback: int = field(default=0, init=False)
    terms: int = field(default=TERMS, init=False)
    mix: float = field(default=MIX, init=False)

    may_filter: ClassVar[bool] = True

    def searcher(self, snapshot: Snapshot) -> WordSearcher:
        if self.name not in snapshot.word_rankers:
            raise UsageError(
                "The ranker match is for a cluster's index that searchlab did not make; use bm25."
            )
        return super().searcher(snapshot)


_BY_NAME = {ranker.name: ranker for ranker in (TFIDF, Match())}


def word_ranker(snapshot: Snapshot) -> Lexical:
    """The first stage of `rerank`, and what any other stage means by "the words"."""
    return _BY_NAME[snapshot.word_rankers[0]]
