"""Which passages of a candidate are embedded, when the index has none of its vectors.

The choice depends on the query and the document alone, never on what is in the cache.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from searchlab.analysis.marks import relevances
from searchlab.arrays import Array, Floats, Ints
from searchlab.cancellation import stop_if_cancelled
from searchlab.encoders.encoder import Passage
from searchlab.ingest.chunks import Chunk, chunks_of
from searchlab.ingest.parts import TextPart
from searchlab.ingest.sections import WINDOW, window_cuts
from searchlab.ranking.vector_models import VectorModel
from searchlab.store.memory_cache import MemoryCache
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument

if TYPE_CHECKING:
    from searchlab.ranking.query_batch import QueryBatch

# So many passages for each candidate down to that rank, and one for each of the rest.
_QUOTAS = ((5, 4), (20, 2))
_SHORT = 3  # A document of one chunk and no more passages, such as an abstract, is read whole.
_OPENING = 8  # passages that stand for a document, when it is the query
# To cut a text as `embed` does takes all its tokens. A longer one is first cut into windows.
_LONG = 20_000  # characters

# By commit and document. A manual's long pages are candidates again and again.
_outlined = MemoryCache[tuple[str, int], list[Chunk]](32_000_000, lambda _, cut: 300 * len(cut))


class Choice(NamedTuple):
    document: int  # its number
    passages: list[Passage[Any]]  # in the order of the text; none if the model cannot read it


class _Shortlist(NamedTuple):
    """The chunks of a document that match best, best first."""

    chunks: list[Chunk]
    scores: list[float]
    quota: int
    is_whole: bool


def matched_passages(
    batch: "QueryBatch", row: int, model: VectorModel, ordinals: Ints, ranks: Sequence[int]
) -> Iterator[Choice]:
    """For each candidate, where the query's words are. Ranks count from 0."""
    documents = batch.snapshot.documents_at(ordinals)
    if model.settings.truncate:
        yield from (opening_passages(batch.snapshot, model, document) for document in documents)
        return
    section_scores = batch.section_scores(row, ordinals)
    shortlists = [
        _shortlist(batch, row, *each)
        for each in zip(documents, section_scores, map(_quota, ranks), strict=True)
    ]
    by_document = _cut(model, documents, [shortlist.chunks for shortlist in shortlists])
    texts = [
        document.text[passage.start : passage.end]
        for document, shortlist, cut in zip(documents, shortlists, by_document, strict=True)
        if _has_too_many(shortlist, cut)
        for passages in cut
        for passage in passages
    ]
    matches = iter(_matches(batch, row, texts))
    for document, shortlist, cut in zip(documents, shortlists, by_document, strict=True):
        passages = [passage for passages in cut for passage in passages]
        if _has_too_many(shortlist, cut):
            worth = [
                score * _shares(np.fromiter(matches, float, len(passages)))
                for score, passages in zip(shortlist.scores, cut, strict=True)
            ]
            best = np.argsort(-np.concatenate(worth), kind="stable")[: shortlist.quota]
            passages = [passages[place] for place in best]
        yield Choice(document.number, sorted(passages, key=lambda passage: passage.start))


def opening_passages(snapshot: Snapshot, model: VectorModel, document: StoredDocument) -> Choice:
    if model.settings.truncate:
        [passages] = model.splitter.split_at_limit([TextPart(document.title, document.text)])
        return Choice(document.number, list(filter(model.splitter.can_read, islice(passages, 1))))
    [cuts] = _cut(model, [document], [_chunks(snapshot, document)[:_OPENING]])
    return Choice(document.number, [passage for cut in cuts for passage in cut][:_OPENING])


def _cut(
    model: VectorModel, documents: list[StoredDocument], chunks: list[list[Chunk]]
) -> list[list[list[Passage[Any]]]]:
    """For each document, the passages of each of its chunks."""
    pairs = zip(documents, chunks, strict=True)
    cuts = iter(
        model.cut([chunk.part(document.text) for document, some in pairs for chunk in some])
    )
    return [
        [[passage.moved(chunk.start) for passage in next(cuts)] for chunk in some]
        for some in chunks
    ]


def _quota(rank: int) -> int:
    return next((passages for depth, passages in _QUOTAS if rank < depth), 1)


def _shortlist(
    batch: "QueryBatch", row: int, document: StoredDocument, section_scores: Floats, quota: int
) -> _Shortlist:
    stop_if_cancelled()
    if len(chunks := _chunks(batch.snapshot, document)) == 1:
        return _Shortlist(chunks, [1], quota, True)
    if document.outline is None:
        scores = np.array(
            _matches(batch, row, [chunk.part(document.text).text for chunk in chunks])
        )
    else:
        scores = np.maximum.reduceat(section_scores, [chunk.first_section for chunk in chunks])
    best = np.argsort(-scores, kind="stable")[:quota]
    if scores.any():  # If no word matches, the start of the document stands for it.
        best = best[scores[best] > 0]
    return _Shortlist([chunks[place] for place in best], scores[best].tolist(), quota, False)


def _chunks(snapshot: Snapshot, document: StoredDocument) -> list[Chunk]:
    title, text = document.title, document.text
    if document.outline is None:
        cuts = window_cuts(text, 0, len(text), WINDOW) if len(text) > _LONG else ()
        return [Chunk(title, *edges) for edges in pairwise([0, *cuts, len(text)])]
    key = snapshot.commit_name, document.number
    if not (found := _outlined.find([key])):
        _outlined.add(found := {key: chunks_of(TextPart(title, text, document.outline))})
    return found[key]


def _has_too_many(shortlist: _Shortlist, cut: list[list[Passage[Any]]]) -> bool:
    return sum(map(len, cut)) > max(shortlist.quota, _SHORT * shortlist.is_whole)


def _matches(batch: "QueryBatch", row: int, texts: list[str]) -> list[float]:
    return relevances(batch.snapshot.analyzer, batch.focus(row), texts)[0].tolist() if texts else []


def _shares(matches: Array) -> Array:
    """Of a chunk's score: all for its best passage, and half for one with no word of the query."""
    shares: Array = (1 + matches / (matches.max(initial=0) or 1)) / 2
    return shares
