"""Vectors of passages that the index lacks: from its cache, or else from the model."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from threading import Lock

from searchlab.arrays import Floats
from searchlab.cancellation import stop_if_cancelled
from searchlab.encoders.encoder import EncoderInput
from searchlab.ranking.vector_models import VectorModel
from searchlab.store.vector_cache import CachedVector, VectorCache
from searchlab.threads import usable_cores

log = logging.getLogger(__name__)

Wanted = tuple[int, EncoderInput]  # a document's number, and a passage of it

_AT_ONCE = 128  # passages, which is the most that a killed search loses
_SECONDS_TO_FIRST_LINE, _SECONDS_BETWEEN_LINES = 10, 30


class _Backlog:
    """The passages that this process's searches wait for. They take turns to embed some.

    One search keeps every core busy, and the next finds in the cache what the two have in common.
    """

    def __init__(self) -> None:
        self._turn, self._lock = Lock(), Lock()
        self._searches = self._done = 0
        self._keys: set[bytes] = set()
        self._started = self._next_line = 0.0

    @contextmanager
    def joined(self, keys: Sequence[bytes]) -> Iterator[None]:
        with self._lock:
            if not self._searches:
                self._keys, self._done, self._started = set(), 0, time.monotonic()
                self._next_line = self._started + _SECONDS_TO_FIRST_LINE
            self._searches += 1
            self._keys.update(keys)
        try:
            yield
        finally:
            with self._lock:
                self._searches -= 1

    @contextmanager
    def turn(self) -> Iterator[None]:
        while not self._turn.acquire(timeout=0.05):
            stop_if_cancelled()
        try:
            yield
        finally:
            self._turn.release()

    def advance(self, passages: int) -> None:
        self._done += passages
        now, left = time.monotonic(), len(self._keys) - self._done
        if now >= self._next_line and left >= _AT_ONCE:
            self._next_line = now + _SECONDS_BETWEEN_LINES
            wait = timedelta(seconds=round((now - self._started) * left / self._done))
            count = f"{self._done:,} of {len(self._keys):,}"
            log.info("Embedding the candidates' passages: %s, %s left.", count, wait)


_backlog = _Backlog()


def embed_passages(
    model: VectorModel, wanted: Sequence[Wanted], threads: int | None
) -> list[Floats]:
    """A vector for each. One encoder makes them all, so it does not matter which were cached."""
    if model.card:
        return _embed_on_card(model, [passage for _, passage in wanted])
    cache = VectorCache(model.index, model.settings.fingerprint)
    keys = [cache.key(passage.tobytes()) for _, passage in wanted]
    by_key = dict(zip(keys, wanted, strict=True))
    found = _find(cache, list(by_key), model.precision)
    if missing := [key for key in by_key if key not in found]:
        with _backlog.joined(missing):
            for start in range(0, len(missing), _AT_ONCE):
                some = missing[start : start + _AT_ONCE]
                with _backlog.turn():
                    found |= _find(cache, some, model.precision)
                    if rest := {key: by_key[key] for key in some if key not in found}:
                        found |= _embed(model, cache, rest, threads or usable_cores())
    return [found[key].vector for key in keys]


def _find(cache: VectorCache, keys: list[bytes], precision: str) -> dict[bytes, CachedVector]:
    """Another CPU, or an earlier version, may have left vectors of another precision."""
    return {key: one for key, one in cache.find(keys).items() if one.precision == precision}


def _embed_on_card(model: VectorModel, passages: list[EncoderInput]) -> list[Floats]:
    """Without the cache. A card rounds by its batch, and may use TF32 if the program allows it."""
    distinct = {passage.tobytes(): passage for passage in passages}
    with _backlog.turn():  # Searches that ran together would share the card's memory.
        vectors = model.passage_encoder(1).encode(list(distinct.values()))
    made = dict(zip(distinct, vectors, strict=True))
    return [made[passage.tobytes()] for passage in passages]


def _embed(
    model: VectorModel, cache: VectorCache, wanted: dict[bytes, Wanted], threads: int
) -> dict[bytes, CachedVector]:
    encoder, keys = model.passage_encoder(threads), list(wanted)
    made: dict[bytes, CachedVector] = {}
    try:
        with closing(encoder.batches([passage for _, passage in wanted.values()])) as batches:
            for places, vectors in batches:
                for place, vector in zip(places.tolist(), vectors, strict=True):
                    document, _ = wanted[keys[place]]
                    made[keys[place]] = CachedVector(vector, encoder.precision, document)
                _backlog.advance(len(places))
                stop_if_cancelled()
    finally:  # A search that is stopped keeps what it has made.
        cache.add(made)
    return made
