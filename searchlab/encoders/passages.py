"""Cut texts into the token sequences that a model reads."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
from tokenizers import Encoding

from searchlab.arrays import Array, Bools, Ints, Longs
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.encoders.encoder import Passage, TextSplitter
from searchlab.encoders.windows import (
    Piece,
    Tokenized,
    ends_of,
    is_mostly_known,
    joined,
    pieces_of,
    unknown_token,
    windows,
)
from searchlab.errors import SearchlabError
from searchlab.ingest.parts import TextPart
from searchlab.models.character_ids import TEXT_END, TEXT_START, spell

# For one call of the tokenizer, which spreads them over the cores and which Ctrl-C must wait for.
_TEXTS_AT_ONCE = 64
_LONG_PIECES_AT_ONCE = 4
_CHARACTERS_AT_ONCE = 400_000


class TokenSplitter(TextSplitter[Ints]):
    """An input has a number for each token or, for a model that spells, a row of characters."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._tokenizer = checkpoint.tokenizer
        probe = self._tokenizer.encode("a")
        inner = [place for place, special in enumerate(probe.special_tokens_mask) if not special]
        frame = probe.ids[: inner[0]], probe.ids[inner[-1] + 1 :]
        self._opening, self._closing = (np.array(part, np.int32) for part in frame)
        self._characters = checkpoint.outline.characters
        if self._characters:
            self._opening = spell([TEXT_START], frame[0], self._characters)
            self._closing = spell([TEXT_END], frame[1], self._characters)
        self._room = checkpoint.max_tokens - len(self._opening) - len(self._closing)
        self._passage_room = self._room - (checkpoint.max_tokens - checkpoint.passage_tokens)
        self._prompt_size = len(self._plain_tokens(checkpoint.document_prompt.rstrip()))
        self._unknown = unknown_token(self._tokenizer)
        prompts = (checkpoint.query_prompt, checkpoint.document_prompt)
        longest_prompt = max(len(self._plain_tokens(prompt)) for prompt in prompts)
        if longest_prompt > self._passage_room * 3 // 4 - 2:
            raise SearchlabError(
                f"The model {checkpoint.name} reads too few tokens to hold a text."
            )

    def frames(self, prompt: str) -> tuple[Ints, Ints]:
        """What the model reads before and after a text's tokens."""
        return np.concatenate([self._opening, self._plain_tokens(prompt.rstrip())]), self._closing

    def unframed(self, rows: Array) -> Array:
        """Of the rows for a passage's input, those for its title and text."""
        return rows[len(self._opening) + self._prompt_size : len(rows) - len(self._closing)]

    def can_read(self, passage: Passage[Ints]) -> bool:
        return self._is_mostly_known(self.unframed(passage.input))

    def blank(self) -> Passage[Ints]:
        return Passage(np.concatenate(self.frames(self._checkpoint.document_prompt)), 0, 0)

    def words(self, words: Sequence[str]) -> tuple[Ints, Ints]:
        """The model's input for a text that is already split, and each token's word or -1."""
        pieces = [self._plain_tokens(" " * bool(place) + word) for place, word in enumerate(words)]
        if self._characters:  # Its words are whatever it is given: "U.S." stays one.
            numbers = [piece[0, 0] if len(piece) == 1 else self._unknown for piece in pieces]
            pieces = list(spell(words, numbers, self._characters)[:, None])
        owners = np.repeat(np.arange(len(words)), [len(piece) for piece in pieces])
        owners = np.pad(owners, (len(self._opening), len(self._closing)), constant_values=-1)
        return self._frame(*pieces), owners.astype(np.int32)

    def query(self, text: str) -> tuple[Ints | None, bool]:
        prompt = self._checkpoint.query_prompt
        unprompted = self._plain_tokens(text.strip())
        if not len(unprompted) or not self._is_mostly_known(unprompted):
            return None, False
        tokens = self._plain_tokens(prompt + text.strip()) if prompt else unprompted
        return self._frame(tokens[: self._room]), len(tokens) > self._room

    def query_spans(self, text: str) -> tuple[Longs, Ints]:
        """The places of a query's tokens in its input, and their characters in the query."""
        prompt = self._checkpoint.query_prompt
        offsets = self._tokenizer.encode(prompt + text, add_special_tokens=False).offsets
        spans = np.array(offsets[: self._room], np.int32).reshape(-1, 2) - len(prompt)
        places = np.flatnonzero(spans[:, 1] > 0)
        return places + len(self._opening), spans[places].clip(0)

    def split(self, parts: Iterable[TextPart]) -> Iterator[Iterator[Passage[Ints]]]:
        """Cut each text into overlapping passages that all begin with its title.

        The first passage is the start of the whole. A blank document has none.
        """
        return self._split(parts, self._passage_room)

    def split_at_limit(self, parts: Iterable[TextPart]) -> Iterator[Iterator[Passage[Ints]]]:
        return self._split(parts, self._room)

    def _split(self, parts: Iterable[TextPart], room: int) -> Iterator[Iterator[Passage[Ints]]]:
        prompt = self._checkpoint.document_prompt
        for group in _in_groups(parts):
            wholes = [joined(prompt, part.title, part.text) for part in group]
            pieces = list(map(pieces_of, wholes))
            openings = self._tokenize(list(map(next, pieces)))
            for part, whole, opening, rest in zip(group, wholes, openings, pieces, strict=True):
                tokenized = chain([opening], self._tokenize_lazily(rest))
                yield (
                    Passage(self._frame(heading, body), start, end)
                    for heading, body, start, end in windows(
                        prompt, whole, part.text, tokenized, room
                    )
                )

    def _is_mostly_known(self, tokens: Ints) -> bool:
        return bool(self._characters) or is_mostly_known(tokens, self._unknown)

    def _tokenize(self, pieces: list[Piece]) -> Iterator[Tokenized]:
        texts = [text for _, text in pieces]
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=False)
        for (start, text), encoding in zip(pieces, encodings, strict=True):
            yield self._inputs(text, encoding), ends_of(encoding, start)

    def _tokenize_lazily(self, pieces: Iterator[Piece]) -> Iterator[Tokenized]:
        while some := list(islice(pieces, _LONG_PIECES_AT_ONCE)):
            yield from self._tokenize(some)

    def _plain_tokens(self, text: str) -> Ints:
        return self._inputs(text, self._tokenizer.encode(text, add_special_tokens=False))

    def _inputs(self, text: str, encoding: Encoding) -> Ints:
        if not self._characters:
            return np.array(encoding.ids, np.int32)
        words = [text[start:end] for start, end in encoding.offsets]
        return spell(words, encoding.ids, self._characters)

    def _frame(self, *parts: Ints) -> Ints:
        return np.concatenate([self._opening, *parts, self._closing]).astype(np.int32)


def _in_groups(parts: Iterable[TextPart]) -> Iterator[list[TextPart]]:
    group, characters = [], 0
    for part in parts:
        group.append(part)
        characters += len(part.title) + len(part.text)
        if len(group) == _TEXTS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
            yield group
            group, characters = [], 0
    if group:
        yield group


def pad(inputs: Sequence[Array]) -> tuple[Longs, Bools]:
    """The inputs as rows that end in zeros, and a mask that is False on those."""
    lengths = np.array([len(tokens) for tokens in inputs])
    mask = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros(mask.shape + inputs[0].shape[1:], np.int64)
    padded[mask] = np.concatenate(inputs)
    return padded, mask
