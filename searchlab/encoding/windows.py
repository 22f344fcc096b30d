"""Where a text's tokens end, and which of them make each passage. Any tokenizer will do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from searchlab.arrays import Array, Ints

OVERLAP = 32
# The tokenizer needs some hundred bytes for a character, so a long text goes to it in pieces.
PIECE = re.compile(r".{1,100000}(?= |\Z)|.{1,100000}", re.DOTALL)


class Window(NamedTuple):
    heading: int  # so many tokens start every passage: the prompt and the title
    first: int  # then come the tokens first:last
    last: int
    start: int  # which cover these characters of the document's text
    end: int


def joined(prompt: str, title: str, text: str) -> str:
    return prompt + f"{title} {text}".strip()


def windows(prompt: str, whole: str, text: str, ends: Ints, room: int) -> Iterator[Window]:
    """`whole` is the `joined` document, and `ends` are its tokens'. A blank one has no window."""
    text_start = len(whole) - len(text.rstrip())
    prompt_size, heading_size = np.searchsorted(ends, [len(prompt), text_start], "right")
    if len(ends) <= prompt_size or len(whole) <= len(prompt):
        return
    # A long title gets a quarter of each passage, and its rest is read like text.
    heading = int(np.clip(heading_size, prompt_size, prompt_size + room // 4))
    places = np.maximum(np.concatenate([[0], ends]) - text_start, 0)
    width = room - heading
    overlap = min(OVERLAP, width // 4)
    for first in range(heading, max(len(ends) - overlap, heading + 1), width - overlap):
        last = min(first + width, len(ends))
        yield Window(heading, first, last, int(places[first]), int(places[last]))


def token_ends(tokenizer: Tokenizer, text: str) -> Ints:
    ends = [
        ends_of(tokenizer.encode(piece[0], add_special_tokens=False), piece.start())
        for piece in PIECE.finditer(text)
    ]
    return np.concatenate([np.empty(0, np.int32), *ends])


def ends_of(encoding: Encoding, start: int) -> Ints:
    return np.array(encoding.offsets, np.int32).reshape(-1, 2)[:, 1] + start


def unknown_token(tokenizer: Tokenizer) -> int:
    unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
    return -1 if unknown is None else int(unknown)


def is_mostly_known(tokens: Array, unknown: int) -> bool:
    """Texts of mostly unknown tokens all look much the same to a model, which means nothing."""
    return 2 * int(np.count_nonzero(tokens == unknown)) <= len(tokens)
