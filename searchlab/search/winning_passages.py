"""Which passage gave a document its score, as the ranker's trace tells it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from searchlab.analysis.snippets import Focus, Span, mark
from searchlab.arrays import Array, Floats, Ints
from searchlab.ingest.sections import Section
from searchlab.ranking.cascade import CascadeTrace, StagesTrace
from searchlab.ranking.contract import Trace
from searchlab.ranking.dense import DenseTrace
from searchlab.ranking.excerpts import best_within, passages_in, scaled_to_best
from searchlab.ranking.fusion import FusionTrace
from searchlab.ranking.hybrid import HybridTrace
from searchlab.ranking.lexical import LexicalTrace
from searchlab.ranking.reranker import RerankerTrace

Loss = Callable[[Array], Array]


class Vote(NamedTuple):
    """How one stage scored the parts of a document."""

    spans: list[Span] | None  # None if it went by words, and scored the sections
    scores: Floats
    # What the document's score would lose, had the stage scored it lower by so much.
    loss: Loss = np.positive


class Winners:
    """The winning passages of one query's hits."""

    def __init__(self, trace: Trace, ordinals: Ints) -> None:
        self.batch = trace.batch
        self._trace, self._ordinals = trace, ordinals
        self._by_words: dict[int, dict[int, Floats]] = {}

    def passage(
        self, ordinal: int, text: str, sections: Sequence[Section], focus: Focus
    ) -> tuple[int, Span]:
        """The place of the section that won, and the characters of it that did."""
        votes = list(self._votes(self._trace, ordinal))
        spans, place = [(section.start, section.end) for section in sections], 0
        if len(spans) > 1:
            # Where the ranker has no preference, the words have.
            words = self._section_scores(self._trace, ordinal)
            by_words = [vote.loss(vote.scores.max() - vote.scores) for vote in _by_words(votes)]
            place = _best(votes, spans, by_words, words, self._have_phrase(text, spans, focus))
        section = spans[place]
        passages = _scored_passages(section, votes)
        if len(passages) < 2:
            return place, next(iter(passages), section)
        # A section has one score by words, which its passages earn as far as they have the words.
        texts = [text[start:end] for start, end in passages]
        marked = list(mark(self._trace.batch.snapshot.analyzer, focus, texts))
        shares = scaled_to_best([passage.relevance() for passage in marked])
        by_words = [vote.loss(vote.scores[place] * (1 - shares)) for vote in _by_words(votes)]
        phrases = [passage.has_phrase for passage in marked]
        if not any(phrases) and any(self._have_phrase(text, [section], focus)):
            return place, section  # The passages cut the phrase in two.
        return place, passages[_best(votes, passages, by_words, shares, phrases)]

    def _have_phrase(self, text: str, spans: list[Span], focus: Focus) -> list[bool]:
        if not focus.phrases:
            return [False] * len(spans)
        analyzer, texts = self._trace.batch.snapshot.analyzer, [text[a:b] for a, b in spans]
        return [part.has_phrase for part in mark(analyzer, focus._replace(identifiers=None), texts)]

    def _votes(self, trace: Trace, ordinal: int) -> Iterator[Vote]:
        """Those of the stages that decided the document's score."""
        match trace:
            case LexicalTrace():
                yield Vote(None, self._section_scores(trace, ordinal))
            case DenseTrace():
                if seen := trace.passages(ordinal):
                    yield Vote(*seen)
            case RerankerTrace():
                if (reading := trace.readings.get(ordinal)) and reading.span:
                    yield Vote([reading.span], np.array([reading.score], np.float32))
            case HybridTrace():
                yield from self._votes(trace.fusion, ordinal)
            case FusionTrace():
                yield from self._fused_votes(trace, ordinal)
            case StagesTrace():
                is_reordered = not isinstance(trace, CascadeTrace) or ordinal in trace.handed_on[0]
                last = list(self._votes(trace.second, ordinal)) if is_reordered else []
                yield from last or self._votes(trace.first, ordinal)

    def _fused_votes(self, trace: FusionTrace, ordinal: int) -> Iterator[Vote]:
        fusion, column = trace.ranker, trace.documents[0] == ordinal
        for member, weight, scores in zip(trace.members, fusion.weights, trace.scores, strict=True):
            if weight and column.any() and not np.isnan(score := scores[0, column].item(0)):
                worth = partial(fusion.worth, among=scores[0])
                for vote in self._votes(member, ordinal):
                    if vote.spans is None and len(vote.scores) == 1:  # A record is scored whole.
                        vote = vote._replace(scores=np.array([score], np.float32))
                    yield vote._replace(loss=partial(_fused_loss, worth, weight, score, vote.loss))

    def _section_scores(self, trace: Trace, ordinal: int) -> Floats:
        """A stage scores the sections of all the hits at once."""
        if id(trace) not in self._by_words:
            scores = trace.batch.section_scores(0, self._ordinals)
            self._by_words[id(trace)] = dict(zip(self._ordinals.tolist(), scores, strict=True))
        return self._by_words[id(trace)][ordinal]


def _fused_loss(worth: Loss, weight: float, score: float, inner: Loss, drops: Array) -> Array:
    loss: Array = weight * (worth(np.array([score])) - worth(score - inner(drops).astype(float)))
    return loss


def _by_words(votes: list[Vote]) -> Iterator[Vote]:
    return (vote for vote in votes if vote.spans is None)


def _scored_passages(section: Span, votes: list[Vote]) -> list[Span]:
    """Those that models scored, cut to the section."""
    found = {span for vote in votes if vote.spans for span in passages_in(section, vote.spans)}
    covered = max((end for _, end in found), default=section[1])
    if covered < section[1] and any(_by_words(votes)):  # A model may have read only the start.
        found.add((covered, section[1]))
    return sorted(found)


def _best(
    votes: list[Vote],
    spans: list[Span],
    losses: list[Array],
    words: Array,
    phrases: list[bool],
) -> int:
    """The span that loses least in all. A quoted phrase is a condition, and so comes first."""
    total, unread = sum(losses, np.zeros(len(spans))), np.zeros(len(spans))
    for vote in votes:
        if vote.spans:
            scores = best_within(spans, vote.spans, vote.scores, np.nan)
            total += vote.loss(vote.scores.max() - np.fmax(scores, vote.scores.min()))
            unread += np.isnan(scores)
    return int(np.lexsort((-words, unread, total, ~np.array(phrases)))[0])
