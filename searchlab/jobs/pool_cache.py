"""The stored queries' pools. Each is searched for once for a commit and a set of rankers."""

from collections.abc import Iterator, Sequence
from threading import Lock
from typing import NamedTuple

from searchlab.errors import UsageError
from searchlab.evaluation.pools import Pool, shuffled
from searchlab.evaluation.runs import TOP, named
from searchlab.jobs.default_specs import MAX_RANKERS, pooled_specs
from searchlab.ranking.contract import Ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.store.grades import GradedQueries
from searchlab.store.snapshot import Snapshot, SnapshotReader

_BATCH = 256
_KEPT = 4  # sets of rankers

_ByQuery = dict[tuple[str, str], Pool]  # by its id and its text


class PooledQueries(NamedTuple):
    rankers: list[str]
    pools: list[Pool]  # in the order of grading
    graded: GradedQueries

    def changed(self) -> Iterator[tuple[str, str, bool]]:
        """Like `ungraded`, for the pooled documents that have changed since their grade."""
        for pool in self.pools if self.graded.changed else ():
            for key in pool.disputed + pool.agreed:
                if (pool.query, key) in self.graded.changed:
                    yield pool.query, key, key in pool.disputed


class PoolCache:
    def __init__(self, reader: SnapshotReader) -> None:
        self._reader = reader
        self._lock = Lock()  # A second caller waits for the first one's searches.
        self._kept: dict[tuple[str, ...], _ByQuery] = {}  # by commit and rankers, the latest last

    def read(self, rankers: Sequence[str]) -> PooledQueries:
        specs = checked_specs(rankers)
        return self._reader.read(lambda snapshot: self._pooled(snapshot, specs))

    def _pooled(self, snapshot: Snapshot, specs: list[str]) -> PooledQueries:
        specs = specs or pooled_specs(snapshot)
        rankers, graded = list(map(parse_ranker, specs)), snapshot.grades.read()
        name = (snapshot.commit_name, *specs)
        with self._lock:
            known = self._kept.pop(name, {})
            missing = [query for query in graded.queries.items() if query not in known]
            known |= _search(snapshot, rankers, missing)
            pools = self._kept[name] = {query: known[query] for query in graded.queries.items()}
            if len(self._kept) > _KEPT:
                del self._kept[next(iter(self._kept))]
        return PooledQueries(specs, shuffled(pools.values()), graded)


def checked_specs(rankers: Sequence[str]) -> list[str]:
    specs = [rankers] if isinstance(rankers, str) else list(rankers)
    if len(specs) > MAX_RANKERS or not all(isinstance(spec, str) for spec in specs):
        raise UsageError(f"The rankers are a list of at most {MAX_RANKERS} specs.")
    return list(dict.fromkeys(specs))


def _search(snapshot: Snapshot, rankers: list[Ranker], queries: list[tuple[str, str]]) -> _ByQuery:
    """The rankers share a batch, which embeds each query once."""
    found, depth = {}, min(TOP, max(snapshot.size, 1))
    for start in range(0, len(queries), _BATCH):
        some = queries[start : start + _BATCH]
        batch = QueryBatch(snapshot, [text for _, text in some])
        runs = [named(snapshot.summary.ids, ranker.recall(batch, depth)) for ranker in rankers]
        for (key, text), *rankings in zip(some, *runs, strict=True):
            found[key, text] = Pool.of(key, [ranking.ids for ranking in rankings])
    return found
