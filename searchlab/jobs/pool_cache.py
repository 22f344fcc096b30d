"""Search for each stored query once for a commit and a set of rankers, and keep its pool."""

from collections.abc import Sequence
from threading import Lock

from searchlab.evaluation.pools import Pool, shuffled, ungraded
from searchlab.evaluation.runs import TOP, named
from searchlab.ranking.contract import Ranker
from searchlab.ranking.query_batch import QueryBatch
from searchlab.ranking.spec import parse_ranker
from searchlab.ranking.tree import vector_models
from searchlab.store.grades import GradedQueries
from searchlab.store.snapshot import Snapshot

_BATCH = 256
_KEPT = 4  # sets of rankers whose pools are kept

_Pools = dict[tuple[str, str], Pool]  # by the query's id and text


class PoolCache:
    def __init__(self) -> None:
        self._lock = Lock()  # A second caller waits for the first one's searches.
        self._kept: dict[tuple[str, ...], _Pools] = {}  # by commit and rankers, the latest last

    def pools(
        self, snapshot: Snapshot, specs: Sequence[str], graded: GradedQueries, count: int = 1
    ) -> list[Pool]:
        """In the order of grading. They hold at least the next `count` disputed documents."""
        queries = [(key, graded.queries[key]) for key in shuffled(graded.queries)]
        name = (snapshot.commit_name, *specs)
        with self._lock:
            kept = self._kept.pop(name, {})
            pools = self._kept[name] = {one: kept[one] for one in queries if one in kept}
            if len(self._kept) > _KEPT:
                del self._kept[next(iter(self._kept))]
            _fill(pools, snapshot, list(map(parse_ranker, specs)), queries, graded, count)
            return [pools[one] for one in queries if one in pools]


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
