"""Grade the rankers' hits for the user's queries, and say as early as possible which one wins."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from searchlab.errors import UsageError
from searchlab.evaluation.pools import Pool, changed, ungraded
from searchlab.evaluation.standing import ModelStanding, Standing, standing, too_few_queries
from searchlab.ingest.frames import Frame
from searchlab.ingest.qrels import as_judgments, read_judgments
from searchlab.jobs.default_specs import (
    may_come_from_a_file,
    pooled_specs,
    why_no_rerank,
    with_rerank,
)
from searchlab.jobs.grade_arguments import (
    checked_grade,
    checked_id,
    checked_specs,
    parse_version,
    version_text,
    whole_number,
)
from searchlab.jobs.grade_files import NewQueries, Queries, json_lines, qrels_text, store_qrels
from searchlab.jobs.model_standing import JudgeName, ModelStandings
from searchlab.jobs.pool_cache import PoolCache
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import needs_model
from searchlab.store.grades import GradedQueries
from searchlab.store.snapshot import Snapshot
from searchlab.store.snapshot_reader import SnapshotReader

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JudgedQuery:
    id: str
    text: str
    graded: int  # documents
    relevant: int  # those of them that are at least partly so


@dataclass(frozen=True)
class Pending:
    query_id: str
    query: str
    document_id: str
    disputed: bool  # whether the rankers place it differently
    version: str  # of the document and its grade, for `grade`


@dataclass(frozen=True)
class Grade:
    query_id: str
    document_id: str
    grade: int


@dataclass(frozen=True)
class StoredGrade:
    query_id: str
    query: str
    document_id: str
    title: str
    grade: int
    version: str  # for a `grade` that corrects it


class Judging:
    """The queries and grades that an index keeps. Threads may share it."""

    def __init__(self, reader: SnapshotReader[Snapshot]) -> None:
        self._reader = reader
        self._pools = PoolCache()
        self._models = ModelStandings(reader)
        self._has_model: bool | None = None  # for `rerank` with no vectors; None until it is tried

    def add_queries(
        self, queries: Queries, *, query_fields: Sequence[str] = (), encoding: str | None = None
    ) -> list[str]:
        """Store a file's queries, texts by their ids, or a list of texts; all or none.

        Returns their ids. Blank ones are passed over, and a text that is there keeps its id.
        """
        new = NewQueries.read(queries, query_fields, encoding)
        with self._reader.grade_transaction() as writer:
            return list(dict.fromkeys(new.store(writer).values()))

    def add_qrels(
        self,
        qrels: str | os.PathLike[str] | Mapping[str, Mapping[str, int]] | Frame,
        queries: Queries | None = None,
        *,
        query_fields: Sequence[str] = (),
        encoding: str | None = None,
    ) -> int:
        """Store a file's grades, and the `queries` that they are for; all or none.

        Returns how many grades are new. A stored grade is kept. An index that has no rankers
        to judge for takes those that an exported file names.
        """
        given = (
            read_judgments(qrels, encoding)
            if isinstance(qrels, str | os.PathLike)
            else as_judgments(qrels)
        )
        rankers = given.pooled_rankers()
        new = None if queries is None else NewQueries.read(queries, query_fields, encoding)
        is_safe = self._reader.read(lambda snapshot: may_come_from_a_file(snapshot, rankers))
        with self._reader.grade_transaction() as writer:
            added = store_qrels(writer, given, new.store(writer) if new else None)
            if is_safe and not writer.rankers():
                writer.set_rankers(rankers)
        return added

    def rankers(self) -> list[str]:
        """Those that are pooled and compared by default. The first is the baseline.

        Before the first grade or choice they include `rerank`, if its model can be loaded.
        """
        return self._reader.read(self._default_pool)

    def set_rankers(self, rankers: Sequence[str]) -> None:
        if not (specs := checked_specs(rankers)):
            raise UsageError("It takes at least one ranker to judge.")
        for spec in specs:
            parse_ranker(spec)
        with self._reader.grade_transaction() as writer:
            writer.set_rankers(specs)

    def queries(self) -> list[JudgedQuery]:
        graded = self._read()
        found = (graded.grades.get(key, {}).values() for key in graded.queries)
        return [
            JudgedQuery(key, text, len(given), sum(grade > 0 for grade in given))
            for (key, text), given in zip(graded.queries.items(), found, strict=True)
        ]

    def remove_query(self, id: str) -> None:
        """Its grades go with it, and `undo` does not bring them back."""
        with self._reader.grade_transaction() as writer:
            writer.drop_query(checked_id(id))

    def next(self, rankers: Sequence[str] = (), count: int = 1) -> list[Pending]:
        """What to grade next, of the rankers' top 10. They default to `rankers()`.

        The disputed documents come first, a query at a time; then those that the rankers agree on;
        then any that have changed since their grade. The order says nothing of rankers or ranks.
        """
        count = whole_number("count", count, 1)
        _, pools, graded = self._pooled(rankers, count)
        left = chain(ungraded(pools, graded.grades), changed(pools, graded.changed))
        due = list(islice(left, count))
        pairs = [(query, document) for query, document, _ in due]
        versions = self._reader.read(lambda snapshot: snapshot.grades.versions(pairs))
        return [
            Pending(query, graded.queries[query], document, is_disputed, version_text(version))
            for (query, document, is_disputed), version in zip(due, versions, strict=True)
        ]

    def grades(
        self, query_id: str | None = None, start: int = 0, count: int = 50
    ) -> list[StoredGrade]:
        """Some of the stored grades, or of one query's, with the latest first."""
        query = None if query_id is None else checked_id(query_id)
        span = whole_number("start", start, 0), whole_number("count", count, 1)

        def read(snapshot: Snapshot) -> list[StoredGrade]:
            rows = snapshot.grades.latest(query, *span)
            versions = snapshot.grades.versions([(row[0], row[2]) for row in rows])
            return [
                StoredGrade(*row, version_text(v)) for row, v in zip(rows, versions, strict=True)
            ]

        return self._reader.read(read)

    def grade(
        self, query_id: str, document_id: str, grade: int, *, version: str | None = None
    ) -> None:
        """0 is not relevant, 1 partly and 2 relevant. It is on disk when this returns.

        With the `version` that `next` or `grades` gave, a document that has changed since will
        come again, and a grade that has changed since is not replaced.
        """
        given = (
            checked_id(query_id),
            checked_id(document_id),
            checked_grade(grade),
            parse_version(version),
        )
        rankers = self._reader.read(lambda snapshot: self._default_pool(snapshot, may_load=False))
        with self._reader.grade_transaction() as writer:
            writer.add(*given)
            if not writer.rankers():  # Or new vectors would change the verdict.
                writer.set_rankers(rankers)

    def undo(self) -> Grade | None:
        """Take back the last grade, and return it. One that it replaced counts again."""
        with self._reader.grade_transaction() as writer:
            last = writer.drop_last()
        return Grade(*last) if last else None

    def take_back(
        self, query_id: str, document_id: str, grade: int, *, version: str | None = None
    ) -> None:
        """Undo the call of `grade` that had these arguments, unless another has replaced it."""
        given = (
            checked_id(query_id),
            checked_id(document_id),
            checked_grade(grade),
            parse_version(version),
        )
        with self._reader.grade_transaction() as writer:
            writer.drop(*given)

    def progress(
        self, rankers: Sequence[str] = (), *, judge: JudgeName | None = None, wait: bool = True
    ) -> Standing:
        """By people's grades. With a `judge`, its field of that name has the `model_standing`."""
        specs, pools, graded = self._pooled(rankers)
        by_model = None if judge is None else self._models.of(judge, specs, graded, wait)
        return replace(standing(specs, pools, graded), judge=by_model)

    def model_standing(
        self, judge: JudgeName, rankers: Sequence[str] = (), *, wait: bool = True
    ) -> ModelStanding:
        """The verdict of `compare` by this judge's grades alone, and how far people agree with it.

        With `wait=False` a thread works it out, and the result has its `activity` until it is done.
        """
        return self._models.of(judge, checked_specs(rankers) or self.rankers(), self._read(), wait)

    def shortage(self) -> str | None:
        """The advice of `progress`, if the queries are too few for any verdict.

        It loads no model, and takes a ranker that needs one to differ on every query.
        """

        def read(snapshot: Snapshot) -> str | None:
            specs, graded = pooled_specs(snapshot), snapshot.grades.read()
            if _may_add_rerank(snapshot) and self._has_model is not False:
                specs = with_rerank(specs)
            is_costly = any(needs_model(parse_ranker(spec)) for spec in specs)
            pools = [] if is_costly else self._pools.pools(snapshot, specs, graded)
            return too_few_queries(len(specs), len(graded.queries), pools)

        return self._reader.read(read)

    def qrels(self) -> dict[str, dict[str, int]]:
        """The grades, by query id and document id."""
        return self._read().grades

    def qrels_text(self, format: str = "jsonl") -> str:
        """As `jsonl`, which holds any id, or as `trec`, which holds none with a space."""
        return qrels_text(self._read(), self._reader.read(pooled_specs), format)

    def queries_text(self) -> str:
        """As JSON Lines."""
        return json_lines(("_id", "text"), self._read().queries.items())

    def _read(self) -> GradedQueries:
        return self._reader.read(lambda snapshot: snapshot.grades.read())

    def _default_pool(self, snapshot: Snapshot, may_load: bool = True) -> list[str]:
        """With no vectors, the first grade stores `rerank` only if a pool has offered its hits."""
        specs = pooled_specs(snapshot)
        if not _may_add_rerank(snapshot):
            return specs
        if self._has_model is None and may_load:
            if not snapshot.grades.read().queries:  # An empty tab must not start a download.
                return with_rerank(specs)
            if problem := why_no_rerank(snapshot):
                log.warning("%s", problem)
            self._has_model = not problem
        return with_rerank(specs) if self._has_model else specs

    def _pooled(
        self, rankers: Sequence[str], count: int = 1
    ) -> tuple[list[str], list[Pool], GradedQueries]:
        """The specs, their pools in the order of grading, and the grades, all at one commit."""
        chosen = checked_specs(rankers)

        def read(snapshot: Snapshot) -> tuple[list[str], list[Pool], GradedQueries]:
            specs, graded = chosen or self._default_pool(snapshot), snapshot.grades.read()
            return specs, self._pools.pools(snapshot, specs, graded, count), graded

        return self._reader.read(read)


def _may_add_rerank(snapshot: Snapshot) -> bool:
    return not (snapshot.serving_sets or snapshot.grades.rankers() or snapshot.grades.exist())
