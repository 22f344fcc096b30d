"""BERT's pretraining examples: which tokens are hidden, and which segments are paired."""

from dataclasses import dataclass

import numpy as np
import torch

from searchlab.arrays import Bools, Ints, Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.passages import Splitter, pad
from searchlab.errors import SearchlabError
from searchlab.models.language_heads import offset_mask
from searchlab.training.sampler import Batch, Random
from searchlab.training.session import Split
from searchlab.training.tokens import crop

MASKINGS = ("token", "word", "span", "offset")

_HIDDEN_SHARE = 0.15
_SPAN_WORDS = 3  # on average
_SENTENCE_ENDS = (".", "?", "!", "。", "？", "！")


@dataclass
class Masker:
    checkpoint: Checkpoint
    masking: str
    pairs: bool  # for next-sentence prediction
    length: int

    def __post_init__(self) -> None:
        words = word_tokenizers.vocabulary(self.checkpoint.tokenizer)
        marks = [words.index(mark) for mark in (word_tokenizers.MASK, "<mask>") if mark in words]
        if not marks:
            raise SearchlabError(f"The model {self.checkpoint.name} has no token for a mask.")
        self._mask_token = marks[0]
        self._room = min(self.length, self.checkpoint.max_tokens) - 3
        self._starts_word = np.array(word_tokenizers.word_starts(words))
        self._ends_sentence = np.array(
            [word_tokenizers.bare(word) in _SENTENCE_ENDS for word in words]
        )
        self._opening, self._closing = Splitter(self.checkpoint).frames("")

    def batch(self, split: Split, passages: Longs, random: Random) -> Batch:
        texts = [crop(split.store[passage], self._room, random) for passage in passages]
        is_random = random.random(len(texts)) < 0.5
        examples = [[text] for text in texts]
        if self.pairs:
            examples = [
                self._pair(split, *own, random)
                for own in zip(passages, texts, is_random, strict=True)
            ]
        tokens, mask = pad(
            [self._framed(parts, self._opening, self._closing) for parts in examples]
        )
        nothing = np.zeros_like(self._opening), np.zeros_like(self._closing)
        if self.masking == "offset":
            is_text, _ = pad(
                [self._framed([own * 0 + 1 for own in parts], *nothing) for parts in examples]
            )
            places = np.flatnonzero(is_text) - 1
            answers, visible = tokens.flat[places + 1], offset_mask(torch.from_numpy(mask)).numpy()
        else:
            chosen = [[self.choose(own, random) for own in parts] for parts in examples]
            places = np.flatnonzero(pad([self._framed(parts, *nothing) for parts in chosen])[0])
            answers, visible = tokens.flat[places], mask
            tokens.flat[places] = self.disguise(answers, random)
        if not self.pairs:
            return Batch.of(mask.sum(), tokens, visible, places, answers)
        first_sizes = np.array(
            [len(self._opening) + len(own[0]) + len(self._closing) for own in examples]
        )
        segments = (np.arange(mask.shape[1]) >= first_sizes[:, None]) & mask
        return Batch.of(mask.sum(), tokens, visible, places, answers, segments * 1, is_random * 1)

    def choose(self, text: Ints, random: Random) -> Bools:
        """About 15% of the tokens: single ones, whole words, or runs of words."""
        starts = np.ones(len(text), bool) if self.masking == "token" else self._starts_word[text]
        if self.masking == "span":
            starts &= random.random(len(text)) < 1 / _SPAN_WORDS
        starts[0] = True
        units = np.cumsum(starts) - 1
        is_chosen = random.random(units[-1] + 1) < _HIDDEN_SHARE
        if not is_chosen.any():
            is_chosen[random.integers(len(is_chosen))] = True
        chosen: Bools = is_chosen[units]
        return chosen

    def disguise(self, tokens: Longs, random: Random) -> Longs:
        """80% become the mask, 10% a random token, and 10% stay."""
        lots = random.random(len(tokens))
        others = random.integers(len(self._starts_word), size=len(tokens))
        return np.select([lots < 0.8, lots < 0.9], [self._mask_token, others], tokens)

    def _pair(
        self, split: Split, passage: int, text: Ints, is_random: bool, random: Random
    ) -> list[Ints]:
        ends = np.flatnonzero(self._ends_sentence[text[:-1]]) + 1
        cut = random.choice(ends) if len(ends) else random.integers(1, len(text))
        if not is_random:
            return [text[:cut], text[cut:]]
        others = random.choice(split.passages, 4)
        other = split.store[
            others[np.argmax(split.store.owners[others] != split.store.owners[passage])]
        ]
        # It starts at a sentence and, like a true one of a short text, ends with its text.
        starts = np.append(0, np.flatnonzero(self._ends_sentence[other[:-1]]) + 1)
        size = len(text) - cut
        if len(text) == split.store.lengths[passage]:
            start = starts[np.abs(len(other) - starts - size).argmin()]
            return [text[:cut], other[start:][: self._room - cut]]
        roomy = starts[starts <= max(len(other) - size, 0)]
        return [text[:cut], other[random.choice(roomy) :][:size]]

    @staticmethod
    def _framed(parts: list[Ints] | list[Bools], opening: Ints, closing: Ints) -> Ints:
        return np.concatenate([opening, *(own for part in parts for own in (part, closing))])
