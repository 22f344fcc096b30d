"""A test of a model that needs no labels: how far does a piece of a document put it in the lead?

Words pass it easily, since the piece is in the document. So it cannot tell whether vectors beat
words, only how sharply they tell documents apart where words are sure of the answer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Doubles, Floats
from searchlab.ranking.lexical import TFIDF
from searchlab.ranking.query_batch import QueryBatch
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument
from searchlab.threads import map_in_threads

_QUERIES, _FEWEST_QUERIES = 128, 16
_QUERIES_AT_ONCE = 16  # They share passes over the model's weights.
_RIVALS, _FEWEST_RIVALS = 50, 10
_RUNNER_UP = 5  # A lead is over this rival, since the first few may be copies of the document.
# In bytes, which say about as much in every script. A shorter title is only a name.
_SHORTEST_TITLE, _LONGEST_TITLE, _LONGEST_OPENING = 20, 80, 200

Piece = Callable[[StoredDocument], str]


class Sharpness(NamedTuple):
    ratio: float  # of the mean lead by vectors to the mean lead by words
    error: float  # its standard error
    echo: float  # the correlation of the rivals' scores by vectors and by words


def title(document: StoredDocument) -> str:
    is_name = len(document.title.encode()) < _SHORTEST_TITLE
    return "" if is_name else _cut(document.title, _LONGEST_TITLE)


def opening(document: StoredDocument) -> str:
    start = document.text[: 3 * _LONGEST_OPENING]
    return _cut(start, min(len(start.encode()) // 3, _LONGEST_OPENING))


def measure_sharpness(
    snapshot: Snapshot, model: str, threads: int, piece: Piece
) -> Sharpness | None:
    """It embeds only the queries. None if the index gives too few that have rivals."""
    by_words, by_vectors = _scores(snapshot, model, threads, piece)
    if len(by_words) < _FEWEST_QUERIES:
        return None
    leads, usual = _leads(by_vectors), _leads(by_words).mean()
    echo = np.nanmean(_standardised(by_words[:, 1:]) * _standardised(by_vectors[:, 1:]))
    error = leads.std() / np.sqrt(len(leads))
    return Sharpness(float(leads.mean() / usual), float(error / usual), float(echo))


def _scores(snapshot: Snapshot, model: str, threads: int, piece: Piece) -> tuple[Floats, Floats]:
    """A row for each query that words answer: its document, then the rivals or NaN."""
    stored = snapshot.vectors(model)
    if len(chosen := stored.sample(_QUERIES)) < _FEWEST_QUERIES:
        return np.empty((0, _RIVALS), np.float32), np.empty((0, _RIVALS), np.float32)
    # One at a time, since a document may be a book.
    batch = QueryBatch(snapshot, [piece(*snapshot.documents_at([one])) for one in chosen])
    documents, by_words, _ = TFIDF.recall(batch, _RIVALS)
    (encoder := batch.vectors(model).model).load()
    starts = range(0, len(batch.texts), _QUERIES_AT_ONCE)
    groups = [batch.texts[start : start + _QUERIES_AT_ONCE] for start in starts]
    queries = np.concatenate(map_in_threads(encoder.embed, groups, most=threads))
    by_vectors = np.array([*map(stored.score, queries, documents)])
    by_words = np.where(np.isnan(by_vectors), np.nan, by_words)
    has_rivals = np.isfinite(by_vectors).sum(axis=1) > _FEWEST_RIVALS
    is_sure = documents[:, 0] == chosen
    usable = queries.any(axis=1) & has_rivals & is_sure
    by_words, by_vectors = by_words[usable], by_vectors[usable]
    leading = _leads(by_words) > 0
    return by_words[leading], by_vectors[leading]


def _cut(text: str, size: int) -> str:
    """To so many bytes, and between words if it has spaces."""
    cut = text.encode()[:size].decode(errors="ignore")
    return cut if cut == text else cut.rpartition(" ")[0] or cut


def _leads(scores: Floats) -> Doubles:
    """Of each row's first score, as a share of the row's range."""
    runner_up = -np.sort(-scores[:, 1:])[:, _RUNNER_UP - 1]  # NaN goes last.
    spread = np.nanmax(scores, axis=1) - np.nanmin(scores, axis=1)
    leads: Doubles = (scores[:, 0] - runner_up) / np.maximum(spread, 1e-9).astype(float)
    return leads


def _standardised(scores: Floats) -> Floats:
    centred = scores - np.nanmean(scores, axis=1, keepdims=True)
    standard: Floats = centred / np.maximum(np.nanstd(centred, axis=1, keepdims=True), 1e-9)
    return standard
