"""What `cross`, `maxsim` and `likelihood` share: a model reads each candidate, at query time."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Floats, Ints
from searchlab.cancellation import stop_if_cancelled
from searchlab.errors import UsageError
from searchlab.ranking.batch import Batch
from searchlab.ranking.contract import Ranked, Ranker
from searchlab.ranking.excerpts import best_place
from searchlab.ranking.explanation import Explanation
from searchlab.ranking.limits import check_options
from searchlab.ranking.spec_text import spell

if TYPE_CHECKING:
    from searchlab.encoders.pair_scorer import PairScorer


class Reading(NamedTuple):
    score: float
    span: tuple[int, int]  # the characters of the text that were read
    words: dict[str, float]  # each one's share of the score, if it has such shares


@dataclass(frozen=True)
class Reader(Ranker):
    depth: int | None = None  # None leaves it to the stage
    model: str | None = None

    name: ClassVar[str]

    def __post_init__(self) -> None:
        check_options(self.name, self)

    @abstractmethod
    def read(self, batch: Batch, row: int, ordinals: list[int]) -> dict[int, Reading]:
        """For one query. A document that the model cannot judge is left out."""

    @property
    def reach(self) -> int | None:
        return None if self.depth is None else int(self.depth)

    def check_recalls(self) -> None:
        raise UsageError(
            f"{self.name} only reorders candidates, so it goes after >, as in 'bm25 > {self.name}'."
        )

    def recall(self, batch: Batch, k: int) -> Ranked:
        raise NotImplementedError("The parser refuses such a spec.")

    def score(self, batch: Batch, documents: Ints) -> Floats:
        scores = np.full(documents.shape, np.nan, np.float32)
        for row, ordinals in enumerate(documents.tolist()):
            known = self._known(batch, row)
            texts = [
                own for own in ordinals if own != ABSENT and not batch.snapshot.is_picture(own)
            ]
            if new := [own for own in texts if own not in known]:
                known |= dict.fromkeys(new) | self.read(batch, row, new)
            scores[row] = [found.score if (found := known.get(own)) else np.nan for own in ordinals]
        return scores

    def explain(self, batch: Batch, ordinal: int) -> Explanation | None:
        if (found := self._known(batch, 0).get(ordinal)) is None:
            return None
        words = sorted(found.words.items(), key=lambda word: -word[1])
        parts = [Explanation(word, share, share) for word, share in words]
        note = "read the title, and the text from character {} to {}".format(*found.span)
        return Explanation(str(self), found.score, found.score, note, parts)

    def _known(self, batch: Batch, row: int) -> dict[int, Reading | None]:
        return batch.readings.setdefault((replace(self, depth=None), row), {})

    def __str__(self) -> str:
        return spell(self.name, self)


@dataclass(frozen=True)
class PairReader(Reader):
    """Its model reads the query together with a document's best passage."""

    @abstractmethod
    def scorer(self) -> "PairScorer": ...

    def read(self, batch: Batch, row: int, ordinals: list[int]) -> dict[int, Reading]:
        scorer = self.scorer()
        if (query := scorer.query(batch.texts[row])) is None:
            return {}
        passages = {}
        for ordinal, own in zip(ordinals, batch.snapshot.documents_at(ordinals), strict=True):
            stop_if_cancelled()
            locate = partial(best_place, batch, row, ordinal, own.text)
            if found := scorer.passage(query, own.title, own.text, locate):
                passages[ordinal] = found
        scores = scorer.score(query, [text for text, _ in passages.values()], batch.threads)
        return {
            ordinal: Reading(score, span, {})
            for (ordinal, (_, span)), score in zip(passages.items(), scores.tolist(), strict=True)
        }
