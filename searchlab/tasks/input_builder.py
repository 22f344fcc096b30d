"""An encoder's input for a text, a pair, or split words. Each row is a token and its segment."""

from collections.abc import Sequence

import numpy as np

from searchlab.arrays import Ints
from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.stored_tokenizer import PIECE
from searchlab.encoders.passages import TokenSplitter


class InputBuilder(TokenSplitter):
    """For a network that spells its words, a row has the characters between those two."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.max_tokens = checkpoint.max_tokens
        probe = self._tokenizer.encode("a", "a")
        between = slice(probe.sequence_ids.index(0) + 1, probe.sequence_ids.index(1))
        self._middle = self._closing if self._characters else np.array(probe.ids[between], np.int32)
        self.pair_room = self._room - len(self._middle)

    def text(self, texts: Sequence[str]) -> tuple[Ints, bool]:
        """One text or two, and whether they were cut. Of a pair, the longer is cut first."""
        # The first piece of a text is far more than any model reads.
        first, *second = (self.tokens((PIECE.match(text) or [""])[0]) for text in texts)
        if not second:
            return _with_segments(self._frame(first[: self._room])), len(first) > self._room
        kept = first[: max(self.pair_room - len(second[0]), (self.pair_room + 1) // 2)]
        rows = self.pair(kept, second[0][: self.pair_room - len(kept)])
        return rows, len(first) + len(second[0]) > self.pair_room

    def tokens(self, text: str) -> Ints:
        return self._plain_tokens(text)

    def located_tokens(self, text: str) -> tuple[Ints, Ints]:
        """The tokens, and the characters at which each starts and ends: (tokens, 2)."""
        tokens, spans = [np.empty(0, np.int32)], [np.empty((0, 2), np.int32)]
        for piece in PIECE.finditer(text):
            encoding = self._tokenizer.encode(piece[0], add_special_tokens=False)
            tokens.append(np.array(encoding.ids, np.int32))
            spans.append(np.array(encoding.offsets, np.int32).reshape(-1, 2) + piece.start())
        return np.concatenate(tokens), np.concatenate(spans)

    def pair(self, first: Ints, second: Ints) -> Ints:
        return _with_segments(self._frame(first, self._middle, second), self.second_start(first))

    def second_start(self, first: Ints) -> int:
        return len(self._opening) + len(first) + len(self._middle)

    def sentences(self, words: Sequence[str]) -> list[tuple[Ints, Ints]]:
        """As many inputs as the words need, each with the places of its words' first tokens."""
        if not words:
            return []
        tokens, owners = self.words(words)
        tokens, owners = tokens[owners >= 0], owners[owners >= 0]
        ends = np.searchsorted(owners, np.arange(len(words)), "right")
        unknown = np.full((1, *tokens.shape[1:]), max(self._unknown, 0), np.int32)
        # A word of marks that the tokenizer drops still needs a token to carry its tag.
        pieces = [p[: self._room] if len(p) else unknown for p in np.split(tokens, ends[:-1])]
        groups, size = [[pieces[0]]], len(pieces[0])
        for piece in pieces[1:]:
            if (size := size + len(piece)) > self._room:
                groups.append([])
                size = len(piece)
            groups[-1].append(piece)
        return [
            (
                _with_segments(self._frame(*group)),
                np.cumsum([len(self._opening), *map(len, group[:-1])], dtype=np.int32),
            )
            for group in groups
        ]


def _with_segments(tokens: Ints, second_start: int | None = None) -> Ints:
    segments = np.arange(len(tokens)) >= (second_start or len(tokens))
    return np.column_stack([tokens, segments]).astype(np.int32)
