"""Queries and their passages: pieces cut from the text itself, or a user's judged queries."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Array, Ints, Longs
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.passages import Splitter, pad
from searchlab.errors import SearchlabError
from searchlab.evaluation.judged import judged_queries
from searchlab.ingest.qrels import read_judgments
from searchlab.ingest.queries import read_queries
from searchlab.training.sampler import Batch, Random
from searchlab.training.session import Session
from searchlab.training.tokens import TokenStore, crop

log = logging.getLogger(__name__)

_QUERY_TOKENS = 8, 32
_FROM_THE_START = 0.6  # of the pieces, since a title is most like a query
_ASIDE_TOKENS, _ASIDE_QUERIES = 12, 2  # for each passage that gives some
_HARD_NEGATIVES = 10
_MOST_POSITIVES = 50


class Judged(NamedTuple):
    query: Ints  # framed
    positives: Longs  # passages
    negatives: Longs


class Validation(NamedTuple):
    queries: list[Array]
    passages: list[Array]
    answers: list[Longs]  # for each query, places among the passages


@dataclass
class Pairs:
    checkpoint: Checkpoint
    store: TokenStore
    judged: list[Judged] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._splitter = Splitter(self.checkpoint)
        self._query_frames = self._splitter.frames(self.checkpoint.query_prompt)
        self._passage_frames = self._splitter.frames(self.checkpoint.document_prompt)

    def passage(self, number: int) -> Array:
        return _framed(self.store[number], self._passage_frames)

    def frame_tokens(self) -> Array:
        """The marks and prompts that every input has."""
        return np.concatenate([*self._query_frames, *self._passage_frames])

    def set_text_aside(self, count: int, random: Random) -> Validation:
        """Take the openings of some passages as queries. The rest of each is still trained on."""
        lengths, is_first = self.store.lengths, self.store.is_first
        count = min(count, max(is_first.sum() // 10, min(len(lengths) // 10, 12), 2))
        # So short that this many passages can spare the queries, however long a few others are.
        size = min(_ASIDE_TOKENS, max(np.sort(lengths)[-count:][0] // (4 * _ASIDE_QUERIES), 1))
        shuffled = random.permutation(np.flatnonzero(lengths >= 3 * size * _ASIDE_QUERIES))
        # A later passage's opening is also the end of the one before it, so first ones go first.
        chosen = shuffled[np.argsort(~is_first[shuffled], kind="stable")][:count]
        if len(chosen) < 2:
            raise SearchlabError("A retriever needs at least two passages of ten tokens or more.")
        queries = []
        for number in chosen:
            pieces = np.split(self.store.set_aside(number, size * _ASIDE_QUERIES), _ASIDE_QUERIES)
            queries += [_framed(piece, self._query_frames) for piece in pieces]
        answers = [np.array([place // _ASIDE_QUERIES]) for place in range(len(queries))]
        return Validation(queries, [self.passage(number) for number in chosen], answers)

    def read_judged(self, session: Session, count: int, random: Random) -> Validation:
        """A tenth of the queries is kept aside. Hard negatives are what their words find."""
        judgments = read_judgments(str(session.job.qrels))
        texts, _ = judged_queries(read_queries(str(session.job.queries)), judgments)
        found = session.corpus.search(list(texts.values()), _HARD_NEGATIVES + _MOST_POSITIVES)
        keys = {key for own in found for key in own}.union(*(judgments[query] for query in texts))
        passages = self.store.first_passages(keys)
        judged = []
        for (query, text), hits in zip(texts.items(), found, strict=True):
            relevant = dict.fromkeys(key for key, grade in judgments[query].items() if grade > 0)
            positives = [passages[key] for key in relevant if key in passages]
            negatives = [passages[key] for key in hits if key in passages and key not in relevant]
            tokens, _ = self._splitter.query(text)
            if positives and tokens is not None:
                judged.append(
                    Judged(tokens, np.array(positives), np.array(negatives[:_HARD_NEGATIVES], int))
                )
        if len(judged) < 2:
            raise SearchlabError(
                "Fine-tuning needs two queries or more with a relevant document in the data."
            )
        if len(judged) < len(texts):
            log.warning(
                "%d queries have no relevant document in the data.", len(texts) - len(judged)
            )
        judged = [judged[place] for place in random.permutation(len(judged))]
        aside = min(-(-len(judged) // 10), count // 3)
        self.judged = judged[aside:]
        pool = np.unique(np.concatenate([part[:2] for own in judged[:aside] for part in own[1:]]))
        answers = [np.flatnonzero(np.isin(pool, own.positives)) for own in judged[:aside]]
        return Validation(
            [own.query for own in judged[:aside]], list(map(self.passage, pool)), answers
        )

    def bank_order(self, size: int, random: Random) -> tuple[Longs, int]:
        """Passages by how much a bank needs them, and how many of them it must have."""
        shuffled = random.permutation(len(self.store))
        needed = [own.positives[:1] for own in self.judged]
        wanted = [own.positives for own in self.judged] + [own.negatives for own in self.judged]
        order = np.concatenate(
            [*needed, *wanted, shuffled[self.store.is_first[shuffled]], shuffled]
        )
        least = len(np.unique(np.concatenate(needed))) if needed else 2
        return order[np.sort(np.unique(order, return_index=True)[1])][: max(size, least)], least

    def against_bank(self, bank: Longs, tokens: int, random: Random) -> Batch:
        """With judged queries, every other batch is of them."""
        if self.judged and random.random() < 0.5:
            chosen = self._some_judged(tokens, 0, random)
            queries = [own.query for own in chosen]
            banked = (np.flatnonzero(np.isin(bank, own.positives)) for own in chosen)
            answers = np.array([random.choice(places) for places in banked])
            ignored = self._relevant(chosen, bank)
        else:
            size = int(random.integers(*_QUERY_TOKENS))
            answers = random.integers(len(bank), size=max(tokens // (size + 2), 2))
            ignored = self._overlapping(bank[answers], bank)
            queries = [self._cut(number, size, random)[0] for number in bank[answers]]
        padded, mask = pad(queries)
        ignored[np.arange(len(answers)), answers] = False
        return Batch.of(mask.sum(), padded, mask, answers, ignored)

    def in_batch(self, length: int, passages: Longs, random: Random) -> Batch:
        """A piece is taken out of its passage, so that the two match by topic and not by copy."""
        if self.judged and random.random() < 0.5:
            chosen = self._some_judged(len(passages) * length, 2 * length, random)
            queries = [own.query for own in chosen]
            negatives = [random.choice(own.negatives) for own in chosen if len(own.negatives)]
            passages = np.array([*(random.choice(own.positives) for own in chosen), *negatives])
            texts = [self.store[number] for number in passages]
            ignored = self._relevant(chosen, passages)
        else:
            size = int(random.integers(*_QUERY_TOKENS))
            cuts = [self._cut(number, size, random) for number in passages]
            queries, ignored = [query for query, _ in cuts], self._overlapping(passages, passages)
            texts = [crop(rest, length, random) for _, rest in cuts]
        answers = np.arange(len(queries))
        asked, keys = pad(queries), pad([_framed(text, self._passage_frames) for text in texts])
        ignored[answers, answers] = False
        return Batch.of(asked[1].sum() + keys[1].sum(), *asked, answers, ignored, *keys)

    def _some_judged(self, tokens: int, passage_tokens: int, random: Random) -> list[Judged]:
        count = max(tokens // (_QUERY_TOKENS[1] + passage_tokens), 2)
        return [self.judged[place] for place in random.permutation(len(self.judged))[:count]]

    def _cut(self, passage: int, size: int, random: Random) -> tuple[Array, Array]:
        text = self.store[passage]
        size = min(size, len(text) // 2)
        takes_opening = self.store.is_first[passage] and random.random() < _FROM_THE_START
        start = 0 if takes_opening else random.integers(len(text) - size + 1)
        rest = np.concatenate([text[:start], text[start + size :]])
        return _framed(text[start : start + size], self._query_frames), rest

    def _relevant(self, queries: Sequence[Judged], passages: Longs) -> Array:
        owners = self.store.owners
        return np.stack([np.isin(owners[passages], owners[own.positives]) for own in queries])

    def _overlapping(self, sources: Longs, passages: Longs) -> Array:
        """A piece may also lie in the passage before or after its own. Any other is a negative."""
        owners = self.store.owners
        is_near: Array = np.abs(sources[:, None] - passages) <= 1
        is_near &= owners[sources, None] == owners[passages]
        return is_near


def _framed(tokens: Array, frames: tuple[Ints, Ints]) -> Array:
    return np.concatenate([frames[0], tokens, frames[1]])
