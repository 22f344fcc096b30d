"""A cache in memory whose entries differ in size."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from threading import Lock
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class MemoryCache(Generic[Key, Value]):
    """Past its limit it drops what has gone longest unused. Threads may share it."""

    def __init__(self, max_bytes: int, size_of: Callable[[Key, Value], int]) -> None:
        self._entries: OrderedDict[Key, Value] = OrderedDict()
        self._room, self._size_of = max_bytes, size_of
        self._lock = Lock()

    def find(self, keys: Iterable[Key]) -> dict[Key, Value]:
        with self._lock:
            found = {key: self._entries[key] for key in keys if key in self._entries}
            for key in found:
                self._entries.move_to_end(key)
        return found

    def add(self, entries: Mapping[Key, Value]) -> None:
        with self._lock:
            for key, value in entries.items():
                if key not in self._entries:
                    self._entries[key] = value
                    self._room -= self._size_of(key, value)
            while self._room < 0:
                self._room += self._size_of(*self._entries.popitem(last=False))
