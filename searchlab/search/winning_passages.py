"""Which passage gave a document its score, as the ranker's trace tells it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from searchlab.analysis.marks import Focus, Span, relevances
from searchlab.arrays import Array, Bools, Doubles, Floats
from searchlab.ranking.cascade import CascadeTrace, StagesTrace
from searchlab.ranking.contract import Trace
from searchlab.ranking.dense import DenseTrace
from searchlab.ranking.excerpts import best_within, passages_in, scaled_to_best
from searchlab.ranking.fusion import FusionTrace
from searchlab.ranking.hybrid import HybridTrace
from searchlab.ranking.lexical import LexicalTrace
from searchlab.ranking.reranker import RerankerTrace
from searchlab.search.matches import Match, Retrieved, by_focus
from searchlab.search.moments import find_moment

Loss = Callable[[Array], Array]


class Vote(NamedTuple):
    """How one stage scored the parts of a document."""

    spans: list[Span] | None  # None if it went by words, and scored the sections
    scores: Floats
    # What the document's score would lose, had the stage scored it lower by so much.
    loss: Loss = np.positive


class Winners:
    """Reads one query's documents, and finds the passage that won in each."""

    def __init__(self, found: Retrieved) -> None:
        self._found, self._snapshot = found, found.trace.batch.snapshot
        self._ordinals: list[int] = found.ordinals.tolist()
        self._by_words: dict[int, dict[int, Floats]] = {}

    def read(self, places: Sequence[int]) -> list[Match]:
        """The documents at these places of the ranking."""
        found, ordinals = self._found, [self._ordinals[place] for place in places]
        documents = self._snapshot.documents_at(ordinals)
        matches = [
            Match(ordinal, found.scores[place], stored, stored.sections(), 0, (0, len(stored.text)))
            for place, ordinal, stored in zip(places, ordinals, documents, strict=True)
        ]
        goes_by_words = isinstance(found.trace, LexicalTrace)  # They score a section whole.
        undecided = [match for match in matches if len(match.sections) > 1 or not goes_by_words]
        for focus, some in by_focus(found, undecided):
            self._decide(some, focus)
        if (with_images := self._snapshot.with_images) is not None:
            for match in matches:
                if with_images[match.ordinal]:
                    find_moment(found, match)
        return matches

    def _decide(self, matches: list[Match], focus: Focus) -> None:
        """First each one's section. Then its passage, for which all are marked together."""
        contests, texts = [], list[str]()
        by_ordinal: dict[int, list[Vote]] = {match.ordinal: [] for match in matches}
        for ordinal, vote in self._votes(self._found.trace, list(by_ordinal)):
            by_ordinal[ordinal].append(vote)
        for match in matches:
            votes = by_ordinal[match.ordinal]
            match.place = self._best_section(match, votes)
            passages = _scored_passages(match.section[:2], votes)
            match.passage = next(iter(passages), match.section[:2])
            if len(passages) > 1:
                contests.append((match, votes, passages, len(texts)))
                texts += (match.document.text[start:end] for start, end in passages)
        scores, have_phrase = relevances(self._snapshot.analyzer, focus, texts)
        for match, votes, passages, first in contests:
            own = slice(first, first + len(passages))
            match.passage = self._best_passage(
                match, votes, passages, scores[own], have_phrase[own]
            )

    def _best_section(self, match: Match, votes: list[Vote]) -> int:
        if len(match.sections) == 1:
            return 0
        spans = [section[:2] for section in match.sections]
        # Where the ranker has no preference, the words have.
        words = self._section_scores(self._found.trace)[match.ordinal]
        by_words = [vote.loss(vote.scores.max() - vote.scores) for vote in _by_words(votes)]
        return _best(votes, spans, by_words, words, self._have_phrase(match, spans))

    def _best_passage(
        self, match: Match, votes: list[Vote], passages: list[Span], words: Doubles, phrases: Bools
    ) -> Span:
        """A section has one score by words, which its passages earn as far as they have them."""
        section, shares = match.section[:2], scaled_to_best(words)
        if self._found.focus.phrases and not phrases.any() and self._have_phrase(match, [section]):
            return section  # The passages cut the phrase in two.
        by_words = [vote.loss(vote.scores[match.place] * (1 - shares)) for vote in _by_words(votes)]
        return passages[_best(votes, passages, by_words, shares, phrases)]

    def _have_phrase(self, match: Match, spans: list[Span]) -> Bools:
        if not self._found.focus.phrases:
            return np.zeros(len(spans), bool)
        texts = [match.document.text[start:end] for start, end in spans]
        return relevances(self._snapshot.analyzer, self._found.focus, texts)[1]

    def _votes(self, trace: Trace, ordinals: list[int]) -> Iterator[tuple[int, Vote]]:
        """For each document, those of the stages that decided its score."""
        match trace:
            case LexicalTrace():
                scores = self._section_scores(trace)
                yield from ((ordinal, Vote(None, scores[ordinal])) for ordinal in ordinals)
            case DenseTrace():
                yield from ((at, Vote(*seen)) for at, seen in trace.passages(ordinals).items())
            case RerankerTrace():
                for ordinal in ordinals:
                    if (reading := trace.readings.get(ordinal)) and reading.span:
                        yield ordinal, Vote([reading.span], np.array([reading.score], np.float32))
            case HybridTrace():
                yield from self._votes(trace.fusion, ordinals)
            case FusionTrace():
                yield from self._fused_votes(trace, ordinals)
            case StagesTrace():
                given = trace.handed_on[0].tolist() if isinstance(trace, CascadeTrace) else ordinals
                yield from (last := list(self._votes(trace.second, list({*ordinals} & {*given}))))
                if rest := {*ordinals}.difference(ordinal for ordinal, _ in last):
                    yield from self._votes(trace.first, list(rest))

    def _fused_votes(self, trace: FusionTrace, ordinals: list[int]) -> Iterator[tuple[int, Vote]]:
        fusion, candidates = trace.ranker, trace.documents[0].tolist()
        for member, weight, scores in zip(trace.members, fusion.weights, trace.scores, strict=True):
            score_of = dict(zip(candidates, scores[0].tolist(), strict=True))
            judged = [at for at in ordinals if not math.isnan(score_of.get(at, math.nan))]
            if not (weight and judged):
                continue
            worth = fusion.worth(scores[0])
            for ordinal, (spans, own, loss) in self._votes(member, judged):
                score = score_of[ordinal]
                if spans is None and len(own) == 1:  # A record is scored whole.
                    own = np.array([score], np.float32)
                yield ordinal, Vote(spans, own, partial(_fused_loss, worth, weight, score, loss))

    def _section_scores(self, trace: Trace) -> dict[int, Floats]:
        """A stage scores the sections of all the hits at once."""
        if id(trace) not in self._by_words:
            scores = trace.batch.section_scores(0, self._found.ordinals)
            self._by_words[id(trace)] = dict(zip(self._ordinals, scores, strict=True))
        return self._by_words[id(trace)]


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
    phrases: Bools,
) -> int:
    """The span that loses least in all. A quoted phrase is a condition, and so comes first."""
    total, unread = sum(losses, np.zeros(len(spans))), np.zeros(len(spans))
    for vote in votes:
        if vote.spans:
            scores = best_within(spans, vote.spans, vote.scores, np.nan)
            total += vote.loss(vote.scores.max() - np.fmax(scores, vote.scores.min()))
            unread += np.isnan(scores)
    return int(np.lexsort((-words, unread, total, ~phrases))[0])
