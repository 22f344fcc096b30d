"""The one place that rankers get vectors from: the index, else its cache, else the model."""

import logging
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from searchlab.analysis.stemmers import NO_STEMMER
from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Floats, Ints
from searchlab.checkpoints.names import DEFAULT_MODEL, full_name
from searchlab.ingest.parts import TextPart
from searchlab.lexical.word_searcher import Selection
from searchlab.ranking.candidate_passages import Choice, matched_passages, opening_passages
from searchlab.ranking.dense_weight import expected_weight
from searchlab.ranking.passage_embedder import embed_passages
from searchlab.ranking.query_batch import FrameCosines, PassageCosines
from searchlab.ranking.vector_models import model_of, unstored_model
from searchlab.store.snapshot import Snapshot
from searchlab.store.stored_documents import StoredDocument
from searchlab.vectors.collection import best_direction, cosines_to, direction
from searchlab.vectors.passage_rows import frame_seconds

if TYPE_CHECKING:
    from searchlab.ranking.query_batch import QueryBatch

log = logging.getLogger(__name__)


class _Embedded(NamedTuple):
    spans: list[tuple[int, int]]
    vectors: list[Floats]

    def cosines(self, query: Floats) -> Floats:
        return cosines_to(query, np.array(self.vectors))


class VectorSource:
    """One model's vectors for one batch of queries.

    A document that `embed` has seen has all its passages. Any other has those that `fill` chose
    for a query, and none for a query of which it was no candidate.
    """

    def __init__(self, snapshot: Snapshot, model: str) -> None:
        """`model` is a full name."""
        self._snapshot = snapshot
        self.stored = snapshot.stored_vectors(model)
        self.model = (
            model_of(self.stored) if self.stored else unstored_model(snapshot.folder, model)
        )
        self._embedded: dict[int, dict[int, _Embedded | None]] = {}  # by query and ordinal
        may_be_english = snapshot.analyzer.is_english or snapshot.analyzer.stemmer == NO_STEMMER
        if not (self.stored or may_be_english) and model == full_name(DEFAULT_MODEL):
            _warn_of_language(snapshot.folder)

    @property
    def weight(self) -> float:
        """How much these vectors count beside words, unless a spec says."""
        if weighing := self.model.settings.weighing:
            return weighing.weight
        return expected_weight(self._snapshot, self.model)

    def lacks(self, ordinals: Ints) -> Bools:
        """Which are texts that the index has no vectors of. Only `embed` looks at pictures."""
        lacking = self.stored.are_pending(ordinals) if self.stored else ordinals != ABSENT
        textless = self._snapshot.textless
        return lacking if textless is None else lacking & ~textless[ordinals]

    def lacking(self, allowed: Selection | None, most: int) -> Ints:
        """Some such texts that are allowed, and all if there are no more."""
        if self.stored:
            return self.stored.list_pending(allowed, most)
        return self._snapshot.some_texts(allowed, most)

    @property
    def is_mostly_stored(self) -> bool:
        """Whether at most half of the documents are such texts."""
        return (
            self.stored is not None and 2 * self.stored.count_pending_texts() <= self._snapshot.size
        )

    def fill(self, batch: "QueryBatch", documents: Ints) -> None:
        """Embed what is lacking of each query's candidates, which are in order, best first."""
        lacking = self.lacks(documents) & batch.embed(self).any(axis=1, keepdims=True)
        places: list[tuple[int, int]] = []
        choices: list[Choice] = []
        for row in np.flatnonzero(lacking.any(axis=1)).tolist():
            known, ordinals = self._embedded.setdefault(row, {}), documents[row].tolist()
            ranks = np.flatnonzero(lacking[row]).tolist()
            if ranks := [rank for rank in ranks if ordinals[rank] not in known]:
                places += ((row, ordinals[rank]) for rank in ranks)
                choices += matched_passages(batch, row, self.model, documents[row, ranks], ranks)
        for (row, ordinal), found in zip(places, self._embed(choices, batch.threads), strict=True):
            self._embedded[row][ordinal] = found

    def covers(self, row: int, ordinals: Ints) -> Bools:
        covered = self._in_index(ordinals)
        covered[list(self._on_demand(row, ordinals))] = True
        return covered

    def score(self, row: int, query: Floats, ordinals: Ints) -> Floats:
        """The cosine of each document's best passage, or NaN."""
        scores = np.full(len(ordinals), np.nan, np.float32)
        if self.stored:
            scores = self.stored.score(query, ordinals)
        for place, found in self._on_demand(row, ordinals).items():
            scores[place] = found.cosines(query).max()
        return scores

    def passages(self, row: int, query: Floats, ordinals: list[int]) -> dict[int, PassageCosines]:
        """Of those of the documents that have vectors. A video's frames are left out."""
        found, embedded = {}, self._embedded.get(row, {})
        if self.stored:
            counts, cosines, places = self.stored.passages(query, np.array(ordinals, np.int32))
            spans = self._snapshot.passage_spans(places)
            edges = pairwise(accumulate(counts.tolist(), initial=0))
            for ordinal, (first, end) in zip(ordinals, edges, strict=True):
                while first < end and spans[end - 1][0] < 0:  # They follow its text.
                    end -= 1
                if first < end:
                    found[ordinal] = PassageCosines(spans[first:end], cosines[first:end])
        for ordinal in ordinals:
            if made := embedded.get(ordinal):
                found[ordinal] = PassageCosines(made.spans, made.cosines(query))
        return found

    def frames(self, query: Floats, ordinal: int) -> FrameCosines | None:
        if not self.stored:
            return None
        _, cosines, places = self.stored.passages(query, np.array([ordinal], np.int32))
        spans = self._snapshot.passage_spans(places)
        if not (seconds := [frame_seconds(start) for start, _ in spans if start < 0]):
            return None
        of_text, of_frames = np.split(cosines, [len(spans) - len(seconds)])
        return FrameCosines(seconds, of_frames, float(of_text.max(initial=-np.inf)))

    def excerpts(
        self,
        query: Floats,
        document: StoredDocument,
        spans: list[tuple[int, int]],
        threads: int | None,
    ) -> PassageCosines | None:
        """Of those spans that the model can read, each alone and without the title."""
        cuts = self.model.cut([TextPart("", document.text[start:end]) for start, end in spans])
        inputs = {span: cut[0].input for span, cut in zip(spans, cuts, strict=True) if cut}
        if not inputs:
            return None
        wanted = [(document.number, one) for one in inputs.values()]
        vectors = np.array(embed_passages(self.model, wanted, threads))
        return PassageCosines(list(inputs), cosines_to(query, vectors))

    def is_frame_nearest(self, query: Floats, ordinals: Ints) -> Bools:
        """Whether that is what gave each document its score."""
        is_frame = np.zeros(len(ordinals), bool)
        if self.stored and query.any():
            counts, cosines, places = self.stored.passages(query, ordinals)
            edges = pairwise(accumulate(counts.tolist(), initial=0))
            best = [first + cosines[first:end].argmax() for first, end in edges if first < end]
            spans = self._snapshot.passage_spans(places[best])
            is_frame[counts > 0] = [start < 0 for start, _ in spans]
        return is_frame

    def best_vectors(self, row: int, query: Floats, ordinals: Ints) -> Floats:
        """The direction of each document's best few passages. They must all be covered."""
        directions = np.empty((len(ordinals), len(query)), np.float32)
        if self.stored and (in_index := self._in_index(ordinals)).any():
            directions[in_index] = self.stored.best_vectors(query, ordinals[in_index])
        for place, found in self._on_demand(row, ordinals).items():
            directions[place] = best_direction(query, np.array(found.vectors))
        return directions

    def mean(self, row: int) -> Floats:
        """The average document or, if the index has no vectors, the query's average candidate."""
        if self.stored and self.stored.passage_count:
            return self.stored.mean()
        firsts = [found.vectors[0] for found in self._embedded[row].values() if found]
        mean: Floats = np.mean(firsts, axis=0)
        return mean

    def centre(self, ordinal: int, threads: int | None) -> Floats | None:
        """The direction of the mean of a document's passages."""
        if not self.lacks(np.array([ordinal], np.int32)).item():
            return self.stored.centre(ordinal) if self.stored else None
        [document] = self._snapshot.documents_at([ordinal])
        [found] = self._embed([opening_passages(self._snapshot, self.model, document)], threads)
        return direction(np.array(found.vectors)) if found else None

    def _in_index(self, ordinals: Ints) -> Bools:
        if self.stored:
            return self.stored.covers(ordinals)
        return np.zeros(len(ordinals), bool)

    def _on_demand(self, row: int, ordinals: Ints) -> dict[int, _Embedded]:
        """By their places among the ordinals."""
        if not (known := self._embedded.get(row)):
            return {}
        return {place: one for place, one in enumerate(map(known.get, ordinals.tolist())) if one}

    def _embed(self, choices: list[Choice], threads: int | None) -> Iterable[_Embedded | None]:
        wanted = [(number, passage.input) for number, passages in choices for passage in passages]
        vectors = iter(embed_passages(self.model, wanted, threads) if wanted else ())
        for _, passages in choices:
            spans = [(passage.start, passage.end) for passage in passages]
            yield _Embedded(spans, list(islice(vectors, len(spans)))) if spans else None


@lru_cache(maxsize=1)
def _warn_of_language(_index: Path) -> None:
    """`embed` would choose the same model, and the cache keeps the warning from repeating."""
    log.warning(
        "The model %s knows English, and this index is in another language; "
        "try the ranker rerank:multilingual.",
        DEFAULT_MODEL,
    )
