"""Stages that a caller brings: a function that scores candidates, or a source of ranked lists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from searchlab.analysis.strings import ABSENT
from searchlab.arrays import Bools, Floats, Ints
from searchlab.cancellation import stop_if_cancelled
from searchlab.errors import SearchlabError, UsageError
from searchlab.messages import plural
from searchlab.ranking.contract import Explanation, Ranked, Ranker, Scored, Trace
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.ranker_options import Depth, check_options, spell
from searchlab.store.snapshot import Snapshot

# From a query's text and its candidates' ordinals to their scores.
ScoreCandidates = Callable[[Snapshot, str, list[int]], Floats]
# From a query's text and its id to documents' ids and their scores, best first.
FindHits = Callable[[str, str], tuple[list[str], Floats]]


@dataclass(frozen=True, kw_only=True)
class CustomStage(Ranker):
    """It exists only for one call, so no spec that names it can be stored."""

    label: str  # its name in the spec, or `run:FILE`
    depth: Depth = None

    def __post_init__(self) -> None:
        check_options(self.label, self)

    def __str__(self) -> str:
        name, colon, file = self.label.partition(":")
        return spell(name, self) + colon + file


@dataclass(frozen=True, kw_only=True)
class CustomReranker(CustomStage):
    """It gets each list whole, since a function may score a candidate by the others."""

    function: ScoreCandidates = field(repr=False)

    @property
    def keeps_ties(self) -> bool:
        return True

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        raise self.cannot_recall()

    def cannot_recall(self) -> UsageError:
        return UsageError(
            f"{self.label} only reorders candidates, so another ranker must find them, as in "
            f"'bm25 > {self.label}' or 'bm25 + {self.label}'."
        )

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        scores = np.full(documents.shape, np.nan, np.float32)
        for row, is_given in enumerate(documents != ABSENT):
            stop_if_cancelled()
            if ordinals := documents[row, is_given].tolist():
                call = partial(self.function, batch.snapshot, batch.queries[row], ordinals)
                scores[row, is_given] = batch.once((self.function, row, *ordinals), call)
        return Scored(documents, scores, CustomRerankerTrace(self, batch, documents, scores))


@dataclass(frozen=True)
class CustomRerankerTrace(Trace):
    documents: Ints
    scores: Floats

    def explain(self, ordinal: int) -> Explanation | None:
        scores = self.scores[0, self.documents[0] == ordinal].tolist()
        return Explanation(str(self.ranker), scores[0], scores[0]) if scores else None


@dataclass(eq=False)
class Mismatches:
    """Where a retriever's lists have not fitted the queries or the index, so far in this call."""

    answered: dict[str, bool] = field(default_factory=dict)  # by query: whether it had hits
    unknown: dict[str, None] = field(default_factory=dict)  # the ids that the index lacks
    has_known: bool = False


@dataclass(frozen=True, kw_only=True)
class CustomRetriever(CustomStage):
    """A run, or a function of the query alone. What its list lacks scores just below the last."""

    find: FindHits = field(repr=False)
    is_run: bool = False  # If so, it goes by the query's id, and is no code of the caller's.
    is_reversed: bool = field(default=False, repr=False)  # Its scores rise with its ranks.
    made_by: str | None = field(default=None, repr=False)  # a spec, by its own word; never run
    mismatches: Mismatches = field(default_factory=Mismatches, repr=False)

    @property
    def ties_what_it_lacks(self) -> bool:
        return True

    def recall(self, batch: QueryBatch, k: int) -> Ranked:
        shape = len(batch.texts), k
        documents, scores = np.full(shape, ABSENT, np.int32), np.zeros(shape, np.float32)
        for row in range(len(documents)):
            listed = self.listed(batch, row)
            documents[row, : len(listed)] = list(listed)[:k]
            scores[row, : len(listed)] = list(listed.values())[:k]
        return Ranked(documents, scores, CustomRetrieverTrace(self, batch))

    def score(self, batch: QueryBatch, documents: Ints) -> Scored:
        scores = np.full(documents.shape, np.nan, np.float32)
        for row, ordinals in enumerate(documents.tolist()):
            if listed := self.listed(batch, row):
                floor = np.nextafter(np.float32(min(listed.values())), np.float32(-np.inf))
                scores[row] = [listed.get(ordinal, floor) for ordinal in ordinals]
        return Scored(documents, scores, CustomRetrieverTrace(self, batch))

    def listed(self, batch: QueryBatch, row: int) -> dict[int, float]:
        """The scores of a query's allowed hits, by ordinal and best first."""
        return batch.once((self.find, row), partial(self._look_up, batch, row))

    def caveats(self) -> Iterator[str]:
        """After its last query. Each is a sentence after its name. A total misfit is an error."""
        answered, unknown = self.mismatches.answered, self.mismatches.unknown
        missing = [query for query, has_hits in answered.items() if not has_hits]
        if self.is_run and missing:
            if len(missing) == len(answered):
                raise SearchlabError(
                    f"{self.label} has none of these queries, whose ids are like {missing[0]!r}."
                )
            count = f"{len(missing)} of {len(answered)} queries"
            yield f"has no hits for {count}, such as {missing[0]!r}"
        if unknown:
            example = f"such as {next(iter(unknown))!r}"
            if not self.mismatches.has_known:
                raise SearchlabError(
                    f"No hit of {self.label}, {example}, is in this index; "
                    "check that it gives this index's ids."
                )
            yield f"loses {plural(len(unknown), 'id')} that the index lacks, {example}"
        if self.is_reversed:
            yield "has scores that rise with its ranks, and the highest is taken for best"

    def _look_up(self, batch: QueryBatch, row: int) -> dict[int, float]:
        stop_if_cancelled()
        snapshot, query = batch.snapshot, batch.ids[row] if batch.ids else str(row + 1)
        keys, scores = self.find(batch.queries[row], query)
        ordinals = snapshot.ordinals_of(keys)
        self.mismatches.answered[query] = bool(keys)
        self.mismatches.unknown |= {key: None for key in keys if key not in ordinals}
        self.mismatches.has_known |= bool(ordinals)
        pairs = zip(keys, scores.tolist(), strict=True)
        listed = {ordinals[key]: score for key, score in pairs if key in ordinals}
        if batch.allowed is None:
            return listed
        allowed = {*snapshot.allowed_among(np.array([*listed], np.int32), batch.allowed).tolist()}
        return {ordinal: score for ordinal, score in listed.items() if ordinal in allowed}


@dataclass(frozen=True)
class CustomRetrieverTrace(Trace):
    ranker: CustomRetriever

    def are_hits(self, documents: Ints, scores: Floats) -> Bools:
        found = np.zeros(documents.shape, bool)
        for row, ordinals in enumerate(documents):
            found[row] = np.isin(ordinals, [*self.ranker.listed(self.batch, row)])
        return found

    def explain(self, ordinal: int) -> Explanation | None:
        if (explanation := super().explain(ordinal)) is None:
            return None
        listed = [*self.ranker.listed(self.batch, 0)]
        note = f"its hit {listed.index(ordinal) + 1}" if ordinal in listed else "not among its hits"
        return Explanation(explanation.name, explanation.score, explanation.score, note)
