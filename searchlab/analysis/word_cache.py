"""Remember what the analysis of a word gave, since the same words come again and again."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import filterfalse
from typing import Generic, TypeVar

Word = TypeVar("Word", bound=str | bytes)
Found = TypeVar("Found")

_LONGEST = 200
_MOST_CHARACTERS = 1 << 19  # With what was found in them, they take about 25 times as many bytes.


class WordCache(dict[Word, Found], Generic[Word, Found]):
    """Threads may share one. It keeps no long word, and starts again when it is full."""

    def __init__(self, find_all: Callable[[list[Word]], Iterable[Found]]) -> None:
        self._find_all = find_all
        self._characters = 0

    @classmethod
    def of_each(cls, find: Callable[[Word], Found]) -> "WordCache[Word, Found]":
        return cls(partial(map, find))

    def learn(self, words: Iterable[Word]) -> None:
        """Analyse the new ones together, which is faster than meeting them one by one."""
        new = {*filterfalse(self.__contains__, words)}
        if new and (short := [word for word in new if len(word) <= _LONGEST]):
            self._make_room(sum(map(len, short)))
            self.update(zip(short, self._find_all(short), strict=True))

    def __missing__(self, word: Word) -> Found:
        [found] = self._find_all([word])
        if len(word) <= _LONGEST:
            self._make_room(len(word))
            self[word] = found
        return found

    def _make_room(self, characters: int) -> None:
        self._characters += characters
        if self._characters > _MOST_CHARACTERS:
            self.clear()
            self._characters = characters
