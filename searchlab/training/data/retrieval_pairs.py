"""Queries and their passages: pieces cut from the text itself, or a user's judged queries."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Array, Ints, Longs
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.passages import TokenSplitter, pad
from searchlab.errors import SearchlabError
from searchlab.evaluation.judged import judged_queries
from searchlab.ingest.qrels import read_judgments
from searchlab.ingest.queries import read_queries
from searchlab.training.context import TrainingContext
from searchlab.training.data.neighbours import neighbour_shares
from searchlab.training.data.samplers import Random, TrainingBatch
from searchlab.training.data.token_store import TokenStore, crop, token_ids
from searchlab.training.objectives.contrastive import ValidationSet

log = logging.getLogger(__name__)

_QUERY_TOKENS = 8, 32
_FROM_THE_START = 0.6  # the share of pieces that open a document, as a title is like a query
_VALIDATION_TOKENS, _VALIDATION_QUERIES = 12, 2  # for each passage that gives some
_HARD_NEGATIVES = 10
_MAX_POSITIVES = 50


class TrainingQuery(NamedTuple):
    tokens: Ints  # with the query's marks and prompt
    positives: Longs  # passages
    negatives: Longs


@dataclass
class RetrievalPairs:
    checkpoint: Checkpoint
    store: TokenStore
    judged: list[TrainingQuery] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._splitter = TokenSplitter(self.checkpoint)
        self._query_frames = self._splitter.frames(self.checkpoint.query_prompt)
        self._passage_frames = self._splitter.frames(self.checkpoint.document_prompt)

    def passage(self, number: int) -> Array:
        return _framed(self.store[number], self._passage_frames)

    def frame_tokens(self) -> Array:
        """The marks and prompts that every input has."""
        return np.concatenate([*self._query_frames, *self._passage_frames])

    def set_text_aside(self, count: int, random: Random) -> ValidationSet:
        """Take the openings of some passages as queries. The rest of each is still trained on."""
        lengths, is_first = self.store.lengths, self.store.is_first
        count = min(count, max(is_first.sum() // 10, min(len(lengths) // 10, 12), 2))
        # So short that this many passages can spare the queries, however long a few others are.
        shortest = np.sort(lengths)[-count:][0]
        size = np.clip(shortest // (4 * _VALIDATION_QUERIES), 1, _VALIDATION_TOKENS)
        shuffled = random.permutation(np.flatnonzero(lengths >= 3 * size * _VALIDATION_QUERIES))
        # A later passage's opening is also the end of the one before it, so first ones go first.
        chosen = shuffled[np.argsort(~is_first[shuffled], kind="stable")][:count]
        if len(chosen) < 2:
            raise SearchlabError("A retriever needs at least two passages of ten tokens or more.")
        queries = []
        for number in chosen:
            opening = self.store.set_aside(number, size * _VALIDATION_QUERIES)
            pieces = np.split(opening, _VALIDATION_QUERIES)
            queries += [_framed(piece, self._query_frames) for piece in pieces]
        answers = [np.array([place // _VALIDATION_QUERIES]) for place in range(len(queries))]
        return ValidationSet(queries, [self.passage(number) for number in chosen], answers)

    def read_judged(self, context: TrainingContext, count: int, random: Random) -> ValidationSet:
        """A tenth of the queries is kept aside. Hard negatives are what their words find."""
        judgments = read_judgments(str(context.request.qrels))
        texts, _ = judged_queries(read_queries(str(context.request.queries)), judgments)
        found = context.corpus.search(list(texts.values()), _HARD_NEGATIVES + _MAX_POSITIVES)
        keys = {key for hits in found for key in hits}.union(*(judgments[query] for query in texts))
        passages = self.store.first_passages(keys)
        judged = []
        for (query, text), hits in zip(texts.items(), found, strict=True):
            relevant = dict.fromkeys(key for key, grade in judgments[query].items() if grade > 0)
            positives = [passages[key] for key in relevant if key in passages]
            negatives = [passages[key] for key in hits if key in passages and key not in relevant]
            tokens, _ = self._splitter.query(text)
            if positives and tokens is not None:
                hardest = np.array(negatives[:_HARD_NEGATIVES], int)
                judged.append(TrainingQuery(tokens, np.array(positives), hardest))
        if len(judged) < 2:
            raise SearchlabError(
                "Fine-tuning needs two queries or more with a relevant document in the data."
            )
        if unmatched := len(texts) - len(judged):
            log.warning("%d queries have no relevant document in the data.", unmatched)
        judged = [judged[place] for place in random.permutation(len(judged))]
        size = min(-(-len(judged) // 10), count // 3)
        held_out, self.judged = judged[:size], judged[size:]
        pool = np.unique([n for q in held_out for n in (*q.positives[:2], *q.negatives[:2])])
        answers = [np.flatnonzero(np.isin(pool, query.positives)) for query in held_out]
        return ValidationSet([q.tokens for q in held_out], list(map(self.passage, pool)), answers)

    def bank_order(self, size: int, random: Random) -> tuple[Longs, int]:
        """Passages by how much a bank needs them, and how many of them it must have."""
        shuffled = random.permutation(len(self.store))
        needed = [query.positives[:1] for query in self.judged]
        wanted = [q.positives for q in self.judged] + [q.negatives for q in self.judged]
        openings = shuffled[self.store.is_first[shuffled]]
        order = np.concatenate([*needed, *wanted, openings, shuffled])
        least = len(np.unique(np.concatenate(needed))) if needed else 2
        return order[np.sort(np.unique(order, return_index=True)[1])][: max(size, least)], least

    def against_bank(self, bank: Longs, tokens: int, random: Random) -> TrainingBatch:
        """Queries whose answers are in the bank. Judged ones, if any, fill half of the batches."""
        if self.judged and random.random() < 0.5:
            chosen = self._some_judged(tokens, 0, random)
            queries = [query.tokens for query in chosen]
            banked = (np.flatnonzero(np.isin(bank, query.positives)) for query in chosen)
            answers = np.array([random.choice(places) for places in banked])
            ignored = self._relevant(chosen, bank)
        else:
            size = int(random.integers(*_QUERY_TOKENS))
            answers = random.integers(len(bank), size=max(tokens // (size + 2), 2))
            ignored = self._overlapping(bank[answers], bank)
            queries = [self._cut(number, size, random)[0] for number in bank[answers]]
        padded, mask = pad(queries)
        ignored[np.arange(len(answers)), answers] = False
        return TrainingBatch.of(mask.sum(), padded, mask, answers, ignored)

    def in_batch(
        self, length: int, stems: Longs | None, passages: Longs, random: Random
    ) -> TrainingBatch:
        """Each query is cut out of its passage, so the two match by topic and not word for word.

        Given the tokens' `stems`, it must also find that passage's neighbours.
        """
        neighbours = []
        if self.judged and random.random() < 0.5:
            chosen = self._some_judged(len(passages) * length, 2 * length, random)
            queries = [query.tokens for query in chosen]
            negatives = [random.choice(q.negatives) for q in chosen if len(q.negatives)]
            passages = np.array([*(random.choice(q.positives) for q in chosen), *negatives])
            texts = [self.store[number] for number in passages]
            ignored = self._relevant(chosen, passages)
        else:
            size = int(random.integers(*_QUERY_TOKENS))
            cuts = [self._cut(number, size, random) for number in passages]
            queries, ignored = [query for query, _ in cuts], self._overlapping(passages, passages)
            texts = [crop(rest, length, random) for _, rest in cuts]
            if stems is not None:
                whole = [token_ids(self.store[number]) for number in passages]
                neighbours = [neighbour_shares(whole, stems, ignored)]
        answers = np.arange(len(queries))
        padded, mask = pad(queries)
        keys, key_mask = pad([_framed(text, self._passage_frames) for text in texts])
        ignored[answers, answers] = False
        size = mask.sum() + key_mask.sum()
        return TrainingBatch.of(size, padded, mask, answers, ignored, keys, key_mask, *neighbours)

    def _some_judged(self, tokens: int, passage_tokens: int, random: Random) -> list[TrainingQuery]:
        count = max(tokens // (_QUERY_TOKENS[1] + passage_tokens), 2)
        return [self.judged[place] for place in random.permutation(len(self.judged))[:count]]

    def _cut(self, passage: int, size: int, random: Random) -> tuple[Array, Array]:
        text = self.store[passage]
        size = min(size, len(text) // 2)
        takes_opening = self.store.is_first[passage] and random.random() < _FROM_THE_START
        start = 0 if takes_opening else random.integers(len(text) - size + 1)
        rest = np.concatenate([text[:start], text[start + size :]])
        return _framed(text[start : start + size], self._query_frames), rest

    def _relevant(self, queries: Sequence[TrainingQuery], passages: Longs) -> Array:
        owners = self.store.owners
        return np.stack([np.isin(owners[passages], owners[query.positives]) for query in queries])

    def _overlapping(self, sources: Longs, passages: Longs) -> Array:
        """Adjacent passages overlap, so they may hold the piece too, and are no negatives."""
        owners = self.store.owners
        is_near: Array = np.abs(sources[:, None] - passages) <= 1
        is_near &= owners[sources, None] == owners[passages]
        return is_near


def _framed(tokens: Array, frames: tuple[Ints, Ints]) -> Array:
    return np.concatenate([frames[0], tokens, frames[1]])
