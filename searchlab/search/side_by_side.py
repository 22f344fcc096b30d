"""Several rankers' hits for one request, with how far each moved from the first list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from searchlab.cancellation import stop_if_cancelled
from searchlab.search.hits import Hit
from searchlab.search.retrieval import check_k, hits_of, rank
from searchlab.search.search_request import SearchRequest
from searchlab.store.snapshot import Snapshot

_BASELINE_DEPTH = 100


@dataclass(frozen=True)
class ComparedHit(Hit):
    moved: int | None = None  # the places that it rose, if it is in the first list's top 100


@dataclass(frozen=True)
class HitList:
    ranker: str
    hits: list[ComparedHit]

    def as_json(self, *, with_highlights: bool = False) -> dict[str, Any]:
        hits = [
            hit.as_json(with_highlights=with_highlights) | {"moved": hit.moved} for hit in self.hits
        ]
        return {"ranker": self.ranker, "hits": hits}


def side_by_side(
    snapshot: Snapshot,
    request: SearchRequest,
    k: int,
    specs: Sequence[str],
    passages: bool,
    explain: bool,
) -> list[HitList]:
    check_k(k)
    lists: list[HitList] = []
    ranks: dict[str, int] = {}
    for spec in specs:
        stop_if_cancelled()
        is_baseline = not lists and not passages
        found = rank(snapshot, request, max(k, _BASELINE_DEPTH) if is_baseline else k, spec)
        if is_baseline:
            ids = snapshot.summary.ids.take(found.ordinals)
            ranks = {key: place for place, key in enumerate(ids, 1)}
        hits = [
            ComparedHit(**vars(hit), moved=ranks[hit.id] - hit.rank if hit.id in ranks else None)
            for hit in hits_of(found, k, passages, explain)
        ]
        lists.append(HitList(spec, hits))
    return lists
