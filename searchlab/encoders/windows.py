"""Where a text's tokens end, and which of them make each passage. Any tokenizer will do."""

from collections.abc import Iterator

import numpy as np
from tokenizers import Encoding, Tokenizer

from searchlab.arrays import Array, Ints
from searchlab.checkpoints.stored_tokenizer import PIECE

OVERLAP = 32

Piece = tuple[int, str]  # where it starts in its text, and its characters
Tokenized = tuple[Array, Ints]  # a row for each token of a piece, and the character where each ends


def joined(prompt: str, title: str, text: str) -> str:
    return prompt + f"{title} {text}".strip()


def pieces_of(text: str) -> Iterator[Piece]:
    """An empty text has one too."""
    pieces = ((piece.start(), piece[0]) for piece in PIECE.finditer(text))
    return pieces if text else iter([(0, "")])


def windows(
    prompt: str, whole: str, text: str, pieces: Iterator[Tokenized], room: int
) -> Iterator[tuple[Array, Array, int, int]]:
    """`pieces` are of `whole`, the `joined` document, and are taken as they are needed.

    A window is the tokens of the prompt and the title, those of its body, and the start and end
    of the body in `text`. A blank document has none.
    """
    tokens, ends = _extended(*next(pieces), pieces, room + 1)
    text_start = len(whole) - len(text.rstrip())
    prompt_size, heading_size = ends.searchsorted([len(prompt), text_start], "right").tolist()
    if len(ends) <= prompt_size or len(whole) <= len(prompt):
        return
    # A long title gets a quarter of each passage, and its rest is read like text.
    first = min(max(heading_size, prompt_size), prompt_size + room // 4)
    heading, width = tokens[:first], room - first
    while True:
        last = min(first + width, len(ends))
        start, end = int(ends[first - 1]) if first else 0, int(ends[last - 1])
        yield heading, tokens[first:last], max(start - text_start, 0), max(end - text_start, 0)
        if last == len(ends):
            return
        # The token before a passage says where it starts, and the one after that more follows.
        before = last - min(OVERLAP, width // 4) - 1
        tokens, ends = _extended(tokens[before:], ends[before:], pieces, width + 2)
        first = 1


def _extended(tokens: Array, ends: Ints, pieces: Iterator[Tokenized], size: int) -> Tokenized:
    while len(ends) < size and (piece := next(pieces, None)):
        tokens, ends = np.concatenate([tokens, piece[0]]), np.concatenate([ends, piece[1]])
    return tokens, ends


def token_spans(tokenizer: Tokenizer, text: str) -> Iterator[Tokenized]:
    """A token's row has the characters from the end of the one before it to its own end."""
    reached = 0
    for start, piece in pieces_of(text):
        ends = ends_of(tokenizer.encode(piece, add_special_tokens=False), start)
        bounds = np.concatenate([[reached], ends])
        reached = bounds[-1]
        yield np.column_stack([bounds[:-1], ends]), ends


def token_ends(tokenizer: Tokenizer, text: str) -> Ints:
    return np.concatenate([ends for _, ends in token_spans(tokenizer, text)])


def ends_of(encoding: Encoding, start: int) -> Ints:
    return np.array([end for _, end in encoding.offsets], np.int32) + start


def unknown_token(tokenizer: Tokenizer) -> int:
    unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
    return -1 if unknown is None else int(unknown)


def is_mostly_known(tokens: Array, unknown: int) -> bool:
    """Texts of mostly unknown tokens all look much the same to a model, which means nothing."""
    return 2 * int(np.count_nonzero(tokens == unknown)) <= len(tokens)
