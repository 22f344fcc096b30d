"""A model that reads a query and a passage as one input, and how both are made to fit."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from searchlab.arrays import Floats
from searchlab.encoders.windows import is_mostly_known, token_ends, unknown_token

log = logging.getLogger(__name__)

_CHARACTERS_A_TOKEN = 12  # at most, in any but odd text


class StoredModel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def folder(self) -> Path: ...

    def fingerprint(self) -> str: ...


class PairScorer(ABC):
    model: StoredModel

    def __init__(self, ranker: str, tokenizer: Tokenizer, room: int) -> None:
        """`room` is the tokens that the two texts may have together."""
        self._ranker, self._tokenizer, self._room = ranker, tokenizer, room
        self._unknown = unknown_token(tokenizer)
        self._warned = False

    @abstractmethod
    def score(self, query: str, passages: Sequence[str], threads: int | None) -> Floats: ...

    def query(self, text: str) -> str | None:
        """As much as leaves half the room to the passage; None if the model cannot read it."""
        text = text.strip()
        ends = token_ends(self._tokenizer, text)
        if len(ends) > self._room // 2:
            text = text[: ends[self._room // 2 - 1]]
            if not self._warned:
                self._warned = True
                log.warning(
                    "%s reads only the first %d tokens of a query.", self._ranker, self._room // 2
                )
        return text if self._can_read(text) else None

    def passage(
        self, query: str, title: str, text: str, locate: Callable[[], int]
    ) -> tuple[str, tuple[int, int]] | None:
        """What fits beside the query, and its span in the text: all, or else around `locate()`."""
        room = self._room - len(token_ends(self._tokenizer, query))
        whole, span = f"{title} {text}".strip(), (0, len(text))
        reach = _CHARACTERS_A_TOKEN * room
        if len(whole) > reach or len(token_ends(self._tokenizer, whole)) > room:
            title_ends = token_ends(self._tokenizer, title[:reach])[: room // 4]
            span = self._window(text, locate(), room - len(title_ends))
            whole = f"{title[: title_ends.max(initial=0)]} {text[slice(*span)].strip()}".strip()
        return (whole, span) if self._can_read(whole) else None

    def _window(self, text: str, place: int, size: int) -> tuple[int, int]:
        """So many tokens, of which a third come before the place."""
        begin = max(place - _CHARACTERS_A_TOKEN * size, 0)
        near = text[begin : place + _CHARACTERS_A_TOKEN * size]
        bounds = begin + np.append(0, token_ends(self._tokenizer, near))
        first = max(min(bounds.searchsorted(place) - size // 3, len(bounds) - 1 - size), 0)
        return int(bounds[first]), int(bounds[min(first + size, len(bounds) - 1)])

    def _can_read(self, text: str) -> bool:
        tokens = self._tokenizer.encode(text, add_special_tokens=False).ids
        return bool(tokens) and is_mostly_known(np.array(tokens), self._unknown)
