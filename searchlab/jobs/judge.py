"""Grade the rankers' hits for the user's queries, and say as early as possible which one wins."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Integral
from threading import Lock

from searchlab.errors import UsageError
from searchlab.evaluation.pools import Pool, advice, shuffled, ungraded, verdict_so_far
from searchlab.evaluation.runs import TOP, named
from searchlab.ingest.fields import BadRecordError, as_id
from searchlab.ingest.frames import Frame
from searchlab.ingest.qrels import as_judgments, read_judgments
from searchlab.jobs.default_specs import (
    MAX_RANKERS,
    may_come_from_a_file,
    pooled_specs,
    why_no_rerank,
    with_rerank,
)
from searchlab.jobs.grade_files import (
    GRADES,
    NewQueries,
    Queries,
    json_lines,
    qrels_text,
    store_qrels,
)
from searchlab.ranking.contract import Ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import vector_models
from searchlab.store.grades import GradedQueries, GradeVersion
from searchlab.store.snapshot import Snapshot
from searchlab.store.snapshot_reader import SnapshotReader

log = logging.getLogger(__name__)

_MOST = 1 << 31
_BATCH = 256
_KEPT = 4  # sets of rankers whose pools are kept

_Pools = dict[tuple[str, str], Pool]  # by the query's id and text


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


@dataclass(frozen=True)
class Standing:
    rankers: list[str]
    graded: int  # all the stored grades, in this pool or not
    disputed_left: int
    pool_left: int  # all that `next` has yet to give, the disputed included
    queries_settled: int  # with no disputed document left
    queries: int
    verdict: str  # it holds whenever the grading stops
    winner: str | None
    advice: str  # whether to stop, grade on, or add queries
    queries_unpooled: int  # not searched yet, so in no count above but `queries`


class Judging:
    """The queries and grades that an index keeps. Threads may share it."""

    def __init__(self, reader: SnapshotReader[Snapshot]) -> None:
        self._reader = reader
        self._lock = Lock()  # A second caller waits for the first one's searches.
        self._kept: dict[tuple[str, ...], _Pools] = {}  # by commit and rankers, the latest last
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
        if not (specs := _checked_specs(rankers)):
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
            writer.drop_query(_id(id))

    def next(self, rankers: Sequence[str] = (), count: int = 1) -> list[Pending]:
        """What to grade next, of the rankers' top 10. They default to `rankers()`.

        The disputed documents come first, a query at a time; then those that the rankers agree on;
        then any that have changed since their grade. The order says nothing of rankers or ranks.
        """
        count = _whole_number("count", count, 1)
        _, pools, graded = self._pooled(rankers, count)
        due = list(islice(chain(ungraded(pools, graded.grades), _changed(pools, graded)), count))
        pairs = [(query, document) for query, document, _ in due]
        versions = self._reader.read(lambda snapshot: snapshot.grades.versions(pairs))
        return [
            Pending(query, graded.queries[query], document, is_disputed, _version_text(version))
            for (query, document, is_disputed), version in zip(due, versions, strict=True)
        ]

    def grades(
        self, query_id: str | None = None, start: int = 0, count: int = 50
    ) -> list[StoredGrade]:
        """Some of the stored grades, or of one query's, with the latest first."""
        query = None if query_id is None else _id(query_id)
        span = _whole_number("start", start, 0), _whole_number("count", count, 1)

        def read(snapshot: Snapshot) -> list[StoredGrade]:
            rows = snapshot.grades.latest(query, *span)
            versions = snapshot.grades.versions([(row[0], row[2]) for row in rows])
            return [
                StoredGrade(*row, _version_text(v)) for row, v in zip(rows, versions, strict=True)
            ]

        return self._reader.read(read)

    def grade(
        self, query_id: str, document_id: str, grade: int, *, version: str | None = None
    ) -> None:
        """0 is not relevant, 1 partly and 2 relevant. It is on disk when this returns.

        With the `version` that `next` or `grades` gave, a document that has changed since will
        come again, and a grade that has changed since is not replaced.
        """
        given = _id(query_id), _id(document_id), _grade(grade), _version(version)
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
        given = _id(query_id), _id(document_id), _grade(grade), _version(version)
        with self._reader.grade_transaction() as writer:
            writer.drop(*given)

    def progress(self, rankers: Sequence[str] = ()) -> Standing:
        specs, pools, graded = self._pooled(rankers)
        known = graded.grades
        left = [is_disputed for _, _, is_disputed in ungraded(pools, known)]
        verdict = verdict_so_far(specs, pools, known)
        return Standing(
            rankers=specs,
            graded=graded.total,
            disputed_left=sum(left),
            pool_left=len(left) + sum(1 for _ in _changed(pools, graded)),
            queries_settled=sum(pool.is_settled(known) for pool in pools),
            queries=len(graded.queries),
            verdict=verdict.sentence,
            winner=verdict.winner,
            advice=advice(verdict, len(specs), pools, known),
            queries_unpooled=len(graded.queries) - len(pools),
        )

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
        specs, grades = pooled_specs(snapshot), snapshot.grades
        if snapshot.serving_sets or grades.rankers() or grades.exist():
            return specs
        if self._has_model is None and may_load:
            if not grades.read().queries:  # Opening an empty tab must not start a download.
                return with_rerank(specs)
            if problem := why_no_rerank(snapshot):
                log.warning("%s", problem)
            self._has_model = not problem
        return with_rerank(specs) if self._has_model else specs

    def _pooled(
        self, rankers: Sequence[str], count: int = 1
    ) -> tuple[list[str], list[Pool], GradedQueries]:
        """The specs, their pools in the order of grading, and the grades, all at one commit."""
        chosen = _checked_specs(rankers)

        def read(snapshot: Snapshot) -> tuple[list[str], list[Pool], GradedQueries]:
            specs, graded = chosen or self._default_pool(snapshot), snapshot.grades.read()
            queries = [(key, graded.queries[key]) for key in shuffled(graded.queries)]
            name = (snapshot.commit_name, *specs)
            with self._lock:  # Each query is searched once for a commit and a set of rankers.
                kept = self._kept.pop(name, {})
                pools = self._kept[name] = {one: kept[one] for one in queries if one in kept}
                if len(self._kept) > _KEPT:
                    del self._kept[next(iter(self._kept))]
                _fill(pools, snapshot, list(map(parse_ranker, specs)), queries, graded, count)
                return specs, [pools[one] for one in queries if one in pools], graded

        return self._reader.read(read)


def _fill(
    pools: _Pools,
    snapshot: Snapshot,
    rankers: list[Ranker],
    queries: list[tuple[str, str]],
    graded: GradedQueries,
    count: int,
) -> None:
    """Pool every query, unless that would embed their candidates, which takes seconds for each.

    Then it pools those that have grades, and as many as hold the next `count` disputed documents.
    """
    is_quick = all(snapshot.stored_vectors(model) for model in vector_models(rankers))
    due = [one for one in queries if one not in pools and (is_quick or graded.grades.get(one[0]))]
    pools |= _search(snapshot, rankers, due)
    for query in queries:
        if count <= 0:
            return
        if query not in pools:
            pools |= _search(snapshot, rankers, [query])
        count -= sum(is_disputed for *_, is_disputed in ungraded([pools[query]], graded.grades))


def _search(snapshot: Snapshot, rankers: list[Ranker], queries: list[tuple[str, str]]) -> _Pools:
    """In a shared batch, a ranker would get the passages that an earlier one chose to embed."""
    found, depth = {}, min(TOP, max(snapshot.size, 1))
    for start in range(0, len(queries), _BATCH):
        some = queries[start : start + _BATCH]
        texts = [text for _, text in some]
        runs = [named(ranker.recall(QueryBatch(snapshot, texts), depth)) for ranker in rankers]
        for (key, text), *rankings in zip(some, *runs, strict=True):
            found[key, text] = Pool.of(key, [ranking.ids for ranking in rankings])
    return found


def _changed(pools: list[Pool], graded: GradedQueries) -> Iterator[tuple[str, str, bool]]:
    """Like `ungraded`, for the pooled documents that have changed since their grade."""
    for pool in pools if graded.changed else ():
        for key in pool.disputed + pool.agreed:
            if (pool.query, key) in graded.changed:
                yield pool.query, key, key in pool.disputed


def _checked_specs(rankers: Sequence[str]) -> list[str]:
    specs = [rankers] if isinstance(rankers, str) else list(rankers)
    if len(specs) > MAX_RANKERS or not all(isinstance(spec, str) for spec in specs):
        raise UsageError(f"The rankers are a list of at most {MAX_RANKERS} specs.")
    return list(dict.fromkeys(specs))


def _id(value: object) -> str:
    try:
        return as_id(value)
    except BadRecordError as error:
        raise UsageError(f"Cannot use that id: {error}.") from None


def _grade(grade: int) -> int:
    if not isinstance(grade, Integral) or isinstance(grade, bool) or grade not in GRADES:
        raise UsageError(
            f"A grade is 0 (not relevant), 1 (partly) or 2 (relevant), not {grade!r:.40}."
        )
    return int(grade)


def _whole_number(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r:.40}.")
    return min(int(value), _MOST)


def _version_text(version: GradeVersion) -> str:
    """Text, since JavaScript would round the checksum."""
    return f"{version.checksum.to_bytes(8, signed=True).hex()}.{version.revision}"


def _version(text: str | None) -> GradeVersion | None:
    if text is None:
        return None
    if not (parts := re.fullmatch(r"([0-9a-f]{16})\.([0-9]{1,9})", str(text))):
        raise UsageError(f"A version is what `next` gave, not {text!r:.40}.")
    return GradeVersion(int.from_bytes(bytes.fromhex(parts[1]), signed=True), int(parts[2]))
