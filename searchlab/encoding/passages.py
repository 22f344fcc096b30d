"""Cut texts into the token sequences that a model reads."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Ints
from searchlab.encoding.checkpoint import Checkpoint
from searchlab.errors import SearchlabError

OVERLAP = 32
# The tokenizer needs some hundred bytes for a character, so a long text goes to it in pieces.
_PIECE = re.compile(r".{1,100000}(?= |\Z)|.{1,100000}", re.DOTALL)


class Passage(NamedTuple):
    tokens: Ints  # the model's exact input
    start: int  # the characters of the document's text that it covers
    end: int


class Splitter:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._tokenizer = checkpoint.tokenizer
        probe = self._tokenizer.encode("a")
        inner = [place for place, special in enumerate(probe.special_tokens_mask) if not special]
        self._opening, self._closing = probe.ids[: inner[0]], probe.ids[inner[-1] + 1 :]
        self._room = checkpoint.max_tokens - len(self._opening) - len(self._closing)
        self._prompt_size = len(self._plain_tokens(checkpoint.document_prompt.rstrip()))
        unknown = self._tokenizer.token_to_id(
            getattr(self._tokenizer.model, "unk_token", None) or "<unk>"
        )
        self._unknown = -1 if unknown is None else unknown
        prompts = (checkpoint.query_prompt, checkpoint.document_prompt)
        if max(len(self._plain_tokens(prompt)) for prompt in prompts) > self._room * 3 // 4 - 2:
            raise SearchlabError(
                f"The model {checkpoint.name} reads too few tokens to hold a text."
            )

    def unpooled(self, prompt: str) -> int:
        """How many leading tokens the model leaves out when it pools a text with this prompt."""
        if self._checkpoint.pools_prompt or not prompt:
            return 0
        return len(self._opening) + len(self._plain_tokens(prompt))

    def can_read(self, passage: Passage) -> bool:
        start, end = (
            len(self._opening) + self._prompt_size,
            len(passage.tokens) - len(self._closing),
        )
        return self._is_mostly_known(passage.tokens[start:end].tolist())

    def query(self, text: str) -> tuple[Ints | None, bool]:
        """The model's input, or None for a blank or unreadable query; and whether it was cut."""
        prompt = self._checkpoint.query_prompt
        own_tokens = self._plain_tokens(text.strip())
        if not own_tokens or not self._is_mostly_known(own_tokens):
            return None, False
        tokens = self._plain_tokens(prompt + text.strip())
        return self._frame(tokens[: self._room]), len(tokens) > self._room

    def documents(self, documents: Sequence[tuple[str, str]]) -> Iterator[list[Passage]]:
        """Cut each (title, text) into overlapping passages that all begin with the title.

        The first passage is what the model would read of the whole. A blank document has none.
        """
        prompt = self._checkpoint.document_prompt
        wholes = [prompt + f"{title} {text}".strip() for title, text in documents]
        for (_, text), whole, (tokens, ends) in zip(
            documents, wholes, self._tokenize(wholes), strict=True
        ):
            text_start = len(whole) - len(text.rstrip())
            prompt_size, heading_size = np.searchsorted(ends, [len(prompt), text_start], "right")
            # A long title gets a quarter of each passage, and its rest is read like text.
            heading = int(np.clip(heading_size, prompt_size, prompt_size + self._room // 4))
            places = np.maximum(np.concatenate([[0], ends]) - text_start, 0)
            yield [
                Passage(self._frame(tokens[:heading], tokens[a:b]), int(places[a]), int(places[b]))
                for a, b in self._windows(heading, len(tokens))
                if len(tokens) > prompt_size and len(whole) > len(prompt)
            ]

    def _is_mostly_known(self, tokens: list[int]) -> bool:
        """Texts of mostly unknown tokens all get much the same vector, which means nothing."""
        return 2 * tokens.count(self._unknown) <= len(tokens)

    def _windows(self, heading: int, size: int) -> Iterator[tuple[int, int]]:
        width = self._room - heading
        overlap = min(OVERLAP, width // 4)
        for start in range(heading, max(size - overlap, heading + 1), width - overlap):
            yield start, min(start + width, size)

    def _tokenize(self, texts: list[str]) -> Iterator[tuple[Ints, Ints]]:
        """Each text's tokens, and the character at which each token ends."""
        pieces = [list(_PIECE.finditer(text)) for text in texts]
        flat = [piece[0] for own in pieces for piece in own]
        encodings = (
            encoding
            for first in range(0, len(flat), 64)
            for encoding in self._tokenizer.encode_batch(
                flat[first : first + 64], add_special_tokens=False
            )
        )
        for own in pieces:
            tokens, ends = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
            for piece, encoding in zip(own, encodings, strict=False):
                tokens.append(np.array(encoding.ids, np.int32))
                ends.append(
                    np.array(encoding.offsets, np.int32).reshape(-1, 2)[:, 1] + piece.start()
                )
            yield np.concatenate(tokens), np.concatenate(ends)

    def _plain_tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _frame(self, *parts: Ints | list[int]) -> Ints:
        return np.concatenate([self._opening, *parts, self._closing]).astype(np.int32)
