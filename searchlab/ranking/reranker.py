"""Rankers that cannot search an index, and instead read each candidate of an earlier stage."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Ints
from searchlab.cancellation import stop_if_cancelled
from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER, full_name
from searchlab.errors import UsageError
from searchlab.ranking.contract import Explanation, Ranked, Ranker, Scored, Trace
from searchlab.ranking.excerpts import best_place, excerpts
from searchlab.ranking.query_batch import QueryBatch, Reading, Readings
from searchlab.ranking.ranker_options import Depth
from searchlab.store.stored_documents import StoredDocument

if TYPE_CHECKING:
    from searchlab.encoders.pair_scorer import PairScorer


@dataclass(frozen=True)
class Reranker(Ranker):
    """It reads each document once for a query. One that has no text keeps its place, unread."""

    depth: Depth = None

    @abstractmethod
    def read(self, batch: QueryBatch, row: int, ordinals: list[int]) -> dict[int, Reading]:
        """Score documents for one query, and leave out any that cannot be judged."""

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        raise self.cannot_recall()

    def cannot_recall(self) -> UsageError:
        return UsageError(
            f"{self.name} only reorders candidates, so it goes after >, as in 'bm25 > {self.name}'."
        )

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        scores = np.full(documents.shape, np.nan, np.float32)
        at_any_depth = replace(self, depth=None)
        for row, ordinals in enumerate(documents.tolist()):
            readings = batch.readings(at_any_depth, row)
            with_words = documents[row, ~batch.found_by_image(row, documents[row])].tolist()
            unread = [at for at in with_words if not (at == ABSENT or at in readings)]
            if unread:
                readings |= dict.fromkeys(unread) | self.read(batch, row, unread)
            scores[row] = [read.score if read else np.nan for read in map(readings.get, ordinals)]
        trace = RerankerTrace(self, batch, batch.readings(at_any_depth, 0))
        return Scored(documents, scores, trace)


@dataclass(frozen=True)
class RerankerTrace(Trace):
    readings: Readings  # of the first query

    def explain(self, ordinal: int) -> Explanation | None:
        if (reading := self.readings.get(ordinal)) is None:
            return None
        score, span, words = reading
        parts = [Explanation(word, share, share) for word, share in words]
        parts.sort(key=lambda part: -part.share)
        note = "read the title, and the text from character {} to {}".format(*span) if span else ""
        return Explanation(str(self.ranker), score, score, note, parts)


class SimpleReranker(Reranker):
    """The easiest ranker to write: a frozen dataclass with `score_documents`."""

    @property
    def keeps_ties(self) -> bool:
        return True  # Simple scores often tie, and the earlier stage knows better than an id.

    @abstractmethod
    def score_documents(self, query: str, documents: list[StoredDocument]) -> Iterable[float]:
        """A score for each document, higher for a better one. With NaN it keeps its place."""

    def read(self, batch: QueryBatch, row: int, ordinals: list[int]) -> dict[int, Reading]:
        scores = self.score_documents(batch.texts[row], batch.snapshot.documents_at(ordinals))
        return {
            ordinal: Reading(np.float32(score).item())
            for ordinal, score in zip(ordinals, scores, strict=True)
            if not np.isnan(score)
        }


@dataclass(frozen=True)
class PairReranker(Reranker):
    """Its model reads the query together with a document's best passage."""

    model: str | None = None

    @abstractmethod
    def scorer(self) -> "PairScorer": ...

    def read(self, batch: QueryBatch, row: int, ordinals: list[int]) -> dict[int, Reading]:
        scorer = self.scorer()
        if (query := scorer.query(batch.texts[row])) is None:
            return {}
        passages, documents = {}, batch.snapshot.documents_at(ordinals)
        parts = excerpts(batch, row, np.array(ordinals, np.int32), documents)
        for ordinal, document, part in zip(ordinals, documents, parts, strict=True):
            stop_if_cancelled()
            locate = partial(best_place, batch, row, ordinal, part, bool(document.outline))
            if found := scorer.passage(query, part.title, part.text, locate):
                text, (start, end) = found
                passages[ordinal] = text, (part.start + start, part.start + end)
        scores = scorer.score(query, [text for text, _ in passages.values()], batch.threads)
        return {
            ordinal: Reading(score, span)
            for (ordinal, (_, span)), score in zip(passages.items(), scores.tolist(), strict=True)
        }


class Cross(PairReranker):
    """A cross-encoder scores the pair."""

    def scorer(self) -> "PairScorer":
        from searchlab.encoders.cross_encoder import load_cross_encoder

        return load_cross_encoder(full_name(self.model or DEFAULT_CROSS_ENCODER))


class Likelihood(PairReranker):
    """How likely a GPT finds the query after the passage (Sachan et al., 2022)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is None:
            raise UsageError("likelihood needs a GPT, as in likelihood:distilbert/distilgpt2.")

    def scorer(self) -> "PairScorer":
        from searchlab.tasks.query_likelihood import load_query_likelihood

        return load_query_likelihood(str(self.model))
